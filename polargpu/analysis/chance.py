"""Whether an axis is stronger than those of random graphs with the same degrees."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.embedding import CAPTURED, cheaper_solver, rare_member_shares
from polargpu.analysis.space import Space
from polargpu.core.graph import Graph
from polargpu.numerics.correspondence import Table
from polargpu.numerics.curveball import same_degrees
from polargpu.numerics.significance import LEVEL, against_draws
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import choose

# What a sample must hold to show an axis as the whole graph would.
_SAMPLE_EDGES = 400_000
_SAMPLE_EDGES_PER_MEMBER = 900
_LEAST_SAMPLED_FOLLOWERS = 10
_NULL_AXES = 4
_LEAST_LEAD = 1.02  # ways of shuffling differ among themselves by about this
_ROUGH_ANGLE = 0.05  # radians; the values, which are all that is wanted, converge twice as fast as the axes


def chance(follows: Any, space: Space, *, seed: int = 0) -> pd.DataFrame:
    """Sets each axis against the strongest axis of graphs in which every user and member keeps their degree.

    The columns are singular_value, null_mean, p and beyond_chance (p <= 0.01 for this axis and all before it).
    p is for a lead of 2% or more. A large graph is tested on a sample of `users`, whose own singular value is
    `tested_value`.

    Args:
        follows: The edges that the space was fitted on.
        space: From `embed`.
        seed: Of the random draws.

    >>> follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    >>> chance(follows, polargpu.embed(follows))["beyond_chance"].tolist()
    [True, False, False]
    """
    graph = space.fitted_graph(follows)
    rng = np.random.default_rng(seed)
    axes = space.members.columns
    matrix = graph.matrix
    tested = space.singular_values
    captured = rare_member_shares(space.contributions().to_numpy(), space.masses["members"].to_numpy()) > CAPTURED
    enough = max(_SAMPLE_EDGES, _SAMPLE_EDGES_PER_MEMBER * min(matrix.shape))
    if matrix.nnz > 2 * enough and matrix.shape[0] > matrix.shape[1]:
        matrix = _sample(graph, enough / matrix.nnz, rng)
        tested, captured = _spectrum(matrix, space.regularization, len(axes))

    def strongest(shuffled: csr_array) -> np.ndarray:
        """An axis that a few rare members make is no rival for one that rests on many."""
        values, by_few = _spectrum(shuffled, space.regularization, _NULL_AXES)
        return np.where(captured, values[0], values[-1] if by_few.all() else values[by_few.argmin()])

    p, null = against_draws(tested / _LEAST_LEAD, map(strongest, same_degrees(matrix, rng)))
    columns = {
        "singular_value": space.singular_values,
        "null_mean": null.mean(axis=0),
        "p": p,
        "beyond_chance": np.logical_and.accumulate(p <= LEVEL),
        "tested_value": tested,
        "users": matrix.shape[0],
        "shuffles": len(null),
    }
    return pd.DataFrame(columns, axes.rename("axis"))


def _sample(graph: Graph, share: float, rng: np.random.Generator) -> csr_array:
    users = len(graph.users)
    matrix = graph.matrix[np.sort(rng.choice(users, round(share * users), replace=False))]
    matrix = matrix[:, np.bincount(matrix.indices, minlength=matrix.shape[1]) >= _LEAST_SAMPLED_FOLLOWERS]
    return matrix[np.diff(matrix.indptr) > 0]


def _spectrum(matrix: csr_array, regularization: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first singular values, and whether a few rare members make each axis. Always on the CPU, as it is small."""
    wide = matrix.shape[0] < matrix.shape[1]
    blocks = RowBlocks(matrix.T.tocsr() if wide else matrix, choose("cpu"))
    table = Table(blocks, regularization)
    # The spectrum of noise is flat, which makes iterating dearer than `cheaper_solver` expects.
    solver = "gram" if blocks.shape[1] <= 1500 else cheaper_solver(blocks, count)
    values, standard = table.axes(count, solver, 0, _ROUGH_ANGLE)
    members = table.rows(standard) if wide else table.columns(values, standard)
    contributions = members.masses[:, None] * members.coordinates**2 / values**2
    captured = rare_member_shares(contributions, members.masses) > CAPTURED
    return np.pad(values, (0, count - len(values))), np.pad(captured, (0, count - len(values)))
