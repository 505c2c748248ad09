"""The most probable parameters of the spatial model of following, over all pairs of users and members.

With gamma fixed at 1/2, activity + popularity - gamma |x - z|^2 equals alpha + beta + x . z, where
alpha = activity - |x|^2 / 2 and beta = popularity - |z|^2 / 2. A user is the row [alpha, x] and a member
[beta, z]. Each user's best row follows from the members', so the search runs over the members alone.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from polargpu.errors import ConvergenceError
from polargpu.numerics import sweep
from polargpu.runtime.blocks import Block, RowBlocks
from polargpu.runtime.device import Array, Backend
from polargpu.runtime.threads import one_blas_thread

GAMMA = 0.5
MAX_PASSES = 1000
_FIRST_USERS = 3000  # a larger graph is fitted first on every eighth user
_MEMORY = 60  # of L-BFGS
_TOLERANCE = 1e-4  # nats still to gain, per member
# A row takes Newton steps until one is this short, and then lies about its square from the best.
_ROUGH_STEP = 0.02  # at 0.05 the noise misleads L-BFGS, which then needs twice the passes
_FINE_STEP = 1e-4
_START_SHRINKING = 0.1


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


def _precisions(prior: Prior, edges: Array) -> Array:
    return prior.position**-2 + prior.per_edge * edges


def _penalties(rows: Array, edges: Array, prior: Prior) -> Array:
    """Each row's negative log prior."""
    squares = sum(column**2 for column in rows.T[1:])
    return ((rows[:, 0] + GAMMA * squares) ** 2 / prior.level**2 + _precisions(prior, edges) * squares) / 2


def _penalty_derivatives(rows: np.ndarray, edges: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Their gradients and Gauss-Newton Hessians."""
    slopes = _design(rows) / prior.level
    precisions = np.outer(_precisions(prior, edges), np.arange(rows.shape[1]) > 0)
    hessians = slopes[:, :, None] * slopes[:, None, :] + precisions[:, :, None] * np.eye(rows.shape[1])
    return levels(rows)[:, None] / prior.level * slopes + rows * precisions, hessians


def _design(rows: Array) -> Array:
    design = rows.copy()
    design[:, 0] = 1
    return design


def _fit_rows(block: Block, start: Array, others: Array, prior: Prior, tolerance: float) -> tuple[Array, Array]:
    """The best rows of the block, given the other side, and their Hessians."""
    followed = block.times(_design(others))
    precisions = _precisions(prior, block.row_sums)
    return sweep.fit_rows(start, others, followed, precisions, prior.level**-2, tolerance, block.backend)


def _placed(block: Block, start: Array, others: Array, prior: Prior) -> tuple[Array, Array]:
    rows, hessians = _fit_rows(block, start, others, prior, _FINE_STEP)
    return rows, block.backend.xp.linalg.inv(hessians)[:, 1:, 1:]


def _given_members(block: Block, start: Array, members: Array) -> tuple[Array, ...]:
    """The block's best users, their part of the objective, and its gradient and Hessian for each member."""
    users, _ = _fit_rows(block, start, members, USER_PRIOR, _ROUGH_STEP)
    losses, expected, hessians = sweep.sums(members, users, block.backend)
    observed = block.transpose_times(_design(users))
    value = losses.sum(keepdims=True) - (observed * members).sum() - block.row_sums @ users[:, 0]
    return users, value + _penalties(users, block.row_sums, USER_PRIOR).sum(), expected - observed, hessians


def place(matrix: RowBlocks, others: np.ndarray, prior: Prior, start: Array = None) -> tuple[np.ndarray, np.ndarray]:
    """The best rows, given the other side, and the covariances of their positions."""
    start = _starting_rows(matrix, others) if start is None else start
    with one_blas_thread():
        rows, covariances = matrix.run(_placed, others, prior, per_row=start, stacked=2)
    return rows, covariances


def _starting_rows(matrix: RowBlocks, others: np.ndarray) -> Array:
    return matrix.run(_starts, others, stacked=1, stay=True)[0]


def _starts(block: Block, others: Array) -> tuple[Array]:
    """Each row starts part of the way to those it is linked to, at the level that gives it its degree."""
    xp = block.backend.xp
    rows = block.times(_design(others))
    degrees = xp.maximum(rows[:, 0], 0.5)
    weights = xp.exp(others[:, 0] - others[:, 0].max())
    level = others[:, 0].max() + xp.log(weights.sum())
    weights /= weights.sum()
    # As if the others lay in a normal cloud.
    centre = weights @ others[:, 1:]
    spread = ((others[:, 1:] - centre).T * weights) @ (others[:, 1:] - centre)
    x = (rows[:, 1:] / degrees[:, None] - centre) @ xp.linalg.inv(spread + _START_SHRINKING * xp.eye(len(spread)))
    level = level + x @ centre + ((x @ spread) * x).sum(axis=1) / 2
    return (xp.column_stack([xp.log(degrees) - level, x]),)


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
) -> tuple[Array, np.ndarray, np.ndarray, float, int]:
    """L-BFGS, scaled by each member's own Hessian. `history` carries the curvature to the next sample."""
    users = _starting_rows(blocks, members)
    passes = 0
    edges = weight * blocks.transpose_times(np.ones(len(users)))

    def evaluate(members: np.ndarray) -> tuple[Array, float, np.ndarray, np.ndarray]:
        nonlocal passes
        passes += 1
        converged, *sums = blocks.run(_given_members, members, per_row=users, stacked=1, stay=True)
        value, gradient, hessians = (weight * blocks.backend.to_host(part) for part in sums)
        slopes, curvatures = _penalty_derivatives(members, edges, MEMBER_PRIOR)
        value = float(value[0] + _penalties(members, edges, MEMBER_PRIOR).sum())
        return converged, value, gradient + slopes, hessians + curvatures

    users, value, gradient, hessians = evaluate(members)
    while passes < MAX_PASSES:
        step = -_inverse_hessian_times(gradient, hessians, history)
        gain = -np.vdot(gradient, step)
        if gain < tolerance * len(members) * weight**2:
            return users, members, hessians, value, passes
        step *= min(1, 2 / np.abs(step).max())
        # The users are fitted only roughly, so tiny rises mean nothing.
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
