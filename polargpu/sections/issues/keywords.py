"""A study's issues, and whose bios hold their keywords."""

import re
from typing import Self

from pydantic import model_validator

from polargpu.analysis.bios import Bios
from polargpu.analysis.groups import Mentions, find_mentions
from polargpu.results.store import Results
from polargpu.runtime.threads import in_background
from polargpu.sections.base import Section
from polargpu.sections.sample.network import network
from polargpu.study.job import Job, step
from polargpu.study.settings import Settings
from polargpu.text.dictionary import Issue, builtin_issues
from polargpu.text.keywords import clean_terms
from polargpu.text.tokens import Tokens, tokenize

NO_BIOS = "the study has no bios ([users], bio)"
# Each kept issue becomes a column beside these.
_RESERVED = (
    r"dim\d+|se_.*|survey_.*|id|name|affiliation|chamber|sentiment|follows|direction|members|parties"
    "|activity|popularity|known|coverage|listed|is_public|supplementary"
)


class Issues(Settings, extra="allow"):
    key = "issues"

    __pydantic_extra__: dict[str, Issue]

    @classmethod
    def default(cls) -> Self:
        """Until the whole study is read, and decides among the dictionaries."""
        return cls.model_construct()

    @classmethod
    def built_in(cls, dictionary: str) -> Self:
        return cls.model_construct().model_copy(update=builtin_issues(dictionary))

    def user_columns(self) -> list[str]:
        return [issue.column for issue in self.by_name.values() if issue.column]

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for name, issue in self:
            if re.fullmatch(_RESERVED, name) or not name[:1].isalnum():
                raise ValueError(f"{name!r} cannot name a column of the results; rename that issue")
            clean_terms([term for side in issue.sides for term in side.terms + side.exclude])
        return self

    @property
    def by_name(self) -> dict[str, Issue]:
        return self.__pydantic_extra__


def stored_issues(results: Results) -> dict[str, Issue]:
    return {name: Issue.model_validate(issue) for name, issue in Issues.of(results).by_name.items()}


def has_bios(job: Job) -> bool:
    return "users" in job.sources and job.sources["users"].has("bio")


@step
def bios(job: Job) -> Bios:
    texts = network(job).users["bio"]

    def split() -> Tokens:
        with job.journal.stage("words", library="numba"):
            return tokenize(texts)

    return Bios(texts, job.cached("words", split, job.keys.get("sample")))


def split_meanwhile(job: Job) -> tuple[()]:
    """Much of fitting the space keeps to one core."""
    if has_bios(job):
        in_background(bios, job)
    return ()


@step
def mentions(job: Job) -> Mentions:
    texts = bios(job)
    issues = job.settings(Issues).by_name
    with job.journal.stage("keywords"):
        return find_mentions(texts, issues={name: issue for name, issue in issues.items() if not issue.column})


SPLITTING: Section = Section(needs=("follows",), analyse=split_meanwhile)
