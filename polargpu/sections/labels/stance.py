"""Which side of each issue is each candidate on?"""

from typing import Annotated

import pyarrow as pa
from pydantic import Field

from polargpu.analysis.labels import Labels, by_column
from polargpu.analysis.stance import MOST_BIOS, Judge, default_model, label_all, label_sample
from polargpu.io.filters import comparable
from polargpu.io.layout import COLUMN
from polargpu.models.stance import LEAST_ENTAILMENT, StanceModel, entailment_class
from polargpu.results.record import Facts
from polargpu.sections.base import Section, listed
from polargpu.sections.issues.keywords import NO_BIOS, Issues, has_bios, mentions
from polargpu.sections.issues.settings import DirectionSettings
from polargpu.sections.model_cache import CachedScores, model_place
from polargpu.sections.sample.network import network
from polargpu.sections.sentiment.section import SentimentSettings, stars
from polargpu.sections.space.fit import fitted
from polargpu.study.job import Job, step
from polargpu.study.settings import Settings


class StanceSettings(Settings):
    key = "stance"

    model: str | None = None  # by default, one for the study's language
    most_bios: Annotated[int, Field(ge=1)] = MOST_BIOS


class StanceFacts(Facts):
    key = "stance"

    model: str
    revision: str | None
    device: str
    candidates: int  # counted once for each issue
    judged: int
    from_cache: int


@step
def stance_model(job: Job) -> StanceModel | None:
    """Fails at once if the model will be needed and cannot be had."""
    issues = job.settings(Issues).by_name
    has_claims = any(issue.has_claims for issue in issues.values())
    if not (has_claims and has_bios(job)) or job.settings(SentimentSettings).scope == "none":
        return None
    name = job.settings(StanceSettings).model or default_model(issues, job.study.language)
    model = StanceModel(model_place(job, name), job.device, job.backend.cluster)
    entailment_class(model.snapshot)
    return model


def labels_everyone(job: Job) -> bool:
    """Only on request, and not on any GPU, so that all devices give the same groups."""
    return job.settings(SentimentSettings).scope == "all"


@step
def labelled(job: Job) -> dict[str, Labels]:
    """By issue, in the study's order."""
    issues = job.settings(Issues).by_name
    labels = {name: _own_labels(job, name) for name, issue in issues.items() if issue.column}
    if has_bios(job):
        labels |= mentions(job).labels(stars(job))
        if model := stance_model(job):
            labels |= _by_stance(job, model)
        elif any(issue.has_claims for issue in issues.values()):
            job.journal.notes.append("The scope is none, so no claim was judged, and keywords alone made the groups.")
        for name in [name for name in issues if name not in labels]:
            job.journal.skipped[f"issue {name}"] = "it needs a model, and the scope is none"
    elif len(labels) < len(issues):
        job.journal.skipped["issues"] = NO_BIOS
    return {name: labels[name] for name in issues if name in labels}


def _own_labels(job: Job, name: str) -> Labels:
    issue = job.settings(Issues).by_name[name]
    column = network(job).users[COLUMN + issue.column]
    present = comparable(pa.array(column.unique())).to_pylist()
    wanted = [str(value) for side in issue.sides for value in side.values]
    if absent := [value for value in wanted if comparable(pa.array([value]))[0].as_py() not in present]:
        # Its other values are not shown, as the notes are for sharing.
        job.journal.notes.append(f"No user of the sample has {listed(map(repr, absent))} in {issue.column}.")
    with job.blaming("users"):
        return by_column(issue, column)


def _by_stance(job: Job, model: StanceModel) -> dict[str, Labels]:
    found = mentions(job)
    matches = {name: found.rows[name] for name, issue in found.issues.items() if issue.has_claims}
    positions = fitted(job).space.users.to_numpy()
    job.backend.free_memory()
    with job.journal.stage("stance", model.device, "dask" if model.cluster else "torch") as stage:
        saved = CachedScores(job, model, stage, rule=f"-{LEAST_ENTAILMENT}")
        judge = Judge(found.bios, found.issues, model, saved, stage.report)
        if labels_everyone(job):
            labels = label_all(judge, matches)
        else:
            limits = job.settings(DirectionSettings).min_users, job.settings(StanceSettings).most_bios
            labels = label_sample(judge, matches, positions, *limits, job.study.seed)
        model.unload()
    facts = StanceFacts(
        model=model.name,
        revision=model.snapshot.revision,
        device=model.device,
        candidates=sum(len(issue.rows) for issue in labels.values()),
        judged=sum(int(issue.judged.sum()) for issue in labels.values()),
        from_cache=saved.found,
    )
    job.journal.facts.append(facts)
    return labels


def analyse(job: Job) -> tuple[()]:
    labelled(job)
    return ()


SECTION: Section = Section(needs=("follows",), settings=(StanceSettings,), prepare=stance_model, analyse=analyse)
