"""Which words of the bios mark the ends of each axis?"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from polargpu.analysis.terms import MIN_USERS, Terms, terms
from polargpu.numerics.significance import LEVEL
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Listing, Section, Written, listed, spoken
from polargpu.sections.issues.keywords import NO_BIOS, bios, has_bios
from polargpu.sections.scene import Scene
from polargpu.sections.sentiment.section import plan, stars
from polargpu.sections.space.evidence import real_axes, shareable
from polargpu.sections.space.fit import fitted
from polargpu.sections.survey.scales import on_scales, usable_columns
from polargpu.study.job import Job
from polargpu.study.settings import Settings

_TERM = {"term, users": "", "sentiment": "that of the bios which count, or any"}
TERMS = Table(
    "terms",
    "term",
    {
        **_TERM,
        "c_value": "the measure that chose it",
        "mean_AXIS, skew_AXIS": "of its users' positions",
        "p_AXIS": "that their mean lies as far from the average by chance, adjusted",
        "mean_survey_SCALE, skew_survey_SCALE, p_survey_SCALE": "the same on each usable scale",
    },
    has_small_groups=True,
)
EXTREME_TERMS = Table(
    "extreme_terms",
    "term clearly at an end of an axis",
    {"signed, axis, end, value": "", "measure": "mean or skew", **_TERM},
    has_small_groups=True,
)


class TermSettings(Settings):
    key = "terms"

    top: Annotated[int, Field(ge=0, le=100_000)] = 2000
    min_users: Annotated[int, Field(ge=1)] = MIN_USERS


def find_terms(job: Job, signs: np.ndarray | None = None) -> Terms:
    positions = fitted(job).space.users.to_numpy()
    return terms(
        bios(job), positions, scales=on_scales(job)[0], sentiment=signs, **job.settings(TermSettings).model_dump()
    )


def analyse(job: Job) -> Written:
    settings = job.settings(TermSettings)
    if not has_bios(job):
        job.journal.skipped["terms"] = NO_BIOS
        return
    if not settings.top:
        return
    scales = on_scales(job)[1]
    signs = stars(job)
    if signs is not None and np.isnan(signs[bios(job).written]).any():
        signs = None

    def rank() -> tuple[pd.DataFrame, pd.DataFrame]:
        with job.journal.stage("terms"):
            found = find_terms(job, signs)
            return found.table, found.extremes(axes=[*fitted(job).real_axes, *scales])

    table, extremes = job.cached("terms", rank, job.keys.get("space"), signs, settings, list(scales), scales.to_numpy())
    if table.empty:
        job.journal.skipped["terms"] = f"no term is in the bios of {settings.min_users} users"
        return
    if signs is None:
        mend = "fill the sentiment column" if plan(job).source == "column" else "run with --sentiment all"
        job.journal.skipped["signed terms"] = f"they need a score for every bio; {mend}"
    yield TERMS, table
    yield EXTREME_TERMS, extremes


def _clear_terms(results: Results, axis: str) -> pd.DataFrame:
    """The unsigned terms whose users lie elsewhere on the axis than chance would put them."""
    table = shareable(results.terms)
    return table[(table["sentiment"] == "any") & (table[f"p_{axis}"] <= LEVEL)]


def findings(results: Results) -> list[str]:
    clear = _clear_terms(results, "dim1")
    ends = {
        "negative": clear.nsmallest(8, "mean_dim1").query("mean_dim1 < 0"),
        "positive": clear.nlargest(8, "mean_dim1").query("mean_dim1 > 0"),
    }
    lines = [f"At the {end} end of dim1: {listed(rows['term'])}." for end, rows in ends.items() if len(rows)]
    for scale in usable_columns(results):
        extremes = shareable(results.extreme_terms).query("axis == @scale and measure == 'mean' and not signed")
        lines += [
            f"At the {end} end of {scale}: {listed(rows['term'].head(8))}."
            for end, rows in extremes.groupby("end", sort=False)
        ]
    return lines or ["No term of the bios clearly leans either way on dim1."]


def term_skewness(scene: Scene) -> Exhibit | None:
    clear = {axis: _clear_terms(scene.results, axis) for axis in real_axes(scene.results)[:3]}
    if not (clear := {axis: table for axis, table in clear.items() if len(table)}):
        return None
    caption = (
        "A point is a term whose users clearly lie off the average. Along a real scale of opinion, skewness "
        "falls as the mean rises."
    )
    drawn = {axis: table[["term", f"mean_{axis}", f"skew_{axis}"]] for axis, table in clear.items()}
    return Exhibit("Position and skewness", caption, {"terms": drawn})


def listings(results: Results) -> Iterator[Listing]:
    extremes = shareable(results.extreme_terms)
    extremes = extremes[extremes["axis"].isin([*real_axes(results)[:3], *usable_columns(results)])]
    marks = {"any": "", "negative": " (−)", "neutral": " (n)", "positive": " (+)"}
    for (signed, measure), rows in extremes.groupby(["signed", "measure"]):
        ends = rows["end"].str.capitalize() + " end of " + rows["axis"].map(spoken)
        marked = (rows["term"] + rows["sentiment"].map(marks)).groupby(ends, sort=False)
        title = "Most extreme terms" if measure == "mean" else "Most skewed terms"
        note = "Of those whose users clearly lie off the average."
        if signed:
            title += ", signed by sentiment"
            note += " Signs are those of the whole bio."
        elif reason := results.record["skipped"].get("signed terms"):
            note += f" Signed terms: {reason}."
        yield Listing(title, pd.DataFrame({end: part.reset_index(drop=True) for end, part in marked}), note=note)


def methods(results: Results) -> Iterator[str]:
    yield (
        "Terms are lemmatised noun phrases and adjectives of up to two words in the bios, ranked by C-value "
        "(Frantzi et al., 2000). One is named only if its users' mean lies farther out than that of random users."
    )


SECTION: Section = Section(
    heading="Terms",
    needs=("follows",),
    settings=(TermSettings,),
    tables=(TERMS, EXTREME_TERMS),
    analyse=analyse,
    silent=lambda results: not real_axes(results),
    findings=findings,
    exhibits=(term_skewness,),
    listings=listings,
    methods=methods,
)
