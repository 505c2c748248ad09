"""A graph's strongest division into two sides, and the usual measures of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from polargpu.numerics.components import column_components
from polargpu.numerics.svd import top_eigenpair
from polargpu.runtime.blocks import Block
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array

REGULARIZATION = 0.25  # of the mean degree, added to each; or dangling chains would be the strongest divisions
MEASURES = ("random_walk", "ei", "modularity", "dip")
ROUGH = 0.005  # a residual that leaves an eigenvalue good to about 0.001
_SUBSTANTIAL = 0.05  # of the ties, in a component that takes a side
_HUBS = 10  # on each side, or as many as hold this share of its ties:
_HUB_SHARE = 0.02
_WALKS = 1000
_LONGEST_WALK = 2000
_SMOOTHING_ROUNDS = 8
_CUTTING_ROUNDS = 5
_FITTING_ROUNDS = 4
_FITTING_STEP = 0.8
_DIP_POINTS = 100_000


def sides_of(positions: np.ndarray) -> np.ndarray:
    return (positions > 0).astype(np.int8) - (positions <= 0)


@dataclass(frozen=True)
class Ties:
    """An undirected graph, with no tie repeated and every node in one."""

    ends: np.ndarray  # a row for each tie
    nodes: int
    device: str

    @cached_property
    def block(self) -> Block:
        indptr, indices = self.neighbours
        if self.device != "cpu":  # CuPy is told that rows are sorted
            indices = (
                csr_array((np.ones(len(indices), np.int8), indices, indptr), (self.nodes,) * 2).sorted_indices().indices
            )
        return Block(indptr, indices, None, self.nodes, self.device)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        return _neighbours(self.ends, self.degrees)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.ends.ravel(), minlength=self.nodes)

    @cached_property
    def scales(self) -> np.ndarray:
        return (self.degrees + REGULARIZATION * self.degrees.mean()) ** -0.5

    def strongest(
        self, residual: float, rng: np.random.Generator, besides: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The top eigenpair of S (A - d d' / sum(d)) S, with S = diag(scales), or the next one `besides` that."""
        block = self.block
        xp = block.backend.xp
        scales = xp.asarray(self.scales)
        expected = xp.asarray(self.scales * self.degrees / np.sqrt(self.degrees.sum()))
        known = None if besides is None else xp.asarray(besides)

        def times(x: Array) -> Array:
            image = block.times(scales * x)
            image *= scales
            image -= float(expected @ x) * expected
            if known is not None:  # moves its eigenvalue below zero
                image -= float(known @ x) * known
            return image

        value, vector = top_eigenpair(times, xp.asarray(rng.standard_normal(self.nodes)), residual, block.backend)
        return value, block.backend.to_host(vector)

    def influences(self, vector: np.ndarray) -> np.ndarray:
        """What each tie adds to an eigenvalue, to first order, beyond what the degrees of its two ends account for."""
        values = vector * self.scales
        first, second = self.ends.T
        pulls = 2 * values[first] * values[second]
        for _ in range(_FITTING_ROUNDS):
            sums = np.bincount(first, pulls, self.nodes) + np.bincount(second, pulls, self.nodes)
            pulls -= _FITTING_STEP * ((sums / self.degrees)[first] + (sums / self.degrees)[second])
        return pulls

    def positions(self, vector: np.ndarray) -> np.ndarray:
        """The sides lie around -1 and +1, and part at 0. NaN in small components, which nothing places.

        The eigenvector puts the well-connected far out, so within a side it is largely popularity. Moving everyone to
        the mean of their neighbours, several times over, removes that.
        """
        backend = self.block.backend
        smoothed = backend.xp.asarray(vector * self.scales)
        for _ in range(_SMOOTHING_ROUNDS):
            smoothed = self.block.times(smoothed) / self.block.row_sums
        x = backend.to_host(smoothed)
        placed = self._in_large_components()
        weights = self.degrees * placed
        cut = x @ weights / weights.sum()
        for _ in range(_CUTTING_ROUNDS):  # two means, with ties as weights
            if not (upper := weights @ (x > cut)) or upper == weights.sum():
                return np.where(placed, 0.0, np.nan)
            high = (x * (x > cut)) @ weights / upper
            low = (x @ weights - high * upper) / (weights.sum() - upper)
            cut = (low + high) / 2
        return np.where(placed, (x - cut) / (high - cut), np.nan)

    def _in_large_components(self) -> np.ndarray:
        # Each tie as a row that holds its two ends.
        starts = np.arange(0, self.ends.size + 1, 2, dtype=np.int32)
        incidence = np.ones(self.ends.size, np.int8), self.ends.ravel().view(np.int32), starts
        components = column_components(csr_array(incidence, (len(self.ends), self.nodes)))
        sizes = np.bincount(components, weights=self.degrees)
        return (sizes >= min(_SUBSTANTIAL * sizes.sum(), sizes.max()))[components]

    def measures(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Those that MEASURES names. All are 0 where there are not two sides."""
        from diptest import dipstat

        sides = sides_of(positions)
        camps = [np.flatnonzero(sides == side) for side in (-1, 1)]
        sizes = np.array([len(camp) for camp in camps], dtype=float)
        if sizes.min() < 2:
            return np.zeros(len(MEASURES))
        volumes = np.array([self.degrees[camp].sum() for camp in camps])
        across = np.count_nonzero(sides[self.ends[:, 0]] != sides[self.ends[:, 1]])
        within = ((volumes - across) / (sizes * (sizes - 1))).sum()
        between = 2 * across / sizes.prod()
        modularity = 1 - 2 * across / volumes.sum() - ((volumes / volumes.sum()) ** 2).sum()
        placed = positions[sides != 0]
        dip = dipstat(placed if len(placed) <= _DIP_POINTS else rng.choice(placed, _DIP_POINTS, replace=False))
        return np.array([self._random_walk(camps, rng), (within - between) / (within + between), modularity, dip])

    def _random_walk(self, camps: list[np.ndarray], rng: np.random.Generator) -> float:
        """P(stay | left) P(stay | right) - P(cross | left) P(cross | right), for walks that end at a hub."""
        hubs = np.zeros(self.nodes, dtype=np.int8)
        for side, camp in zip((-1, 1), camps, strict=True):
            degrees = self.degrees[camp]
            descending = np.sort(degrees)[::-1]
            count = max(_HUBS, np.searchsorted(descending.cumsum(), _HUB_SHARE * degrees.sum()))
            count = min(count, len(camp) // 2)
            high = np.flatnonzero(degrees >= descending[count - 1])
            hubs[camp[high[np.argsort(-degrees[high], kind="stable")[:count]]]] = side
        stays = []
        for side, camp in zip((-1, 1), camps, strict=True):
            starts = rng.choice(camp[hubs[camp] == 0], _WALKS)
            ends = _walk(*self.neighbours, hubs, starts, int(rng.integers(1 << 31)))
            stays.append(np.count_nonzero(ends == side) / max(int(np.count_nonzero(ends)), 1))
        return sum(stays) - 1


@compiled
def _neighbours(ends: Array, degrees: Array) -> tuple[Array, Array]:
    indptr = np.zeros(len(degrees) + 1, dtype=np.int32)
    indptr[1:] = np.cumsum(degrees)
    free = indptr[:-1].copy()
    indices = np.empty(2 * len(ends), dtype=np.int32)
    for tie in range(len(ends)):
        for end in range(2):
            node = ends[tie, end]
            indices[free[node]] = ends[tie, 1 - end]
            free[node] += 1
    return indptr, indices


@compiled
def _walk(indptr: Array, indices: Array, hubs: Array, starts: Array, seed: int) -> Array:
    """The side of the hub at which each walk ends, or 0."""
    np.random.seed(seed)  # noqa: NPY002  (Numba's own generator, one for each thread)
    ends = np.zeros(len(starts), dtype=np.int8)
    for walk in range(len(starts)):
        node = starts[walk]
        for _ in range(_LONGEST_WALK):
            choice = int(np.random.random() * (indptr[node + 1] - indptr[node]))  # noqa: NPY002
            node = indices[indptr[node] + choice]
            if hubs[node]:
                ends[walk] = hubs[node]
                break
    return ends
