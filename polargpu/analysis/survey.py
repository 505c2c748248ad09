"""From the space to the scales of an expert survey, through the parties' positions in both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.space import Space, axes_in, mean_scores
from polargpu.core.frames import looked_up
from polargpu.errors import InputError
from polargpu.numerics.ridge import leave_one_out, ridge
from polargpu.numerics.significance import Z, benjamini_hochberg
from polargpu.runtime.device import choose

DIRECTIONS = 3  # a handful of parties cannot determine more slopes
LEAST_R2 = 0.5
SCALE_LEVEL = 0.025  # seven parties can hardly reach the usual 1%
_SHUFFLES = 1999
_MARGIN = 0.05  # of a scale, at each end


@dataclass(frozen=True)
class SurveyMap:
    table: pd.DataFrame  # by scale: intercept, dim1.., parties, r2, r2_held_out, p, usable, minimum, maximum and more
    held_out: pd.DataFrame | None = None  # parties x scales

    @property
    def usable(self) -> pd.DataFrame:
        """The rows of the scales that the space predicts."""
        return self.table[self.table["usable"]]

    @property
    def normals(self) -> pd.DataFrame:
        """The unit vector along which each usable scale rises."""
        slopes = self.usable[axes_in(self.table)]
        return slopes.div(np.linalg.norm(slopes, axis=1), axis=0)

    def apply(self, positions: pd.DataFrame, *, users: bool = False, unchecked: bool = False) -> pd.DataFrame:
        """Members, or `users`, on each usable scale. `unchecked` adds the scales that the space does not predict."""
        return self.bounded(self.affine(positions, users=users, unchecked=unchecked))

    def affine(self, positions: pd.DataFrame, *, users: bool = False, unchecked: bool = False) -> pd.DataFrame:
        """As `apply`, but free to leave the scale."""
        table = self.table if unchecked else self.usable
        axes = axes_in(table)
        scores = positions[axes] @ table[axes].T + table["intercept"]
        return scores * table["user_stretch"] + table["user_shift"] if users else scores

    def bounded(self, scores: pd.DataFrame) -> pd.DataFrame:
        ends = self.table.loc[scores.columns]
        values = within(scores.to_numpy(), ends["minimum"].to_numpy(), ends["maximum"].to_numpy())
        return pd.DataFrame(values, scores.index, scores.columns, copy=False)

    def calibrated(self, follows: Any, space: Space) -> "SurveyMap":
        """Shifts and stretches the users, so that on average they stand where the members whom they follow do.

        The edges fix neither how wide the users' cloud is beside the members', nor its centre.
        """
        graph = space.fitted_graph(follows)
        members = self.apply(space.members, unchecked=True).to_numpy()
        followed = mean_scores(graph.row_blocks(choose("cpu")), members, 0)
        own = self.affine(space.users, unchecked=True).to_numpy()
        centred = own - own.mean(axis=0)
        stretch = (centred * followed).sum(axis=0) / (centred**2).sum(axis=0).clip(1e-300)
        shift = followed.mean(axis=0) - stretch * own.mean(axis=0)
        return replace(self, table=self.table.assign(user_shift=shift, user_stretch=stretch))

    def intervals(self, members: pd.DataFrame, errors: pd.DataFrame) -> pd.DataFrame:
        """Of members on the usable scales, from their errors on the axes. The map is taken as known."""
        axes = axes_in(self.table)
        spread = (errors[axes] ** 2 @ self.usable[axes].T ** 2) ** 0.5
        scores = self.affine(members)
        parts = {"se": spread, "low": self.bounded(scores - Z * spread), "high": self.bounded(scores + Z * spread)}
        return pd.concat(parts, axis=1)


def within(scores: np.ndarray, minimum: Any, maximum: Any) -> np.ndarray:
    """Unchanged, but for the last twentieth at each end, where scores slow down and never arrive.

    Clipping would tie everyone beyond an end.
    """
    margin = _MARGIN * (maximum - minimum)
    inner = scores.clip(minimum + margin, maximum - margin)
    beyond = scores - inner
    return inner + beyond / (1 + np.abs(beyond) / margin)


def ends_of(values: pd.Series) -> tuple[float, float]:
    """The whole numbers that enclose a scale's values."""
    low = float(np.floor(values.min()))
    return low, max(float(np.ceil(values.max())), low + 1)


def require_enough_parties(survey: pd.DataFrame, dimensions: int) -> None:
    needed = min(dimensions, DIRECTIONS) + 1
    for scale, count in survey.count().items():
        if count < needed:
            raise InputError(
                f"The map needs {needed} parties, and {count} have both members and a value for {scale!r}."
            )


def survey_map(
    parties: pd.DataFrame,
    survey: pd.DataFrame,
    *,
    dimensions: int | None = None,
    ends: Mapping[str, Sequence[float]] | None = None,
    seed: int = 0,
) -> SurveyMap:
    """A ridge regression of each of the survey's columns on the three directions in which the parties differ most.

    A scale is usable if, with each party held out in turn, R2 is 0.5 or more, and higher than with the parties'
    values shuffled (at a false discovery rate of 2.5%). That takes five parties or more.

    Args:
        parties: Their positions, as from `party_positions`, indexed by party.
        survey: Their values, indexed by party, with a column for each scale.
        dimensions: How many axes to use, if not all.
        ends: The lowest and highest value of each scale, if not the whole numbers that enclose the survey's.
        seed: Of the shuffles.

    >>> parties = pd.DataFrame({"dim1": [-3, -2, -1, 1, 2, 3]})
    >>> scale = survey_map(parties, pd.DataFrame({"lrgen": [2, 3, 4, 6, 7, 8]}), ends={"lrgen": (0, 10)})
    >>> scale.apply(pd.DataFrame({"dim1": [0.5, 99]})).round(1).values.tolist()
    [[5.5], [10.0]]
    """
    positions = parties[axes_in(parties)[:dimensions]]
    if positions.empty:
        raise InputError("parties must have a row for each party, and the columns dim1, dim2 and so on.")
    survey = looked_up(survey, positions.index, "survey", "parties")
    require_enough_parties(survey, positions.shape[1])
    basis = _widest_directions(positions.to_numpy(float), parties.get("members"))
    rows = {}
    held_out = {}
    for scale, column in survey.items():
        values = column.dropna().astype(float)
        minimum, maximum = (ends or {}).get(str(scale)) or ends_of(values)
        if not (minimum < maximum and values.between(minimum, maximum).all()):
            raise InputError(
                f"{scale!r} runs from {values.min():g} to {values.max():g}, which is not within its ends, "
                f"{minimum:g} and {maximum:g}. Mend the ends, or leave missing values empty."
            )
        x = positions.loc[values.index].to_numpy(float) @ basis
        intercept, slopes, predictions, scores = _fit(x, values.to_numpy(), minimum, maximum, seed)
        held_out[scale] = pd.Series(predictions, values.index)
        coefficients = dict(zip(positions, basis @ slopes, strict=True))
        rows[scale] = {"intercept": intercept, **coefficients, **scores, "minimum": minimum, "maximum": maximum}
    table = pd.DataFrame.from_dict(rows, "index").astype({"minimum": float, "maximum": float})
    table["p"] = benjamini_hochberg(table["p"].to_numpy())
    table["usable"] = (table["r2_held_out"] >= LEAST_R2) & (table["p"] <= SCALE_LEVEL)
    return SurveyMap(table.assign(user_shift=0.0, user_stretch=1.0).rename_axis("scale"), pd.DataFrame(held_out))


def _widest_directions(positions: np.ndarray, members: pd.Series | None) -> np.ndarray:
    """Axes also hold region and prominence, which vary within parties. No value of the survey enters here."""
    sizes = np.ones(len(positions)) if members is None else members.to_numpy(float)
    centred = positions - np.average(positions, axis=0, weights=sizes)
    return np.linalg.svd(centred * np.sqrt(sizes)[:, None], full_matrices=False)[2][:DIRECTIONS].T


def _fit(
    x: np.ndarray, y: np.ndarray, minimum: float, maximum: float, seed: int
) -> tuple[float, np.ndarray, np.ndarray, dict[str, float]]:
    """The intercept, the slopes, the held-out predictions, and how good they are."""
    shuffles = np.random.default_rng(seed).permuted(np.tile(y[:, None], _SHUFFLES), axis=0)
    targets = np.column_stack([y, shuffles])
    predictions, slopes_without = leave_one_out(x, targets)
    predictions = within(predictions, minimum, maximum)
    errors = ((predictions - targets) ** 2).mean(axis=0)
    intercepts, slopes = ridge(x, y[:, None])
    fitted = within(intercepts + x @ slopes[:, 0], minimum, maximum)
    variance = y.var() or np.nan
    scores = {
        "parties": len(y),
        "r2": 1 - ((fitted - y) ** 2).mean() / variance,
        "r2_held_out": 1 - errors[0] / variance if len(y) > 2 else np.nan,
        "error": np.sqrt(errors[0]),
        "p": np.mean(errors <= errors[0] * (1 + 1e-9)) if len(y) > 4 else np.nan,
        "cone_degrees": _cone_degrees(slopes_without[:, :, 0]),
    }
    return intercepts[0], slopes[:, 0], predictions[:, 0], scores


def _cone_degrees(slopes_without: np.ndarray) -> float:
    """How far the direction may be off, by the jackknife over parties."""
    units = slopes_without / np.linalg.norm(slopes_without, axis=1, keepdims=True).clip(1e-300)
    error = np.sqrt((len(units) - 1) * units.var(axis=0).sum())
    return float(min(90, np.degrees(Z * error)))
