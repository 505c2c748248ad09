"""The opinion space: correspondence analysis of who follows whom."""

from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.sample import largest_component
from polargpu.analysis.spatial import SpatialModel, fit_spatial_model
from polargpu.backend import Backend, choose
from polargpu.errors import InputError, require_choice
from polargpu.io.frames import looked_up
from polargpu.io.graph import as_graph
from polargpu.limits import MAX_DIMENSIONS
from polargpu.numerics.blocks import RowBlocks
from polargpu.numerics.correspondence import Cloud, Table
from polargpu.numerics.gram import gram_seconds

THIN_GRAPH_REGULARIZATION = 0.25
_MAX_GRAM_SIDE = 20_000


def axis_names(dimensions: int) -> list[str]:
    return [f"dim{k}" for k in range(1, dimensions + 1)]


def axes_in(table: pd.DataFrame) -> list[str]:
    return list(table.filter(regex=r"^dim\d+$"))


def with_axes(normals: pd.DataFrame) -> np.ndarray:
    """Unit vectors along each axis, and then each direction."""
    return np.vstack([np.eye(normals.shape[1]), normals.to_numpy()])


def along(positions: pd.DataFrame, normals: pd.DataFrame) -> pd.DataFrame:
    """The positions, followed by their projection on each direction."""
    scores = (with_axes(normals) @ positions.to_numpy().T).T
    return pd.DataFrame(scores, positions.index, [*positions, *normals.index], copy=False)


@dataclass(frozen=True)
class Space:
    """Principal coordinates of users and members, indexed by id."""

    singular_values: np.ndarray
    users: pd.DataFrame
    members: pd.DataFrame
    inertia: pd.DataFrame  # dimension, singular_value, inertia, share
    total_inertia: float
    masses: dict[str, pd.Series]  # for "users" and "members", as are the distances
    solver: str
    regularization: float
    fill: float  # what the regularization adds to each cell
    components: pd.DataFrame
    squared_distances: dict[str, pd.Series] = field(default_factory=dict)
    dropped_users: int = 0  # with no edge, or outside the largest component
    dropped_members: int = 0
    spatial: SpatialModel | None = None  # with model="likelihood", as is the next
    start: "Space | None" = None  # the correspondence analysis, to which inertia and contributions refer

    def contributions(self, side: str = "members") -> pd.DataFrame:
        """Each point's share of each axis's inertia. Columns sum to 1."""
        return self._squares(side).mul(self.masses[side], axis=0) / self.singular_values**2

    def cos2(self, side: str = "members") -> pd.DataFrame:
        """The share of each point's squared distance from the centroid that each axis shows."""
        return self._squares(side).div(self.squared_distances[side], axis=0)

    def _squares(self, side: str) -> pd.DataFrame:
        require_choice("side", side, ("users", "members"))
        return getattr(self.start or self, side) ** 2

    def project(self, follows: Any, *, device: str | Backend = "auto") -> pd.DataFrame:
        """Positions of new users, from the members of this space that they follow; NaN with none."""
        graph = as_graph(follows)
        return self._supplement(graph.matrix, graph.users, graph.members, "members", choose(device))

    def place(self, follows: Any, *, device: str | Backend = "auto") -> pd.DataFrame:
        """Positions of new accounts, from the users of this space who follow them. The space does not move."""
        graph = as_graph(follows)
        return self._supplement(graph.matrix.T.tocsr(), graph.members, graph.users, "users", choose(device))

    def _supplement(
        self, matrix: csr_array, new: pd.Index, linked: pd.Index, side: str, backend: Backend
    ) -> pd.DataFrame:
        fitted = getattr(self, side)
        columns = fitted.index.get_indexer(linked)
        if (columns < 0).all():
            raise InputError(
                f"None of the {side} of this space is in follows: it has ids like {linked[:1].tolist()}, "
                f"and the space like {fitted.index[:1].tolist()}. Use the same ids, of the same type."
            )
        known = matrix[:, columns >= 0]
        placed = np.diff(known.indptr) > 0
        positions = np.full((len(new), fitted.shape[1]), np.nan)
        if placed.any():
            known = known[placed]
            known = csr_array(
                (known.data, columns[columns >= 0][known.indices], known.indptr), (known.shape[0], len(fitted))
            )
            known.sum_duplicates()
            blocks = RowBlocks(known, backend, binary=bool(self.spatial))
            if self.spatial:
                positions[placed] = self.spatial.place(blocks, fitted, side)
            else:
                standard = np.column_stack([fitted.to_numpy() / self.singular_values, np.ones(len(fitted))])
                sums = blocks.times(standard) + self.fill * standard.sum(axis=0)
                positions[placed] = sums[:, :-1] / sums[:, -1:]
        return pd.DataFrame(positions, new.rename("id"), fitted.columns)


def embed(
    follows: Any,
    *,
    dimensions: int = 3,
    solver: str = "auto",
    regularization: float | str = "auto",
    model: str = "ca",
    sides: pd.Series | None = None,
    spectrum: int = 0,
    seed: int = 0,
    device: str | Backend = "auto",
) -> Space:
    """Correspondence analysis of an edge DataFrame (source, target, weight) or a users x members matrix.

    With P the table over its total, and r and c its margins, the SVD U S V' of
    diag(r)^-1/2 (P - r c') diag(c)^-1/2 puts users at diag(r)^-1/2 U S and members at diag(c)^-1/2 V S.

    With `model="likelihood"` that is only the start for a fit of the paper's Eq. 1, which ignores weights.
    `sides` gives -1 or +1 by member id, and dim1 points to the +1 side. `spectrum` asks for at least
    that many rows of `inertia`.

    >>> smokers = [[4, 2, 3, 2], [4, 3, 7, 4], [25, 10, 12, 4], [18, 24, 33, 13], [10, 6, 7, 2]]
    >>> embed(smokers, dimensions=2).singular_values.round(4)
    array([0.2734, 0.1001])
    """
    require_choice("solver", solver, ("auto", "randomized", "gram"))
    require_choice("model", model, ("ca", "likelihood"))
    if not (isinstance(dimensions, Integral) and 1 <= dimensions <= MAX_DIMENSIONS):
        raise InputError(f"dimensions must be a whole number from 1 to {MAX_DIMENSIONS}, not {dimensions!r}.")
    if regularization != "auto" and not (isinstance(regularization, Real) and 0 <= regularization < np.inf):
        raise InputError(f'regularization must be "auto" or a number from 0 up, not {regularization!r}.')
    backend, whole = choose(device), as_graph(follows)
    graph, components = largest_component(whole)
    require_dimensions(dimensions, min(graph.matrix.shape) - 1, graph.matrix.shape)
    require_solver(solver, graph.matrix.shape)

    # Rows and columns play the same part in CA, and the solvers work on the short side.
    wide = len(graph.users) < len(graph.members)
    blocks = RowBlocks(graph.matrix.T.tocsr(), backend) if wide else graph.row_blocks(backend)
    count = max(dimensions, spectrum, 3)
    solver = _cheaper_solver(blocks, count) if solver == "auto" else solver

    def solve(strength: float) -> tuple[Table, np.ndarray, np.ndarray, Cloud]:
        table = Table(blocks, strength)
        values, standard = table.axes(count, solver, seed)
        require_dimensions(dimensions, len(values), graph.matrix.shape)
        return table, values, standard, table.rows(standard) if wide else table.columns(values, standard)

    strength = 0.0 if regularization == "auto" else float(regularization)
    table, values, standard, members = solve(strength)
    contributions = members.masses[:, None] * members.coordinates**2 / values**2
    if regularization == "auto" and rare_member_shares(contributions[:, :3], members.masses).max() > 0.5:
        strength = THIN_GRAPH_REGULARIZATION
        table, values, standard, members = solve(strength)

    signs = _axis_signs(
        members, None if sides is None else looked_up(sides, graph.members, "sides", "the members").to_numpy(float)
    )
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
        dropped_users=len(whole.users) - len(graph.users),
        dropped_members=len(whole.members) - len(graph.members),
        components=components,
    )
    if model == "ca":
        return space
    fitted_users, fitted_members, spatial = fit_spatial_model(graph, space.members, kept, members.masses, backend)
    return replace(space, users=fitted_users, members=fitted_members, spatial=spatial, start=space)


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


def _cheaper_solver(matrix: RowBlocks, count: int) -> str:
    """The Gram matrix costs the sum of squared degrees; iterating costs a dozen passes or more over the edges."""
    if (matrix.backend.cuda and not matrix.backend.cluster) or matrix.shape[1] > _MAX_GRAM_SIDE:
        return "randomized"
    iterating = 0.005 * count + 3e-9 * (count + 1) * (matrix.host.nnz + 20 * matrix.shape[0])
    return (
        "gram" if gram_seconds(np.diff(matrix.host.indptr), matrix.shape[1], len(matrix)) < iterating else "randomized"
    )


def rare_member_shares(contributions: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Per axis, the contribution of its most extreme members that together hold 1% of the mass."""
    order = np.argsort(-contributions / masses[:, None], axis=0, kind="stable")
    rare = np.cumsum(masses[order], axis=0) <= 0.01
    return (np.take_along_axis(contributions, order, axis=0) * rare).sum(axis=0)


def _axis_signs(members: Cloud, sides: np.ndarray | None) -> np.ndarray:
    """Each axis has its longer tail of members on the positive side, unless `sides` settles dim1."""
    x = members.coordinates / np.sqrt(members.masses @ members.coordinates**2)
    skews = members.masses @ x**3
    # On a symmetric axis, the first member that is off the centre decides.
    first_off_centre = x[(np.abs(x) > 1e-4).argmax(axis=0), np.arange(x.shape[1])]
    signs = np.sign(np.where(np.abs(skews) > 1e-6, skews, first_off_centre))
    if sides is not None:
        means = [x[sides == side, 0].mean() if (sides == side).any() else 0.0 for side in (-1, 1)]
        if abs(means[1] - means[0]) > 1e-6:
            signs[0] = np.sign(means[1] - means[0])
    return signs
