"""Leading singular values and right vectors of a matrix S, given S'S whole or as a product."""

from collections.abc import Callable

import numpy as np

from polargpu.backend import Array, Backend

# An axis is off by at most residual / gap radians: 0.01 degrees for eigenvalues 1e-7 apart.
TOLERANCE = 1e-11
MAX_PASSES = 500
_MAX_BLOCKS = 24  # in the basis, before it restarts from its best vectors


def exact_eigenpairs(gram: Array, count: int, backend: Backend) -> tuple[Array, Array]:
    """The `count` largest eigenvalues of a symmetric matrix, descending, and their vectors."""
    values, vectors = backend.linalg("eigh", gram)
    return values[::-1][:count].copy(), vectors[:, ::-1][:, :count].copy()


def randomized_eigenpairs(
    times_gram: Callable[[Array], Array], size: int, count: int, seed: int, backend: Backend
) -> tuple[Array, Array]:
    """The same from products alone: block Krylov iteration from a random start, until residuals vanish.

    A fixed number of power steps, as in the usual randomized SVD, misses axes when the spectrum is flat.
    """
    xp = backend.xp
    # A wider block saves passes, and costs the GPU little more per pass.
    width = min(size, count + (22 if backend.cuda else 2))
    block = xp.asarray(np.random.default_rng(seed).standard_normal((size, width)))
    basis, images = xp.empty((size, 0)), xp.empty((size, 0))
    for _ in range(MAX_PASSES):
        for _ in range(2):  # once leaves rounding errors that grow from pass to pass
            block = backend.linalg("qr", block - basis @ (basis.T @ block))[0]
        basis = xp.concatenate([basis, block], axis=1)
        images = xp.concatenate([images, times_gram(block)], axis=1)
        values, mixtures = exact_eigenpairs(basis.T @ images, 4 * width, backend)
        vectors = basis @ mixtures[:, :width]
        residuals = images @ mixtures[:, :width] - vectors * values[:width]
        norms = backend.to_host(xp.linalg.norm(residuals, axis=0))
        unsettled = np.flatnonzero(norms > max(TOLERANCE * float(values[0]), 1e-14))
        if not (unsettled < count).any() or basis.shape[1] == size:
            return values[:count], vectors[:, :count]
        if basis.shape[1] >= _MAX_BLOCKS * width:
            basis, images = basis @ mixtures, images @ mixtures
        block = residuals[:, xp.asarray(unsettled[: size - basis.shape[1]])]
    raise ArithmeticError(
        f"The randomized solver did not converge in {MAX_PASSES} passes "
        f'(residual {norms[:count].max():.1e}). Use solver = "gram".'
    )
