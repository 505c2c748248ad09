"""The spatial model that correspondence analysis approximates, in the coordinates of that analysis."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import chdtri

from polargpu.core.graph import Graph
from polargpu.numerics import likelihood
from polargpu.numerics.procrustes import procrustes
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import Backend

_TRIAL_USERS_PER_MEMBER = 40
_LEAST_TRIAL_USERS = 10_000
_TRIAL_TOLERANCE = 0.02  # nats a member, where straying gains about 2
# The priors and the sample filter bend the space by about these, however many users there are.
_BEND = 0.025  # of the members' spread
_STRETCH = 0.04  # of a member's distance from the centre


@dataclass(frozen=True)
class SpatialModel:
    """P(i follows j) = expit(activity_i + popularity_j - gamma |user_i - member_j|^2)."""

    activity: pd.Series
    popularity: pd.Series
    centre: np.ndarray  # of the priors on positions
    scale: float  # their unit
    objective: float  # the negative log posterior
    user_errors: pd.DataFrame | None = None  # standard errors of positions
    member_errors: pd.DataFrame | None = None

    @property
    def gamma(self) -> float:
        return likelihood.GAMMA / self.scale**2

    def place(self, edges: RowBlocks, fitted: pd.DataFrame, side: str) -> np.ndarray:
        """The most probable positions of the rows, whose columns are the fitted "users" or "members"."""
        levels, prior = (
            (self.activity, likelihood.MEMBER_PRIOR) if side == "users" else (self.popularity, likelihood.USER_PRIOR)
        )
        x = (fitted.to_numpy() - self.centre) / self.scale
        others = np.column_stack([levels.to_numpy() - likelihood.GAMMA * (x**2).sum(axis=1), x])
        return self.centre + self.scale * likelihood.place(edges, others, prior)[0][:, 1:]


def fit_spatial_model(
    graph: Graph,
    members: pd.DataFrame,
    singular_values: np.ndarray,
    masses: np.ndarray,
    backend: Backend,
    *,
    with_errors: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, SpatialModel]:
    """Users, members and the model, turned and scaled onto the members' CA coordinates."""
    start = members.to_numpy()
    user_ids = graph.users.rename("id")
    axes = members.columns
    fit = likelihood.fit_likelihood(graph.matrix, (start / np.sqrt(singular_values)).clip(-3, 3), backend)
    rotation, scale, centre = procrustes(fit.members[:, 1:], start, masses, scaled=True)
    model = SpatialModel(
        activity=pd.Series(likelihood.levels(fit.users), user_ids),
        popularity=pd.Series(likelihood.levels(fit.members), members.index),
        centre=centre,
        scale=scale,
        objective=fit.objective,
    )
    if with_errors:
        of_members = _member_variances(graph.matrix, fit, rotation, backend)
        # A user lies among the members they follow, and shares in their errors.
        inherited = RowBlocks(graph.matrix, backend, binary=True).times(of_members) / graph.degrees[:, None] ** 2
        of_users = _along(fit.user_covariances, rotation) + inherited
        model = replace(
            model,
            user_errors=pd.DataFrame(scale * np.sqrt(of_users), user_ids, axes),
            member_errors=pd.DataFrame(scale * np.sqrt(of_members), members.index, axes),
        )
    return (
        pd.DataFrame(scale * fit.users[:, 1:] @ rotation + centre, user_ids, axes),
        pd.DataFrame(scale * fit.members[:, 1:] @ rotation + centre, members.index, axes),
        model,
    )


def _along(covariances: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The variances on the turned axes."""
    return covariances.reshape(len(covariances), -1) @ (rotation[:, None] * rotation).reshape(-1, rotation.shape[1])


def _member_variances(matrix: csr_array, fit: likelihood.Fit, rotation: np.ndarray, backend: Backend) -> np.ndarray:
    """The curvature takes the users' positions as known, though they rest on the members', above all on weak axes.

    A fit of part of the users shows how much farther members really stray than it says, and each axis's
    variances grow by that factor.
    """
    users, members = matrix.shape
    positions = fit.members[:, 1:] @ rotation
    size = min(users // 2, max(_LEAST_TRIAL_USERS, _TRIAL_USERS_PER_MEMBER * members))
    part = matrix[np.sort(np.random.default_rng(0).choice(users, size, replace=False))]
    present = np.unique(part.indices)
    trial = likelihood.fit_likelihood(part[:, present], fit.members[present, 1:], backend, _TRIAL_TOLERANCE)

    variances = _along(fit.member_covariances, rotation)
    turn, stretch, shift = procrustes(
        trial.members[:, 1:], positions[present], 1 / variances[present].sum(axis=1), scaled=True
    )
    strays = stretch * trial.members[:, 1:] @ turn + shift - positions[present]
    # The part is among the whole, so the variance of their difference is the difference of their variances.
    of_trial = stretch**2 * _along(trial.member_covariances, turn)
    ratios = strays**2 / np.maximum(of_trial - variances[present], of_trial / 4)
    factors = np.maximum(ratios.mean(axis=0), np.quantile(ratios, 0.95, axis=0) / chdtri(1, 0.05)).clip(1)
    factors *= 1 + np.sqrt(2 / len(present))  # their own standard error
    squares = (positions - positions.mean(axis=0)) ** 2
    return factors * variances + _BEND**2 * squares.mean() + _STRETCH**2 * squares
