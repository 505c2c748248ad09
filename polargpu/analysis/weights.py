"""Edge weights that cannot capture an axis.

Counts such as retweets have a heavy tail, and one cell of 5,000 among cells of 1 has more inertia than the
whole of left and right.
"""

import numpy as np
from scipy.sparse import csr_array

from polargpu.core.graph import Graph
from polargpu.runtime.scratch import row_spans, stack_rows

WEIGHTS = ("auto", "raw", "log")
HEAVIEST = 10  # times the median weight
_TEXTBOOK_CELLS = 10_000
_MEDIAN_SAMPLE = 1 << 20


def is_contingency_table(matrix: csr_array) -> bool:
    """Small and mostly filled, as in a textbook. Its counts are the data, however uneven."""
    cells = matrix.shape[0] * matrix.shape[1]
    return cells <= _TEXTBOOK_CELLS and 2 * matrix.nnz >= cells


def weight_pivot(matrix: csr_array, weights: str) -> float | None:
    """The weight above which others are damped, which is the median. None if all stay as they are."""
    if weights == "raw" or (weights == "auto" and is_contingency_table(matrix)):
        return None
    heaviest = float(matrix.data.max())
    if heaviest == matrix.data.min():
        return None
    median = float(np.median(matrix.data[:: 1 + matrix.nnz // _MEDIAN_SAMPLE].astype(np.float64)))
    return median if weights == "log" or heaviest > HEAVIEST * median else None


def damped(graph: Graph, pivot: float | None) -> Graph:
    """A weight w above the pivot m becomes m (1 + ln(w / m)), and at most 10 m."""
    if pivot is None:
        return graph

    def part(rows: slice) -> csr_array:
        block = graph.matrix[rows].astype(np.float64)
        ratios = block.data / pivot
        block.data = pivot * np.minimum(ratios, 1 + np.log(ratios.clip(1))).clip(max=HEAVIEST)
        return block

    parts = map(part, row_spans(graph.matrix.indptr))
    matrix = stack_rows(parts, len(graph.members), graph.matrix.nnz, graph.scratch)
    return Graph(matrix, graph.users, graph.members, graph.scratch)
