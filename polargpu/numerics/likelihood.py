"""The most probable parameters of the paper's Eq. 1, over all pairs of users and members.

With gamma fixed at 1/2, activity + popularity - gamma |x - z|^2 equals alpha + beta + x . z, where
alpha = activity - |x|^2 / 2 and beta = popularity - |z|^2 / 2. A user is the row [alpha, x] and a member
[beta, z]. Each user's best row follows from the members', so the search runs over the members alone.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from polargpu.errors import ConvergenceError
from polargpu.runtime.blocks import Block, RowBlocks
from polargpu.runtime.device import Array, Backend
from polargpu.runtime.threads import one_blas_thread

GAMMA = 0.5
MAX_PASSES = 1000
_CPU_CELLS = 1 << 18  # pairs per step, to stay in cache
_GPU_CELLS = 1 << 25
_FIRST_USERS = 3000  # a larger graph is fitted first on every eighth user
_MEMORY = 60  # of L-BFGS
_TOLERANCE = 1e-4  # nats still to gain, per member


@dataclass(frozen=True)
class Prior:
    """Normal, centred on 0: the standard deviations of activity or popularity, and of each coordinate."""

    level: float
    position: float
    per_edge: float = 0.0  # precision that each of its edges adds to a position


USER_PRIOR = Prior(5.0, 1.0)
# Users' positions are taken as known, though each has a variance of about 0.1. Without the penalty that
# this variance would add, the members drift outwards and the users' prior loses its hold.
MEMBER_PRIOR = Prior(10.0, 2.0, per_edge=0.1)


@dataclass(frozen=True)
class Fit:
    users: np.ndarray
    members: np.ndarray
    user_covariances: np.ndarray  # of the positions, each given the other side
    member_covariances: np.ndarray
    objective: float  # the negative log posterior, without its constants
    passes: int


def levels(rows: np.ndarray) -> np.ndarray:
    """Activity or popularity."""
    return rows[:, 0] + GAMMA * (rows[:, 1:] ** 2).sum(axis=1)


def _penalty(rows: Array, edges: Array, prior: Prior, xp: Array) -> tuple[Array, Array, Array]:
    """The prior's value, gradient and Gauss-Newton Hessian for each row."""
    slopes = _design(rows)
    level = levels(rows)
    precisions = (prior.position**-2 + prior.per_edge * edges)[:, None] * (xp.arange(rows.shape[1]) > 0)
    value = (level**2 / prior.level**2 + (rows**2 * precisions).sum(axis=1)) / 2
    hessian = slopes[:, :, None] * (slopes / prior.level**2)[:, None, :] + precisions[:, :, None] * xp.eye(
        rows.shape[1]
    )
    return value, (level / prior.level**2)[:, None] * slopes + rows * precisions, hessian


def _design(rows: Array) -> Array:
    design = rows.copy()
    design[:, 0] = 1
    return design


def _outer(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


def _fit_rows(
    block: Block, start: Array, others: Array, prior: Prior, precision: float, full: bool
) -> tuple[Array, ...]:
    """Newton's method for each row of the block, given the other side, until no step exceeds `precision`.

    Returns the rows; with `full`, the covariances of their positions; the objective; and its gradient and
    Hessian for the other side. All allow for the last step to second order, which spares a pass.
    """
    xp = block.backend.xp
    size = start.shape[1]
    design = _design(others)
    rows = start.copy()
    columns = xp.ascontiguousarray(xp.concatenate([design, others[:, :1]], axis=1).T)
    products = _outer(design, design)
    followed = block.pair[0] @ design
    offsets = block.pair[0] @ others[:, 0].copy()
    covariances = xp.empty((len(rows), size - 1, size - 1) if full else (len(rows), 0))
    value = xp.zeros(1)
    expected = xp.zeros(design.shape)
    curvature = xp.zeros((len(design), 2 * size**2))
    moving = xp.arange(len(rows))
    chunk = max(16, (_GPU_CELLS if block.backend.cuda else _CPU_CELLS) // len(design))
    for attempt in range(100):
        unconverged = []
        for first in range(0, len(moving), chunk):
            which = moving[first : first + chunk]
            own = rows[which]
            odds = xp.concatenate([own, xp.ones((len(own), 1))], axis=1) @ columns
            xp.exp(xp.minimum(odds, 200, out=odds), out=odds)
            spread = odds + 1
            losses = xp.log(spread).sum(axis=1)
            chances = xp.divide(odds, spread, out=odds)
            xp.divide(chances, spread, out=spread)
            penalty, gradient, hessian = _penalty(own, followed[which, 0], prior, xp)
            gradient += chances @ design - followed[which]
            hessian += (spread @ products).reshape(-1, size, size)
            step = -xp.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            length = xp.sqrt((step**2).sum(axis=1))
            moved = own + step / xp.maximum(length * (1 + attempt // 10), 1)[:, None]
            rows[which] = moved
            done = (length < precision) | (attempt == 99)
            unconverged.append(which[~done])
            losses += penalty - (own * followed[which]).sum(axis=1) - offsets[which] + (gradient * step).sum(axis=1) / 2
            value += losses @ (done * 1.0)
            weights = _design(moved) * done[:, None]
            expected += chances.T @ weights
            curvature += spread.T @ xp.concatenate([_outer(weights, weights), _outer(weights, step)], axis=1)
            if full:
                covariances[which] = xp.linalg.inv(hessian)[:, 1:, 1:]
        moving = xp.concatenate(unconverged)
        if not len(moving):
            break
    hessians, shifts = (part.reshape(-1, size, size) for part in (curvature[:, : size**2], curvature[:, size**2 :]))
    gradient = expected + (shifts * design[:, None, :]).sum(axis=2) - block.pair[1] @ _design(rows)
    return rows, covariances, value, gradient, hessians.copy()


def place(
    matrix: RowBlocks, others: np.ndarray, prior: Prior, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The best rows, given the other side, and the covariances of their positions."""
    start = _starting_rows(matrix.host, others) if start is None else start
    with one_blas_thread():
        rows, covariances, *_ = matrix.run(_fit_rows, others, prior, 1e-7, True, per_row=start, stacked=2)
    return rows, covariances


def _starting_rows(matrix: csr_array, others: np.ndarray) -> np.ndarray:
    rows = np.zeros((matrix.shape[0], others.shape[1]))
    rows[:, 0] = np.log(np.diff(matrix.indptr).clip(0.5)) - np.logaddexp.reduce(others[:, 0])
    return rows


def fit_likelihood(matrix: csr_array, positions: np.ndarray, backend: Backend, tolerance: float = _TOLERANCE) -> Fit:
    """`positions` are the members' starting places."""
    whole = RowBlocks(matrix, backend, binary=True)
    shares = whole.transpose_times(np.ones(matrix.shape[0])) / matrix.shape[0]
    members = np.column_stack([np.log(shares) - (positions**2).sum(axis=1) / 4, positions])
    strides = [1]
    while matrix.shape[0] // (8 * strides[0]) >= _FIRST_USERS:
        strides.insert(0, 8 * strides[0])
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    with one_blas_thread():
        for stride in strides:
            blocks = RowBlocks(matrix[::stride], backend, binary=True) if stride > 1 else whole
            users, members, hessians, objective, passes = _search(blocks, members, stride, history, tolerance)
    users, covariances = place(blocks, members, USER_PRIOR, users)
    return Fit(users, members, covariances, np.linalg.inv(hessians)[:, 1:, 1:], objective, passes)


def _search(
    blocks: RowBlocks, members: np.ndarray, weight: int, history: deque[tuple[np.ndarray, np.ndarray]], tolerance: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, int]:
    """L-BFGS, scaled by each member's own Hessian. `history` carries the curvature to the next sample."""
    users = _starting_rows(blocks.host, members)
    passes = 0
    edges = weight * blocks.transpose_times(np.ones(len(users)))

    def evaluate(members: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        nonlocal passes
        passes += 1
        converged, _, *sums = blocks.run(_fit_rows, members, USER_PRIOR, 0.05, False, per_row=users, stacked=2)
        value, gradient, hessians = (weight * blocks.backend.to_host(part) for part in sums)
        penalty = _penalty(members, edges, MEMBER_PRIOR, np)
        return converged, float(value[0] + penalty[0].sum()), gradient + penalty[1], hessians + penalty[2]

    users, value, gradient, hessians = evaluate(members)
    while passes < MAX_PASSES:
        step = -_inverse_hessian_times(gradient, hessians, history)
        gain = -np.vdot(gradient, step)
        if gain < tolerance * len(members) * weight**2:
            return users, members, hessians, value, passes
        step *= min(1, 2 / np.abs(step).max())
        # The users' last steps are allowed for only to second order, so tiny rises are rounding.
        while (trial := evaluate(members + step))[1] > value + 1e-9 * abs(value) and np.abs(step).max() > 1e-6:
            step /= 3
        if np.vdot(step, trial[2] - gradient) > 0:
            history.append((step, trial[2] - gradient))
        members = members + step
        users, value, gradient, hessians = trial
    raise ConvergenceError(f'The likelihood fit did not converge in {MAX_PASSES} passes. Use model = "ca".')


def _inverse_hessian_times(
    gradient: np.ndarray, hessians: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    result = gradient.copy()
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, result) / np.vdot(step, change))
        result -= shares[-1] * change
    result = np.linalg.solve(hessians, result[:, :, None])[:, :, 0]
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += step * (share - np.vdot(change, result) / np.vdot(step, change))
    return result
