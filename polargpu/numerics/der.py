"""The Duclos-Esteban-Ray index and its standard error."""

import math
from contextlib import nullcontext

import numpy as np
from scipy.special import erf

from polargpu.numerics.density import CHUNK, NODES, kernel_sums, merge_close
from polargpu.runtime.device import Array, Backend
from polargpu.runtime.threads import one_blas_thread

_GPU_BATCH = 1 << 28  # values per pass, which bounds the working memory at about 7 GB


def der_index(
    samples: np.ndarray,
    alpha: float,
    backend: Backend,
    *,
    with_error: bool,
    points: Array = None,
    together: bool = False,
) -> np.ndarray:
    """Index, standard error (0 unless asked for) and standard deviation of each row, as a 3 x d array.

    With `points`, the rows are directions, and the points are projected on them where the backend is. `together`
    takes all rows in one pass on one thread, which suits a small sample.
    Raises FloatingPointError if a value is not finite.
    """
    xp = backend.xp
    count, n = samples.shape
    if points is not None:
        n = len(points)
        points = xp.asarray(points)
    step = max(1, _GPU_BATCH // n) if backend.cuda or together else 1

    def measure(rows: np.ndarray) -> np.ndarray:
        try:
            values = xp.asarray(rows) if points is None else xp.asarray(rows) @ points.T
            return backend.to_host(_measure(xp.ascontiguousarray(values), alpha, backend, with_error))
        except MemoryError:  # CuPy's OutOfMemoryError is one
            values = None
            if len(rows) == 1:
                raise
        return np.concatenate([measure(half) for half in np.array_split(rows, 2)], axis=1)

    with nullcontext() if points is None else one_blas_thread():
        measured = backend.map(measure, [samples[first : first + step] for first in range(0, count, step)])
    return np.concatenate(measured, axis=1)


def normal_index(n: int, alpha: float) -> float:
    """What a sample of n from the standard normal distribution gives, by quadrature."""
    x, step = np.linspace(-8, 8, 1601, retstep=True)
    width = math.hypot(1, bandwidth := _bandwidth(n, alpha))
    root = math.sqrt(2 * math.pi)
    density = np.exp(-(x**2) / 2) / root
    # The estimate is the density smoothed by the kernel, and each point also counts itself.
    estimate = ((n - 1) * np.exp(-((x / width) ** 2) / 2) / width + 1 / bandwidth) / (n * root)
    distance = (2 * density + x * erf(x / math.sqrt(2))) * (n - 1) / n
    return float((estimate**alpha * distance) @ density * step)


def _bandwidth(n: int, alpha: float) -> float:
    """In standard deviations."""
    return 4.7 * n**-0.5 * alpha**0.1


def _measure(values: Array, alpha: float, backend: Backend, with_error: bool) -> Array:
    xp = backend.xp
    n = values.shape[1]
    mean, scale, sd, deviation = _describe(values, backend)
    bandwidths = _bandwidth(n, alpha) * xp.where(scale > 0, sd, 1.0)
    # Merging a cell's values changes a density by at most 1.5e-5 and, since no point's mean distance to
    # the rest is under half the mean deviation, a distance by at most 3e-5.
    cell_sizes = xp.minimum(bandwidths / (2 * NODES), 3e-5 * xp.where(scale > 0, deviation, 1.0))
    x, counts = merge_close(values, mean, 1 / xp.where(scale > 0, scale, 1.0), cell_sizes, backend)

    # identification_i is f(x_i)^alpha and alienation_i is a_i, each up to a factor gathered in `unit`.
    identification = kernel_sums(x, counts, bandwidths, backend)
    identification **= alpha
    alienation = _half_distance_sums(x, counts, backend)
    alienation *= identification
    unit = scale ** (1 - alpha) * (n * math.sqrt(2 * math.pi) * bandwidths) ** -alpha * 2 / n
    index = unit * _row_dots(counts, alienation, backend) / n

    error = xp.zeros(len(x))
    if with_error:
        influence = (1 + alpha) * alienation + _half_distance_sums(x, counts * identification, backend)
        influence -= (_row_dots(counts, influence, backend) / n)[:, None]
        error = unit * xp.sqrt(_row_dots(counts, influence**2, backend) / (max(n - 1, 1) * n))
    return xp.stack([index, error, sd * scale])


def _describe(values: Array, backend: Backend) -> tuple[Array, Array, Array, Array]:
    """The rows' means and ranges, and their standard and mean absolute deviations over those ranges.

    Centred and on a unit range, sums neither cancel nor overflow.
    """
    xp = backend.xp
    n = values.shape[1]
    step = n if backend.cuda else CHUNK
    chunks = [slice(first, first + step) for first in range(0, n, step)]
    with np.errstate(invalid="ignore"):
        summaries = [
            [values[:, part].min(axis=1), values[:, part].max(axis=1), values[:, part].sum(axis=1)] for part in chunks
        ]
        lows, highs, sums = (xp.stack(column) for column in zip(*summaries, strict=True))
        low = lows.min(axis=0)
        high = highs.max(axis=0)
        scale = high - low
        mean = xp.clip(sums.sum(axis=0) / n, low, high)
    if not bool(xp.isfinite(scale).all()):
        raise FloatingPointError
    moments = xp.zeros((3, len(values)))
    factor = 1 / xp.where(scale > 0, scale, 1.0)
    for part in chunks:
        piece = values[:, part] - mean[:, None]
        piece *= factor[:, None]
        moments[:2] += xp.stack([piece.sum(axis=1), _row_dots(piece, piece, backend)])
        moments[2] += xp.abs(piece, out=piece).sum(axis=1)
    return mean, scale, xp.sqrt((moments[1] - moments[0] ** 2 / n) / max(n - 1, 1)), moments[2] / n


def _half_distance_sums(x: Array, weights: Array, backend: Backend) -> Array:
    """sum_j w_j |x_i - x_j| / 2 in sorted rows."""
    below = backend.xp.cumsum(weights, axis=1)
    moments = backend.xp.cumsum(weights * x, axis=1)
    below -= below[:, -1:] / 2
    moments -= moments[:, -1:] / 2
    below *= x
    below -= moments
    return below


def _row_dots(a: Array, b: Array, backend: Backend) -> Array:
    # CuPy's einsum would make this a batch of one-cell matrix products.
    return (a * b).sum(axis=1) if backend.cuda else np.einsum("ij,ij->i", a, b)
