"""How far apart the parties talk."""

import numpy as np
import pandas as pd

from polargpu.analysis.usage import NO_PARTY, Usage
from polargpu.analysis.validation import POOLED, group_name
from polargpu.numerics.association import chi_squared

_SHUFFLES = 199
_MOST_TAGS = 4000


def party_gaps(usage: Usage, person: np.ndarray, lean: np.ndarray, period: np.ndarray) -> pd.DataFrame:
    """For each period and chamber, the positive party's mean held-out lean less the negative party's.

    The paper's sum holds each author's own party, so its gap is as wide when parties are dealt at random.
    standardized_gap is over the pooled standard deviation. The result is indexed by period.
    """
    codes, chambers = pd.factorize(usage.people["chamber"], sort=True)
    rows = pd.DataFrame({"period": period, "side": usage.sides[person], "chamber": codes[person], "lean": lean})
    rows = rows[(rows["side"] != NO_PARTY) & rows["lean"].notna()]
    parts = {POOLED: rows} | {
        group_name(name, "chamber", [POOLED]): rows[rows["chamber"] == code]
        for code, name in enumerate(chambers)
        if name
    }
    tables = []
    for chamber, part in parts.items():
        negative, positive = (
            part[part["side"] == side].groupby("period")["lean"].agg(["count", "mean", "var"]) for side in (0, 1)
        )
        negative, positive = negative.align(positive, join="inner")
        freedom = negative["count"] + positive["count"] - 2
        squares = sum(side["var"].fillna(0) * (side["count"] - 1) for side in (negative, positive))
        sd = np.sqrt(squares / freedom.where(freedom > 0))
        gap = positive["mean"] - negative["mean"]
        columns = {
            "chamber": chamber,
            "n_negative": negative["count"],
            "n_positive": positive["count"],
            "mean_negative": negative["mean"],
            "mean_positive": positive["mean"],
            "gap": gap,
            "standardized_gap": gap / sd.where(sd > 1e-12),
        }
        tables.append(pd.DataFrame(columns).astype({"chamber": "str"}))
    return pd.concat(tables).sort_index(kind="stable")


def tag_difference_p(usage: Usage, seed: int) -> float:
    """How often the widely used tags' chi-squared adds up to as much when the members' parties are shuffled."""
    rng = np.random.default_rng(seed)
    sides = usage.sides[usage.fitted]
    table = usage.binary[usage.fitted]
    by_tag = table[:, np.argsort(-table.sum(axis=0), kind="stable")[:_MOST_TAGS]].T
    shuffles = np.column_stack([sides, *(rng.permutation(sides) for _ in range(_SHUFFLES))])
    users = np.stack([by_tag @ ((shuffles == party) * 1.0) for party in range(len(usage.parties))])
    totals = np.abs(chi_squared(users, np.bincount(sides)[:, None, None] * 1.0)).sum(axis=0)
    return float(np.mean(totals >= totals[0] - 1e-9))
