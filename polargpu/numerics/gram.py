"""The weighted Gram matrix of a block of rows, by counting pairs of columns within rows."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from polargpu.core.ragged import offsets_of
from polargpu.runtime.blocks import Block, ones
from polargpu.runtime.device import Array

_DENSE_SHARE = 0.1  # in rows fuller than this, a dense product beats counting pairs
_CPU_PAIRS = 4_000_000  # per step; at a power of two, `ones` would hold twice as many
_GPU_PAIRS = 1 << 26
_DENSE_CELLS = 1 << 21


def half_gram(block: Block, row_weights: Array) -> Array:
    """H such that H + H' is A' diag(row_weights) A off the diagonal. The cost is the sum of squared row degrees.

    Where A is binary, rows of equal degree must have equal weights.
    """
    xp = block.backend.xp
    columns = block.columns
    degrees = np.diff(block.indptr)
    dense = degrees > _DENSE_SHARE * columns
    half = xp.zeros(columns * columns)
    for batch in _batches(
        np.where(dense | (degrees < 2), 0, degrees), _GPU_PAIRS if block.backend.cuda else _CPU_PAIRS
    ):
        _add_pairs(half, block, batch, row_weights)
    half = half.reshape(columns, columns)

    dense_rows = np.flatnonzero(dense)
    size = max(512, _DENSE_CELLS // columns)
    if len(dense_rows):
        data = np.ones(len(block.indices), np.int8) if block.weights is None else block.weights
        host = csr_array((data, block.indices, block.indptr), (len(degrees), columns))
    for first in range(0, len(dense_rows), size):
        rows = dense_rows[first : first + size]
        scaled = xp.asarray(host[rows].toarray()) * xp.sqrt(row_weights[xp.asarray(rows)] / 2)[:, None]
        half += scaled.T @ scaled
    return half


def _batches(degrees: np.ndarray, budget: int) -> Iterator[list[tuple[int, np.ndarray]]]:
    """Lists of (degree, rows of that degree) with about `budget` pairs in all."""
    by_degree = np.argsort(degrees.astype(np.uint16), kind="stable")  # NumPy sorts 16-bit keys by radix
    batch = []
    room = budget
    for degree, (first, last) in enumerate(pairwise(np.cumsum(np.bincount(degrees)).tolist()), start=1):
        pairs = degree * (degree - 1) // 2
        while first < last:
            count = min(last - first, max(1, room // pairs))
            batch.append((degree, by_degree[first : first + count]))
            first = first + count
            room = room - count * pairs
            if room < pairs:
                yield batch
                batch = []
                room = budget
    if batch:
        yield batch


def _add_pairs(half: Array, block: Block, batch: list[tuple[int, np.ndarray]], row_weights: Array) -> None:
    backend = block.backend
    data, indices, _ = block.entries
    xp = backend.xp
    ends = offsets_of(np.array([len(rows) * degree * (degree - 1) // 2 for degree, rows in batch]))
    cells = xp.empty(int(ends[-1]), dtype=np.int32)
    # Equal weights need no array, and the product of a sparse matrix adds them while other threads run.
    as_product = block.weights is None and not backend.cuda
    for (degree, rows), (start, stop) in zip(batch, pairwise(ends.tolist()), strict=True):
        entries = xp.asarray(block.indptr.take(rows)) + xp.arange(degree)[:, None]
        left, right = (xp.asarray(side) for side in _pairs(degree))
        members = indices.take(entries)
        part = cells[start:stop]
        xp.add((members * block.columns).take(left, 0), members.take(right, 0), out=part.reshape(len(left), -1))
        if not as_product:
            values = data[entries]
            xp.add.at(half, part, ((values * row_weights[xp.asarray(rows)])[left] * values[right]).ravel())
    if as_product:
        tally = backend.sparse(ones(len(cells)), cells, ends.astype(np.int32), len(half))[1]
        half += tally @ row_weights[[rows[0] for _, rows in batch]]


def gram_seconds(degrees: np.ndarray, columns: int, blocks: int) -> float:
    """A rough cost, with the eigenvectors, for choosing a solver on the CPU."""
    counts = np.bincount(degrees)
    sizes = np.arange(len(counts))
    per_row = np.where(sizes > _DENSE_SHARE * columns, 0.012 * columns**2, 0.85 * sizes**2)
    return 1e-9 * float(counts @ per_row + 4 * blocks * columns**2 + 0.04 * columns**3)


@lru_cache(maxsize=64)
def _pairs(degree: int) -> tuple[np.ndarray, ...]:
    return tuple(side.astype(np.int16) for side in np.triu_indices(degree, 1))
