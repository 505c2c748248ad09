"""The opinion space: where users and members lie, and where new ones would."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.spatial import SpatialModel
from polargpu.analysis.weights import damped
from polargpu.core.graph import Graph
from polargpu.errors import InputError, require_choice
from polargpu.io.graphs import as_graph
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import Backend, choose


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


def mean_scores(edges: RowBlocks, scores: np.ndarray, fill: float) -> np.ndarray:
    """Each row at the mean score of its columns, after `fill` is added to every cell."""
    scores = np.column_stack([scores, np.ones(len(scores))])
    sums = edges.times(scores) + fill * scores.sum(axis=0)
    return sums[:, :-1] / sums[:, -1:]


@dataclass(frozen=True)
class Unshrunk:
    """How both sides were placed along regularized axes, without the regularization."""

    member_scores: pd.DataFrame  # a user lies at the mean score of the members they follow
    spreads: np.ndarray  # a member lies at the mean of their followers, over these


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
    dropped_users: int = 0  # with too few edges, or outside the largest component
    dropped_members: int = 0
    weight_pivot: float | None = None  # weights above it were damped
    unshrunk: Unshrunk | None = None
    spatial: SpatialModel | None = None  # of the likelihood model
    start: "Space | None" = None  # with either, the correspondence analysis to which inertia and contributions refer

    def contributions(self, side: str = "members") -> pd.DataFrame:
        """Each point's share of each axis's inertia. Columns sum to 1."""
        analysis = self._analysis(side)
        return (getattr(analysis, side) ** 2).mul(analysis.masses[side], axis=0) / self.singular_values**2

    def cos2(self, side: str = "members") -> pd.DataFrame:
        """The share of each point's squared distance from the centroid that each axis shows."""
        analysis = self._analysis(side)
        return (getattr(analysis, side) ** 2).div(analysis.squared_distances[side], axis=0)

    def _analysis(self, side: str) -> "Space":
        require_choice("side", side, ("users", "members"))
        return self.start or self

    def shares(self, side: str) -> np.ndarray:
        """Each point's share of the edges' weight: its mass, less what the regularization added."""
        masses = self.masses[side].to_numpy()
        return (masses * (1 + self.regularization) - self.regularization / len(masses)).clip(1e-300)

    def followers(self) -> np.ndarray:
        """Of each member. With weights, their share of the weight times the number of edges."""
        return (self.shares("members") * self.components["edges"].iloc[0]).round(6).clip(1e-6)

    def transition(self, side: str) -> tuple[np.ndarray, float]:
        """The scores of one side, whose mean places a point of the other, and the fill in that mean."""
        if self.unshrunk is None:
            return getattr(self, side).to_numpy() / self.singular_values, self.fill
        if side == "members":
            return self.unshrunk.member_scores.to_numpy(), 0.0
        return self.users.to_numpy() / self.unshrunk.spreads, 0.0

    def fitted_graph(self, follows: Any) -> Graph:
        """The edges of this space's users and members, in its order and with its weights."""
        graph = as_graph(follows)
        if not (graph.users.equals(self.users.index) and graph.members.equals(self.members.index)):
            rows, columns = graph.users.get_indexer(self.users.index), graph.members.get_indexer(self.members.index)
            if min(rows.min(), columns.min()) < 0:
                raise InputError("follows must be the graph that the space was fitted on.")
            graph = Graph(graph.matrix[rows][:, columns].sorted_indices(), self.users.index, self.members.index)
        return damped(graph, self.weight_pivot)

    def project(self, follows: Any, *, device: str | Backend = "auto") -> pd.DataFrame:
        """Positions of new users, from the members of this space that they follow; NaN with none."""
        graph = damped(as_graph(follows), self.weight_pivot)
        return self._supplement(graph.matrix, graph.users, graph.members, "members", choose(device))

    def place(self, follows: Any, *, device: str | Backend = "auto") -> pd.DataFrame:
        """Positions of new accounts, from the users of this space who follow them. The space does not move."""
        graph = damped(as_graph(follows), self.weight_pivot)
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
                positions[placed] = mean_scores(blocks, *self.transition(side))
        return pd.DataFrame(positions, new.rename("id"), fitted.columns)
