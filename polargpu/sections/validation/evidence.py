"""Which of the main scores clearly agree with an outside measure."""

import numpy as np
import pandas as pd

from polargpu.analysis.validation import POOLED, REGIONS
from polargpu.numerics.significance import LEVEL, correlation_p, holm
from polargpu.results.store import Results
from polargpu.sections.base import without_axes
from polargpu.sections.hashtags.evidence import PostFacts
from polargpu.sections.space.evidence import is_noise


def headline_checks(results: Results) -> pd.DataFrame:
    """The pooled rows of validation for the main scores, with what to call each and whether it is `clear`."""
    names = {"dim1": "Members' dim1"}
    if PostFacts.exist(results):
        names |= _tag_scores(PostFacts.of(results))
    table = without_axes(results.validation, ["dim1"] if is_noise(results) else [])
    rows = table[table["score"].isin(names) & table["group"].isin([POOLED, REGIONS])]
    p = correlation_p(rows["r"].to_numpy(), rows["n"].to_numpy())
    return rows.assign(name=rows["score"].map(names), clear=holm(np.asarray(p)) <= LEVEL)


def _tag_scores(facts: PostFacts) -> dict[str, str]:
    names = {"wordfish": "Wordfish"}
    if facts.parties_differ:
        suffix = "" if facts.signed else f"_{facts.positive}"
        towards = "" if facts.signed else f" for {facts.positive}"
        names["score" + suffix] = "The sum of tag scores" + towards
        names["lean" + suffix] = "The held-out tag lean" + towards
    return names
