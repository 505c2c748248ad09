"""Scores against outside measures."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from polargpu.core.frames import looked_up
from polargpu.numerics.significance import correlation_p

POOLED = "all"
REGIONS = "regions"
_LEAST_ROWS = 3
COLUMNS = ["score", "against", "group", "n", "r", "adjusted_r2", "p"]


def group_name(value: Any, column: Any, taken: Collection[Any]) -> Any:
    """A chamber that is called "all", or as a party is, must not pass for it."""
    return f"{value} ({column})" if value in taken else value


def validate(scores: pd.DataFrame, outside: pd.Series, *, groups: pd.DataFrame | None = None) -> pd.DataFrame:
    """Pearson's r, the adjusted R^2 and the two-sided p of each score against `outside`, matched by index.

    Rows cover everyone ("all"), then each value of each column of `groups`, such as party.

    Args:
        scores: A column for each score.
        outside: The measure to set them against.
        groups: Columns whose values split the rows.

    >>> validate(pd.DataFrame({"dim1": [1, 2, 3]}), pd.Series([1, 3, 2]))["r"].round(2).tolist()
    [0.5]
    """
    outside = looked_up(outside, scores.index, "outside", "scores")
    subsets = {POOLED: np.ones(len(scores), dtype=bool)}
    for name, column in () if groups is None else looked_up(groups, scores.index, "groups", "scores").items():
        for value in sorted(set(column.dropna()) - {""}):
            subsets[group_name(value, name, [*subsets, REGIONS])] = (column == value).to_numpy()
    rows = []
    for score, values in scores.items():
        for group, chosen in subsets.items():
            pairs = np.array([values, outside], dtype=np.float64)[:, chosen]
            pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
            if (n := pairs.shape[1]) >= _LEAST_ROWS and np.ptp(pairs, axis=1).all():
                r = np.asarray(np.corrcoef(pairs))[0, 1]
                rows.append((score, outside.name, group, n, r, 1 - (1 - r**2) * (n - 1) / (n - 2), correlation_p(r, n)))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"n": int, "r": float, "adjusted_r2": float, "p": float})
