"""The most telling terms of the bios, and where in the space their users are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.groups import stars_for
from polargpu.analysis.space import axis_names
from polargpu.backend import thread_map
from polargpu.errors import InputError
from polargpu.io.frames import as_pandas, row_for_row
from polargpu.numerics.significance import LEVEL, benjamini_hochberg, mean_p
from polargpu.text.term_counts import TermCounts, count_terms
from polargpu.text.tokens import tokenize

MIN_USERS = 10
_MARGIN = 0.1  # standard deviations; among millions of users, every common word is off the mean by a hair
_SIGNS = ("negative", "neutral", "positive")


@dataclass(frozen=True)
class Terms:
    table: pd.DataFrame  # term, sentiment, users, c_value, mean_dim1.., skew_dim1.., p_dim1..
    rows: list[np.ndarray]  # for each row of the table, the row numbers of its users

    def extremes(self, count: int = 15, *, axes: Sequence[str] | None = None) -> pd.DataFrame:
        """The terms at both ends of each axis by mean and by skewness (the paper's Tables 3 and 4).

        Only those count whose users lie elsewhere on the axis than chance would put them.
        """
        axes = [name.removeprefix("p_") for name in self.table.filter(regex="^p_")] if axes is None else axes
        rows = []
        for signed, table in self.table.groupby(self.table["sentiment"] != "any"):
            for measure, axis in product(("mean", "skew"), axes):
                values = table.loc[table[f"p_{axis}"] <= LEVEL, f"{measure}_{axis}"]
                ends = {"low": values[values < 0].nsmallest(count), "high": values[values > 0].nlargest(count)}
                for end, best in ends.items():
                    described = table.loc[best.index, ["term", "sentiment", "users"]].assign(value=best)
                    rows += [(signed, measure, axis, end, *row) for row in described.itertuples(index=False)]
        columns: dict[str, Any] = {"signed": bool} | dict.fromkeys(
            ["measure", "axis", "end", "term", "sentiment"], "str"
        )
        columns |= {"users": int, "value": float}
        return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def terms(bios: Any, positions: Any, *, sentiment: Any = None, top: int = 2000, min_users: int = MIN_USERS) -> Terms:
    """The `top` terms by C-value, log2(words + 1) x (users - the mean users of the longer terms that hold it).

    With a `sentiment` from 1 to 5 for every bio, as many signed terms follow: "liberal" in negative bios
    (1, 2), neutral ones (3) and positive ones (4, 5) are then three terms. p is for a term's mean lying
    over a tenth of a standard deviation from that of all users with a bio, adjusted for the number of tests.
    """
    stars = None if sentiment is None else stars_for(bios, sentiment)
    positions = row_for_row(positions, bios, "positions", "bios")
    bios = pd.Series(as_pandas(bios))
    if len(positions) != len(bios):
        raise InputError(f"There are {len(bios):,} bios and {len(positions):,} positions. Give one of each per user.")
    return rank_terms(count_terms(tokenize(bios)), finite_columns(positions, "positions"), stars, top, min_users)


def rank_terms(counts: TermCounts, positions: np.ndarray, stars: np.ndarray | None, top: int, least: int) -> Terms:
    signs, groups = np.zeros(len(positions), dtype=np.int8), {"any": [0]}
    if stars is not None and stars[counts.tokens.lengths > 0].all():
        signs = (stars >= 3).view(np.int8) + (stars > 3)
        groups = {"any": [0, 1, 2]} | {sign: [number] for number, sign in enumerate(_SIGNS)}
    found = counts.c_values(signs, groups, least, top)
    signed = found["sentiment"] != "any"
    ranked = [found[chosen].nlargest(top, "c_value", keep="all") for chosen in (~signed, signed)]
    names = counts.written_forms(np.unique(pd.concat(ranked)["key"]))
    order = {"by": ["c_value", "term", "sentiment"], "ascending": [False, True, True]}
    ranked = [table.assign(term=table["key"].map(names)).sort_values(**order).head(top) for table in ranked]
    table = pd.concat(ranked, ignore_index=True)

    keys, points = np.unique(table["key"]), np.ascontiguousarray(positions)
    users_of, entries = counts.users_of(keys), table.groupby("key").indices
    rows, labels = [np.zeros(0)] * len(table), table["sentiment"].tolist()
    moments = np.empty((len(table), 2 * points.shape[1]))

    def describe(terms: np.ndarray) -> None:
        """A term's signed forms share one trip to its users' positions."""
        for term in terms:
            users = users_of[term]
            places, own = np.ascontiguousarray(points.take(users, axis=0).T), signs.take(users)
            for entry in entries[keys[term]]:
                if labels[entry] == "any":
                    rows[entry], moments[entry] = users, _mean_and_skew(places)
                else:
                    chosen = np.flatnonzero(own == _SIGNS.index(labels[entry]))
                    rows[entry], moments[entry] = users.take(chosen), _mean_and_skew(places.take(chosen, axis=1))

    # With short lists, threads would only wait for each other.
    tasks = 1 + min(63, int(table["users"].sum()) >> 21)
    thread_map(describe, [np.arange(k, len(keys), tasks) for k in range(tasks)])
    axes, with_bio, sizes = points.shape[1], np.flatnonzero(counts.tokens.lengths > 0), table["users"].to_numpy()
    p = np.zeros((len(table), axes))
    if len(table):
        tests = thread_map(lambda k: mean_p(positions[with_bio, k], None, sizes, moments[:, k], _MARGIN), range(axes))
        p, unsigned = np.column_stack(tests), (table["sentiment"] == "any").to_numpy()
        for family in (unsigned, ~unsigned):  # apart, so that scoring more bios leaves the unsigned terms alone
            p[family] = benjamini_hochberg(p[family])
    columns = [f"{measure}_{axis}" for measure in ("mean", "skew", "p") for axis in axis_names(axes)]
    table = table[["term", "sentiment", "users", "c_value"]].astype({"term": "str", "sentiment": "str"})
    return Terms(table.join(pd.DataFrame(np.hstack([moments, p]), columns=columns)), rows)


def _mean_and_skew(places: np.ndarray) -> np.ndarray:
    """Of each row."""
    count = places.shape[1]
    mean = places.sum(axis=1) / count
    centred = places - mean[:, None]
    squares = centred**2
    variance, third = squares.sum(axis=1) / count, np.einsum("ij,ij->i", squares, centred) / count
    return np.concatenate([mean, third / np.where(variance > 1e-20, variance, np.nan) ** 1.5])
