"""A tall sparse matrix in blocks of rows, and passes over those blocks.

A pass is a plain function of one block. It runs on this machine's cores, on its GPU, or on a cluster.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array, Backend, choose_best
from polargpu.runtime.scratch import row_spans
from polargpu.runtime.threads import thread_stream

# Entries per block. They depend on the matrix alone, so that sums round alike on any number of cores.
CPU_BLOCKS = 16
CPU_BLOCK = (1 << 19, 1 << 21)
GPU_BLOCK = 1 << 25
_ENTRIES_PER_COLUMN = 24
_SMALLEST_BLOCK = 1 << 10


@dataclass
class Block:
    """Host arrays in CSR form, which move to the device on first use. Where every entry is 1, `weights` is None."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None
    columns: int
    device: str

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __sizeof__(self) -> int:
        """Dask places and spills blocks by this."""
        return sum(array.nbytes for array in (self.indptr, self.indices, self.weights) if array is not None)

    def unload(self) -> None:
        self.__dict__ = self.__getstate__()

    @cached_property
    def backend(self) -> Backend:
        return choose_best(self.device)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def entries(self) -> tuple[Array, Array, Array]:
        """data, indices and indptr on the device."""
        xp = self.backend.xp
        data = xp.ones(len(self.indices)) if self.weights is None else xp.asarray(self.weights, dtype=np.float64)
        return data, xp.asarray(self.indices, dtype=np.int32), xp.asarray(self.indptr, dtype=np.int32)

    @cached_property
    def for_loops(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """indptr, indices and weights. Unsigned indices spare a compiled loop the test for negative ones."""
        indptr, indices = (
            np.require(part, np.int32, ["C", "W"]).view(np.uint32) for part in (self.indptr, self.indices)
        )
        return indptr, indices, None if self.weights is None else np.require(self.weights, np.float64, ["C", "W"])

    @cached_property
    def _on_gpu(self) -> Any:
        return self.backend.sparse(*self.entries, self.columns)

    @cached_property
    def _transpose_on_gpu(self) -> Any:
        """As CSR, which multiplies fastest there."""
        transpose = self._on_gpu.T.tocsr()
        transpose.has_canonical_format = True
        return transpose

    @cached_property
    def _squares(self) -> "Block":
        return replace(self, weights=np.asarray(self.weights, dtype=np.float64) ** 2)

    @property
    def squares(self) -> "Block":
        """The block with each entry squared."""
        return self if self.weights is None else self._squares

    @cached_property
    def row_sums(self) -> Array:
        if self.weights is not None:
            return self.times(self.backend.xp.ones(self.columns))
        return self.backend.xp.diff(self.entries[2] if self.backend.cuda else self.indptr).astype(np.float64)

    def times(self, x: Array) -> Array:
        """A x."""
        return self._on_gpu @ x if self.backend.cuda else self._by_fours(_gather, x, len(self))

    def transpose_times(self, y: Array) -> Array:
        """A' y."""
        return self._transpose_on_gpu @ y if self.backend.cuda else self._by_fours(_scatter, y, self.columns)

    def _by_fours(self, loop: Any, vectors: np.ndarray, length: int) -> np.ndarray:
        """Four vectors share one reading of the entries, and their sums fit in registers."""
        table = vectors.reshape(len(vectors), -1)
        products = []
        for first in range(0, table.shape[1], 4):
            some = np.require(table[:, first : first + 4], np.float64, ["C", "W"])
            product = np.zeros((length, some.shape[1]))
            loop(*self.for_loops, some, product)
            products.append(product)
        return (products[0] if len(products) == 1 else np.hstack(products)).reshape(length, *vectors.shape[1:])


# In these two the compiler moves the tests of `count` out of the inner loop, so a missing vector costs nothing.
@compiled
def _gather(indptr: Array, indices: Array, weights: Array, x: Array, out: Array) -> None:
    count = x.shape[1]
    for row in range(len(out)):
        a = b = c = d = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            weight = 1.0 if weights is None else weights[entry]
            a += weight * x[column, 0]
            if count > 1:
                b += weight * x[column, 1]
            if count > 2:
                c += weight * x[column, 2]
            if count > 3:
                d += weight * x[column, 3]
        out[row, 0] = a
        if count > 1:
            out[row, 1] = b
        if count > 2:
            out[row, 2] = c
        if count > 3:
            out[row, 3] = d


@compiled
def _scatter(indptr: Array, indices: Array, weights: Array, y: Array, out: Array) -> None:
    count = y.shape[1]
    for row in range(len(y)):
        a = y[row, 0]
        b = y[row, 1] if count > 1 else 0.0
        c = y[row, 2] if count > 2 else 0.0
        d = y[row, 3] if count > 3 else 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            weight = 1.0 if weights is None else weights[entry]
            out[column, 0] += weight * a
            if count > 1:
                out[column, 1] += weight * b
            if count > 2:
                out[column, 2] += weight * c
            if count > 3:
                out[column, 3] += weight * d


def call_on_block(function: Callable[..., Any], to_host: bool, block: Block, *arguments: Any) -> tuple[Array, ...]:
    """Arrays reach `function` on the block's device. It returns a tuple of arrays."""
    backend = block.backend
    results = function(block, *(backend.xp.asarray(a) if isinstance(a, np.ndarray) else a for a in arguments))
    return tuple(map(backend.to_host, results)) if to_host else results


def _cpu_block_size(matrix: csr_array) -> int:
    size = int(np.clip(matrix.nnz // CPU_BLOCKS + 1, *CPU_BLOCK))
    if size < _ENTRIES_PER_COLUMN * matrix.shape[1]:  # each block returns sums for every column
        return matrix.nnz // max(matrix.nnz // (_ENTRIES_PER_COLUMN * matrix.shape[1]), 1) + 1
    return size


class RowBlocks:
    """`matrix` must hold no duplicate entries. With `binary`, its values are ignored."""

    def __init__(self, matrix: csr_array, backend: Backend, *, binary: bool = False) -> None:
        self.host = matrix
        self.backend = backend
        self.shape = matrix.shape
        self.binary = binary or not matrix.nnz or matrix.data.min() == 1 == matrix.data.max()
        self._resident = True
        on_gpu = backend.cuda and not backend.cluster
        self._cut(GPU_BLOCK if on_gpu else _cpu_block_size(matrix))

    def __len__(self) -> int:
        return len(self._blocks)

    def _cut(self, size: int) -> None:
        matrix = self.host
        indptr = self.host.indptr
        cluster = self.backend.cluster
        self._size = size
        self._rows = list(row_spans(indptr, size))
        self._blocks = []
        for rows in self._rows:
            first, last = rows.start, rows.stop
            entries = slice(indptr[first], indptr[last])
            weights = None if self.binary else np.asarray(matrix.data[entries])
            offsets = (indptr[first : last + 1] - indptr[first]).astype(np.int32)
            device = cluster.device if cluster else self.backend.name
            block = Block(offsets, np.asarray(matrix.indices[entries]), weights, self.shape[1], device)
            self._blocks.append(cluster.hold(block) if cluster else block)

    def run(
        self, function: Callable[..., Any], *shared: Any, per_row: Array = None, stacked: int = 0, stay: bool = False
    ) -> list[Any]:
        """`function(block, [its rows of per_row,] *shared)` for every block.

        The first `stacked` of its results have a row for each row, and are joined on the host. The rest
        are summed on the device. With `stay`, the first are only wanted as a later pass's `per_row`, and are left on
        a GPU that holds the whole matrix.
        """
        while True:
            try:
                return self._pass(function, shared, per_row, stacked, stay)
            except MemoryError:  # CuPy's OutOfMemoryError is one
                if not self.backend.cuda or self.backend.cluster or self._size < _SMALLEST_BLOCK:
                    raise
            # From now on smaller blocks visit the GPU one at a time.
            self._resident = False
            self._cut(min(self._size, self.host.nnz) // 2)

    def _pass(
        self, function: Callable[..., Any], shared: tuple[Any, ...], per_row: Array, stacked: int, stay: bool
    ) -> list[Any]:
        backend = self.backend
        if backend.cluster:
            shared = tuple(a.get() if backend.cuda and isinstance(a, backend.xp.ndarray) else a for a in shared)
        calls = [
            (block, *(() if per_row is None else (per_row[rows],)), *shared)
            for block, rows in zip(self._blocks, self._rows, strict=True)
        ]
        call = partial(call_on_block, function, bool(backend.cluster))
        wholes = dict[int, Array]()
        on_gpu = backend.cuda and not backend.cluster and self._resident
        empty = backend.xp.empty if on_gpu else np.empty

        def stack(number: int, results: tuple[Array, ...]) -> list[Array]:
            """Returns the rest. Threads do this themselves, since filling new memory can be most of a pass."""
            for k, part in enumerate(results[:stacked]):
                whole: Array = wholes.setdefault(k, empty((self.shape[0], *part.shape[1:])))
                whole[self._rows[number]] = part if on_gpu or backend.cluster else backend.to_host(part)
            return list(map(backend.xp.asarray, results[stacked:]))

        def here(number: int) -> list[Array]:
            rest = stack(number, call(*calls[number]))
            if not self._resident:
                calls[number][0].unload()
            return rest

        rests: Iterator[list[Array]]
        if backend.cluster:
            rests = starmap(stack, enumerate(backend.cluster.map(call, calls)))
        else:
            rests = (map if backend.cuda or len(calls) == 1 else thread_stream)(here, range(len(calls)))
        totals = next(rests)
        for rest in rests:
            for total, part in zip(totals, rest, strict=True):
                total += part
        joined = [wholes[k] for k in range(stacked)]
        return [*(map(backend.to_host, joined) if on_gpu and not stay else joined), *totals]

    def times(self, x: np.ndarray) -> np.ndarray:
        """A x, on the host."""
        return self.run(_times, np.ascontiguousarray(x), stacked=1)[0]

    def transpose_times(self, y: np.ndarray) -> np.ndarray:
        """A' y, on the host."""
        return self.backend.to_host(self.run(_transpose_times, per_row=np.ascontiguousarray(y))[0])


def _times(block: Block, x: Array) -> tuple[Array]:
    return (block.times(x),)


def _transpose_times(block: Block, y: Array) -> tuple[Array]:
    return (block.transpose_times(y),)
