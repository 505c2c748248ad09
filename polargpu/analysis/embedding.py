"""From who follows whom to the opinion space."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.popularity import fame_pulls_inwards
from polargpu.analysis.sample import largest_component, placeable
from polargpu.analysis.space import Space, Unshrunk, axis_names
from polargpu.analysis.spatial import fit_spatial_model
from polargpu.analysis.weights import WEIGHTS, damped, weight_pivot
from polargpu.core.frames import looked_up
from polargpu.core.graph import Graph
from polargpu.core.limits import MAX_DIMENSIONS
from polargpu.core.parties import are_many
from polargpu.errors import ConvergenceError, InputError, require_choice
from polargpu.io.graphs import as_graph
from polargpu.numerics.correspondence import Cloud, Table, reciprocal_averages
from polargpu.numerics.gram import gram_seconds
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import Backend, choose

THIN_GRAPH_REGULARIZATION = 0.25
CAPTURED = 0.5  # of an axis, made by extreme members with 1% of the mass
_MAX_GRAM_SIDE = 20_000
_MAX_GPU_GRAM_SIDE = 1500


def embed(
    follows: Any,
    *,
    dimensions: int = 3,
    solver: str = "auto",
    regularization: float | str = "auto",
    model: str = "auto",
    weights: str = "auto",
    min_follows: int | str = "auto",
    sides: pd.Series | None = None,
    party: pd.Series | None = None,
    spectrum: int = 0,
    seed: int = 0,
    device: str | Backend = "auto",
) -> Space:
    """Correspondence analysis of an edge DataFrame (source, target, weight) or a users x members matrix.

    With P the table over its total, and r and c its margins, the SVD U S V' of
    diag(r)^-1/2 (P - r c') diag(c)^-1/2 puts users at diag(r)^-1/2 U S and members at diag(c)^-1/2 V S.

    A small, healthy table gets exactly that. Otherwise each "auto" does what a run does.

    Args:
        follows: An edge DataFrame (source, target, perhaps weight), or a users x members matrix.
        dimensions: How many axes.
        solver: "gram" or "randomized"; "auto" takes the cheaper.
        regularization: The share of the mean cell to add to every cell; "auto" keeps rarely followed members from
            capturing an axis.
        model: "ca", or "likelihood" for the spatial model; "auto" fits that where famous members would pass for
            moderates, or where there are many parties.
        weights: "raw" or "log"; "auto" damps heavy ones.
        min_follows: Users with fewer are left out; "auto" is 3.
        sides: -1 or +1 by member id. dim1 points to the +1 side.
        party: Each member's, by id, for the choice of model.
        spectrum: The least number of rows of `inertia`.
        seed: Of the random draws.
        device: "auto", "cpu" or "cuda".

    >>> smokers = [[4, 2, 3, 2], [4, 3, 7, 4], [25, 10, 12, 4], [18, 24, 33, 13], [10, 6, 7, 2]]
    >>> embed(smokers, dimensions=2).singular_values.round(4)
    array([0.2734, 0.1001])
    """
    require_choice("solver", solver, ("auto", "randomized", "gram"))
    require_choice("model", model, ("auto", "ca", "likelihood"))
    require_choice("weights", weights, WEIGHTS)
    if not (isinstance(dimensions, Integral) and 1 <= dimensions <= MAX_DIMENSIONS):
        raise InputError(f"dimensions must be a whole number from 1 to {MAX_DIMENSIONS}, not {dimensions!r}.")
    if regularization != "auto" and not (isinstance(regularization, Real) and 0 <= regularization < np.inf):
        raise InputError(f'regularization must be "auto" or a number from 0 up, not {regularization!r}.')
    backend = choose(device)
    whole = as_graph(follows)
    graph, components = largest_component(placeable(whole, min_follows))
    pivot = weight_pivot(graph.matrix, weights)
    graph = damped(graph, pivot)
    if sides is not None:
        sides = looked_up(sides, graph.members, "sides", "the members")
    many_parties = party is not None and are_many(looked_up(party, graph.members, "party", "the members"))

    strength = None if regularization == "auto" else float(regularization)
    space = _correspondence(graph, components, dimensions, strength, backend, solver, sides, spectrum, seed)
    space = replace(
        space,
        weight_pivot=pivot,
        dropped_users=len(whole.users) - len(graph.users),
        dropped_members=len(whole.members) - len(graph.members),
    )
    if model == "likelihood":
        return _with_likelihood(graph, space, backend, with_errors=True)
    if model == "auto" and strength is None and _needs_likelihood(graph, space, many_parties):
        try:
            return _with_likelihood(graph, space, backend, with_errors=True)
        except ConvergenceError:  # the diagnostics then show the bias
            return space
    return space


def refit(graph: Graph, like: Space, backend: Backend) -> Space:
    """The space of another graph, with the choices that were made for `like`. Its weights are taken as they are."""
    graph, components = largest_component(graph)
    dimensions = like.members.shape[1]
    space = _correspondence(graph, components, dimensions, like.regularization, backend, unshrink=bool(like.unshrunk))
    return _with_likelihood(graph, space, backend, with_errors=False) if like.spatial else space


def _correspondence(
    graph: Graph,
    components: pd.DataFrame,
    dimensions: int,
    strength: float | None,
    backend: Backend,
    solver: str = "auto",
    sides: pd.Series | None = None,
    spectrum: int = 0,
    seed: int = 0,
    unshrink: bool = False,
) -> Space:
    """Without a `strength`, a thin graph gets regularized axes on which nobody is shrunk."""
    require_dimensions(dimensions, min(graph.matrix.shape) - 1, graph.matrix.shape)
    require_solver(solver, graph.matrix.shape)
    # Rows and columns play the same part in CA, and the solvers work on the short side.
    wide = len(graph.users) < len(graph.members)
    backend = backend.for_work(ca_seconds(graph))
    blocks = RowBlocks(graph.matrix.T.tocsr(), backend) if wide else graph.row_blocks(backend)
    count = max(dimensions, spectrum, 3)
    solver = cheaper_solver(blocks, count) if solver == "auto" else solver

    def solve(strength: float) -> tuple[Table, np.ndarray, np.ndarray, Cloud]:
        table = Table(blocks, strength)
        values, standard = table.axes(count, solver, seed)
        require_dimensions(dimensions, len(values), graph.matrix.shape)
        return table, values, standard, table.rows(standard) if wide else table.columns(values, standard)

    table, values, standard, members = solve(strength or 0.0)
    if strength is None:
        contributions = members.masses[:, None] * members.coordinates**2 / values**2
        unshrink = bool(rare_member_shares(contributions[:, :3], members.masses).max() > CAPTURED)
        strength = THIN_GRAPH_REGULARIZATION if unshrink else 0.0
        if unshrink:
            table, values, standard, members = solve(strength)

    signs = _axis_signs(members, None if sides is None else sides.to_numpy(float))
    kept, signs = values[:dimensions], signs[:dimensions]
    standard = standard[:, :dimensions] * signs
    users = table.columns(kept, standard) if wide else table.rows(standard)
    user_ids, member_ids = graph.users.rename("id"), graph.members.rename("id")
    clouds = {"users": (users, user_ids), "members": (members, member_ids)}
    total = float(members.masses @ members.squared_distances)
    space = Space(
        singular_values=kept,
        users=pd.DataFrame(users.coordinates, user_ids, axis_names(dimensions), copy=False),
        members=pd.DataFrame(members.coordinates[:, :dimensions] * signs, member_ids, axis_names(dimensions)),
        inertia=pd.DataFrame(
            {
                "dimension": np.arange(1, len(values) + 1),
                "singular_value": values,
                "inertia": values**2,
                "share": values**2 / total,
            }
        ),
        total_inertia=total,
        masses={side: pd.Series(cloud.masses, ids, copy=False) for side, (cloud, ids) in clouds.items()},
        squared_distances={
            side: pd.Series(cloud.squared_distances, ids, copy=False) for side, (cloud, ids) in clouds.items()
        },
        solver=solver,
        regularization=strength,
        fill=table.fill,
        components=components,
    )
    return _unshrunk(space, graph.row_blocks(backend) if wide else blocks) if unshrink else space


def _unshrunk(space: Space, blocks: RowBlocks) -> Space:
    """Regularization draws each member to the centre by their lack of followers, which passes for moderation."""
    scores, spreads, users, members = reciprocal_averages(blocks, space.members.to_numpy())
    ids, axes = space.members.index, space.members.columns
    return replace(
        space,
        users=pd.DataFrame(users, space.users.index, axes, copy=False),
        members=pd.DataFrame(members, ids, axes),
        unshrunk=Unshrunk(pd.DataFrame(scores, ids, axes), spreads),
        start=space,
    )


def _needs_likelihood(graph: Graph, space: Space, many_parties: bool) -> bool:
    """The model knows nothing of weights, so a weighted graph is left alone."""
    biased = many_parties or fame_pulls_inwards(space.members.to_numpy(), space.followers(), len(space.users))
    return biased and graph.matrix.data.min() == graph.matrix.data.max()


def _with_likelihood(graph: Graph, space: Space, backend: Backend, *, with_errors: bool) -> Space:
    masses = space.masses["members"].to_numpy()
    backend = backend.for_work(likelihood_seconds(graph))
    users, members, spatial = fit_spatial_model(
        graph, space.members, space.singular_values, masses, backend, with_errors=with_errors
    )
    return replace(space, users=users, members=members, spatial=spatial, start=space.start or space)


def ca_seconds(graph: Graph) -> float:
    """Roughly, on one core. With many members, each edge costs a trip to memory on each of a dozen passes."""
    return graph.matrix.nnz * (1.2e-8 if min(graph.matrix.shape) < 1500 else 5e-8)


def likelihood_seconds(graph: Graph) -> float:
    """Roughly, on one core."""
    return 2.5e-8 * len(graph.users) * len(graph.members)


def require_dimensions(dimensions: int, rank: int, shape: tuple[int, int]) -> None:
    if dimensions > rank:
        mend = f"Set dimensions to {rank} or fewer" if rank else "Its users must differ in whom they follow"
        raise InputError(
            f"The graph of {shape[0]:,} users and {shape[1]:,} members has too few dimensions: "
            f"{rank}, where {dimensions} were asked for. {mend}."
        )


def require_solver(solver: str, shape: tuple[int, int]) -> None:
    if solver == "gram" and min(shape) > _MAX_GRAM_SIDE:
        raise InputError(
            f'The gram solver takes at most {_MAX_GRAM_SIDE:,} members, not {min(shape):,}. Set solver = "randomized".'
        )


def cheaper_solver(matrix: RowBlocks, count: int) -> str:
    """The Gram matrix costs the sum of squared degrees; iterating costs a dozen passes or more over the edges."""
    if matrix.shape[1] > _MAX_GRAM_SIDE:
        return "randomized"
    if matrix.backend.cuda and not matrix.backend.cluster:  # there the Gram matrix is a dense product
        return "gram" if matrix.shape[1] <= _MAX_GPU_GRAM_SIDE else "randomized"
    gram = gram_seconds(np.diff(matrix.host.indptr), matrix.shape[1], len(matrix))
    return "gram" if gram < iterating_seconds(matrix, count) else "randomized"


def iterating_seconds(matrix: RowBlocks, count: int) -> float:
    """Roughly what the randomized solver takes on one core."""
    return 0.005 * count + 1.6e-8 * -(-count // 4) * (matrix.host.nnz + 20 * matrix.shape[0])


def rare_member_shares(contributions: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Per axis, the contribution of its most extreme members that together hold 1% of the mass."""
    order = np.argsort(-contributions / masses[:, None], axis=0, kind="stable")
    rare = np.cumsum(masses[order], axis=0) <= 0.01
    return (np.take_along_axis(contributions, order, axis=0) * rare).sum(axis=0)


def _axis_signs(members: Cloud, sides: np.ndarray | None) -> np.ndarray:
    """Each axis has its longer tail of members on the positive side, unless `sides` settles dim1."""
    x = members.coordinates / np.sqrt(members.masses @ members.coordinates**2)
    skews = members.masses @ (x**2 * x)  # NumPy is slow at cubes
    # On a symmetric axis, the first member that is off the centre decides.
    first_off_centre = x[(np.abs(x) > 1e-4).argmax(axis=0), np.arange(x.shape[1])]
    signs = np.sign(np.where(np.abs(skews) > 1e-6, skews, first_off_centre))
    if sides is not None:
        means = [x[sides == side, 0].mean() if (sides == side).any() else 0.0 for side in (-1, 1)]
        if abs(means[1] - means[0]) > 1e-6:
            signs[0] = np.sign(means[1] - means[0])
    return signs
