"""Change on the survey's scales, as directions in the waves' common space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.analysis.survey import within
from polargpu.io.layout import SCALE
from polargpu.results.store import Results
from polargpu.sections.survey.scales import stored_scales

LEAST_LIKENESS = 0.8


@dataclass(frozen=True)
class Yardstick:
    """One for both waves, so that a change in the experts' own view is no change here."""

    scores: pd.DataFrame  # members x scales: the mean over the runs that have the scale
    ends: dict[str, tuple[float, float]]

    def on_scale(
        self, scale: str, offset: float, before: pd.Series, change: pd.Series
    ) -> tuple[np.ndarray, np.ndarray]:
        """The common space's values as scores, and the factor by which staying on the scale shrinks their change."""
        first, second = (within(values.to_numpy() + offset, *self.ends[scale]) for values in (before, before + change))
        moved = change.abs().to_numpy() > 1e-9
        return first, np.where(moved, (second - first) / np.where(moved, change, 1), 1)


def yardstick(runs: list[Results], members: list[pd.DataFrame]) -> Yardstick:
    ends: dict[str, tuple[float, float]] = {}
    for run in runs:
        if scales := stored_scales(run):
            ends |= {f"{SCALE}{scale}": (fit.minimum, fit.maximum) for scale, fit in scales.usable.iterrows()}
    scores = pd.concat([table.filter(list(ends)) for table in members]).groupby(level=0).mean()
    return Yardstick(scores, ends)


def moves_on_scales(moves: pd.DataFrame, offsets: pd.Series, measure: Yardstick) -> pd.DataFrame:
    columns = {}
    for scale, offset in offsets.items():
        before, factor = measure.on_scale(str(scale), offset, moves[f"before_{scale}"], moves[f"change_{scale}"])
        columns[f"before_{scale}"] = before
        columns |= {f"{part}_{scale}": factor * moves[f"{part}_{scale}"] for part in ("change", "low", "high")}
    return pd.DataFrame(columns, moves.index)


def parties_on_scales(changes: pd.DataFrame, offsets: pd.Series, measure: Yardstick) -> pd.DataFrame:
    parts = []
    for scale, rows in changes.groupby("axis", sort=False):
        before, factor = measure.on_scale(str(scale), offsets[scale], rows["before"], rows["after"] - rows["before"])
        after = before + factor * (rows["after"] - rows["before"])
        parts.append(rows.assign(before=before, after=after, change=factor * rows["change"], se=factor * rows["se"]))
    return pd.concat(parts)
