"""A tall sparse matrix on the device, multiplied in blocks of rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from polargpu.backend import Array, Backend

# Entries per block. Fixed, so that sums round the same way on any number of cores.
CPU_BLOCK = 1 << 19
GPU_BLOCK = 1 << 26


@dataclass(frozen=True)
class Block:
    rows: slice
    matrix: Any
    transpose: Any


class RowBlocks:
    """`matrix` must hold no duplicate entries. Where every entry is 1, `weights` is None."""

    def __init__(self, matrix: csr_array, backend: Backend) -> None:
        xp = backend.xp
        self.host, self.backend, self.shape = matrix, backend, matrix.shape
        self.indices = xp.asarray(matrix.indices, dtype=np.int32)
        self.weights = None if (matrix.data == 1).all() else xp.asarray(matrix.data, dtype=np.float64)

        indptr = matrix.indptr
        marks = np.arange(0, matrix.nnz, GPU_BLOCK if backend.cuda else CPU_BLOCK, dtype=indptr.dtype)
        bounds = np.unique([0, *np.searchsorted(indptr, marks), self.shape[0]]).tolist()
        ones = xp.ones(int(np.diff(indptr[bounds]).max())) if self.weights is None else None
        self.blocks = []
        for first, last in pairwise(bounds):
            start, stop = int(indptr[first]), int(indptr[last])
            data = ones[: stop - start] if ones is not None else self.weights[start:stop]  # type: ignore[index]
            offsets = xp.asarray(indptr[first : last + 1] - start, dtype=np.int32)
            pair = backend.sparse(data, self.indices[start:stop], offsets, self.shape[1])
            self.blocks.append(Block(slice(first, last), *pair))

    def squared(self) -> "RowBlocks":
        """The matrix with each entry squared."""
        return self if self.weights is None else RowBlocks(self.host.astype(np.float64).power(2), self.backend)

    def times(self, x: Array) -> Array:
        """A x"""
        return self.backend.xp.concatenate(self.backend.map(lambda block: block.matrix @ x, self.blocks))

    def transpose_times(self, y: Array) -> Array:
        """A' y"""
        return sum(self.backend.map(lambda block: block.transpose @ y[block.rows], self.blocks))

    def gram_times(self, row_weights: Array, x: Array) -> Array:
        """A' diag(row_weights) A x, without holding all of A x."""

        def part(block: Block) -> Array:
            image = block.matrix @ x
            image *= row_weights[block.rows, None]
            return block.transpose @ image

        return sum(self.backend.map(part, self.blocks))
