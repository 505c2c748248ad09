"""The most telling terms of the bios, and where in the space their users are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.bios import as_bios
from polargpu.analysis.space import axis_names
from polargpu.core.frames import row_for_row, typed_table
from polargpu.errors import InputError
from polargpu.numerics.significance import LEVEL, benjamini_hochberg, mean_p
from polargpu.runtime.threads import thread_map
from polargpu.text.term_counts import TermCounts

MIN_USERS = 10
_MARGIN = 0.1  # standard deviations; among millions of users, every common word is off the mean by a hair
_SIGNS = ("negative", "neutral", "positive")
_SIGN_OF_STARS = np.array([0, 0, 0, 1, 2, 2], dtype=np.int8)
_USES_PER_TASK = 1 << 21  # with fewer, threads would only wait for each other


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
        return typed_table(
            rows, signed=bool, measure=str, axis=str, end=str, term=str, sentiment=str, users=int, value=float
        )


def terms(bios: Any, positions: Any, *, sentiment: Any = None, top: int = 2000, min_users: int = MIN_USERS) -> Terms:
    """The best terms by C-value, log2(words + 1) x (users - the mean users of the longer terms that hold it).

    p is for a term's mean lying over a tenth of a standard deviation from that of all users with a bio, adjusted
    for the number of tests.

    Args:
        bios: One text for each user.
        positions: A row for each of those users, with a column for each axis.
        sentiment: 1 to 5. If every bio has a score, as many signed terms follow: "liberal" in negative bios (1, 2),
            neutral ones (3) and positive ones (4, 5) are then three terms.
        top: How many terms to keep.
        min_users: How many users must have written a term.

    >>> found = terms(["Teacher", "teachers", "Farmer"], [-1.0, -2.0, 3.0], min_users=2)
    >>> found.table[["term", "users", "mean_dim1"]].to_numpy().tolist()
    [['teacher', 2, -1.5]]
    """
    bios = as_bios(bios)
    stars = None if sentiment is None else bios.stars(sentiment)
    positions = row_for_row(positions, bios.given, "positions", "bios")
    if len(positions) != len(bios.index):
        raise InputError(
            f"There are {len(bios.index):,} bios and {len(positions):,} positions. Give one of each per user."
        )
    points = np.ascontiguousarray(finite_columns(positions, "positions"))
    signs = np.zeros(len(points), dtype=np.int8)
    groups = {"any": [0]}
    if stars is not None and stars[bios.written].all():
        signs = _SIGN_OF_STARS.take(stars)
        groups = {"any": [0, 1, 2]} | {sign: [number] for number, sign in enumerate(_SIGNS)}

    counts = bios.term_counts()
    table = _best(counts, counts.c_values(signs, groups, min_users, top), top)
    rows, moments = _describe(counts, table, points, signs)
    p = _mean_tests(table, moments, points.compress(bios.written, axis=0))
    columns = [f"{measure}_{axis}" for measure in ("mean", "skew", "p") for axis in axis_names(points.shape[1])]
    table = table[["term", "sentiment", "users", "c_value"]].astype({"term": "str", "sentiment": "str"})
    return Terms(table.join(pd.DataFrame(np.hstack([moments, p]), columns=columns)), rows)


def _best(counts: TermCounts, found: pd.DataFrame, top: int) -> pd.DataFrame:
    """The `top` unsigned terms and then the signed ones, spelt out. Ties go by the alphabet."""
    signed = found["sentiment"] != "any"
    ranked = [found[chosen].nlargest(top, "c_value", keep="all") for chosen in (~signed, signed)]
    names = counts.written_forms(np.unique(pd.concat(ranked)["key"]))
    order = {"by": ["c_value", "term", "sentiment"], "ascending": [False, True, True]}
    ranked = [table.assign(term=table["key"].map(names)).sort_values(**order).head(top) for table in ranked]
    return pd.concat(ranked, ignore_index=True)


def _describe(
    counts: TermCounts, table: pd.DataFrame, points: np.ndarray, signs: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The users of each row of the table, and their mean and skewness on each axis."""
    keys = np.unique(table["key"])
    users_of = counts.users_of(keys)
    entries = table.groupby("key").indices
    sentiments = table["sentiment"].tolist()
    rows = [np.zeros(0)] * len(table)
    moments = np.empty((len(table), 2 * points.shape[1]))

    def describe(terms: np.ndarray) -> None:
        for term in terms:  # its signed forms share one trip to its users' positions
            users = users_of[term]
            places = np.ascontiguousarray(points.take(users, axis=0).T)
            own_signs = signs.take(users)
            for entry in entries[keys[term]]:
                if sentiments[entry] == "any":
                    rows[entry] = users
                    moments[entry] = _mean_and_skew(places)
                else:
                    chosen = np.flatnonzero(own_signs == _SIGNS.index(sentiments[entry]))
                    rows[entry] = users.take(chosen)
                    moments[entry] = _mean_and_skew(places.take(chosen, axis=1))

    tasks = min(64, 1 + int(table["users"].sum()) // _USES_PER_TASK)
    thread_map(describe, [np.arange(k, len(keys), tasks) for k in range(tasks)])
    return rows, moments


def _mean_tests(table: pd.DataFrame, moments: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    axes = everyone.shape[1]
    if table.empty:
        return np.zeros((0, axes))
    sizes = table["users"].to_numpy()
    p = np.column_stack(
        thread_map(lambda k: mean_p(everyone[:, k].copy(), None, sizes, moments[:, k], _MARGIN), range(axes))
    )
    unsigned = (table["sentiment"] == "any").to_numpy()
    for family in (unsigned, ~unsigned):  # apart, so that scoring more bios leaves the unsigned terms alone
        p[family] = benjamini_hochberg(p[family])
    return p


def _mean_and_skew(places: np.ndarray) -> np.ndarray:
    """The mean of each row, and then the skewness of each."""
    count = places.shape[1]
    mean = places.sum(axis=1) / count
    centred = places - mean[:, None]
    squares = centred**2
    variance = squares.sum(axis=1) / count
    third = np.einsum("ij,ij->i", squares, centred) / count
    return np.concatenate([mean, third / np.where(variance > 1e-20, variance, np.nan) ** 1.5])
