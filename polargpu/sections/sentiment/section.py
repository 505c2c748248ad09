"""How negative or positive is each bio that matters?"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from polargpu.analysis.groups import Mentions
from polargpu.analysis.sentiment import score_sentiment
from polargpu.models.sentiment import DEFAULT_MODEL, SentimentModel, class_stars
from polargpu.results.record import Facts
from polargpu.sections.base import Section
from polargpu.sections.issues.keywords import Issues, has_bios, mentions
from polargpu.sections.model_cache import CachedScores, model_place
from polargpu.sections.sample.network import network
from polargpu.study.job import Job, step
from polargpu.study.settings import Settings

Scope = Literal["auto", "needed", "all", "none"]


class SentimentSettings(Settings):
    key = "sentiment"
    paper: ClassVar = {"scope": "all"}

    model: str = DEFAULT_MODEL
    scope: Scope = "auto"


class SentimentFacts(Facts):
    key = "sentiment"

    source: Literal["model", "column", "none"]
    scope: str
    device: str
    reason: str
    revision: str | None = None  # the commit of the hub model that gave the scores
    from_cache: int = 0  # distinct texts that an earlier run had scored
    bios: int
    scored: int


@dataclass(frozen=True)
class Plan:
    source: Literal["model", "column", "none"]
    scope: str
    model: SentimentModel | None = None

    def rows(self, found: Mentions) -> np.ndarray:
        """The users whose bios the model must read."""
        return np.flatnonzero(found.bios.written) if self.scope == "all" else found.rows_to_score()


@step
def plan(job: Job) -> Plan:
    """Fails at once if the model or its device will be needed and cannot be had."""
    settings = job.settings(SentimentSettings)
    if settings.scope == "none" or not has_bios(job):
        return Plan("none", "none")
    if job.sources["users"].has("sentiment"):
        return Plan("column", "all")
    model = SentimentModel(model_place(job, settings.model), job.device, job.backend.cluster)
    scope = settings.scope
    if scope == "auto":
        scope = "all" if model.device == "cuda" else "needed"
    if scope == "all" or any(issue.uses_sentiment for issue in job.settings(Issues).by_name.values()):
        class_stars(model.snapshot)
    return Plan("model", scope, model)


def warm_up(job: Job) -> None:
    """On a GPU, loading the model takes as long as reading the files, so the two go together."""
    model = plan(job).model
    resuming = job.folder and job.folder.cache.has("sentiment")
    if model and model.device == "cuda" and not (model.cluster or resuming):
        model.load()


@step
def stars(job: Job) -> np.ndarray | None:
    """Each user's score, NaN where there is none; None when the study goes without sentiment."""
    if not has_bios(job):
        return None
    chosen = plan(job)
    model = chosen.model
    found = mentions(job)
    facts: dict[str, Any] = {"device": model.device if model else "cpu", "reason": model.reason if model else ""}
    scores = np.full(len(found.bios.index), np.nan, dtype=np.float32)
    if chosen.source == "column":
        scores[:] = network(job).users["sentiment"]
        if lacking := np.isnan(scores[found.rows_to_score()]).sum():
            job.journal.notes.append(
                f"{lacking:,} users who use an issue's keyword have no value in the sentiment column, "
                "and are in no group that has a sentiment rule."
            )
    elif model and len(rows := chosen.rows(found)):
        job.backend.free_memory()
        with job.journal.stage("sentiment", model.device, "dask" if model.cluster else "torch") as stage:
            saved = CachedScores(job, model, stage)
            scores[rows] = score_sentiment(found.bios.tokens.take(rows), model=model, saved=saved, report=stage.report)
        facts |= {"from_cache": saved.found, "revision": model.snapshot.revision}
    written = scores[found.bios.written]
    facts |= {"bios": len(written), "scored": int(np.isfinite(written).sum())}
    job.journal.facts.append(SentimentFacts(source=chosen.source, scope=chosen.scope, **facts))
    return None if chosen.source == "none" else scores


def analyse(job: Job) -> tuple[()]:
    """The scores are a column of the users' table."""
    stars(job)
    return ()


SECTION: Section = Section(
    needs=("follows",), settings=(SentimentSettings,), prepare=plan, warm_up=warm_up, uses_model=True, analyse=analyse
)
