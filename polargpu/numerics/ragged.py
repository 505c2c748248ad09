"""Rows of unequal length, held as one flat array and the offsets where rows start."""

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def take_rows(values: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and offsets of the chosen rows, which may repeat."""
    starts = offsets[rows]
    lengths = offsets[1:][rows] - starts
    taken = offsets_of(lengths)
    sources = np.repeat(starts - taken[:-1], lengths)
    sources += np.arange(len(sources))
    return values[sources], taken


def without_repeats(ascending: np.ndarray) -> np.ndarray:
    """`np.unique` for values that are sorted already."""
    fresh = np.ones(len(ascending), dtype=bool)
    np.not_equal(ascending[1:], ascending[:-1], out=fresh[1:])
    return ascending if fresh.all() else ascending[fresh]
