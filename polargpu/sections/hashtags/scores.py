"""Reads a study's posts, and scores their tags and authors."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field, field_validator

from polargpu.analysis.hashtags import PolarScores, score_usage
from polargpu.analysis.timeline import require_windows
from polargpu.analysis.usage import Usage, tag_usage
from polargpu.analysis.wordfish import MIN_USERS, wordfish
from polargpu.core.parties import party_key
from polargpu.errors import InputError
from polargpu.io.posts import Reading, read_posts
from polargpu.study.job import Job, step
from polargpu.study.profiles import listed_members, members_parties
from polargpu.study.settings import PostsTable, Settings
from polargpu.text.dictionary import Words


class HashtagSettings(Settings):
    key = "hashtags"

    features: Literal["hashtags", "words", "phrases"] = "hashtags"
    statistic: Literal["chi2", "purpletag"] = "chi2"
    reposts: bool = True
    quotes: bool = True
    parties: Annotated[list[str], Field(min_length=2)] | None = None
    start: Any = None  # a TOML date or time, or text
    end: Any = None
    tags: Words | None = None
    joint: bool = False
    score_unlisted: bool = False
    bootstrap: Annotated[int, Field(ge=0, le=10_000)] = 200
    windows: list[Any] = Field(default_factory=lambda: [1, 7, 30, "month"])
    top: Annotated[int, Field(ge=1)] = 100
    classifiers: list[Literal["naive_bayes", "logistic", "svm"]] = Field(default=["naive_bayes"])
    wordfish: bool = True

    @field_validator("windows")
    @classmethod
    def _known_windows(cls, windows: list[Any]) -> list[Any]:
        require_windows(windows)
        return windows

    @property
    def mark(self) -> str:
        return "#" if self.features == "hashtags" else ""


def require_members(job: Job) -> None:
    if not ("members" in job.sources and job.sources["members"].has("party")):
        raise InputError(f"{job.study.file}: [posts] needs a [members] table with the authors' party. Add one.")


def _two_parties(job: Job) -> Sequence[str]:
    present = members_parties(job)
    named = job.study.parties
    if named.are_named or set(map(party_key, named.both)) <= set(map(party_key, present)):
        return named.both
    if len(present) != 2:
        raise InputError(
            f"Scores compare parties, and the members' are {', '.join(present[:20]) or 'not given'}. Name two of them "
            "as negative and positive in [parties], or list any number as parties in [hashtags]."
        )
    return present


@step
def usage(job: Job) -> Usage:
    settings = job.settings(HashtagSettings)
    study = job.study

    def read() -> Usage:
        table = job.settings(PostsTable)
        reading = Reading(
            settings.features, settings.reposts, settings.quotes, table.day_first, study.exact_ids, table.epoch
        )
        options = settings.model_dump(include={"start", "end", "tags", "joint", "score_unlisted"})
        options |= {"parties": settings.parties or _two_parties(job), "exact_ids": study.exact_ids}
        with job.journal.stage("read posts", library="pyarrow"):
            posts = read_posts(job.sources["posts"], reading)
            with job.blaming("posts"):
                return tag_usage(posts, listed_members(job), **options)

    found = job.cached("posts", read, settings, study.parties.both, tables=("posts", "members"))
    job.journal.notes += [f"{count:,} posts were left out: {reason}." for reason, count in found.excluded.items()]
    job.journal.notes += found.notes
    return found


@step
def scores(job: Job) -> PolarScores:
    settings = job.settings(HashtagSettings)
    with job.journal.stage("hashtags"):
        return score_usage(usage(job), settings.statistic, settings.bootstrap, job.study.seed)


@step
def author_table(job: Job) -> pd.DataFrame:
    """With Wordfish's score beside ours."""
    authors = scores(job).authors.copy()
    if job.settings(HashtagSettings).wordfish:
        with job.journal.optional_stage("wordfish"):
            baseline = wordfish(scores(job))
            authors["wordfish"] = baseline.documents["theta"]
            if len(baseline.features) < (scores(job).tags["users"] >= MIN_USERS).sum():
                job.journal.notes.append(f"Wordfish used the {len(baseline.features):,} most widely used tags.")
    return authors
