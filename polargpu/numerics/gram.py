"""The weighted Gram matrix of a tall sparse matrix, by counting pairs of columns within rows."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from polargpu.backend import Array, Backend
from polargpu.numerics.blocks import RowBlocks

_DENSE_SHARE = 0.1  # in rows fuller than this, a dense product beats counting pairs
_CPU_PAIRS = 1 << 21  # per step
_GPU_PAIRS = 1 << 26
_DENSE_CELLS = 1 << 21
_SHARED_COLUMNS = 3000  # up to here, four threads can each afford a table of their own


def weighted_gram(matrix: RowBlocks, row_weights: Array) -> Array:
    """A' diag(row_weights) A, dense. The cost is the sum of squared row degrees.

    Where A is binary, rows of equal degree must have equal weights.
    """
    backend, columns = matrix.backend, matrix.shape[1]
    xp = backend.xp
    degrees = np.diff(matrix.host.indptr)
    dense = degrees > _DENSE_SHARE * columns
    keys = np.where(dense, 0, degrees).astype(np.uint16)  # NumPy sorts 16-bit keys by radix
    by_degree = np.argsort(keys, kind="stable")
    steps = []
    for degree, (first, last) in enumerate(pairwise(np.cumsum(np.bincount(keys))), start=1):
        size = 1 + (_GPU_PAIRS if backend.cuda else _CPU_PAIRS) // (degree * (degree + 1) // 2)
        steps += [(degree, by_degree[row : min(row + size, last)]) for row in range(first, last, size)]

    def count_pairs(share: list[tuple[int, np.ndarray]]) -> Array:
        table = xp.zeros(columns * columns)
        for degree, host_rows in share:
            rows = xp.asarray(host_rows)
            entries = xp.asarray(matrix.host.indptr[host_rows]) + xp.arange(degree)[:, None]
            left, right = (xp.asarray(side) for side in _pairs(degree))
            members = matrix.indices[entries]
            cells = xp.take(members * columns, left, axis=0)
            cells += xp.take(members, right, axis=0)
            if matrix.weights is None:
                products = row_weights[rows[0]]
            else:
                values = matrix.weights[entries]
                products = ((values * row_weights[rows])[left] * values[right]).ravel()
            _add_at(table, cells.ravel(), products, backend)
        return table

    shares = 1 if backend.cuda or columns > _SHARED_COLUMNS else 4
    half, *others = backend.map(count_pairs, [steps[i::shares] for i in range(shares)])
    half = sum(others, half).reshape(columns, columns)
    gram = half + half.T
    gram -= xp.diag(xp.diag(half))

    dense_rows, size = np.flatnonzero(dense), max(512, _DENSE_CELLS // columns)
    for first in range(0, len(dense_rows), size):
        rows = dense_rows[first : first + size]
        block = xp.asarray(matrix.host[rows].toarray()) * xp.sqrt(row_weights[xp.asarray(rows)])[:, None]
        gram += block.T @ block
    return gram


def _add_at(table: Array, cells: Array, values: Array, backend: Backend) -> None:
    if backend.cuda or values.ndim or len(cells) < len(table):
        backend.xp.add.at(table, cells, values)
    else:  # as the product of one sparse column, which unlike add.at lets other threads run
        ends = np.array([0, len(cells)], dtype=np.int32)
        table += backend.sparse(_ones(len(cells).bit_length()), cells, ends, len(table))[1] @ values[None]


@lru_cache(maxsize=4)
def _ones(bits: int) -> np.ndarray:
    return np.ones(1 << bits)


def gram_seconds(degrees: np.ndarray, columns: int) -> float:
    """A rough cost, with the eigenvectors, for choosing a solver on the CPU."""
    counts = np.bincount(degrees)
    sizes = np.arange(len(counts))
    per_row = np.where(sizes > _DENSE_SHARE * columns, 0.012 * columns**2, 1.0 * sizes**2)
    return 1e-9 * float(counts @ per_row + 0.1 * columns**3)


@lru_cache(maxsize=4)
def _pairs(degree: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(degree)
