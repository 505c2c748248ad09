"""Scores against outside measures."""

import numpy as np
import pandas as pd

from polargpu.io.frames import looked_up

_LEAST_ROWS = 3
COLUMNS = ["score", "against", "group", "n", "r", "adjusted_r2"]


def validate(scores: pd.DataFrame, outside: pd.Series, *, groups: pd.DataFrame | None = None) -> pd.DataFrame:
    """Pearson's r and the adjusted R^2 of each score against `outside`, matched by index.

    Rows cover everyone ("all"), then each value of each column of `groups`, such as party.
    """
    outside = looked_up(outside, scores.index, "outside", "scores")
    subsets = [("all", np.ones(len(scores), dtype=bool))]
    for _, column in () if groups is None else looked_up(groups, scores.index, "groups", "scores").items():
        subsets += [(name, (column == name).to_numpy()) for name in sorted(set(column.dropna()) - {""})]
    rows = []
    for score, values in scores.items():
        for group, chosen in subsets:
            pairs = np.array([values, outside], dtype=np.float64)[:, chosen]
            pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
            if (n := pairs.shape[1]) >= _LEAST_ROWS and np.ptp(pairs, axis=1).all():
                r = np.asarray(np.corrcoef(pairs))[0, 1]
                rows.append((score, outside.name, group, n, r, 1 - (1 - r**2) * (n - 1) / (n - 2)))
    return pd.DataFrame(rows, columns=COLUMNS)
