"""Correspondence analysis of a sparse table, without ever forming its dense residuals."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polargpu.numerics.gram import half_gram, stacked_half_grams
from polargpu.numerics.svd import ANGLE, leading_eigenpairs, randomized_eigenpairs
from polargpu.runtime.blocks import Block, RowBlocks
from polargpu.runtime.device import Array, Backend
from polargpu.runtime.threads import one_blas_thread

_THREADED_SIDE = 1500  # below this, BLAS threads gain less than they cost the next pass by spinning
_ZERO_INERTIA = 1e-12  # eigenvalues lie in [0, 1] and carry rounding errors near 1e-15


@dataclass(frozen=True)
class Cloud:
    """The rows or the columns of a table as points, on the host."""

    coordinates: np.ndarray  # principal
    masses: np.ndarray
    squared_distances: np.ndarray  # chi-squared, from the centroid


class Table:
    """The table T = A + fill, with fill = regularization x the mean cell. A has no empty row or column.

    With r and c its row and column sums, the standardized residuals S satisfy
    S'S = diag(c)^-1/2 T' diag(r)^-1 T diag(c)^-1/2 - sqrt(c) sqrt(c)' / sum(c).
    """

    def __init__(self, matrix: RowBlocks, regularization: float, sums: list[Array] | None = None) -> None:
        """With `sums`, which `partial_sums` gave for other rows, it is the table of those, and has only axes."""
        xp = matrix.backend.xp
        self.matrix = matrix
        self.fill = fill = fill_of(matrix, regularization)
        self._half = sums[4] if sums else None
        totals, weighted, squares, weights = (sums or matrix.run(_margins, fill))[:4]
        self.column_sums = totals + fill * matrix.shape[0]
        self.total = float(self.column_sums.sum())
        self._diagonal = squares
        self._column_squares = squares + 2 * fill * weighted + fill**2 * weights
        # left @ right' is all of S'S that is not sparse: the centring and the fill.
        scale = 1 / xp.sqrt(xp.where(self.column_sums > 0, self.column_sums, np.inf))  # a resample may lack a column
        root_masses = xp.sqrt(self.column_sums / self.total)
        cross = (weighted + fill * weights / 2) * scale * fill
        self._scale = scale[:, None]
        self._left, self._right = (
            xp.stack(p, axis=1) for p in ([-root_masses, cross, scale], [root_masses, scale, cross])
        )

    def axes(self, count: int, solver: str, seed: int, angle: float = ANGLE) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` non-zero singular values and the columns' standard coordinates on their axes."""
        backend = self.matrix.backend
        scale = self._scale
        left = self._left
        right = self._right
        count = min(count, len(scale))

        def times_gram(rows: Array) -> Array:
            images = self.matrix.run(_gram_times, self.fill, backend.xp.ascontiguousarray(rows.T * scale))[0].T
            return images * scale.T + (rows @ right) @ left.T

        with one_blas_thread():
            if solver == "gram":
                half = self.matrix.run(_gram, self.fill)[0] if self._half is None else self._half
                gram = half + half.T
                gram += backend.xp.diag(self._diagonal - gram.diagonal())
                gram = gram * scale * scale.T + left @ right.T
            else:
                values, vectors = randomized_eigenpairs(times_gram, len(scale), count, seed, backend, angle)
        if solver == "gram":
            with one_blas_thread() if len(gram) < _THREADED_SIDE else nullcontext():
                values, vectors = leading_eigenpairs(gram, count, backend)
        values = backend.to_host(values)
        standard = backend.to_host(vectors * scale) * np.sqrt(self.total)
        real = values > _ZERO_INERTIA
        return np.sqrt(values[real]), standard[:, real]

    def columns(self, singular_values: np.ndarray, standard: np.ndarray) -> Cloud:
        sums, squares = map(self.matrix.backend.to_host, (self.column_sums, self._column_squares))
        return Cloud(standard * singular_values, sums / self.total, squares * self.total / sums**2 - 1)

    def rows(self, standard: np.ndarray) -> Cloud:
        """Each row sits at the mean of the columns' standard coordinates, weighted by its cells."""
        shared = self.fill, np.ascontiguousarray(standard), 1 / self.column_sums, self.total
        return Cloud(*self.matrix.run(_rows, *shared, stacked=3))


def fill_of(matrix: RowBlocks, regularization: float) -> float:
    if not regularization:
        return 0.0
    total = matrix.host.nnz if matrix.binary else matrix.host.data.sum(dtype=float)
    return regularization * float(total) / (matrix.shape[0] * matrix.shape[1])


def partial_sums(matrix: RowBlocks, fill: float) -> list[Array]:
    """All that these rows add to a table's axes. Those of several sets of rows add up."""
    return matrix.run(_margins, fill) + matrix.run(_gram, fill)


def tables_in_one_batch(matrices: list[RowBlocks], regularization: float, gpu: Backend) -> list[Table]:
    """Tables on the host, whose Gram matrices the GPU makes together. The matrices share their shape and total."""
    first = matrices[0]
    fill = fill_of(first, regularization)
    stack = sparse.vstack([matrix.host for matrix in matrices], format="csr")
    block = Block(stack.indptr, stack.indices, None if first.binary else stack.data, stack.shape[1], gpu.name)
    halves = gpu.to_host(stacked_half_grams(block, _row_weights(block, fill), len(matrices)))
    return [
        Table(matrix, regularization, [*matrix.run(_margins, fill), half])
        for matrix, half in zip(matrices, halves, strict=True)
    ]


def reciprocal_averages(matrix: RowBlocks, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Two rounds of putting rows at the mean of their columns, and columns at the mean of their rows.

    After one, a column still pulls its own rows towards where it started. With many, this would end at plain
    correspondence analysis. Returns the columns' scores between the rounds, the rows' standard deviations,
    and the rows and columns in principal coordinates.
    """

    def column_means(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, *sums = matrix.run(_averages, np.ascontiguousarray(scores), stacked=1)
        totals, sizes = map(matrix.backend.to_host, sums)
        return rows, totals / sizes[:, None], sizes / sizes.sum()

    _, means, masses = column_means(columns)
    # Centred, of unit variance, and each uncorrelated with those before it.
    roots = np.sqrt(masses)[:, None]
    basis, triangle = np.linalg.qr((means - masses @ means) * roots)
    scores = basis * np.sign(triangle.diagonal()) / roots
    rows, means, _ = column_means(scores)
    spreads = np.sqrt(masses @ (means * scores))
    return scores, spreads, rows, means / spreads


def _averages(block: Block, scores: Array) -> tuple[Array, ...]:
    xp = block.backend.xp
    rows = block.times(scores) / block.row_sums[:, None]
    sums = block.transpose_times(xp.column_stack([rows, xp.ones(len(rows))]))
    return rows, sums[:, :-1], sums[:, -1]


def _row_weights(block: Block, fill: float) -> Array:
    return 1 / (block.row_sums + fill * block.columns)


def _margins(block: Block, fill: float) -> tuple[Array, ...]:
    """Column sums of A, of A / r and of A^2 / r, and the sum of 1 / r."""
    xp = block.backend.xp
    weights = _row_weights(block, fill)
    sums, weighted = block.transpose_times(xp.column_stack([xp.ones(len(weights)), weights])).T
    squares = weighted.copy() if block.weights is None else block.squares.transpose_times(weights)
    return sums, weighted, squares, weights.sum(keepdims=True)


def _gram(block: Block, fill: float) -> tuple[Array]:
    return (half_gram(block, _row_weights(block, fill)),)


def _gram_times(block: Block, fill: float, x: Array) -> tuple[Array]:
    image = block.times(x)
    image *= _row_weights(block, fill)[:, None]
    return (block.transpose_times(image),)


def _rows(block: Block, fill: float, standard: Array, column_weights: Array, total: float) -> tuple[Array, ...]:
    weights = _row_weights(block, fill)
    sums = block.times(block.backend.xp.column_stack([standard, column_weights]))
    coordinates = sums[:, :-1]
    squares = sums[:, -1] if block.weights is None else block.squares.times(column_weights)
    if fill:
        coordinates = coordinates + fill * standard.sum(axis=0)
        squares = squares + 2 * fill * sums[:, -1] + fill**2 * column_weights.sum()
    return coordinates * weights[:, None], 1 / (total * weights), squares * total * weights**2 - 1
