"""Which users stand on each side of an issue, and which use each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from polargpu.analysis.bios import Bios, as_bios
from polargpu.core.ragged import without_repeats
from polargpu.errors import InputError
from polargpu.text.dictionary import Issue, Side, builtin_issues, builtin_labels
from polargpu.text.keywords import find_terms

_STARS = {"not_negative": (2, 3, 4, 5), "negative": (1,), "positive": (5,)}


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
class Mentions:
    """Who uses each side's keywords, whatever their sentiment."""

    bios: Bios
    issues: Mapping[str, Issue]
    rows: dict[str, tuple[np.ndarray, np.ndarray]]  # of each issue's negative and positive side

    def rows_to_score(self) -> np.ndarray:
        """The only bios whose sentiment can change a group."""
        wanted = [np.zeros(0, dtype=np.int64)]
        for name, issue in self.issues.items():
            wanted += [rows for side, rows in zip(issue.sides, self.rows[name], strict=True) if side.sentiment != "any"]
        return without_repeats(np.sort(np.concatenate(wanted)))

    def groups(self, sentiment: Any = None) -> dict[str, Groups]:
        """Each issue's two groups, under the rules of `issue_groups`."""
        stars = None if sentiment is None else self.bios.stars(sentiment)

        def meeting_rule(side: Side, rows: np.ndarray) -> np.ndarray:
            if stars is None or side.sentiment == "any":
                return rows
            return rows[np.isin(stars[rows], _STARS[side.sentiment])]

        groups = {}
        for name, issue in self.issues.items():
            if stars is None and issue.needs_sign:
                continue
            negative, positive = map(meeting_rule, issue.sides, self.rows[name])
            shared = np.isin(negative, positive, kind="table")
            only_positive = positive[~np.isin(positive, negative, kind="table")]
            groups[name] = Groups(negative[~shared], only_positive, both=int(shared.sum()))
        return groups


def find_mentions(bios: Any, *, issues: Mapping[str, Any] | None = None) -> Mentions:
    """The first half of `issue_groups`, which tells the few bios that need a sentiment score.

    Args:
        bios: One text for each user.
        issues: Shaped like [issues] of a study file; the built-in ones by default.

    >>> find_mentions(["I bake", "Proud Democrat"]).rows_to_score()
    array([1])
    """
    try:
        chosen = builtin_issues() if issues is None else {k: Issue.model_validate(v) for k, v in issues.items()}
    except ValidationError as error:
        raise InputError(f"issues is not shaped like [issues] of a study file: {error}") from None
    bios = as_bios(bios)
    found = iter(find_terms(bios.tokens, [side.terms for issue in chosen.values() for side in issue.sides]))
    return Mentions(bios, chosen, {name: (next(found), next(found)) for name in chosen})


def issue_groups(bios: Any, *, sentiment: Any = None, issues: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """One column per issue: -1 for its negative group, +1 for its positive group, and 0 for neither or both.

    Args:
        bios: One text for each user.
        sentiment: 1 to 5 for each bio; one without a score meets no rule. If it is left out, not_negative is
            ignored, and so are the issues that need a sign.
        issues: Shaped like [issues] of a study file; the built-in ones by default.

    >>> issue_groups(["Proud Democrat", "#Republican!", "Democrat turned Republican"])["party"].tolist()
    [-1, 1, 0]
    """
    mentions = find_mentions(bios, issues=issues)
    sides = {}
    for name, groups in mentions.groups(sentiment).items():
        sides[name] = np.zeros(len(mentions.bios.index), dtype=np.int8)
        sides[name][groups.negative] = -1
        sides[name][groups.positive] = 1
    return pd.DataFrame(sides, mentions.bios.index)


class LabelRows(dict[Any, np.ndarray]):
    """The ascending row numbers of each label's users, which take far less room than masks."""


def label_rows(bios: Any, labels: Sequence[str]) -> LabelRows:
    return LabelRows(zip(labels, find_terms(as_bios(bios).tokens, [[label] for label in labels]), strict=True))


def match_labels(bios: Any, labels: Sequence[str] | None = None) -> pd.DataFrame:
    """One boolean column per label, true where the bio holds it as whole words.

    Args:
        bios: One text for each user.
        labels: Words or phrases; the built-in ones by default.

    >>> match_labels(["Small business owner", "Small talk"], ["small business"])["small business"].tolist()
    [True, False]
    """
    bios = as_bios(bios)
    labels = builtin_labels() if labels is None else list(labels)
    rows = label_rows(bios, labels)
    matches = np.zeros((len(labels), len(bios.index)), dtype=bool)
    for match, label in zip(matches, labels, strict=True):
        match[rows[label]] = True
    return pd.DataFrame(matches.T, bios.index, labels, copy=False)
