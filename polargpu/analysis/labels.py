"""One issue's candidates: who went to which side, or was dropped, and why."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.ragged import without_repeats
from polargpu.errors import InputError
from polargpu.io.filters import comparable
from polargpu.models.running import UNSCORED
from polargpu.text.dictionary import Issue

_STARS = {"not_negative": (2, 3, 4, 5), "negative": (1,), "positive": (5,)}


class Reason(IntEnum):
    # For a side:
    KEYWORDS = 0
    KEYWORDS_AND_SENTIMENT = 1
    CLAIM = 2
    OWN_LABEL = 3
    # For being dropped:
    MATCHES_BOTH_SIDES = 4
    FAILS_THE_SENTIMENT_RULE = 5
    NO_SENTIMENT_SCORE = 6
    NEITHER_CLAIM = 7
    UNSURE_BETWEEN_CLAIMS = 8
    # For not being judged:
    NOT_SAMPLED = 9
    TOO_FEW_CANDIDATES = 10


REASONS = [reason.name.lower().replace("_", " ") for reason in Reason]


@dataclass(frozen=True)
class Groups:
    """Rows of each side's users, and how many matched both sides and were left out."""

    negative: np.ndarray
    positive: np.ndarray
    both: int

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.negative, self.positive


@dataclass(frozen=True)
class Labels:
    """Each array has an entry for each candidate."""

    rows: np.ndarray  # among the users, ascending
    sides: np.ndarray  # -1, +1, or 0 if dropped
    reasons: np.ndarray
    confidence: np.ndarray  # the model's, and else NaN

    @cached_property
    def groups(self) -> Groups:
        both = int((self.reasons == Reason.MATCHES_BOTH_SIDES).sum())
        return Groups(self.rows[self.sides < 0], self.rows[self.sides > 0], both)

    @property
    def judged(self) -> np.ndarray:
        return self.reasons < Reason.NOT_SAMPLED


def unjudged(matches: tuple[np.ndarray, np.ndarray], reason: Reason) -> Labels:
    """`matches` are the rows that hold each side's terms."""
    rows = without_repeats(np.sort(np.concatenate(matches), kind="stable"))
    count = len(rows)
    return Labels(rows, np.zeros(count, np.int8), np.full(count, reason, np.int8), np.full(count, np.nan))


def by_keywords(issue: Issue, matches: tuple[np.ndarray, np.ndarray], stars: np.ndarray | None) -> Labels:
    """With the sides' sentiment rules, if there are `stars`."""
    labels = unjudged(matches, Reason.FAILS_THE_SENTIMENT_RULE)
    if stars is not None:
        labels.reasons[stars[labels.rows] == UNSCORED] = Reason.NO_SENTIMENT_SCORE
    for sign, side, rows in zip((-1, 1), issue.sides, matches, strict=True):
        reason = Reason.KEYWORDS
        if stars is not None and side.sentiment != "any":
            rows = rows[np.isin(stars[rows], _STARS[side.sentiment])]
            reason = Reason.KEYWORDS_AND_SENTIMENT
        places = labels.rows.searchsorted(rows)
        labels.reasons[places] = np.where(labels.sides[places], Reason.MATCHES_BOTH_SIDES, reason)
        labels.sides[places] += sign
    return labels


def by_column(issue: Issue, column: pd.Series) -> Labels:
    """The study's own labels. Values are compared as `where` compares them."""
    written = comparable(pa.array(column, pa.large_string()))
    wanted: list[Any] = [comparable(pa.array(list(map(str, side.values)))) for side in issue.sides]
    if shared := set(wanted[0].to_pylist()) & set(wanted[1].to_pylist()):
        raise InputError(f"The value {min(shared)!r} of the column {issue.column!r} is on both sides. Keep it on one.")
    negative, positive = (np.flatnonzero(np.asarray(pc.is_in(written, values))) for values in wanted)
    labels = by_keywords(issue, (negative, positive), None)
    labels.reasons[:] = Reason.OWN_LABEL
    return labels
