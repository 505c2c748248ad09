"""Codes for integers."""

import numpy as np

from polargpu.backend import thread_map
from polargpu.numerics.ragged import without_repeats


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's position among the distinct values, and those values, ascending.

    By sorting, which every core can share, where one hash table of millions of values misses the cache.
    """
    distinct, codes = without_repeats(np.sort(values)), np.empty(len(values), dtype=np.int32)
    step = max(1 << 19, len(distinct) // 4)

    def look_up(first: int) -> None:
        part = values[first : first + step]
        order = np.argsort(part)
        codes[first : first + step][order] = distinct.searchsorted(part[order])

    thread_map(look_up, range(0, len(values), step))
    return codes, distinct
