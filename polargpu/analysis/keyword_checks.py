"""What became of each keyword's users, and whether a keyword or a phrase around it misleads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from polargpu.analysis.groups import Mentions
from polargpu.analysis.labels import Labels
from polargpu.analysis.terms import MIN_USERS
from polargpu.core.ragged import without_repeats
from polargpu.text.keywords import Hits
from polargpu.text.tokens import Tokens

_PHRASES = 3  # on each side of a term
_LEAST_PHRASE_SHARE = 0.05
_LEAST_LEAN = 0.75  # the terms of one side always differ a little
_CLEARLY_APART = 4  # standard errors


def keyword_rows(mentions: Mentions, name: str, labels: Labels, scores: np.ndarray | None) -> Iterator[dict[str, Any]]:
    """A row for each term of an issue, and for its commonest phrases.

    `scores` are the candidates' ranks along the issue's direction, if it has one.
    """
    issue = mentions.issues[name]
    judged = labels.judged
    place_of = np.empty(len(mentions.bios.index), dtype=np.int32)
    place_of[labels.rows] = np.arange(len(labels.rows))
    for sign, side, title, hits in zip((-1, 1), issue.sides, issue.names, mentions.hits[name], strict=True):
        described = {"issue": name, "side": sign, "name": title, "claim": side.claim}
        camps = None if scores is None else [_sums(scores[labels.sides == camp]) for camp in (sign, -sign)]
        for term, found in zip(side.terms, hits, strict=True):
            for phrase, rows in [("", without_repeats(found.rows)), *_phrases(mentions.bios.tokens, found, term)]:
                places = place_of[rows]
                sides = labels.sides[places]
                counts = {"users": len(rows), "judged": int(judged[places].sum())}
                counts |= {"kept": int((sides == sign).sum()), "opposed": int((sides == -sign).sum())}
                lean, p = np.nan, np.nan
                if scores is not None and camps:
                    own = _sums(scores[places[sides == sign]])
                    lean, p = _lean(own, camps[0] - own, camps[1])
                yield described | {"term": term, "phrase": phrase, **counts, "lean": lean, "p": p}


def _phrases(tokens: Tokens, hits: Hits, term: str) -> Iterator[tuple[str, np.ndarray]]:
    """The term with the word before it or after it, and the users who write that."""
    if not hits.length or len(hits.rows) < MIN_USERS:
        return
    least = max(MIN_USERS, _LEAST_PHRASE_SHARE * len(hits.rows))
    ends = hits.starts + hits.length
    before = tokens.adjacent[hits.starts]
    after = tokens.adjacent.take(ends, mode="clip") & (ends < len(tokens.ids))
    for pattern, joined, places in (("{0} {1}", before, hits.starts - 1), ("{1} {0}", after, ends)):
        neighbours = tokens.ids[places[joined]]
        for word, count in pd.Series(neighbours).value_counts().head(_PHRASES).items():
            if count >= least and len(rows := without_repeats(hits.rows[joined][neighbours == word])) >= MIN_USERS:
                yield pattern.format(tokens.vocabulary[word].as_py(), term), rows


def _sums(values: np.ndarray) -> np.ndarray:
    return np.array([len(values), values.sum(), (values**2).sum()])


def _lean(*groups: np.ndarray) -> tuple[float, float]:
    """Takes some users, the rest of their side, and the other side. The lean is 1 at the rest and 0 at the other.

    p is for their lying under three quarters of the way.
    """
    counts, sums, squares = np.array(groups).T
    if counts.min() < MIN_USERS:
        return np.nan, np.nan
    own, rest, other = means = sums / counts
    variances = (squares / counts - means**2).clip(1e-300) / (counts - 1)
    if abs(rest - other) < _CLEARLY_APART * np.sqrt(variances[1:].sum()):
        return np.nan, np.nan
    lean = (own - other) / (rest - other)
    error = np.sqrt(variances @ np.array([1, _LEAST_LEAN, 1 - _LEAST_LEAN]) ** 2) / abs(rest - other)
    return lean, stdtr(counts.min() - 1, (lean - _LEAST_LEAN) / error)
