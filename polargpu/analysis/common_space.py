"""One space for two waves, in which like is compared with like.

Two separate fits differ wherever axes are nearly tied, members come and go, or "auto" chooses differently, and
none of that is change. A space fitted to both waves together does not know which wave a user is from, so any
difference between the waves in it is a plain difference between two samples.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq, linear_sum_assignment
from scipy.special import bdtrc

from polargpu.analysis.embedding import embed
from polargpu.analysis.weights import damped, weight_pivot
from polargpu.core.graph import Graph
from polargpu.errors import InputError
from polargpu.numerics.significance import LEVEL
from polargpu.runtime.device import Backend
from polargpu.runtime.scratch import row_spans
from polargpu.runtime.threads import thread_stream

_BY_CHANCE = 4  # standard errors, within which the waves' activity or a member's popularity count as equal
_SPAN = 1 << 17  # edges at a time
_SHUFFLES = 999
_AXES_FOR_SCALES = 10


@dataclass(frozen=True)
class Wave:
    """Shared members are spelt alike in both waves, and shared users numbered alike."""

    graph: Graph
    party: pd.Series  # by member id
    groups: Mapping[str, tuple[pd.Index, pd.Index]]  # the ids of each issue's negative and positive users


@dataclass(frozen=True)
class Placed:
    """A wave in the common space. Its graph holds the users who could be placed."""

    wave: Wave
    scores: np.ndarray  # of its members; a user lies at their weighted mean
    weights: np.ndarray  # of its members in that mean; 0 for those who are no anchors
    users: pd.DataFrame
    spreads: np.ndarray  # of the anchors' principal coordinates

    def only(self, columns: pd.Index) -> "Placed":
        kept = self.users.columns.get_indexer(columns)
        return replace(self, scores=self.scores[:, kept], users=self.users[columns], spreads=self.spreads[kept])

    def sum_over_edges(self, function: Callable[[sparse.csr_array, np.ndarray], np.ndarray]) -> np.ndarray:
        """`function` gets a block of edges and, axis by axis, where each edge's user lies by their other follows.

        With the member left in, those whose followers follow few would seem more extreme.
        """
        matrix = self.wave.graph.matrix
        users = self.users.to_numpy()
        scores = self.scores.T.copy()

        def of_block(rows: slice) -> np.ndarray:
            block = matrix[rows].astype(np.float64)
            degrees = np.diff(block.indptr)
            own = block.data * self.weights.take(block.indices)
            places = np.repeat(users[rows].T, degrees, axis=1)
            places += (places - scores.take(block.indices, axis=1)) * (
                own / (np.repeat(block @ self.weights, degrees) - own)
            )
            return function(block, places)

        return reduce(np.add, thread_stream(of_block, row_spans(matrix.indptr, _SPAN)))


def require_shared_structure(before: pd.DataFrame, after: pd.DataFrame) -> None:
    """The two runs' own positions of the members they share must have something in common."""
    shared = before.index.intersection(after.index)
    if len(shared) < (least := 2 * max(before.shape[1], after.shape[1]) + 2):
        raise InputError(
            f"The waves share {len(shared)} members, and comparing them needs {least}. One has ids like "
            f"{before.index[0]!r} and the other like {after.index[0]!r}."
        )
    # By rank, so that one far member cannot make a likeness.
    first, second = (np.linalg.qr(_centred(run.loc[shared].rank().to_numpy()))[0] for run in (before, after))
    rng = np.random.default_rng(0)
    overlaps = np.array([first.T @ second, *(first.T @ rng.permutation(second) for _ in range(_SHUFFLES))])
    best = np.linalg.norm(overlaps, 2, axis=(1, 2))  # canonical correlations
    if best[0] < 0.5 or np.mean(best >= best[0]) > LEVEL:
        raise InputError(
            f"The waves share the ids of {len(shared):,} members but no structure that can be told from chance: at "
            f"best their positions correlate {best[0]:.2f}, and with the ids shuffled they reach "
            f"{np.quantile(best, 1 - LEVEL):.2f}. Check that an id means the same account in both."
        )


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def common_space(
    waves: list[Wave],
    like: pd.DataFrame,
    scales: pd.DataFrame,
    anchors: pd.Index,
    min_follows: int,
    real_axes: int,
    backend: Backend,
) -> tuple[list[Placed], list[str]]:
    """Both waves placed by the `anchors` that they share, and notes on what was evened out.

    Other members are placed by their followers. The axes take their number, order and signs from `like`, the
    first run's members. After them comes the direction that best fits each column of `scales`, the members' scores.
    """
    min_follows = max(min_follows, 2)
    notes = []
    graphs = _on_anchors(_weighed_alike([wave.graph for wave in waves]), anchors, min_follows)
    degrees = [pd.Series(_degrees(graph, _shared(graphs, anchors)), graph.users) for graph in graphs]
    stayers = graphs[0].users.intersection(graphs[1].users)
    # The same people say most about activity, as the filter hides much of it in two samples of different people.
    if paired := len(stayers) >= max(100, 0.1 * min(map(len, degrees))):
        degrees = [of_wave[stayers] for of_wave in degrees]
    busier = int(degrees[1].mean() > degrees[0].mean())
    if (share := _share_to_keep(degrees[busier], degrees[1 - busier], paired, min_follows)) < 1:
        notes.append(
            f"{'The users in both waves' if paired else 'Users'} follow {degrees[0].mean():.1f} shared members in the "
            f"first and {degrees[1].mean():.1f} in the second, which alone changes a space, so a random {share:.0%} "
            f"of the {('first', 'second')[busier]} wave's edges were used."
        )
        graphs[busier] = _thinned(graphs[busier], share)
        graphs = _on_anchors(graphs, anchors, min_follows)

    shared = _shared(graphs, anchors)
    cores = [graph.matrix[:, graph.members.get_indexer(shared)] for graph in graphs]
    weights = _popularity_weights(cores)
    both = sparse.vstack([core if (own == 1).all() else core * own for core, own in zip(cores, weights, strict=True)])
    stacked = Graph(both.tocsr().sorted_indices(), pd.RangeIndex(both.shape[0]), shared)
    count = like.shape[1]
    room = max(count, min(_AXES_FOR_SCALES, len(shared) // 10)) if len(scales.columns) else count
    space = embed(stacked, dimensions=room, model="ca", weights="raw", device=backend)
    order, signs = _matching_axes(space.members.iloc[:, :count], like, real_axes)
    positions = space.members.to_numpy()
    targets = scales.loc[space.members.index].to_numpy()
    lines = np.hstack([np.eye(room)[:, order] * signs, np.linalg.lstsq(_centred(positions), _centred(targets))[0]])
    columns = like.columns.append(scales.columns)
    scores = pd.DataFrame(space.transition("members")[0] @ lines, space.members.index, columns)

    placed = []
    spreads = (positions @ lines).std(axis=0)
    for wave, graph, own in zip(waves, graphs, weights, strict=True):
        own = pd.Series(own, shared)[scores.index].reindex(graph.members, fill_value=0).to_numpy()
        if space.dropped_members:  # outside the largest component
            graph = graph.keep(users=_degrees(graph, scores.index) >= min_follows)
        points = scores.reindex(graph.members, fill_value=0).to_numpy()
        users = (graph.matrix @ (points * own[:, None])) / (graph.matrix @ own)[:, None]
        users = pd.DataFrame(users, graph.users, columns)
        placed.append(Placed(replace(wave, graph=graph), points, own, users, spreads))
    return placed, notes


def _weighed_alike(graphs: list[Graph]) -> list[Graph]:
    """Weights count only if both waves have them, and are damped in both if either needs it."""
    if not all(graph.matrix.data.min() < graph.matrix.data.max() for graph in graphs):
        return [replace(graph, matrix=graph.matrix.astype(bool).astype(np.int8)) for graph in graphs]
    how = "log" if any(weight_pivot(graph.matrix, "auto") for graph in graphs) else "raw"
    graphs = [damped(graph, weight_pivot(graph.matrix, how)) for graph in graphs]
    return [replace(graph, matrix=graph.matrix / graph.matrix.data.mean()) for graph in graphs]


def _shared(graphs: list[Graph], anchors: pd.Index) -> pd.Index:
    return anchors[anchors.isin(graphs[0].members) & anchors.isin(graphs[1].members)]


def _degrees(graph: Graph, members: pd.Index) -> np.ndarray:
    return graph.matrix.astype(bool) @ graph.members.isin(members).astype(np.int32)


def _on_anchors(graphs: list[Graph], anchors: pd.Index, min_follows: int) -> list[Graph]:
    """Only the users who follow enough of the anchors that are in both waves."""
    while True:
        passing = [_degrees(graph, _shared(graphs, anchors)) >= min_follows for graph in graphs]
        if not all(mask.any() for mask in passing):
            raise InputError(f"In one wave no user follows {min_follows} of the members that the waves share.")
        kept = [graph.keep(users=mask).without_isolates() for graph, mask in zip(graphs, passing, strict=True)]
        if all(new.matrix.shape[1] == old.matrix.shape[1] for new, old in zip(kept, graphs, strict=True)):
            return kept
        graphs = kept


def _share_to_keep(busier: pd.Series, other: pd.Series, paired: bool, min_follows: int) -> float:
    """Of the busier wave's edges, so that the users who then pass the filter follow as many as the other's."""
    error = (busier - other).sem() if paired else np.hypot(busier.sem(), other.sem())
    if not busier.mean() - other.mean() > _BY_CHANCE * error + 1e-9:
        return 1.0
    degrees, users = np.unique(busier, return_counts=True)

    def excess(share: float) -> float:
        passing = bdtrc(min_follows - 1, degrees, share)
        edges = degrees * share * bdtrc(min_follows - 2, degrees - 1, share)
        # Those who are in both waves are known to have passed.
        mean = np.average(edges / passing, weights=users) if paired else users @ edges / (users @ passing)
        return mean - other.mean()

    return brentq(excess, 0.1, 1) if excess(0.1) < 0 else 0.1


def _thinned(graph: Graph, share: float) -> Graph:
    matrix = graph.matrix.copy()
    matrix.data[np.random.default_rng(0).random(matrix.nnz, dtype=np.float32) >= share] = 0
    matrix.eliminate_zeros()
    return replace(graph, matrix=matrix).without_isolates()


def _popularity_weights(cores: list[sparse.csr_array]) -> list[np.ndarray]:
    """Where a member's share of the edges clearly differs, they count less in the wave where it is larger.

    Otherwise one member's rise to fame would draw all users, and so all other members, towards them.
    """
    sums = [core.sum(axis=0, dtype=np.float64) for core in cores]
    growth = np.log(sums[1] / sums[0])
    growth -= np.median(growth)
    error = np.sqrt(sum(core.power(2).sum(axis=0) / total**2 for core, total in zip(cores, sums, strict=True)))
    growth = np.where(np.abs(growth) > _BY_CHANCE * error, growth, 0)
    return [np.exp(np.minimum(growth, 0)), np.exp(np.minimum(-growth, 0))]


def _matching_axes(members: pd.DataFrame, like: pd.DataFrame, real_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Only order and signs: a free rotation would favour the directions in which the first wave is wide by chance."""
    count = like.shape[1]
    r = np.corrcoef(like.loc[members.index].T, members.T)[:count, count:]
    order = np.arange(count)
    order[:real_axes] = linear_sum_assignment(np.abs(r[:real_axes, :real_axes]), maximize=True)[1]
    return order, np.where(r[np.arange(count), order] < 0, -1.0, 1.0)
