"""Weights for a shuffled graph that are as uneven as the real ones, and tie no row to any column."""

import numpy as np
from scipy.sparse import csr_array

_BLUR = 0.05  # of the ranks of the rows' levels, so that a weight does not simply return to its own row


class WeightModel:
    """Each column keeps its own weights. They go to rows about as heavy as those that they came from."""

    def __init__(self, matrix: csr_array) -> None:
        self._weights, self._columns = matrix.data, matrix.indices
        degrees = np.diff(matrix.indptr)
        logs = np.log(matrix.data, dtype=np.float64)
        rows = np.repeat(np.arange(len(degrees)), degrees)
        logs -= np.bincount(self._columns, logs)[self._columns] / np.bincount(self._columns)[self._columns]
        totals = np.bincount(rows, logs)[rows]
        # A weight's own row is judged without it, or noise would pass for a heavy row.
        self._sources = _ranks((totals - logs) / (degrees[rows] - 1).clip(1))
        self._takers = _ranks(totals / degrees[rows])

    def assigned_to(self, shuffled: csr_array, rng: np.random.Generator) -> csr_array:
        """`shuffled` has the real matrix's number of entries in each row and column."""

        def in_order(columns: np.ndarray, levels: np.ndarray) -> np.ndarray:
            return np.argsort(2.0 * columns + levels + rng.uniform(-_BLUR, _BLUR, len(levels)))

        weights = np.empty_like(self._weights)
        weights[in_order(shuffled.indices, self._takers)] = self._weights[in_order(self._columns, self._sources)]
        return csr_array((weights, shuffled.indices, shuffled.indptr), shuffled.shape)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1. Ties share one."""
    values = values.round(9)
    return np.searchsorted(np.sort(values), values) / len(values)
