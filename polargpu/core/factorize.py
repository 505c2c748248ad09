"""Order and codes for integers, by sorting, since one hash table of millions of values misses the cache."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import getitem
from typing import TypeVar

import numpy as np

from polargpu.core.ragged import changes, joined, without_repeats
from polargpu.runtime.threads import thread_map, thread_stream

R = TypeVar("R")
RUN = 1 << 18  # values that one core sorts within its cache
_ROWS_PER_RUN = 512  # that a range takes at least, on average, or slicing the runs would cost the most
_MARKS = 32  # sampled for each range, to make the ranges about equal


def sorted_with_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integers from -1 up in ascending order, and their stable argsort.

    Sorting them with their positions in the low bits is four times as fast as NumPy's argsort.
    """
    if not len(values):
        return values, np.zeros(0, dtype=np.intp)
    low = int(values.min())
    bits = len(values).bit_length()
    dropped = max(0, (int(values.max()) - low).bit_length() + bits - 64)
    keys = np.subtract(values, low, dtype=np.int64).view(np.uint64)
    keys >>= dropped
    keys <<= bits
    keys |= np.arange(len(values), dtype=np.uint64)
    keys.sort()
    keys &= (1 << bits) - 1
    order = keys.view(np.int64)
    ascending = values.take(order)
    if dropped and (ascending[1:] < ascending[:-1]).any():
        mended = np.argsort(ascending, kind="stable")  # Timsort, which is quick on what is nearly in order
        return ascending.take(mended), order.take(mended)
    return ascending, order


def by_range(function: Callable[..., R], runs: Sequence[Sequence[np.ndarray]], size: int = 0) -> Iterator[R]:
    """`function(distinct keys, each row's place among them, *other columns)` for ascending ranges of keys.

    A run is a table whose first column holds its keys, ascending. A range has about `size` rows from all runs.
    """
    size = size or max(RUN, _ROWS_PER_RUN * len(runs))
    stride = max(1, size // _MARKS)
    # Runs are often alike, so each starts its samples at another place.
    marks = np.sort(np.concatenate([run[0][k * stride // len(runs) :: stride] for k, run in enumerate(runs)]))
    bounds = without_repeats(marks[size // stride :: size // stride])
    cuts = np.array([np.concatenate([[0], run[0].searchsorted(bounds), [len(run[0])]]) for run in runs]).T
    columns = list(zip(*runs, strict=True))

    def one(ends: tuple[np.ndarray, np.ndarray]) -> R:
        spans = list(map(slice, *(end.tolist() for end in ends)))
        keys, *others = (joined(map(getitem, column, spans)) for column in columns)
        if len(runs) > 1:
            keys, order = sorted_with_order(keys)
            others = [column.take(order) for column in others]
        firsts = changes(keys)
        places = np.cumsum(firsts, dtype=np.int32)
        places -= 1
        return function(keys.take(np.flatnonzero(firsts)), places, *others)

    return thread_stream(one, pairwise(cuts))


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's position among the distinct values, and those values, ascending. None is negative."""

    def run(first: int) -> tuple[np.ndarray, np.ndarray]:
        ascending, order = sorted_with_order(values[first : first + RUN])
        return ascending, np.add(order, first, dtype=np.min_scalar_type(-len(values)), casting="unsafe")

    codes = np.empty(len(values), dtype=np.int32)
    found = []
    count = 0
    for distinct, places, rows in by_range(lambda *part: part, thread_map(run, range(0, len(values) or 1, RUN))):
        codes[rows] = places + count
        found.append(distinct)
        count += len(distinct)
    return codes, np.concatenate(found)
