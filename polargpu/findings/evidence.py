"""What a stored run has shown beyond chance. The sentences and the figures both ask here, so they cannot disagree."""

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.analysis.terms import MIN_USERS
from polargpu.analysis.validation import POOLED, REGIONS
from polargpu.numerics.significance import LEVEL, correlation_p, holm
from polargpu.store import Results


def real_axes(results: Results) -> list[str]:
    """The first axes, as far as they are stronger than in graphs with the same degrees."""
    chance = results.tables.get("chance")
    return [] if chance is None else chance["axis"][chance["beyond_chance"]].tolist()


def is_noise(results: Results) -> bool:
    return "chance" in results.tables and not real_axes(results)


def noise_axes(results: Results) -> list[str]:
    return axes_in(results.members)[len(real_axes(results)) :] if "chance" in results.tables else []


def parties_differ(results: Results) -> bool:
    """On dim1."""
    return bool(real_axes(results)) and results.record.get("parties", {}).get("p", 1) <= LEVEL


def parties_talk_differently(results: Results) -> bool:
    return results.record["posts"].get("p", 1) <= LEVEL


def shareable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["users"] >= MIN_USERS]


def clear_terms(results: Results, axis: str) -> pd.DataFrame:
    """The unsigned terms whose users lie elsewhere on a real axis than chance would put them."""
    if "terms" not in results.tables or axis not in real_axes(results):
        return pd.DataFrame()
    terms = shareable(results.terms)
    return terms[(terms["sentiment"] == "any") & (terms[f"p_{axis}"] <= LEVEL)]


def judged_directions(results: Results) -> pd.DataFrame:
    """The rows of the polarization table that may be spoken of."""
    table = results.polarization
    return table[~table["direction"].isin(noise_axes(results))] if real_axes(results) else table[:0]


def headline_checks(results: Results) -> pd.DataFrame:
    """The pooled rows of validation for the main scores, with what to call each and whether it is `clear`."""
    names = {} if "users" in results.tables and is_noise(results) else {"dim1": "Members' dim1"}
    if "posts" in results.record:
        parties, suffix, towards = list(results.record["posts"]["parties"]), "", ""
        if len(parties) > 2:  # `score` then has no sign
            positive = results.record["posts"].get("positive", parties[-1])
            suffix, towards = f"_{positive}", f" for {positive}"
        if parties_talk_differently(results):
            names["score" + suffix] = "The paper's sum of tag scores" + towards
            names["lean" + suffix] = "The held-out tag lean" + towards
        names["wordfish"] = "Wordfish"
    table = results.validation
    rows = table[table["score"].isin(names) & table["group"].isin([POOLED, REGIONS])]
    if "users" in results.tables and is_noise(results):
        rows = rows[rows["against"] != "dim1"]
    p = correlation_p(rows["r"].to_numpy(), rows["n"].to_numpy())
    return rows.assign(name=rows["score"].map(names), clear=holm(np.asarray(p)) <= LEVEL)
