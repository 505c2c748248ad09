"""Which users stand on each side of an issue, and which use each label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from polargpu.errors import InputError
from polargpu.io.frames import as_pandas, index_of, looked_up, row_for_row
from polargpu.text.dictionary import Issue, builtin_issues, builtin_labels
from polargpu.text.groups import UNSCORED, find_mentions, form_groups, needs_sign
from polargpu.text.keywords import find_terms
from polargpu.text.tokens import tokenize


def issue_groups(bios: Any, *, sentiment: Any = None, issues: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """One column per issue: -1 for its negative group, +1 for its positive group, else 0.

    `issues` is shaped like the study file's [issues]. Without `sentiment` (1 to 5 for each bio),
    not_negative is ignored and the issues that need a sign are left out.

    >>> issue_groups(["Proud Democrat", "#Republican!", "Democrat turned Republican"])["party"].tolist()
    [-1, 1, 0]
    """
    stars = None if sentiment is None else stars_for(bios, sentiment)
    bios = pd.Series(as_pandas(bios))
    try:
        chosen = builtin_issues() if issues is None else {k: Issue.model_validate(v) for k, v in issues.items()}
    except ValidationError as error:
        raise InputError(f"issues is not shaped like [issues] of a study file: {error}") from None
    mentions, sides = find_mentions(tokenize(bios), chosen), {}
    for name, issue in chosen.items():
        if stars is not None or not needs_sign(issue):
            groups = form_groups(issue, mentions[name], stars)
            sides[name] = np.zeros(len(bios), dtype=np.int8)
            sides[name][groups.negative], sides[name][groups.positive] = -1, 1
    return pd.DataFrame(sides, bios.index)


def stars_for(bios: Any, sentiment: Any) -> np.ndarray:
    """A caller's scores in the order of the bios. A Series may score only some of them."""
    ids, scored = index_of(bios), index_of(sentiment)
    if ids is not None and scored is not None and len(scored) < len(ids) and -1 not in ids.get_indexer_for(scored):
        sentiment = looked_up(sentiment, ids, "sentiment", "bios")
    scores = pd.Series(row_for_row(sentiment, bios, "sentiment", "bios"))
    if len(scores) != len(bios) or not scores.dropna().isin(range(1, 6)).all():
        raise InputError("sentiment must hold a whole number from 1 to 5, or nothing, for each bio.")
    return scores.fillna(UNSCORED).to_numpy(np.int8)


def match_labels(bios: Any, labels: Sequence[str] | None = None) -> pd.DataFrame:
    """One boolean column per label, true where the bio holds it as whole words."""
    bios, labels = pd.Series(as_pandas(bios)), builtin_labels() if labels is None else list(labels)
    matches = np.zeros((len(labels), len(bios)), dtype=bool)
    for match, rows in zip(matches, find_terms(tokenize(bios), [[label] for label in labels]), strict=True):
        match[rows] = True
    return pd.DataFrame(matches.T, bios.index, labels, copy=False)
