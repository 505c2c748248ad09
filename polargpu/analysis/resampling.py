"""The draws of a bootstrap: users one by one, or in a large graph, groups of them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from polargpu.analysis.directions import normal_of
from polargpu.analysis.embedding import refit
from polargpu.analysis.space import Space, mean_scores
from polargpu.core.graph import Graph
from polargpu.errors import InputError
from polargpu.numerics.correspondence import Table, partial_sums
from polargpu.numerics.der import der_index
from polargpu.numerics.procrustes import procrustes
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import Array, Backend, choose
from polargpu.runtime.threads import one_blas_thread, thread_map

GROUPS = 200
_LEAST_GROUPED_USERS = 100_000
_MOST_GROUPED_MEMBERS = 800  # the groups' Gram matrices then take 1 GB, and twice that while they are gathered
_DER_USERS = 20_000
_BATCH = 20  # draws whose Gram matrices one product makes


@dataclass(frozen=True)
class Draw:
    members: np.ndarray  # turned onto the fitted axes; NaN for those without a follower
    lines: np.ndarray  # the axes, then the issues' directions
    indices: np.ndarray  # DER along each


@dataclass(frozen=True)
class Resampler:
    graph: Graph
    space: Space
    sides: Mapping[str, np.ndarray]  # by issue, -1, 0 or +1 for each user
    balances: Mapping[str, str]
    alpha: float
    backend: Backend

    @property
    def by_groups(self) -> bool:
        """Whether the space is a function of sums over users, and there are enough of them."""
        users, members = self.graph.matrix.shape
        plain = not (self.space.spatial or self.space.unshrunk)
        return plain and users >= _LEAST_GROUPED_USERS and members <= _MOST_GROUPED_MEMBERS

    def measure(self, members: np.ndarray, users: np.ndarray, rows: np.ndarray) -> Draw:
        """`users` are the positions of these rows of the graph."""
        lines = [*np.eye(users.shape[1])]
        for name, side in self.sides.items():
            labels = side[rows]
            lines.append(normal_of(users[labels != 0], labels[labels != 0] > 0, self.balances[name]))
        indices = der_index(np.array(lines), self.alpha, self.backend, with_error=False, points=users)[0]
        return Draw(members, np.array(lines), indices)

    def each_user(self, rng: np.random.Generator) -> Iterator[Draw | None]:
        """Without end. A draw is None if it splits a thin graph, or empties an issue's group."""
        users, members = self.graph.matrix.shape
        fitted = self.space.members.to_numpy()
        while True:
            rows = np.sort(rng.integers(users, size=users))
            draw = None
            with suppress(InputError):
                drawn = Graph(self.graph.matrix[rows], pd.RangeIndex(users), pd.RangeIndex(members))
                again = refit(drawn, self.space, self.backend)
                present = again.members.index.to_numpy()
                rotation, *_ = procrustes(again.members.to_numpy(), fitted[present], again.masses["members"].to_numpy())
                turned = np.full(fitted.shape, np.nan)
                turned[present] = again.members.to_numpy() @ rotation
                draw = self.measure(turned, again.users.to_numpy() @ rotation, rows[again.users.index])
            yield draw


class GroupDraws:
    """Resamples random groups of users. A draw's Gram matrix is then a sum of the groups', with no pass over the edges.

    Issues are refitted on their own users, placed on the draw's axes. DER changes in two ways: with the axes and
    directions, which one fixed sample of users shows, and with who is drawn, which the groups' own indices show.
    """

    def __init__(self, given: Resampler, whole: Draw, rng: np.random.Generator) -> None:
        matrix = given.graph.matrix
        positions = given.space.users.to_numpy()
        self._given = given
        self._whole = whole
        self._rng = rng
        cpu = choose("cpu")
        self._blocks = given.graph.row_blocks(cpu)
        group_of = rng.permutation(len(positions)) % GROUPS
        by_group = np.argsort(group_of.astype(np.uint8), kind="stable")
        groups = np.split(by_group, np.cumsum(np.bincount(group_of))[:-1])

        def add_up(rows: np.ndarray) -> list[Array]:
            return partial_sums(RowBlocks(matrix[rows], given.backend), given.space.fill)

        with one_blas_thread():
            self._sums = [given.backend.xp.stack(part) for part in zip(*given.backend.map(add_up, groups), strict=True)]
            own = np.array(thread_map(lambda rows: self._der(whole.lines, positions[rows]), groups))
        # A group's index is smoothed over fewer users, so its deviations are scaled to the whole sample's error.
        errors = der_index(whole.lines, given.alpha, given.backend, with_error=True, points=positions)[1]
        self._der_pulls = (own - own.mean(axis=0)) * errors / (own.std(axis=0) * np.sqrt(GROUPS)).clip(1e-300)

        sample = np.sort(rng.choice(len(positions), min(_DER_USERS, len(positions)), replace=False))
        self._sample = RowBlocks(matrix[sample], cpu)
        self._sample_indices = self._der(whole.lines, positions[sample])
        self._issues = []
        for side in given.sides.values():
            rows = np.flatnonzero(side)
            self._issues.append((RowBlocks(matrix[rows], cpu), side[rows] > 0, group_of[rows]))

    def __iter__(self) -> Iterator[Draw | None]:
        backend = self._given.backend
        while True:
            counts = self._rng.multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), _BATCH)
            weights = backend.xp.asarray(counts, dtype=np.float64)
            sums = [
                backend.to_host(weights @ part.reshape(GROUPS, -1)).reshape(_BATCH, *part.shape[1:])
                for part in self._sums
            ]
            with one_blas_thread():  # the rest of a draw is too small for a GPU
                draws = thread_map(partial(self._draw, counts, sums), range(_BATCH))
            yield from draws

    def _der(self, lines: np.ndarray, points: np.ndarray) -> np.ndarray:
        return der_index(lines, self._given.alpha, choose("cpu"), with_error=False, points=points, together=True)[0]

    def _draw(self, batch_counts: np.ndarray, batch_sums: list[np.ndarray], number: int) -> Draw | None:
        space = self._given.space
        counts = batch_counts[number]
        fitted = space.members.to_numpy()
        sums = [part[number] for part in batch_sums]
        values, standard = Table(self._blocks, space.regularization, sums).axes(fitted.shape[1], "gram", 0)
        if len(values) < fitted.shape[1] or values[0] > 1 - 1e-9:  # it has lost an axis, or fallen apart
            return None
        masses = sums[0]
        rotation, *_ = procrustes(standard * values, fitted, masses / masses.sum())
        members = np.where(masses[:, None] > 0, standard * values @ rotation, np.nan)
        place = partial(mean_scores, scores=standard @ rotation, fill=space.fill)

        lines = self._whole.lines.copy()
        for k, balance in enumerate(self._given.balances.values()):
            edges, is_positive, groups = self._issues[k]
            try:
                lines[len(values) + k] = normal_of(place(edges), is_positive, balance, counts[groups])
            except InputError:
                return None
        turning = self._der(lines, place(self._sample)) - self._sample_indices
        return Draw(members, lines, self._whole.indices + turning + (counts - 1) @ self._der_pulls)
