"""Which users stand on each side of an issue, and which use each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from polargpu.analysis.bios import Bios, as_bios
from polargpu.analysis.labels import REASONS, Groups, Labels, by_keywords
from polargpu.analysis.stance import Judge, default_model, label_all
from polargpu.core.ragged import changes, without_repeats
from polargpu.errors import InputError, require_choice
from polargpu.models.stance import StanceModel
from polargpu.text.dictionary import LANGUAGES, PAPER, Issue, builtin_issues, builtin_labels
from polargpu.text.keywords import Hits, find_hits, outside


@dataclass(frozen=True)
class Mentions:
    """Who uses each side's keywords, whatever they mean by them."""

    bios: Bios
    issues: Mapping[str, Issue]
    hits: dict[str, list[list[Hits]]]  # by issue, side and term

    @cached_property
    def rows(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Of each issue's negative and positive side."""
        return {name: (_rows_of(negative), _rows_of(positive)) for name, (negative, positive) in self.hits.items()}

    def rows_to_score(self) -> np.ndarray:
        """The only bios whose sentiment can change a group."""
        wanted = [np.zeros(0, dtype=np.int64)]
        for name, issue in self.issues.items():
            wanted += [rows for side, rows in zip(issue.sides, self.rows[name], strict=True) if side.sentiment != "any"]
        return without_repeats(np.sort(np.concatenate(wanted)))

    def labels(self, sentiment: Any = None) -> dict[str, Labels]:
        """By keywords and sentiment rules alone. An issue that cannot do without its model is left out."""
        stars = None if sentiment is None else self.bios.stars(sentiment)
        return {
            name: by_keywords(issue, self.rows[name], stars)
            for name, issue in self.issues.items()
            if not (issue.needs_model and (stars is None or issue.has_claims))
        }

    def groups(self, sentiment: Any = None) -> dict[str, Groups]:
        """Each issue's two groups, by keywords and sentiment rules alone."""
        return {name: labels.groups for name, labels in self.labels(sentiment).items()}

    def matched(self, name: str) -> pa.Array:
        """For each of the issue's candidates, the words that matched: the first on each side, joined by "; "."""
        parts = []
        for side, hits in zip(self.issues[name].sides, self.hits[name], strict=True):
            rows = np.concatenate([found.rows for found in hits])
            words = pa.concat_arrays([self._words(*pair) for pair in zip(side.terms, hits, strict=True)])
            order = np.argsort(rows, kind="stable")
            firsts = order[changes(rows[order])]
            parts.append(pd.Series(words.take(firsts), rows[firsts], dtype="str"))
        first, second = (part.reindex(parts[0].index.union(parts[1].index)) for part in parts)
        return pa.array((first + "; " + second.where(second != first)).fillna(first).fillna(second))

    def _words(self, term: str, hits: Hits) -> pa.Array:
        if not (hits.length and "*" in term):
            return pa.repeat(pa.scalar(term, pa.large_string()), len(hits.rows))
        return self.bios.tokens.spans(hits.starts, np.full(len(hits.rows), hits.length))


def _rows_of(hits: Sequence[Hits]) -> np.ndarray:
    return without_repeats(np.sort(np.concatenate([found.rows for found in hits]), kind="stable"))


def label_table(name: str, labels: Labels, ids: pd.Index, matched: Any) -> pd.DataFrame:
    columns = {
        "id": ids[labels.rows],
        "issue": pd.array(pa.repeat(pa.scalar(name, pa.large_string()), len(labels.rows)), dtype="str"),
        "side": labels.sides,
        "matched": pd.array(matched, dtype="str"),
        "confidence": labels.confidence,
        "reason": pd.array(REASONS, dtype="str").take(labels.reasons),
    }
    return pd.DataFrame(columns)


def find_mentions(bios: Any, *, issues: Mapping[str, Any] | str | None = None) -> Mentions:
    """The first half of `issue_groups`, which tells the few bios that need a sentiment score.

    Args:
        bios: One text for each user.
        issues: Shaped like [issues] of a study file, or the language of a built-in dictionary with claims: "en", "fr",
            "de" or "es". By default, the English one with sentiment rules.

    >>> find_mentions(["I bake", "Proud Democrat"]).rows_to_score()
    array([1])
    """
    if issues is None or isinstance(issues, str):
        require_choice("issues", issues or PAPER, (PAPER, *LANGUAGES))
        issues = builtin_issues(issues or PAPER)
    try:
        chosen = {name: Issue.model_validate(issue) for name, issue in issues.items()}
    except ValidationError as error:
        raise InputError(f"issues is not shaped like [issues] of a study file: {error}") from None
    if any(issue.column for issue in chosen.values()):
        raise InputError("An issue with a column needs no bios. Pass its labels to find_direction.")
    bios = as_bios(bios)
    terms = list(
        dict.fromkeys(term for issue in chosen.values() for side in issue.sides for term in side.terms + side.exclude)
    )
    found = dict(zip(terms, find_hits(bios.tokens, bios.texts, terms), strict=True))
    hits = {
        name: [
            [outside(found[term], [found[phrase] for phrase in side.exclude]) for term in side.terms]
            for side in issue.sides
        ]
        for name, issue in chosen.items()
    }
    return Mentions(bios, chosen, hits)


def _labelled(mentions: Mentions, sentiment: Any, model: str | Path | None, device: str) -> dict[str, Labels]:
    labels = mentions.labels(sentiment)
    if claimed := {name: mentions.rows[name] for name, issue in mentions.issues.items() if issue.has_claims}:
        stance = StanceModel(str(model or default_model(mentions.issues)), device)
        labels |= label_all(Judge(mentions.bios, mentions.issues, stance), claimed)
        stance.unload()
    return {name: labels[name] for name in mentions.issues if name in labels}


def issue_labels(
    bios: Any,
    *,
    sentiment: Any = None,
    issues: Mapping[str, Any] | str | None = None,
    model: str | Path | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """A row for each issue and user whose bio holds one of its terms: id, issue, side, matched, confidence and reason.

    Args:
        bios: One text for each user.
        sentiment: As for `issue_groups`.
        issues: As for `issue_groups`.
        model: As for `issue_groups`.
        device: "auto", "cpu" or "cuda".

    >>> issue_labels(["Democrat turned Republican"])[["side", "reason"]].values.tolist()
    [[0, 'matches both sides']]
    """
    mentions = find_mentions(bios, issues=issues)
    tables = [
        label_table(name, labels, mentions.bios.index, mentions.matched(name))
        for name, labels in _labelled(mentions, sentiment, model, device).items()
    ]
    if not tables:
        raise InputError("Each of these issues needs a sentiment score. Pass sentiment.")
    return pd.concat(tables, ignore_index=True)


def issue_groups(
    bios: Any,
    *,
    sentiment: Any = None,
    issues: Mapping[str, Any] | str | None = None,
    model: str | Path | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """One column per issue: -1 for its negative group, +1 for its positive group, and 0 for neither or both.

    Args:
        bios: One text for each user.
        sentiment: 1 to 5 for each bio; one without a score meets no rule. If it is left out, not_negative is
            ignored, and so are the issues that need a sign.
        issues: Shaped like [issues] of a study file, or the language of a built-in dictionary with claims: "en", "fr",
            "de" or "es". By default, the English one with sentiment rules.
        model: The hub name or folder of the entailment model that judges claims. It judges every candidate.
        device: "auto", "cpu" or "cuda".

    >>> issue_groups(["Proud Democrat", "#Republican!", "Democrat turned Republican"])["party"].tolist()
    [-1, 1, 0]
    """
    mentions = find_mentions(bios, issues=issues)
    sides = {}
    for name, labels in _labelled(mentions, sentiment, model, device).items():
        sides[name] = np.zeros(len(mentions.bios.index), dtype=np.int8)
        sides[name][labels.rows] = labels.sides
    return pd.DataFrame(sides, mentions.bios.index)


class LabelRows(dict[Any, np.ndarray]):
    """The ascending row numbers of each label's users, which take far less room than masks."""


def label_rows(bios: Any, labels: Sequence[str]) -> LabelRows:
    bios = as_bios(bios)
    found = find_hits(bios.tokens, bios.texts, labels)
    return LabelRows(zip(labels, (without_repeats(hits.rows) for hits in found), strict=True))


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
