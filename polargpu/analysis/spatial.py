"""The spatial model that correspondence analysis approximates, in the coordinates of that analysis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.backend import Backend
from polargpu.io.graph import Graph
from polargpu.numerics import likelihood
from polargpu.numerics.blocks import RowBlocks
from polargpu.numerics.procrustes import procrustes


@dataclass(frozen=True)
class SpatialModel:
    """P(i follows j) = expit(activity_i + popularity_j - gamma |user_i - member_j|^2)."""

    activity: pd.Series
    popularity: pd.Series
    centre: np.ndarray  # of the priors on positions
    scale: float  # their unit
    objective: float  # the negative log posterior
    user_errors: pd.DataFrame | None = None  # standard errors of positions, each given the other side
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
    graph: Graph, members: pd.DataFrame, singular_values: np.ndarray, masses: np.ndarray, backend: Backend
) -> tuple[pd.DataFrame, pd.DataFrame, SpatialModel]:
    """Users, members and the model, turned and scaled onto the members' CA coordinates."""
    start = members.to_numpy()
    fit = likelihood.fit_likelihood(graph.matrix, (start / np.sqrt(singular_values)).clip(-3, 3), backend)
    rotation, scale, centre = procrustes(fit.members[:, 1:], start, masses, scaled=True)
    parts = []
    for rows, covariances, ids in (
        (fit.users, fit.user_covariances, graph.users.rename("id")),
        (fit.members, fit.member_covariances, members.index),
    ):
        errors = scale * np.sqrt(((covariances @ rotation) * rotation).sum(axis=1))
        frames = (
            pd.DataFrame(values, ids, members.columns) for values in (scale * rows[:, 1:] @ rotation + centre, errors)
        )
        parts.append((*frames, pd.Series(likelihood.levels(rows), ids)))
    (users, user_errors, activity), (members, member_errors, popularity) = parts
    return users, members, SpatialModel(activity, popularity, centre, scale, fit.objective, user_errors, member_errors)
