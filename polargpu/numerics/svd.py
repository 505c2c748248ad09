"""Leading singular values and right vectors of a matrix S, given S'S whole or as a product."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from polargpu.errors import ConvergenceError
from polargpu.runtime.device import Array, Backend

ANGLE = 1e-8  # radians. An axis is off by at most its residual over the gap to the nearest eigenvalue.
_SMALLEST_GAP = 1e-3  # of the first eigenvalue; closer ones, and ties, get the residual of this gap
MAX_PASSES = 1000
_LANCZOS_STEPS = 400  # by then the value is good to about 1e-5, even if near-equal ones keep the vector turning
_HOST_SIDE = 1000  # smaller eigenproblems are quicker on the host
_MAX_BLOCKS = 16  # in the basis, before it restarts from its best vectors


def leading_eigenpairs(gram: Array, count: int, backend: Backend) -> tuple[Array, Array]:
    """The `count` largest eigenvalues of a symmetric matrix, descending, and their vectors."""
    size = len(gram)
    if backend.cuda and size > _HOST_SIDE:
        values, vectors = backend.linalg("eigh", gram)
    elif size < 20 * count:
        values, vectors = np.linalg.eigh(backend.to_host(gram))
    else:
        last = size - count, size - 1
        values, vectors = linalg.eigh(backend.to_host(gram), subset_by_index=last, driver="evx", check_finite=False)
    return backend.xp.asarray(values[::-1][:count].copy()), backend.xp.asarray(vectors[:, ::-1][:, :count].copy())


def randomized_eigenpairs(
    times_gram: Callable[[Array], Array], size: int, count: int, seed: int, backend: Backend, angle: float = ANGLE
) -> tuple[Array, Array]:
    """The same from products with rows of vectors: block Krylov iteration from a random start, until residuals vanish.

    A fixed number of power steps, as in the usual randomized SVD, misses axes when the spectrum is flat.
    """
    # A block as wide as `count` finds repeated values. A GPU pays little more for a wider one, but a rough answer
    # depends on the width, and must be the same on both devices.
    xp = backend.xp
    width = min(size, max(count, 16) if backend.cuda and angle <= ANGLE else count)
    room = min(size, (_MAX_BLOCKS + 1) * width)
    # Vectors are rows here, so that the part of the basis in use is contiguous.
    basis = xp.empty((room, size))
    images = xp.empty((room, size))
    projected = xp.zeros((room, room))
    used = 0
    block = xp.asarray(np.random.default_rng(seed).standard_normal((width, size)))
    for _ in range(MAX_PASSES):
        block = _orthonormal(block, backend)
        for _ in range(2 if used else 0):
            overlaps = block @ basis[:used].T
            block = _orthonormal(block - overlaps @ basis[:used], backend)
            if float((overlaps**2).sum()) < 0.01:  # as a rule, since residuals overlap the basis only by rounding
                break
        new = slice(used, used + len(block))
        used = used + len(block)
        basis[new] = block
        images[new] = times_gram(block)
        projected[new, :used] = images[new] @ basis[:used].T  # eigh reads only the lower triangle
        values, mixtures = leading_eigenpairs(projected[:used, :used], 4 * width, backend)
        vectors = mixtures[:, :width].T @ basis[:used]
        residuals = mixtures[:, :width].T @ images[:used] - values[:width, None] * vectors
        norms = backend.to_host(xp.sqrt((residuals**2).sum(axis=1)))
        levels = backend.to_host(values)
        steps = np.abs(np.diff(levels, prepend=np.inf, append=levels[-1]))
        gaps = np.maximum(np.minimum(steps[:-1], steps[1:])[:width], _SMALLEST_GAP * levels[0])
        unconverged = np.flatnonzero(norms > np.maximum(angle * gaps, 1e-14))
        if not (unconverged < count).any() or used == size:
            return values[:count], vectors[:count].T
        if used >= _MAX_BLOCKS * width:
            best = len(values)
            basis[:best], images[:best] = mixtures.T @ basis[:used], mixtures.T @ images[:used]
            projected[:best, :best] = xp.diag(values)
            used = best
        block = residuals[xp.asarray(unconverged[: size - used])]
    raise ConvergenceError(
        f"The randomized solver did not converge in {MAX_PASSES} passes "
        f'(residual {norms[:count].max():.1e}). Use solver = "gram".'
    )


def top_eigenpair(
    times: Callable[[Array], Array], start: Array, residual: float, backend: Backend
) -> tuple[float, Array]:
    """The largest eigenvalue and its vector, by Lanczos's three-term recurrence.

    With millions of rows and few entries in each, keeping a basis orthogonal would cost more than the products.
    """
    vector = start / float(start @ start) ** 0.5
    previous = 0 * vector
    basis = []
    diagonal = []
    beside = [0.0]
    for step in range(1, _LANCZOS_STEPS + 1):
        basis.append(vector.astype(np.float32))
        image = times(vector)
        image -= beside[-1] * previous
        diagonal.append(float(image @ vector))
        image -= diagonal[-1] * vector
        beside.append(float(image @ image) ** 0.5)
        if step % 8 == 0 or beside[-1] < 1e-9:
            values, mixtures = linalg.eigh_tridiagonal(diagonal, beside[1:-1], select="i", select_range=(step - 1,) * 2)
            if beside[-1] * abs(mixtures[-1, 0]) < residual:
                break
        previous, vector = vector, image / beside[-1]
    best = backend.xp.zeros(len(start))
    for share, part in zip(mixtures[:, 0].tolist(), basis, strict=True):
        best += share * part
    return float(values[0]), best / float(best @ best) ** 0.5


def _orthonormal(rows: Array, backend: Backend) -> Array:
    """Rows that span the same space, by their small Gram matrix, or by the slower QR if nearly dependent."""
    xp = backend.xp
    gram = rows @ rows.T
    lengths = xp.sqrt(gram.diagonal())[:, None]
    values, vectors = leading_eigenpairs(gram / lengths / lengths.T, len(gram), backend)
    if float(values[-1]) > 1e-10:
        return (vectors / lengths / xp.sqrt(values)).T @ rows
    return backend.linalg("qr", (rows / lengths).T)[0].T
