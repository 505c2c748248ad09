"""Do the scores agree with outside measures, and with each other?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.analysis.validation import POOLED, REGIONS, validate
from polargpu.numerics.significance import LEVEL, correlation_p
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Listing, Section, Written, without_axes
from polargpu.sections.hashtags.evidence import PostFacts
from polargpu.sections.hashtags.scores import author_table
from polargpu.sections.issues.directions import on_issues
from polargpu.sections.regions.means import RegionsTable, region_means
from polargpu.sections.sample.network import network
from polargpu.sections.space.evidence import noise_axes
from polargpu.sections.space.fit import fitted
from polargpu.sections.validation.evidence import headline_checks
from polargpu.study.job import Job
from polargpu.study.profiles import listed_members

VALIDATION = Table(
    "validation",
    "score, outside measure and group",
    {
        "score, against, n, adjusted_r2": "",
        "group": "all, a party, a chamber or regions",
        "r, p": "Pearson's, unadjusted",
    },
)
_MOST_GROUPS = 10
_SCORE_NAMES = {
    "score": "sum of tag scores",
    "score_loo": "sum of tag scores, held out",
    "log_odds": "mean log odds of tags",
    "log_odds_loo": "mean log odds of tags, held out",
    "lean": "lean of tags, held out",
    "wordfish": "Wordfish",
}
_TOO_FEW = "fewer than three rows have both a position and a value, or the values are equal"


def analyse(job: Job) -> Written:
    benchmark = job.study.members.benchmark if job.study.members else None
    checks = []
    if "follows" in job.sources:
        for name, check in _of_positions(job, benchmark):
            if check.empty:
                job.journal.skipped[name] = _TOO_FEW
            checks.append(check)
    if "posts" in job.sources:
        checks += _of_tag_scores(job, benchmark)
    if not benchmark:
        job.journal.skipped["benchmark"] = "the members have no outside score ([members], benchmark)"
    if checks := [check for check in checks if len(check)]:
        yield VALIDATION, pd.concat(checks, ignore_index=True)


def _of_positions(job: Job, benchmark: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    if benchmark:
        _, positions = on_issues(job)
        members = network(job).all_members
        groups = members.filter(["party", "chamber"])
        yield "benchmark", validate(positions, members["benchmark"].rename(benchmark), groups=groups)
    if (means := region_means(job)) is not None:
        outcome = means["value"].rename(job.settings(RegionsTable).value)
        yield "regions", validate(means[axes_in(means)], outcome).assign(group=REGIONS)


def _of_tag_scores(job: Job, benchmark: str | None) -> Iterator[pd.DataFrame]:
    authors = author_table(job)
    groups = authors[["party", "chamber"]]
    columns = authors.filter(regex="^(score|log_odds|lean|wordfish)").astype(np.float64)
    if "lean" not in columns:  # with more than two parties `score` has no sign, so a correlation would mean nothing
        columns = columns.drop(columns="score")
    if benchmark:
        yield validate(columns, authors["benchmark"].rename(benchmark), groups=groups)
    if "follows" in job.sources:
        accounts = listed_members(job)
        person = accounts.get("person", accounts.index.to_series()).where(lambda names: names != "", accounts.index)
        dim1 = fitted(job).space.members["dim1"].groupby(person).mean().reindex(authors.index)
        yield validate(columns, dim1, groups=groups)


def findings(results: Results) -> Iterator[str]:
    for check in headline_checks(results).itertuples():
        subject = f"Mean {check.score} of {check.n} regions" if check.group == REGIONS else check.name
        if not check.clear:
            yield f"{subject} shows no clear relation to {check.against} (n = {check.n:,})."
        elif check.group == REGIONS:
            yield f"{subject} against {check.against}: adjusted R2 {check.adjusted_r2:.2f}."
        else:
            within = _within_groups(results.validation, check)
            yield f"{subject} against {check.against}: r = {check.r:.3f}, n = {check.n:,}{within}."


def _within_groups(table: pd.DataFrame, pooled: Any) -> str:
    same = table[(table["score"] == pooled.score) & (table["against"] == pooled.against)]
    within = same[~same["group"].isin([POOLED, REGIONS]) & same["n"].between(10, pooled.n - 1)].head(6)
    parts = "; ".join(
        f"{f'{row.r:.2f}' if correlation_p(row.r, row.n) <= LEVEL else 'none clear'} within {row.group}, n = {row.n:,}"
        for row in within.itertuples()
    )
    return f" ({parts})" if parts else ""


def listings(results: Results) -> Iterator[Listing]:
    table = without_axes(results.validation, noise_axes(results))
    if PostFacts.exist(results) and not PostFacts.of(results).parties_differ:
        table = table[~table["score"].isin(results.authors.columns.drop("wordfish", errors="ignore"))]
    table = table.dropna(subset="r").replace({"score": _SCORE_NAMES})
    cells = [f"{row.r:.2f} ({row.n:,})" for row in table.itertuples()]
    wide = table.assign(cell=cells).pivot_table("cell", ["against", "score"], "group", "first", sort=False)
    note = "Pearson's r, with its n in brackets, pooled and within each group."
    if wide.shape[1] > _MOST_GROUPS:
        note += f" These are {_MOST_GROUPS} of {wide.shape[1]:,} groups; validation.csv has all."
    wide = wide.iloc[:, :_MOST_GROUPS].rename_axis(["Outside measure", "Our score"])
    yield Listing("Correlations", wide.rename(columns={POOLED: "All"}).reset_index(allow_duplicates=True), note=note)


def methods(results: Results) -> Iterator[str]:
    yield "We checked the scores against outside measures by Pearson's r, pooled and within each party and chamber."


SECTION: Section = Section(
    heading="Validation", tables=(VALIDATION,), analyse=analyse, findings=findings, listings=listings, methods=methods
)
