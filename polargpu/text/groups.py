"""The two groups of users that stand for each issue, by keyword and sentiment."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polargpu.numerics.ragged import without_repeats
from polargpu.text.dictionary import Issue
from polargpu.text.keywords import find_terms
from polargpu.text.tokens import Tokens

UNSCORED = 0
_STARS = {"not_negative": (2, 3, 4, 5), "negative": (1,), "positive": (5,)}

Mentions = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Groups:
    """Rows of each side's users, and how many matched both sides and were left out."""

    negative: np.ndarray
    positive: np.ndarray
    both: int


def find_mentions(tokens: Tokens, issues: Mapping[str, Issue]) -> Mentions:
    """For each issue, the rows that use each side's terms, whatever their sentiment."""
    found = find_terms(tokens, [side.terms for issue in issues.values() for side in issue.sides])
    return dict(zip(issues, zip(found[::2], found[1::2], strict=True), strict=True))


def uses_sentiment(issue: Issue) -> bool:
    return any(side.sentiment != "any" for side in issue.sides)


def needs_sign(issue: Issue) -> bool:
    return any(side.sentiment in ("negative", "positive") for side in issue.sides)


def rows_to_score(issues: Mapping[str, Issue], mentions: Mentions) -> np.ndarray:
    """The only rows whose sentiment can change a group."""
    rows = [
        found
        for name, issue in issues.items()
        for side, found in zip(issue.sides, mentions[name], strict=True)
        if side.sentiment != "any"
    ]
    return without_repeats(np.sort(np.concatenate([np.zeros(0, dtype=np.int64), *rows])))


def form_groups(issue: Issue, mentions: tuple[np.ndarray, np.ndarray], stars: np.ndarray | None) -> Groups:
    """With no `stars` the sentiment rules are ignored. An unscored user meets no rule but "any"."""
    negative, positive = (
        rows if stars is None or side.sentiment == "any" else rows[np.isin(stars[rows], _STARS[side.sentiment])]
        for side, rows in zip(issue.sides, mentions, strict=True)
    )
    only_negative, only_positive = (
        negative[~np.isin(negative, positive, kind="table")],
        positive[~np.isin(positive, negative, kind="table")],
    )
    return Groups(only_negative, only_positive, both=len(negative) - len(only_negative))
