"""What a study gets from its bios: issue groups, terms and the eccentricity of labels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

from polargpu.analysis.eccentricity import eccentricity_of_rows
from polargpu.analysis.space import Space
from polargpu.analysis.terms import Terms, rank_terms
from polargpu.backend import Array
from polargpu.text.dictionary import builtin_issues
from polargpu.text.groups import Groups, find_mentions, form_groups, needs_sign
from polargpu.text.keywords import find_terms
from polargpu.text.term_counts import TermCounts, count_terms
from polargpu.text.tokens import tokenize
from polargpu.workflow.job import Job, Tables
from polargpu.workflow.scoring import Sentiment


@dataclass(frozen=True)
class Reading:
    stars: np.ndarray | None = None
    groups: dict[str, Groups] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # the rows of each label's users
    tables: Tables = field(default_factory=dict)


def read_bios(
    job: Job, users: pd.DataFrame, space: Space, real_axes: list[str], positions: Array, sentiment: Sentiment
) -> Reading:
    """`real_axes` are those beyond chance. `positions` are the users', on the device."""
    study, journal = job.study, job.journal
    if "bio" not in users:
        journal.skipped |= dict.fromkeys(["issues", "terms", "eccentricity"], "the study has no bios ([users], bio)")
        return Reading()
    with journal.stage("keywords", library="pyarrow"):
        bios = tokenize(users["bio"])
        mentions = find_mentions(bios, study.issues)

    counted = cache(lambda: count_terms(bios))
    with ThreadPoolExecutor(1) as meanwhile:
        if sentiment.device == "cuda" and study.terms.top:  # the host's cores would stand idle
            meanwhile.submit(counted)
        stars = sentiment.stars(job, users, bios, mentions)

    groups = {}
    journal.facts["dictionary"] = "built in" if study.issues == builtin_issues() else "the study's"
    for name, issue in study.issues.items():
        if stars is None and needs_sign(issue):
            journal.skipped[f"issue {name}"] = "it needs sentiment, and the scope is none"
        else:
            groups[name] = form_groups(issue, mentions[name], stars)

    tables, labels = {}, {}
    if study.terms.top:
        signs = stars if journal.facts["sentiment"]["scored"] == journal.facts["sentiment"]["bios"] else None
        terms = job.cached(
            "terms", lambda job: _terms(job, counted, space, signs), job.keys.get("space"), signs, study.terms
        )
        if terms.table.empty:
            journal.skipped["terms"] = f"no term is in the bios of {study.terms.min_users} users"
        else:
            tables = {"terms": terms.table, "extreme_terms": terms.extremes(axes=real_axes)}
            labels = {row.term: terms.rows[row.Index] for row in terms.table.itertuples() if row.sentiment == "any"}
            if signs is None:
                mend = "fill the sentiment column" if sentiment.source == "column" else "run with --sentiment all"
                journal.skipped["signed terms"] = f"they need a score for every bio; {mend}"
    if (listed := study.eccentricity.labels) != "terms":
        labels = dict(zip(listed, find_terms(bios, [[label] for label in listed]), strict=True))
    return Reading(stars, groups, labels, tables | _eccentricity(job, positions, len(real_axes), labels))


def _terms(job: Job, counted: Callable[[], TermCounts], space: Space, stars: np.ndarray | None) -> Terms:
    with job.journal.stage("terms"):
        return rank_terms(counted(), space.users.to_numpy(), stars, job.study.terms.top, job.study.terms.min_users)


def _eccentricity(job: Job, positions: Array, real_axes: int, labels: dict[str, np.ndarray]) -> Tables:
    study, journal, backend = job.study, job.journal, job.backend
    if study.space.dimensions < 2:
        journal.skipped["eccentricity"] = "it needs two dimensions or more"
        return {}
    floors = study.eccentricity.min_bin_users, study.eccentricity.min_label_users
    if study.method == "standard" and 2 <= real_axes < min(3, study.space.dimensions):
        positions = positions[:, :real_axes]
    axes = min(3, positions.shape[1])
    with journal.stage("eccentricity", backend.name, backend.library):
        result = eccentricity_of_rows(positions, labels, study.method, *floors, backend)
    journal.facts["eccentricity"] = {name: value for name, value in vars(result).items() if name != "table"}
    journal.facts["eccentricity"] |= {"axes": axes, "judged": axes <= real_axes}
    if axes > real_axes:
        result.table["stands_out"] = 0
    if result.table.empty:
        journal.skipped["eccentricity"] = (
            f"no label has {result.min_label_users:,} users, with some in a bin of {result.min_bin_users:,} users"
        )
    return {"eccentricity": result.table.astype({"label": "str"})}
