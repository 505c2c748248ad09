"""Random graphs in which every row and column keeps its number of entries, and none is repeated.

This is the Curveball algorithm (Strona and others, 2014), with all rows trading at once. Its graphs are
uniform among those with these degrees.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from polargpu.numerics.weight_model import WeightModel
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.threads import thread_stream

# A round of trades leaves about half of any structure.
_FIRST_ROUNDS = 14
_ROUNDS_BETWEEN = 3


def same_degrees(matrix: csr_array, rng: np.random.Generator) -> Iterator[csr_array]:
    """Shuffled copies, without end. Weights stay with their columns."""
    height, width = matrix.shape
    indptr = matrix.indptr.astype(np.uint64)
    columns = matrix.indices.astype(np.uint32)
    degrees = np.diff(matrix.indptr)
    log_degrees = np.log1p(degrees)
    first_cells = np.repeat(np.arange(height) * width, degrees).astype(np.min_scalar_type(height * width))
    marks = np.zeros(width, dtype=np.uint8)
    pool = np.empty(2 * degrees.max(), dtype=np.uint32)
    weights = WeightModel(matrix) if matrix.data.min() < matrix.data.max() else None

    def luck() -> tuple[np.ndarray, np.ndarray]:
        # A long row would barely change by trading with a short one, so rows mostly meet their like.
        order = np.argsort(log_degrees + rng.normal(0, 0.7, height))
        # Only the shorter row of a pair draws, so half the entries need 32 bits each.
        return order, rng.bit_generator.random_raw(matrix.nnz // 4 + 1).view(np.uint32)

    def trade(drawn: tuple[np.ndarray, np.ndarray]) -> None:
        _trade(indptr, columns, *drawn, marks, pool)

    rounds = _FIRST_ROUNDS
    while True:
        # A single thread takes the rounds in order, while this one draws for the next.
        list(thread_stream(trade, (luck() for _ in range(rounds)), threads=1))
        rounds = _ROUNDS_BETWEEN
        ascending = np.sort(first_cells + columns) - first_cells  # one sort is quicker than one for each row
        shuffled = csr_array((matrix.data, ascending.astype(np.int32), matrix.indptr), matrix.shape)
        yield weights.assigned_to(shuffled, rng) if weights else shuffled


@compiled
def _trade(indptr: Array, columns: Array, order: Array, bits: Array, marks: Array, pool: Array) -> None:
    """Each two neighbours in `order` keep the columns that both have, and deal out the others afresh.

    `marks` is zero before and after, and `pool` is room for two rows. Unsigned indices spare the test for negative
    ones. Writing a column to two places and advancing in one spares a branch that no processor could predict.
    """
    drawn = 0
    for seat in range(1, len(order), 2):
        short, long = order[seat - 1], order[seat]
        if indptr[short + 1] - indptr[short] > indptr[long + 1] - indptr[long]:
            short, long = long, short
        for entry in range(indptr[short], indptr[short + 1]):
            marks[columns[entry]] = 1

        # Shared columns move to the front of each row, and the others to the pool.
        pooled = np.uint64(0)
        long_free = indptr[long]
        for entry in range(indptr[long], indptr[long + 1]):
            column = columns[entry]
            columns[long_free] = pool[pooled] = column
            long_free += marks[column]
            pooled += np.uint64(not marks[column])
            marks[column] = 0
        short_free = indptr[short]
        for entry in range(indptr[short], indptr[short + 1]):
            column = columns[entry]
            columns[short_free] = pool[pooled] = column
            short_free += np.uint64(not marks[column])
            pooled += marks[column]
            marks[column] = 0

        for entry in range(short_free, indptr[short + 1]):
            pick = (bits[drawn] * pooled) >> np.uint64(32)
            drawn += 1
            pooled -= np.uint64(1)
            columns[entry] = pool[pick]
            pool[pick] = pool[pooled]
        for entry in range(long_free, indptr[long + 1]):
            columns[entry] = pool[entry - long_free]
