"""Whether an axis is stronger than those of random graphs with the same degrees."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.embedding import CAPTURED, cheaper_solver, iterating_seconds, rare_member_shares
from polargpu.analysis.space import Space
from polargpu.core.graph import Graph
from polargpu.numerics.correspondence import Table, tables_in_one_batch
from polargpu.numerics.curveball import same_degrees
from polargpu.numerics.gram import product_seconds
from polargpu.numerics.significance import FEWEST_DRAWS, LEVEL, against_draws
from polargpu.runtime.blocks import GPU_BLOCK, RowBlocks
from polargpu.runtime.device import Backend, choose
from polargpu.runtime.threads import cores, one_blas_thread, thread_stream

# What a sample must hold to show an axis as the whole graph would.
_SAMPLE_EDGES = 400_000
_SAMPLE_EDGES_PER_MEMBER = 900
_LEAST_SAMPLED_FOLLOWERS = 10
_NULL_AXES = 4
_LEAST_LEAD = 1.02  # ways of shuffling differ among themselves by about this
_ROUGH_ANGLE = 0.05  # radians; the values, which are all that is wanted, converge twice as fast as the axes
_MAX_GRAM_SIDE = 1500
_BATCH = 8  # draws
_THREADS = 2  # more would only wait for the shuffles

_Spectrum = tuple[np.ndarray, np.ndarray]


def chance(follows: Any, space: Space, *, seed: int = 0, device: str | Backend = "auto") -> pd.DataFrame:
    """Sets each axis against the strongest axis of graphs in which every user and member keeps their degree.

    The columns are singular_value, null_mean, p and beyond_chance (p <= 0.01 for this axis and all before it).
    p is for a lead of 2% or more. A large graph is tested on a sample of `users`, whose own singular value is
    `tested_value`.

    Args:
        follows: The edges that the space was fitted on.
        space: From `embed`.
        seed: Of the random draws.
        device: "auto", "cpu" or "cuda". The draws are the same on each.

    >>> follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    >>> chance(follows, polargpu.embed(follows))["beyond_chance"].tolist()
    [True, False, False]
    """
    backend = replace(choose(device), cluster=None)  # the shuffles are made here, and are not worth sending
    graph = space.fitted_graph(follows)
    rng = np.random.default_rng(seed)
    axes = space.members.columns
    matrix = graph.matrix
    tested = space.singular_values
    captured = rare_member_shares(space.contributions().to_numpy(), space.masses["members"].to_numpy()) > CAPTURED
    enough = max(_SAMPLE_EDGES, _SAMPLE_EDGES_PER_MEMBER * min(matrix.shape))
    if matrix.nnz > 2 * enough and matrix.shape[0] > matrix.shape[1]:
        matrix = _sample(graph, enough / matrix.nnz, rng)
        tested, captured = _Spectra(matrix, space.regularization, len(axes), backend).of_one(matrix)
    spectra = _Spectra(matrix, space.regularization, _NULL_AXES, backend)
    shuffles = same_degrees(matrix, rng)

    def strongest(count: int) -> Iterator[np.ndarray]:
        """An axis that a few rare members make is no rival for one that rests on many."""
        for values, by_few in spectra.of_each(islice(shuffles, count)):
            yield np.where(captured, values[0], values[-1] if by_few.all() else values[by_few.argmin()])

    with one_blas_thread():
        p, null = against_draws(tested / _LEAST_LEAD, strongest)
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


class _Spectra:
    """The first singular values of graphs with the degrees of `like`, and whether a few rare members make each axis."""

    def __init__(self, like: csr_array, regularization: float, count: int, backend: Backend) -> None:
        self._regularization = regularization
        self._count = count
        self._wide = like.shape[0] < like.shape[1]
        self._batch = min(_BATCH, GPU_BLOCK // like.nnz)
        blocks = self._tall(like, choose("cpu"))
        # The CPU's choice holds for the GPU too, since a rough answer depends on the solver. The spectrum of noise
        # is flat, which makes iterating dearer than `cheaper_solver` expects.
        self._solver = "gram" if blocks.shape[1] <= _MAX_GRAM_SIDE else cheaper_solver(blocks, count)
        # Only what the GPU would take over counts: the shuffles and the eigenproblems stay on the host.
        if self._solver == "gram":
            seconds = product_seconds(np.diff(blocks.host.indptr), blocks.shape[1])
        else:
            seconds = iterating_seconds(blocks, count)
        self._backend = backend.for_work(FEWEST_DRAWS * seconds)

    def of_one(self, matrix: csr_array) -> _Spectrum:
        return self._spectrum(Table(self._tall(matrix, self._backend), self._regularization))

    def of_each(self, matrices: Iterator[csr_array]) -> Iterator[_Spectrum]:
        if not self._backend.cuda:  # some are solved while the next are shuffled
            yield from thread_stream(self.of_one, matrices, min(_THREADS, cores()))
        elif self._solver == "gram" and self._batch > 1:
            while batch := list(islice(matrices, self._batch)):
                yield from self._of_batch(batch)
        else:
            yield from map(self.of_one, matrices)

    def _of_batch(self, matrices: list[csr_array]) -> Iterator[_Spectrum]:
        on_host = [self._tall(matrix, choose("cpu")) for matrix in matrices]
        try:
            return map(self._spectrum, tables_in_one_batch(on_host, self._regularization, self._backend))
        except MemoryError:  # CuPy's OutOfMemoryError is one. A single graph can be cut into smaller blocks.
            return map(self.of_one, matrices)

    def _tall(self, matrix: csr_array, backend: Backend) -> RowBlocks:
        return RowBlocks(matrix.T.tocsr() if self._wide else matrix, backend)

    def _spectrum(self, table: Table) -> _Spectrum:
        values, standard = table.axes(self._count, self._solver, 0, _ROUGH_ANGLE)
        members = table.rows(standard) if self._wide else table.columns(values, standard)
        contributions = members.masses[:, None] * members.coordinates**2 / values**2
        captured = rare_member_shares(contributions, members.masses) > CAPTURED
        missing = 0, self._count - len(values)
        return np.pad(values, missing), np.pad(captured, missing)
