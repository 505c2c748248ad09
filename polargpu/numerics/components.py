"""Connected components of a bipartite graph."""

import numpy as np
from scipy.sparse import csr_array

from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.scratch import row_spans

_SPAN = 1 << 18  # entries


def column_components(matrix: csr_array) -> np.ndarray:
    """A component number for each column, in order of first column. An empty column stands alone."""
    firsts = np.arange(matrix.shape[1], dtype=np.uint32)
    count = len(firsts)
    for rows in row_spans(matrix.indptr, max(_SPAN, 4 * len(firsts))):
        bounds = matrix.indptr[rows.start : rows.stop + 1]
        indices = matrix.indices[bounds[0] : bounds[-1]]
        count -= _join((bounds - bounds[0]).astype(np.uint32), indices.astype(np.uint32), firsts)
        if count == 1:  # a few rows usually join everything, which spares the pass over all edges
            break
    return np.unique(firsts, return_inverse=True)[1]


@compiled
def _join(indptr: Array, indices: Array, parents: Array) -> int:
    """Union-find. Leaves each column with the first of its component as parent, and counts the joins."""
    joins = 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row] + 1, indptr[row + 1]):
            left = parents[indices[entry - 1]]
            right = parents[indices[entry]]
            while left != right:
                if left > right:
                    left, right = right, left
                above = parents[right]
                parents[right] = min(left, above)  # Rem's splicing, which also shortens the paths
                joins += above == right
                right = left if above == right else above
    for column in range(len(parents)):
        parents[column] = parents[parents[column]]
    return joins
