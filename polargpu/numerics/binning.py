"""Counts of users, and of each label's users, in the cells of a box around the origin."""

from collections.abc import Sequence

import numpy as np

from polargpu.core.ragged import offsets_of
from polargpu.runtime.device import Array, Backend
from polargpu.runtime.threads import cores, thread_map, thread_stream

_CHUNK = 1 << 15  # users whose arrays stay in a core's own cache
_BLOCK = 1 << 20  # and in the one that cores share


def bin_users(positions: Array, limit: float, bins: int, backend: Backend) -> tuple[Array, Array, Array]:
    """Each user's cell in [-limit, limit]^axes (row-major, -1 outside), the users per cell, and each user's
    distance from the first axis, which is not finite if a coordinate is not."""
    xp = backend.xp
    users, axes = positions.shape
    cells = xp.empty(users, dtype=np.int32)
    distances = xp.empty(users)
    if backend.cuda:
        rows = xp.ascontiguousarray(positions)
        totals = xp.zeros(bins**axes, dtype=np.int32)
        backend.launch("bin_users", users, rows, users, axes, limit, bins, cells, totals, distances)
        return cells, totals, distances

    def place(start: int) -> np.ndarray:
        stop = min(start + 8 * _CHUNK, users)
        with np.errstate(invalid="ignore", over="ignore"):
            for part in (slice(first, first + _CHUNK) for first in range(start, stop, _CHUNK)):
                cells[part], distances[part] = _place(np.array(positions[part].T, order="C"), limit, bins)
        return np.bincount(cells[start:stop] + 1, minlength=bins**axes + 1)[1:]

    return cells, sum(thread_stream(place, range(0, users, 8 * _CHUNK))), distances


def _place(x: np.ndarray, limit: float, bins: int) -> tuple[np.ndarray, np.ndarray]:
    distances = np.sqrt(np.einsum("ij,ij->j", x[1:], x[1:])) + 0 * x[0]
    outside = ~(np.abs(x) <= limit).all(axis=0)
    x += limit
    x *= bins / (2 * limit)
    cells, *others = np.minimum(x.astype(np.int32), bins - 1)
    for step in others:
        cells *= bins
        cells += step
    return cells | -outside.view(np.int8), distances


def bin_labels(
    labels: Sequence[np.ndarray], cells: Array, kept: np.ndarray, all_cells: int, distances: Array, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's users per kept cell, and the sum of their distances. A label is its users' ascending rows."""
    xp = backend.xp
    width = len(kept)
    slots = np.full(all_cells + 1, width, dtype=np.int32)  # cell -1 reads the last entry
    slots[kept] = np.arange(width)
    if backend.cuda and labels:
        starts = offsets_of(np.array(list(map(len, labels))))
        users = xp.asarray(np.concatenate(labels, dtype=np.int32, casting="same_kind"))
        counts = xp.zeros((len(labels), width), dtype=np.int32)
        table = len(labels), cells, xp.asarray(slots), width, counts
        backend.launch("bin_labels", len(users), users, xp.asarray(starts), *table)
        uses = backend.sparse(xp.ones(len(users)), users, xp.asarray(starts, dtype=np.int32), len(cells))
        return backend.to_host(counts), backend.to_host(uses @ distances)

    counts = np.zeros((len(labels), width), dtype=np.int32)
    sums = np.zeros(len(labels))
    marks = np.arange(0, len(cells) + _BLOCK, _BLOCK, dtype=np.int32)
    cuts = [rows.searchsorted(marks).tolist() for rows in labels]

    def count(share: int) -> None:
        for block in range(len(marks) - 1):
            for label in range(share, len(labels), shares):
                rows = labels[label][cuts[label][block] : cuts[label][block + 1]].astype(np.intp, copy=False)
                counts[label] += np.bincount(slots.take(cells.take(rows)), minlength=width + 1)[:-1]
                sums[label] += distances.take(rows).sum()

    shares = min(cores(), 1 + sum(map(len, labels)) // _BLOCK)
    thread_map(count, range(shares))
    return counts, sums
