"""The Duclos-Esteban-Ray index and its standard error."""

import math

import numpy as np

from polargpu.backend import Array, Backend
from polargpu.numerics.density import kernel_sums

_GPU_BATCH = 1 << 26  # values per pass, which bounds the working memory at about 5 GB


def der_index(samples: np.ndarray, alpha: float, backend: Backend, *, with_error: bool) -> np.ndarray:
    """Index, standard error (0 unless asked for) and standard deviation of each row, as a 3 x d array."""
    count, n = samples.shape
    step = max(1, _GPU_BATCH // n) if backend.cuda else 1

    def measure(first: int) -> np.ndarray:
        rows = backend.xp.array(samples[first : first + step], dtype=np.float64, order="C")
        return backend.to_host(_measure(rows, alpha, backend, with_error))

    return np.concatenate(backend.map(measure, range(0, count, step)), axis=1)


def _measure(x: Array, alpha: float, backend: Backend, with_error: bool) -> Array:
    xp, n = backend.xp, x.shape[1]
    for row in x:  # CuPy has a radix sort for one row, and a far slower sort along an axis
        row.sort()
    # On a unit range about the median, sums neither cancel nor overflow.
    scale = x[:, -1] - x[:, 0]
    varies = scale > 0
    x -= x[:, n // 2, None].copy()
    x /= xp.where(varies, scale, 1.0)[:, None]
    total = x.sum(axis=1)
    sd = xp.sqrt((_row_dots(x, x, backend) - total**2 / n) / max(n - 1, 1))
    bandwidths = 4.7 * n**-0.5 * alpha**0.1 * xp.where(varies, sd, 1.0)

    # identification_i is f(x_i)^alpha and alienation_i is a_i, each up to a factor gathered in `unit`.
    identification = kernel_sums(x, bandwidths, backend)
    identification **= alpha
    alienation = _half_distance_sums(x, xp.arange(1.0, n + 1)[None, :], xp.cumsum(x, axis=1))
    unit = scale ** (1 - alpha) * (n * math.sqrt(2 * math.pi) * bandwidths) ** -alpha * 2 / n
    index = unit * _row_dots(identification, alienation, backend) / n

    error = xp.zeros(len(x))
    if with_error:
        influence = _half_distance_sums(x, xp.cumsum(identification, axis=1), xp.cumsum(identification * x, axis=1))
        alienation *= identification
        alienation *= 1 + alpha
        influence += alienation
        influence -= influence.mean(axis=1, keepdims=True)
        error = unit * xp.sqrt(_row_dots(influence, influence, backend) / (max(n - 1, 1) * n))
    return xp.stack([index, error, sd * scale])


def _half_distance_sums(x: Array, weights: Array, moments: Array) -> Array:
    """sum_j w_j |x_i - x_j| / 2 in sorted rows, from the running sums of w and w x, which it overwrites."""
    weights -= weights[:, -1:] / 2
    moments -= moments[:, -1:] / 2
    sums = x * weights
    sums -= moments
    return sums


def _row_dots(a: Array, b: Array, backend: Backend) -> Array:
    # CuPy's einsum would make this a batch of one-cell matrix products.
    return (a * b).sum(axis=1) if backend.cuda else np.einsum("ij,ij->i", a, b)
