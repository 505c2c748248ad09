"""The likelihood's sums over all pairs of a row and the other side. kernels/sweep.cu is the twin.

A row is [level, position], and a pair's log odds are the two levels plus the product of the two positions. With
d = [1, the other's position] and p the pair's probability, a row's sums are those of -log(1 - p), p d and
p (1 - p) d d'. Nothing the size of rows x others is ever stored.
"""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils

from polargpu.runtime.compiled import vectorized
from polargpu.runtime.device import Array, Backend

_RUN = 1000  # others at a time: they stay in the cache, and a product of so many numbers up to 2 is finite
_GPU_RUNS = 1024  # into which the others are cut, so that a few hundred rows still fill a GPU
_MOST_STEPS = 100


def sums(rows: Array, others: Array, backend: Backend) -> tuple[Array, Array, Array]:
    """For each row, the three sums over the others."""
    xp = backend.xp
    count, size = rows.shape
    runs = min(_GPU_RUNS, -(-len(others) // 64)) if backend.cuda else 1
    outputs = xp.zeros((runs, count)), xp.zeros((runs, count, size)), xp.zeros((runs, count, size, size))
    rows = xp.array(rows, order="C")
    if backend.cuda:
        others = xp.ascontiguousarray(others)
        backend.launch("sweep", runs * count, rows, count, others, len(others), runs, *outputs, size=size)
    else:
        _sweep((0,) * size, rows, np.array(others.T, order="C"), *(output[0] for output in outputs))
    return outputs[0].sum(axis=0), outputs[1].sum(axis=0), outputs[2].sum(axis=0)


def fit_rows(
    start: Array,
    others: Array,
    followed: Array,
    precisions: Array,
    level_precision: float,
    tolerance: float,
    backend: Backend,
) -> tuple[Array, Array]:
    """Newton's method for each row until a step is shorter than `tolerance`: the rows, and their last Hessians.

    `followed` is the sum of d over each row's edges. `precisions` are of the prior on each row's position, and
    `level_precision` of that on level + |position|^2 / 2.
    """
    xp = backend.xp
    count, size = start.shape
    rows = xp.array(start, order="C")
    hessians = xp.empty((count, size, size))
    shared = xp.ascontiguousarray(followed), precisions, level_precision, tolerance, _MOST_STEPS, hessians
    if backend.cuda:
        backend.launch("newton", count, rows, count, xp.ascontiguousarray(others), len(others), *shared, size=size)
    else:
        _newton((0,) * size, rows, np.array(others.T, order="C"), *shared)
    return rows, hessians


@numba.extending.intrinsic
def _on_stack(_: Any, shape: Any) -> Any:
    """Room for len(shape)^2 floats. Unlike an array's, its cells can live in registers."""

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), size=shape.count**2)

    return numba.types.CPointer(numba.float64)(shape), allocate


@vectorized
def _exp(x: float) -> float:
    """For x <= 0, to about 1e-12. The library's exp would take one value at a time."""
    x = max(x, -50.0) / 256
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(8):
        y *= y
    return y


@vectorized
def _add_run(shape: tuple[int, ...], row: Array, others: Array, first: int, gradient: Array, hessian: Array) -> float:
    """Adds one run of others to a row's gradient and Hessian, and returns its loss.

    `shape` is a tuple as long as a row, which tells the compiler that length. `others` has a column for each.
    """
    size = len(shape)
    slopes = _on_stack(shape)
    curves = _on_stack(shape)
    for a in range(size):
        slopes[a] = 0.0
        for b in range(size):
            curves[a * size + b] = 0.0
    loss = 0.0
    product = 1.0
    for j in range(np.uint64(first), np.uint64(min(first + _RUN, others.shape[1]))):
        log_odds = row[0] + others[0, j]
        for a in range(1, size):
            log_odds += row[a] * others[a, j]
        small = _exp(-abs(log_odds))
        likelier = 1 / (1 + small)
        p = likelier if log_odds > 0 else small * likelier
        variance = small * likelier * likelier
        loss += max(log_odds, 0.0)
        product *= 1 + small
        slopes[0] += p
        curves[0] += variance
        for a in range(1, size):
            slopes[a] += p * others[a, j]
            curves[a * size] += variance * others[a, j]
            for b in range(1, size):
                if b <= a:
                    curves[a * size + b] += variance * others[a, j] * others[b, j]
    for a in range(size):
        gradient[a] += slopes[a]
        for b in range(size):
            hessian[a, b] += curves[max(a, b) * size + min(a, b)]
    return loss + np.log(product)


@vectorized
def _sweep(
    shape: tuple[int, ...], rows: Array, others: Array, losses: Array, gradients: Array, hessians: Array
) -> None:
    for first in range(0, others.shape[1], _RUN):
        for i in range(len(rows)):
            losses[i] += _add_run(shape, rows[i], others, first, gradients[i], hessians[i])


@vectorized
def _newton(
    shape: tuple[int, ...],
    rows: Array,
    others: Array,
    followed: Array,
    precisions: Array,
    level_precision: float,
    tolerance: float,
    most_steps: int,
    hessians: Array,
) -> None:
    size = len(shape)
    step = np.empty(size)
    reduced = np.empty((size, size))
    for i in range(len(rows)):
        row, hessian = rows[i], hessians[i]
        for attempt in range(most_steps):
            level = row[0]
            for a in range(1, size):
                level += row[a] * row[a] / 2
            for a in range(size):
                slope = row[a] if a else 1.0
                step[a] = level_precision * level * slope - followed[i, a] + (precisions[i] * row[a] if a else 0.0)
                for b in range(size):
                    hessian[a, b] = level_precision * slope * (row[b] if b else 1.0)
                hessian[a, a] += precisions[i] if a else 0.0
            for first in range(0, others.shape[1], _RUN):
                _add_run(shape, row, others, first, step, hessian)

            # Gauss-Jordan elimination turns the gradient into the step. The Hessian is positive definite.
            for a in range(size):
                for b in range(size):
                    reduced[a, b] = hessian[a, b]
            for a in range(size):
                for other in range(size):
                    if other != a:
                        factor = reduced[other, a] / reduced[a, a]
                        step[other] -= factor * step[a]
                        for b in range(size):
                            reduced[other, b] -= factor * reduced[a, b]
            length = 0.0
            for a in range(size):
                step[a] /= reduced[a, a]
                length += step[a] * step[a]
            length = np.sqrt(length)
            for a in range(size):
                row[a] -= step[a] / max(length * (1 + attempt // 10), 1.0)
            if length < tolerance:
                break
