"""The most telling terms of the bios, and where in the space their users are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.bios import as_bios
from polargpu.analysis.space import axis_names
from polargpu.core.frames import row_for_row, typed_table
from polargpu.errors import InputError
from polargpu.numerics.significance import LEVEL, benjamini_hochberg, mean_p
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.threads import thread_map
from polargpu.text.phrases import find_candidates
from polargpu.text.term_counts import CLASSES, c_values
from polargpu.text.term_users import find_users

MIN_USERS = 10
_MARGIN = 0.1  # standard deviations; among millions of users, every common word is off the mean by a hair
_SIGNS = ("negative", "neutral", "positive")
_SIGN_OF_STARS = np.array([0, 0, 0, 1, 2, 2], dtype=np.int8)
_Cells = tuple[np.ndarray, np.ndarray]  # for each row of a table, its term's number and its sign, CLASSES for any


@dataclass(frozen=True)
class Terms:
    table: pd.DataFrame  # term, sentiment, users, c_value, mean_dim1.., skew_dim1.., p_dim1..
    _uses: csr_array = field(repr=False)  # users x terms
    _signs: np.ndarray = field(repr=False)  # of each user
    _cells: _Cells = field(repr=False)
    _middles: dict[str, float] = field(repr=False)  # of the scales; that of an axis is 0

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """For each row of the table, the row numbers of its users."""
        by_term = self._uses.tocsc()
        users = np.split(by_term.indices, by_term.indptr[1:-1])
        return [
            users[term] if sign == CLASSES else users[term][self._signs[users[term]] == sign]
            for term, sign in zip(*self._cells, strict=True)
        ]

    def extremes(self, count: int = 15, *, axes: Sequence[str] | None = None) -> pd.DataFrame:
        """The terms at both ends of each axis by mean and by skewness.

        Only those count whose users lie elsewhere on the axis than chance would put them.
        """
        axes = [name.removeprefix("p_") for name in self.table.filter(regex="^p_")] if axes is None else axes
        rows = []
        for signed, table in self.table.groupby(self.table["sentiment"] != "any"):
            for measure, axis in product(("mean", "skew"), axes):
                values = table.loc[table[f"p_{axis}"] <= LEVEL, f"{measure}_{axis}"]
                middle = self._middles.get(axis, 0) if measure == "mean" else 0
                ends = {
                    "low": values[values < middle].nsmallest(count),
                    "high": values[values > middle].nlargest(count),
                }
                for end, best in ends.items():
                    described = table.loc[best.index, ["term", "sentiment", "users"]].assign(value=best)
                    rows += [(signed, measure, axis, end, *row) for row in described.itertuples(index=False)]
        return typed_table(
            rows, signed=bool, measure=str, axis=str, end=str, term=str, sentiment=str, users=int, value=float
        )


def terms(
    bios: Any,
    positions: Any,
    *,
    scales: pd.DataFrame | None = None,
    sentiment: Any = None,
    top: int = 2000,
    min_users: int = MIN_USERS,
) -> Terms:
    """The best terms by C-value, log2(words + 1) x (users - the mean users of the longer terms that hold it).

    p is for a term's mean lying over a tenth of a standard deviation from that of all users with a bio, adjusted
    for the number of tests.

    Args:
        bios: One text for each user.
        positions: A row for each of those users, with a column for each axis.
        scales: The same users' scores on further scales, which are treated as axes under their columns' names.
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
    axes = axis_names(points.shape[1])
    middles = {}
    if scales is not None and len(scales.columns):
        scores = finite_columns(row_for_row(scales, bios.given, "scales", "bios"), "scales")
        middles = dict(zip(scales.columns, scores.mean(axis=0), strict=True))
        points = np.hstack([points, scores])
        axes += list(scales.columns)
    signs = np.zeros(len(points), dtype=np.int8)
    groups = {"any": [0]}
    if stars is not None and stars[bios.written].all():
        signs = _SIGN_OF_STARS.take(stars)
        groups = {"any": [0, 1, 2]} | {sign: [number] for number, sign in enumerate(_SIGNS)}

    candidates = find_candidates(bios.tokens)
    found = c_values(candidates, signs, groups, min_users, top)
    signed = found["sentiment"] != "any"
    ranked = [found[chosen].nlargest(top, "c_value", keep="all") for chosen in (~signed, signed)]
    keys = np.unique(pd.concat(ranked)["key"])
    users = find_users(candidates, keys)
    table = pd.concat([_spelt(part, keys, users.spellings).head(top) for part in ranked], ignore_index=True)

    cells = table["column"].to_numpy(), pd.Index([*_SIGNS, "any"]).get_indexer(table["sentiment"])
    by_axis = thread_map(lambda axis: _mean_and_skew(users.uses, signs, axis.copy(), cells), points.T)
    moments = np.column_stack([axis[measure] for measure in (0, 1) for axis in by_axis])
    p = _mean_tests(table, moments, points.compress(bios.written, axis=0))
    columns = [f"{measure}_{axis}" for measure in ("mean", "skew", "p") for axis in axes]
    table = table[["term", "sentiment", "users", "c_value"]].astype({"term": "str", "sentiment": "str"})
    return Terms(table.join(pd.DataFrame(np.hstack([moments, p]), columns=columns)), users.uses, signs, cells, middles)


def _spelt(ranked: pd.DataFrame, keys: np.ndarray, spellings: list[str]) -> pd.DataFrame:
    """With each term's column among the keys, and best first. Ties go by the alphabet."""
    columns = keys.searchsorted(ranked["key"])
    table = ranked.assign(column=columns, term=np.array(spellings, dtype=object)[columns])
    return table.sort_values(["c_value", "term", "sentiment"], ascending=[False, True, True])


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


def _mean_and_skew(uses: csr_array, signs: np.ndarray, x: np.ndarray, cells: _Cells) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros((uses.shape[1], CLASSES + 1, 5))
    _add_powers(uses.indptr.astype(np.int64), uses.indices.astype(np.int32, copy=False), signs, x, sums)
    origin, count, *powers = sums[cells].T
    mean, square, cube = powers / count
    variance = square - mean**2
    third = cube - 3 * mean * variance - mean**3
    return origin + mean, third / np.where(variance > 1e-20, variance, np.nan) ** 1.5


@compiled
def _add_powers(indptr: Array, terms: Array, signs: Array, x: Array, sums: Array) -> None:
    """For each term, by sign and last for any: an origin, and the sums of the distances from it to the powers 0 to 3.

    The origin is the first user's place. It lies among the others, so the sums lose no digits.
    """
    for user in range(len(x)):
        for entry in range(indptr[user], indptr[user + 1]):
            term = terms[entry]
            for sign in (np.int64(signs[user]), CLASSES):
                if sums[term, sign, 1] == 0:
                    sums[term, sign, 0] = x[user]
                distance = x[user] - sums[term, sign, 0]
                sums[term, sign, 1] += 1
                sums[term, sign, 2] += distance
                sums[term, sign, 3] += distance**2
                sums[term, sign, 4] += distance**3
