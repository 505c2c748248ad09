"""Rows of unequal length, held as one flat array and the offsets where rows start."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def row_positions(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the values of the chosen rows lie, and the offsets of those rows once gathered."""
    starts = offsets[rows]
    lengths = offsets[1:][rows] - starts
    taken = offsets_of(lengths)
    positions = np.repeat(starts - taken[:-1], lengths)
    positions += np.arange(len(positions))
    return positions, taken


def joined(arrays: Iterable[Any]) -> np.ndarray:
    """Many short contiguous arrays as one, read-only.

    `np.concatenate` lets go of the interpreter's lock for each, and then threads mostly wait for it.
    """
    parts = [np.frombuffer(b"".join(alike), kind) for kind, alike in groupby(arrays, attrgetter("dtype"))]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def changes(ascending: np.ndarray) -> np.ndarray:
    """True at the first of each run of equal values."""
    fresh = np.ones(len(ascending), dtype=bool)
    np.not_equal(ascending[1:], ascending[:-1], out=fresh[1:])
    return fresh


def without_repeats(ascending: np.ndarray) -> np.ndarray:
    """`np.unique` for values that are sorted already."""
    fresh = changes(ascending)
    return ascending if fresh.all() else ascending[fresh]


def tally(places: np.ndarray, addends: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount` with weights of any type, which lets other threads run. Every place must be under `size`."""
    from scipy.sparse import csc_array

    column = csc_array((size, 1))
    column.data = addends
    column.indices = places
    column.indptr = np.array([0, len(places)], dtype=places.dtype)
    return column @ np.ones(1, dtype=addends.dtype)
