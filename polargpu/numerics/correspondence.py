"""Correspondence analysis of a sparse table, without ever forming its dense residuals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from polargpu.backend import Array
from polargpu.numerics.blocks import RowBlocks
from polargpu.numerics.gram import weighted_gram
from polargpu.numerics.svd import exact_eigenpairs, randomized_eigenpairs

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

    def __init__(self, matrix: RowBlocks, regularization: float) -> None:
        xp, (n, m) = matrix.backend.xp, matrix.shape
        self.matrix = matrix
        if matrix.weights is None:
            row_sums = xp.asarray(np.diff(matrix.host.indptr)).astype(np.float64)
        else:
            row_sums = matrix.times(xp.ones(m))
        self.fill = regularization * float(row_sums.sum()) / (n * m)
        self.row_sums = row_sums + self.fill * m
        self.column_sums = matrix.transpose_times(xp.ones(n)) + self.fill * n
        self.total = float(self.column_sums.sum())
        self._row_weights = 1 / self.row_sums
        self._scale = (1 / xp.sqrt(self.column_sums))[:, None]

    @cached_property
    def _weighted_column_sums(self) -> Array:
        return self.matrix.transpose_times(self._row_weights)

    @cached_property
    def _low_rank(self) -> tuple[Array, Array]:
        """L and R such that L R' is all of S'S that is not sparse: the centring and the fill."""
        xp = self.matrix.backend.xp
        root_masses = xp.sqrt(self.column_sums / self.total)
        left, right = [-root_masses], [root_masses]
        if self.fill:
            scale = self._scale[:, 0]
            cross = (self._weighted_column_sums + self.fill * self._row_weights.sum() / 2) * scale * self.fill
            left, right = [*left, cross, scale], [*right, scale, cross]
        return xp.stack(left, axis=1), xp.stack(right, axis=1)

    def axes(self, count: int, solver: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` non-zero singular values and the columns' standard coordinates on their axes."""
        backend, scale, (left, right) = self.matrix.backend, self._scale, self._low_rank
        count = min(count, len(scale))
        if solver == "gram":
            gram = weighted_gram(self.matrix, self._row_weights) * scale * scale.T + left @ right.T
            values, vectors = exact_eigenpairs(gram, count, backend)
        else:

            def times_gram(x: Array) -> Array:
                return scale * self.matrix.gram_times(self._row_weights, scale * x) + left @ (right.T @ x)

            with threadpool_limits(1, "blas"):  # idle BLAS threads spin, and slow the sparse products
                values, vectors = randomized_eigenpairs(times_gram, len(scale), count, seed, backend)
        values, standard = backend.to_host(values), backend.to_host(vectors * scale) * np.sqrt(self.total)
        real = values > _ZERO_INERTIA
        return np.sqrt(values[real]), standard[:, real]

    def columns(self, singular_values: np.ndarray, standard: np.ndarray) -> Cloud:
        squares = self._squares.transpose_times(self._row_weights)
        if self.fill:
            squares += 2 * self.fill * self._weighted_column_sums + self.fill**2 * self._row_weights.sum()
        return self._cloud(standard * singular_values, self.column_sums, squares)

    def rows(self, standard: np.ndarray) -> Cloud:
        """Each row sits at the mean of the columns' standard coordinates, weighted by its cells."""
        backend, column_weights = self.matrix.backend, 1 / self.column_sums
        positions = backend.xp.asarray(np.ascontiguousarray(standard))
        coordinates = self.matrix.times(positions)
        squares = self._squares.times(column_weights)
        if self.fill:
            coordinates += self.fill * positions.sum(axis=0)
            squares += 2 * self.fill * self.matrix.times(column_weights) + self.fill**2 * column_weights.sum()
        coordinates *= self._row_weights[:, None]
        return self._cloud(backend.to_host(coordinates), self.row_sums, squares)

    @cached_property
    def _squares(self) -> RowBlocks:
        return self.matrix.squared()

    def _cloud(self, coordinates: np.ndarray, sums: Array, squares: Array) -> Cloud:
        to_host = self.matrix.backend.to_host
        return Cloud(coordinates, to_host(sums / self.total), to_host(squares * self.total / sums**2 - 1))
