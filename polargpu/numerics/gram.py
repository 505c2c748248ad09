"""The weighted Gram matrix of a block of rows: by counting pairs of columns, or from dense tiles."""

import numpy as np

from polargpu.runtime.blocks import Block
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array

_DENSE_SHARE = 0.2  # on a CPU, in rows fuller than this, a dense product beats counting pairs
_CPU_TILE = 1 << 21  # cells
_GPU_TILE = 1 << 26


def half_gram(block: Block, row_weights: Array) -> Array:
    """H such that H + H' is A' diag(row_weights) A off the diagonal."""
    if block.backend.cuda:
        return stacked_half_grams(block, row_weights, 1)[0]
    half = np.zeros((block.columns, block.columns))
    longest = _DENSE_SHARE * block.columns
    _add_pairs(*block.for_loops, row_weights, longest, half)
    dense_rows = np.flatnonzero(np.diff(block.indptr) > longest)
    _add_tiles(block, dense_rows[None], row_weights, half[None])
    return half


def stacked_half_grams(block: Block, row_weights: Array, count: int) -> Array:
    """The same for each of `count` matrices of one height, which the block holds one above another."""
    xp = block.backend.xp
    halves = xp.zeros((count, block.columns, block.columns))
    _add_tiles(block, xp.arange(len(block)).reshape(count, -1), row_weights, halves)
    return halves


def _add_tiles(block: Block, rows: Array, row_weights: Array, halves: Array) -> None:
    """Adds the rows `rows[k]` to `halves[k]`, for every k in one batched product."""
    count, height = rows.shape
    size = max(512, (_GPU_TILE if block.backend.cuda else _CPU_TILE) // (count * block.columns))
    for first in range(0, height, size):
        some = rows[:, first : first + size].flatten()
        tiles = _dense_tile(block, some, block.backend.xp.sqrt(row_weights[some] / 2)).reshape(count, -1, block.columns)
        halves += tiles.transpose(0, 2, 1) @ tiles


@compiled
def _add_pairs(indptr: Array, indices: Array, weights: Array, row_weights: Array, longest: float, half: Array) -> None:
    for row in range(len(row_weights)):
        start, end = indptr[row], indptr[row + 1]
        if end - start <= longest:
            for left in range(start, end):
                cells = half[indices[left]]
                weight = row_weights[row] if weights is None else row_weights[row] * weights[left]
                for right in range(start, left):
                    cells[indices[right]] += weight if weights is None else weight * weights[right]


def _dense_tile(block: Block, rows: Array, scales: Array) -> Array:
    tile = block.backend.xp.zeros((len(rows), block.columns))
    if block.backend.cuda:
        data, indices, indptr = block.entries
        block.backend.launch(
            "fill_tile", len(rows), indptr, indices, data, rows, len(rows), scales, block.columns, tile
        )
    else:
        _fill_tile(*block.for_loops, rows, scales, tile)
    return tile


@compiled
def _fill_tile(indptr: Array, indices: Array, weights: Array, rows: Array, scales: Array, tile: Array) -> None:
    for k in range(len(rows)):
        for entry in range(indptr[rows[k]], indptr[rows[k] + 1]):
            tile[k, indices[entry]] = scales[k] if weights is None else scales[k] * weights[entry]


def product_seconds(degrees: np.ndarray, columns: int) -> float:
    """Roughly what `half_gram` takes on one core."""
    counts = np.bincount(degrees)
    sizes = np.arange(len(counts))
    per_row = np.where(sizes > _DENSE_SHARE * columns, 0.012 * columns**2, 0.25 * sizes**2)
    return 1e-9 * float(counts @ per_row)


def gram_seconds(degrees: np.ndarray, columns: int, blocks: int) -> float:
    """A rough cost, with the eigenvectors, for choosing a solver on the CPU."""
    return product_seconds(degrees, columns) + 1e-9 * (2 * blocks * columns**2 + 0.04 * columns**3)
