"""Connected components of a bipartite graph."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from polargpu.runtime.scratch import row_spans

_SAMPLES = (6, 150)  # entries per column
_SPAN = 1 << 18  # entries, which fit in the cache


def column_components(matrix: csr_array) -> np.ndarray:
    """A component number for each column, in order of first column. An empty column stands alone."""
    labels = np.arange(matrix.shape[1], dtype=np.int32)
    # A few rows usually join everything, which spares the pass over all edges.
    strides = [matrix.nnz // (entries * matrix.shape[1]) for entries in _SAMPLES]
    samples = [slice(None, None, stride) for stride in strides if stride > 1]
    for rows in [*samples, *row_spans(matrix.indptr, max(_SPAN, 4 * matrix.shape[1]))]:
        part = matrix[rows]
        ends = labels.take(part.indices)
        joins = np.concatenate([[False], ends[1:] != ends[:-1], [False]])
        joins[part.indptr] = False  # neighbouring entries join only within a row
        at = np.flatnonzero(joins)
        links = coo_array((np.ones(len(at), dtype=bool), (ends[at - 1], ends[at])), (labels.max() + 1,) * 2)
        count, merged = connected_components(links, directed=False)
        labels = merged[labels]
        if count == 1:
            break
    return labels
