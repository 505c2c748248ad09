"""Follows drawn from the spatial model: the nearer a member, the likelier a follow."""

import math

import numpy as np
from scipy import sparse

from polargpu.runtime.threads import thread_map

GAMMA = 0.42
MEAN_FOLLOWS = 9.6  # before users with under three are replaced, which brings it to the paper's 11.5
_BLOCK_USERS = 10_000


def draw_follows(
    rng: np.random.Generator, users: int, seats: np.ndarray, follows: float
) -> tuple[np.ndarray, sparse.csr_array]:
    """Positions of users who follow three members or more, and the members x users matrix."""
    popularity = rng.normal(0, 0.7, len(seats))
    columns = np.column_stack([2 * GAMMA * seats, popularity - GAMMA * (seats**2).sum(axis=1), np.ones(len(seats))])

    def draw(rng: np.random.Generator, count: int, level: float) -> tuple[np.ndarray, np.ndarray]:
        places = rng.normal(0, (0.4, 0.9, 0.78), (count, 3))
        places[:, 0] += rng.choice([-1.1, 1.1], count)
        activity = rng.normal(level, 0.9, count) - GAMMA * (places**2).sum(axis=1)
        rows = np.column_stack([places, np.ones(count), activity])
        return places, np.einsum("jk,ki->ji", columns.astype("f4"), np.ascontiguousarray(rows.T, "f4"))

    pilot = draw(rng, max(20, 1_000_000 // len(seats)), 0)[1]
    wanted = min(follows, len(seats) / 4)
    level = _level(pilot, wanted)
    step = max(50, 500_000 // len(seats))

    def block(task: tuple[np.random.Generator, int]) -> tuple[np.ndarray, sparse.csr_array]:
        rng, count = task
        places = []
        parts = []
        while count:
            drawn, logits = draw(rng, step, level)
            linked = rng.random(logits.shape, dtype=np.float32) * (1 + np.exp(-logits)) < 1
            user, member = np.divmod(np.flatnonzero(linked.T).astype(np.int32), len(seats))
            matrix = sparse.csr_array((np.ones(len(user), bool), (user, member)), (step, len(seats)))
            active = np.flatnonzero(np.diff(matrix.indptr) >= 3)[:count]
            places.append(drawn[active])
            parts.append(matrix[active])
            count -= len(active)
        return np.concatenate(places), sparse.vstack(parts)

    counts = np.diff([*range(0, users, _BLOCK_USERS), users])
    places, parts = zip(*thread_map(block, zip(rng.spawn(len(counts)), counts, strict=True)), strict=True)
    return np.concatenate(places), sparse.vstack(parts).T.tocsr()


def _level(logits: np.ndarray, wanted: float) -> float:
    """What to add to the members x users logits for a mean of `wanted` follows.

    That mean is concave in the factor on the odds, so Newton's method climbs to it from zero.
    """
    odds = np.exp(logits).ravel()
    total = wanted * logits.shape[1]
    factor, step = 0.0, np.inf
    while step > 1e-4 * factor:
        misses = 1 / (1 + factor * odds)
        chances = odds * misses  # over the factor
        step = float((total - factor * chances.sum(dtype=float)) / (chances * misses).sum(dtype=float))
        factor += step
    return math.log(factor)
