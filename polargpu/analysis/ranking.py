"""Which directions are more polarized than a normal distribution, and whether one leads the rest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import ndtr

from polargpu.analysis.space import Space, with_axes
from polargpu.numerics.der import der_index
from polargpu.numerics.significance import LEVEL, Z, holm, two_sided
from polargpu.runtime.device import choose

_TILTED_USERS = 20_000
_TILTED_AXES = 3
_LEAST_LEAD = 1.02  # no real distribution is exactly normal, and millions of users would show it


def der_errors(table: pd.DataFrame, space: Space, normals: pd.DataFrame, cones: pd.Series, alpha: float) -> pd.Series:
    """der_se takes each direction as known. This adds what the index does when it tilts by its own error."""
    lines = with_axes(normals)
    axes = normals.shape[1]
    count = min(axes, _TILTED_AXES)
    if count < 2:
        return table["der_se"]
    stride = 1 + len(space.users) // _TILTED_USERS
    users = np.ascontiguousarray(space.users.to_numpy()[::stride])
    between_axes = _axis_tilts(users, space.masses["users"].to_numpy()[::stride], stride)

    owners, tilted = [], []
    for number, line in enumerate(lines):
        if number < axes:
            turns = [(lines[other], between_axes[number, other]) for other in range(count) if other != number]
        else:
            across = np.pad(null_space(line[None, :count]).T, [(0, 0), (0, axes - count)])
            turns = [(way, np.radians(cones[normals.index[number - axes]]) / Z) for way in across]
        for way, angle in turns:
            owners += [number, number]
            tilted += [np.cos(angle) * line + sign * np.sin(angle) * way for sign in (-1, 1)]
    indices = der_index(np.vstack([lines, *tilted]), alpha, choose("cpu"), with_error=False, points=users)[0]
    variances = np.bincount(owners, (indices[len(lines) :] - indices[owners]) ** 2) / 2
    return np.sqrt(table["der_se"] ** 2 + variances)


def _axis_tilts(users: np.ndarray, masses: np.ndarray, stride: int) -> np.ndarray:
    """Radians by which each axis may turn towards each other: the error of their covariance over their gap."""
    squares = users**2 * (masses / masses.sum())[:, None]
    variances = squares.sum(axis=0)
    errors = np.sqrt(squares.T @ squares / stride)
    return np.arctan2(2 * errors, np.abs(variances[:, None] - variances)) / 2


def with_verdicts(table: pd.DataFrame, errors: pd.Series, judged: Sequence[str], alpha: float) -> pd.DataFrame:
    """Adds the 95% interval, and above_normal and most_polarized for the directions that are `judged`."""
    eligible = table.index.isin(judged) & (table["sd"] > 0)
    excess = (
        (table["der_standardized"] - _LEAST_LEAD * table["der_normal"])
        * table["sd"] ** (1 - alpha)
        / errors.clip(1e-12)
    )
    above = holm(np.where(eligible, ndtr(-excess), np.nan)) <= LEVEL
    leads = np.zeros(len(table), dtype=bool)
    if eligible.sum() > 1:
        top = table["der"][eligible].idxmax()
        scores = (table["der"][top] - table["der"]) / np.hypot(errors[top], errors).clip(1e-12)
        leads = (table.index == top) & (two_sided(scores[eligible].drop(top).to_numpy()) <= LEVEL).all()
    return table.assign(
        der_low=table["der"] - Z * errors,
        der_high=table["der"] + Z * errors,
        above_normal=above,
        most_polarized=leads & above,
    )
