"""From the space to the scales of an expert survey, through the parties' positions in both."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.core.frames import looked_up
from polargpu.errors import InputError


@dataclass(frozen=True)
class SurveyMap:
    table: pd.DataFrame  # by scale: intercept, dim1.., parties, r2, r2_held_out

    def apply(self, positions: pd.DataFrame) -> pd.DataFrame:
        """Users or members on each scale."""
        slopes = self.table[axes_in(self.table)]
        return positions[slopes.columns] @ slopes.T + self.table["intercept"]


def require_enough_parties(survey: pd.DataFrame, dimensions: int) -> None:
    for scale, count in survey.count().items():
        if count <= dimensions:
            mend = f", or set dimensions = {count - 1} for the survey" if count > 1 else ""
            raise InputError(
                f"A map from {dimensions} dimensions needs {dimensions + 1} parties, and {count} have both members "
                f"and a value for {scale!r}. Add parties{mend}."
            )


def survey_map(parties: pd.DataFrame, survey: pd.DataFrame, *, dimensions: int | None = None) -> SurveyMap:
    """Least squares of each of the survey's columns on the parties' first axes. Both are indexed by party.

    With only one party more than dimensions the fit is exact, and nothing is left to check it against.

    Args:
        parties: Their positions, as from `party_positions`.
        survey: The same parties' values, with a column for each scale.
        dimensions: How many axes to use, if not all.

    >>> scale = survey_map(pd.DataFrame({"dim1": [-1, 0, 1]}), pd.DataFrame({"lrgen": [2, 5, 8]}))
    >>> scale.apply(pd.DataFrame({"dim1": [0.5]})).round(2).values.tolist()
    [[6.5]]
    """
    positions = parties[axes_in(parties)[:dimensions]]
    if positions.empty:
        raise InputError("parties must have a row for each party, and the columns dim1, dim2 and so on.")
    survey = looked_up(survey, positions.index, "survey", "parties")
    rows = {}
    require_enough_parties(survey, positions.shape[1])
    for scale, values in survey.items():
        x = positions[values.notna()].to_numpy()
        y = values.dropna().to_numpy(float)
        spreads = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
        if spreads[-1] <= 1e-3 * spreads[0]:
            raise InputError(
                f"The parties with a value for {scale!r} do not spread over {x.shape[1]} dimensions, so they "
                "cannot determine the map. Use fewer dimensions for the survey."
            )
        design = np.column_stack([np.ones(len(x)), x])
        inverse = np.linalg.pinv(design)
        residuals = y - design @ inverse @ y
        freedom = 1 - np.einsum("ij,ji->i", design, inverse)
        held_out = residuals / np.where(freedom > 1e-9, freedom, np.nan)
        fits = [1 - (errors**2).mean() / (y.var() or np.nan) for errors in (residuals, held_out)]
        rows[scale] = [*inverse @ y, len(y), *fits]
    table = pd.DataFrame.from_dict(rows, "index", columns=["intercept", *positions, "parties", "r2", "r2_held_out"])
    return SurveyMap(table.rename_axis("scale"))
