"""Random graphs in which every row and column keeps its number of entries, and none is repeated.

This is the Curveball algorithm (Strona and others, 2014), with all rows trading at once. Its graphs are
uniform among those with these degrees.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from polargpu.numerics.weight_model import WeightModel

# A round of trades leaves about half of any structure.
_FIRST_ROUNDS = 14
_ROUNDS_BETWEEN = 3
_RANDOM_BITS = 16  # at least, in the keys that deal the entries out


def same_degrees(matrix: csr_array, rng: np.random.Generator) -> Iterator[csr_array]:
    """Shuffled copies, without end. Weights stay with their columns."""
    trades = _Trades(matrix, rng)
    rounds = _FIRST_ROUNDS
    weights = WeightModel(matrix) if matrix.data.min() < matrix.data.max() else None
    while True:
        for _ in range(rounds):
            trades.trade()
        rounds = _ROUNDS_BETWEEN
        shuffled = csr_array((matrix.data, trades.columns_by_row(), matrix.indptr), matrix.shape)
        yield weights.assigned_to(shuffled, rng) if weights else shuffled


class _Trades:
    """Rows sit in seats, and the rows in seats 2k and 2k + 1 trade. Sorting packed keys does all the grouping."""

    def __init__(self, matrix: csr_array, rng: np.random.Generator) -> None:
        degrees = np.diff(matrix.indptr)
        self._rng = rng
        self._row_bits, self._column_bits = (size.bit_length() for size in matrix.shape)
        narrow = self._row_bits + max(self._column_bits, _RANDOM_BITS) <= 32
        self._type: Any = np.uint32 if narrow else np.uint64
        self._log_degrees = np.log1p(degrees)
        self._row_in_seat = np.arange(len(degrees))
        self._seats = np.repeat(np.arange(len(degrees), dtype=self._type), degrees)  # of each entry
        self._columns = matrix.indices.astype(self._type)

    def trade(self) -> None:
        """Each pair of rows keeps the columns that both have, and deals out the others afresh."""
        # A long row would barely change by trading with a short one, so rows mostly meet their like.
        order = np.argsort(self._log_degrees + self._rng.normal(0, 0.7, len(self._log_degrees)))
        seats = np.empty(len(order), dtype=self._type)
        seats[order] = np.arange(len(order))
        seats = seats[self._row_in_seat]
        pair_shift = self._column_bits + 1
        keys = ((seats >> 1 << pair_shift) | (seats & 1)).take(self._seats)  # pair, column, which of the two
        keys |= self._columns << 1
        keys.sort()

        cells = keys >> 1
        alone = np.ones(len(keys), dtype=bool)
        differs = cells[1:] != cells[:-1]
        alone[1:] = differs
        alone[:-1] &= differs
        self._seats = (keys >> pair_shift << 1) | (keys & 1)
        self._seats[alone] = self._shuffled_within_pairs(self._seats[alone])
        self._columns = cells & ((1 << self._column_bits) - 1)
        self._row_in_seat = order

    def _shuffled_within_pairs(self, seats: np.ndarray) -> np.ndarray:
        spare = 8 * seats.itemsize - self._row_bits
        noise = self._rng.bit_generator.random_raw(len(seats) * seats.itemsize // 8 + 1).view(self._type)
        keys = noise[: len(seats)] >> self._row_bits << 1  # pair, random bits, which of the two
        keys |= (seats >> 1 << (spare + 1)) | (seats & 1)
        keys.sort()
        return (keys >> (spare + 1) << 1) | (keys & 1)

    def columns_by_row(self) -> np.ndarray:
        keys = (self._row_in_seat.astype(self._type) << self._column_bits).take(self._seats) | self._columns
        keys.sort()
        return (keys & ((1 << self._column_bits) - 1)).astype(np.int32)
