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

Shape = tuple[int, ...]
_RUN = 640  # others at a time, which stay in the fastest cache
_SURE = 100.0  # log odds beyond this count as this
_GPU_RUNS = 1024  # into which the others are cut, so that a few hundred rows still fill a GPU
_MOST_STEPS = 100


def sums(rows: Array, others: Array, backend: Backend) -> tuple[Array, Array, Array]:
    """For each row, the three sums over the others."""
    xp = backend.xp
    count, size = rows.shape
    runs = min(_GPU_RUNS, -(-len(others) // 64)) if backend.cuda else 1
    outputs = xp.zeros((runs, count)), xp.zeros((runs, count, size)), xp.zeros((runs, count, size * size))
    rows = xp.array(rows, order="C")
    if backend.cuda:
        others = xp.ascontiguousarray(others)
        backend.launch("sweep", runs * count, rows, count, others, len(others), runs, *outputs, size=size)
    else:
        _sweep((0,) * size, rows, np.array(others.T, order="C"), *(output[0] for output in outputs))
    losses, gradients, halves = (output.sum(axis=0) for output in outputs)
    halves = halves.reshape(count, size, size)
    return losses, gradients, halves + halves.transpose(0, 2, 1) * (1 - xp.eye(size))


def fit_rows(
    start: Array,
    others: Array,
    followed: Array,
    precisions: Array,
    level_precision: float,
    tolerance: float,
    backend: Backend,
) -> tuple[Array, Array]:
    """Newton's method for each row until a step is shorter than `tolerance`: the rows, and their Gauss-Newton Hessians.

    `followed` is the sum of d over each row's edges. `precisions` are of the prior on each row's position, and
    `level_precision` of that on level + |position|^2 / 2.
    """
    xp = backend.xp
    count, size = start.shape
    rows = xp.array(start, order="C")
    hessians = xp.empty((count, size * size))
    shared = xp.ascontiguousarray(followed), precisions, level_precision, tolerance, _MOST_STEPS, hessians
    if backend.cuda:
        backend.launch("newton", count, rows, count, xp.ascontiguousarray(others), len(others), *shared, size=size)
    else:
        _newton((0,) * size, rows, np.array(others.T, order="C"), *shared)
    return rows, hessians.reshape(count, size, size)


# In the loops below, `shape` is a tuple as long as a row, which tells the compiler that length, and `others` has a
# column for each of the others.


def _stack_cells(_: Any, shape: Any) -> Any:
    """Room for len(shape)^2 floats. Unlike an array's, its cells can live in registers."""

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), size=shape.count**2)

    return numba.types.CPointer(numba.float64)(shape), allocate


_on_stack: Any = numba.extending.intrinsic(_stack_cells)


@vectorized
def _add_run(shape: Shape, row: Array, others: Array, first: int, room: Array, gradient: Array, hessian: Array) -> None:
    """Adds one run of others to a row's gradient and the lower half of its Hessian. Leaves their odds in `room`.

    Short loops, one after another, keep more values in flight than one long loop would.
    """
    size = len(shape)
    start = np.uint64(first)
    count = np.uint64(min(_RUN, others.shape[1] - first))
    # The library's exp takes one value at a time. This is exp(x / 256) to the power 256, good to about 1e-12.
    for j in range(count):
        x = row[0] + others[0, start + j]
        for a in range(1, size):
            x += row[a] * others[a, start + j]
        x = min(max(x, -_SURE), _SURE) / 256
        room[j] = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for j in range(count):
        room[j] = room[j] ** 256

    slopes = _on_stack(shape)
    curves = _on_stack(shape)
    for cell in range(size * size):
        slopes[cell] = curves[cell] = 0.0
    for j in range(count):
        against = 1 / (1 + room[j])
        p = room[j] * against
        slopes[0] += p
        curves[0] += p * against
        for a in range(1, size):
            slopes[a] += p * others[a, start + j]
            curves[a * size] += p * against * others[a, start + j]
            for b in range(1, size):
                if b <= a:
                    curves[a * size + b] += p * against * others[a, start + j] * others[b, start + j]
    for a in range(size):
        gradient[a] += slopes[a]
        for b in range(a + 1):
            hessian[a * size + b] += curves[a * size + b]


@vectorized
def _sweep(shape: Shape, rows: Array, others: Array, losses: Array, gradients: Array, hessians: Array) -> None:
    room = np.empty(_RUN)
    for first in range(0, others.shape[1], _RUN):
        count = min(_RUN, others.shape[1] - first)
        for i in range(len(rows)):
            _add_run(shape, rows[i], others, first, room, gradients[i], hessians[i])
            product = 1.0
            for j in range(count):
                product *= 1 + room[j]
            if product < 1e300:  # as a rule, and then one logarithm does for all
                losses[i] += np.log(product)
            else:
                for j in range(count):
                    losses[i] += np.log1p(room[j])


@vectorized
def _newton(
    shape: Shape,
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
    room = np.empty(_RUN)
    row, step, hessian = _on_stack(shape), _on_stack(shape), _on_stack(shape)
    for i in range(len(rows)):
        for a in range(size):
            row[a] = rows[i, a]
        for attempt in range(most_steps):
            level = row[0]
            for a in range(1, size):
                level += row[a] * row[a] / 2
            for a in range(size):
                slope = row[a] if a else 1.0
                step[a] = level_precision * level * slope - followed[i, a] + (precisions[i] * row[a] if a else 0.0)
                for b in range(size):
                    hessian[a * size + b] = level_precision * slope * (row[b] if b else 1.0)
                hessian[a * size + a] += precisions[i] if a else 0.0
            for first in range(0, others.shape[1], _RUN):
                _add_run(shape, row, others, first, room, step, hessian)
            for a in range(size):
                for b in range(size):
                    hessians[i, a * size + b] = hessian[a * size + b] = hessian[max(a, b) * size + min(a, b)]
            # The prior's own curvature, as far as it is safe, makes the steps converge quadratically.
            for a in range(1, size):
                hessian[a * size + a] += max(level_precision * level, -precisions[i] / 2)

            # Gauss-Jordan elimination turns the gradient into the step. The Hessian is positive definite.
            for a in range(size):
                inverse = 1 / hessian[a * size + a]
                for other in range(size):
                    factor = 0.0 if other == a else hessian[other * size + a] * inverse
                    step[other] -= factor * step[a]
                    for b in range(size):
                        hessian[other * size + b] -= factor * hessian[a * size + b]
            length = 0.0
            for a in range(size):
                step[a] /= hessian[a * size + a]
                length += step[a] * step[a]
            length = np.sqrt(length)
            for a in range(size):
                row[a] -= step[a] / max(length * (1 + attempt // 10), 1.0)
            if length < tolerance:
                break
        for a in range(size):
            rows[i, a] = row[a]
