"""Counts of users, and of each label's users, in the cells of a box around the origin."""

from functools import reduce

import numpy as np

from polargpu.backend import Array, Backend, thread_map

_CHUNK = 1 << 15  # users whose arrays stay in a core's cache


def bin_users(positions: Array, limit: float, bins: int, backend: Backend) -> tuple[Array, Array]:
    """Each user's cell in [-limit, limit]^axes (row-major, -1 outside) and the users per cell."""
    xp = backend.xp
    users, axes = positions.shape
    if backend.cuda:
        cells, totals = xp.empty(users, dtype=np.int32), xp.zeros(bins**axes, dtype=np.int32)
        rows = xp.ascontiguousarray(positions)
        backend.launch("bin_users", users, rows, users, axes, limit, bins, cells, totals)
        return cells, totals
    cells = np.concatenate(
        thread_map(lambda first: _cells(positions[first : first + _CHUNK], limit, bins), range(0, users, _CHUNK))
    )
    return cells, np.bincount(cells + 1, minlength=bins**axes + 1)[1:]


def _cells(positions: np.ndarray, limit: float, bins: int) -> np.ndarray:
    x = np.ascontiguousarray(positions.T)
    along = np.clip((x + limit) * (bins / (2 * limit)), 0, bins - 1).astype(np.int32)
    cells = reduce(lambda cells, step: cells * bins + step, along)
    return np.where(np.abs(x).max(axis=0) <= limit, cells, -1)


def bin_labels(users: Array, starts: np.ndarray, slots: Array, width: int, backend: Backend) -> Array:
    """A labels x width table of how many of each label's users are in each slot.

    Label k's users are users[starts[k]:starts[k + 1]]. A user whose slot is -1 is not counted.
    """
    xp, labels = backend.xp, len(starts) - 1
    counts = xp.zeros((labels, width), dtype=np.int32)
    if backend.cuda:
        backend.launch("bin_labels", len(users), users, xp.asarray(starts), labels, slots, width, counts)
        return counts

    def count(label: int) -> None:
        counts[label] = np.bincount(slots.take(users[starts[label] : starts[label + 1]]) + 1, minlength=width + 1)[1:]

    thread_map(count, range(labels))
    return counts
