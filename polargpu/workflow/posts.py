"""The method of "#Polar Scores", from a study's posts to its tables."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from polargpu.analysis.classifiers import compare_classifiers
from polargpu.analysis.gaps import party_gaps
from polargpu.analysis.hashtags import score_usage, talk_and_vote
from polargpu.analysis.timeline import scores_over_time
from polargpu.analysis.usage import Usage, tag_usage, usage_tables
from polargpu.analysis.validation import validate
from polargpu.analysis.wordfish import MIN_USERS, wordfish
from polargpu.errors import InputError
from polargpu.io.posts import Reading, read_posts
from polargpu.io.profiles import party_key
from polargpu.workflow.job import Job, Tables

TABLES = (
    *("hashtags", "authors", "author_tags", "tag_usage", "top_tags", "tag_correlation", "party_gaps"),
    *("hashtags_over_time", "authors_over_time", "gaps_over_time", "classifiers", "talk_and_vote"),
)
_EXPLAINING_TAGS = 20


def read_usage(job: Job) -> Usage:
    return job.cached("posts", _read_usage, job.study.hashtags, job.parties, tables=("posts", "members"))


def _read_usage(job: Job) -> Usage:
    study, sources, journal, members = job.study, job.sources, job.journal, job.small["members"]
    options, table = study.hashtags, study.posts
    reading = Reading(
        options.features, options.reposts, options.quotes, table.day_first if table else None, study.exact_ids
    )
    with journal.stage("read posts", library="pyarrow"):
        posts = read_posts(sources["posts"], reading)
        try:
            usage = tag_usage(
                posts,
                members,
                parties=options.parties or job.parties,
                exact_ids=study.exact_ids,
                **options.model_dump(include={"start", "end", "tags", "joint", "score_unlisted"}),
            )
        except InputError as error:
            raise InputError(f"{sources['posts'].where}: {error}") from None
    journal.facts["posts"] = {
        "used": int(usage.people["posts"].sum()),
        "excluded": usage.excluded,
        "parties": dict(zip(usage.parties, usage.membership.sum(axis=1).astype(int).tolist(), strict=True)),
    }
    journal.notes += [f"{count:,} posts were left out: {reason}." for reason, count in usage.excluded.items()]
    journal.notes += usage.notes
    return usage


def study_posts(job: Job, usage: Usage) -> Tables:
    study, journal, options = job.study, job.journal, job.study.hashtags

    @contextmanager
    def optional(name: str) -> Iterator[None]:
        """A side analysis that the data may be too small for."""
        try:
            with journal.stage(name):
                yield
        except InputError as error:
            journal.skipped[name] = str(error)

    with journal.stage("hashtags"):
        scores = score_usage(usage, options.statistic, options.bootstrap, study.seed)
        authors = scores.authors.copy()
        tables = {"hashtags": scores.tags.reset_index(), "author_tags": scores.explain(top=_EXPLAINING_TAGS)}
        tables["tag_usage"], tables["top_tags"], tables["tag_correlation"] = usage_tables(usage)
        lean = authors["lean"].to_numpy() if "lean" in authors else np.full(len(authors), np.nan)
        gaps = party_gaps(usage, np.arange(len(lean)), lean, np.zeros(len(lean), dtype=int))
        tables["party_gaps"] = gaps.reset_index(drop=True)
        journal.facts["posts"] |= {"p": scores.p, "positive": _positive_party(usage, study.parties.positive)}
    if options.windows:
        with optional("over time"):
            timeline = scores_over_time(scores, windows=options.windows, top=options.top)
            tables["hashtags_over_time"], tables["authors_over_time"] = timeline.tags, timeline.authors
            tables["gaps_over_time"] = timeline.gaps
            if timeline.unscored:
                journal.notes.append(f"{timeline.unscored:,} windows have no scores, as a party used no tag in them.")
    if options.classifiers:
        with optional("classifiers"):
            tables["classifiers"] = compare_classifiers(scores, classifiers=options.classifiers, seed=study.seed)
    if options.wordfish:
        with optional("wordfish"):
            baseline = wordfish(scores)
            authors["wordfish"] = baseline.documents["theta"]
            if len(baseline.features) < (scores.tags["users"] >= MIN_USERS).sum():
                journal.notes.append(f"Wordfish used the {len(baseline.features):,} most widely used tags.")
    if study.members and study.members.benchmark:
        benchmark = authors["benchmark"].rename(study.members.benchmark)
        tables["validation"] = validate(_score_columns(authors), benchmark, groups=authors[["party", "chamber"]])
    with optional("talk and vote"):
        tables["talk_and_vote"] = talk_and_vote(scores).reset_index()
    return tables | {"authors": authors.reset_index()}


def _positive_party(usage: Usage, wanted: str) -> str:
    """The one that signed scores point to. Of more than two, it is dim1's if that is among them."""
    named = [party for party in usage.parties if party_key(party) == party_key(wanted)]
    return named[0] if named and len(usage.parties) > 2 else usage.parties[-1]


def against_network(authors: pd.DataFrame, listed: pd.DataFrame, placed: pd.DataFrame) -> pd.DataFrame:
    """Hashtag scores against each person's mean position on dim1, from the tables of both halves."""
    person = listed.get("person", listed.index.to_series()).where(lambda names: names != "", listed.index)
    authors = authors.set_index("id")
    dim1 = placed.set_index("id")["dim1"].groupby(person).mean().reindex(authors.index)
    return validate(_score_columns(authors), dim1, groups=authors[["party", "chamber"]])


def _score_columns(authors: pd.DataFrame) -> pd.DataFrame:
    """With more than two parties `score` has no sign, so a correlation with it would mean nothing."""
    scores = authors.filter(regex="^(score|log_odds|lean|wordfish)").astype(np.float64)
    return scores if "lean" in scores else scores.drop(columns="score")
