"""`polargpu check`: what a run would find in its inputs, before the slow work."""

from collections.abc import Iterator

import numpy as np

from polargpu.analysis.embedding import ca_seconds, likelihood_seconds
from polargpu.commands.run import prepared
from polargpu.core.parties import are_many
from polargpu.report.summary import outline
from polargpu.runtime.threads import cores
from polargpu.sections.base import listed
from polargpu.sections.debates.measuring import debate_edges
from polargpu.sections.hashtags.scores import HashtagSettings, usage
from polargpu.sections.issues.keywords import bios, has_bios, mentions
from polargpu.sections.issues.settings import DirectionSettings
from polargpu.sections.labels.stance import StanceSettings, labels_everyone, stance_model
from polargpu.sections.registry import load_study
from polargpu.sections.sample.network import network
from polargpu.sections.sentiment.section import plan
from polargpu.sections.space.fit import require_room
from polargpu.sections.space.settings import SpaceSettings
from polargpu.sections.uncertainty.section import UncertaintySettings
from polargpu.study.job import Job
from polargpu.study.reading import StudyInput

# Round figures for an estimate, with a model the size of BERT-base. The GPU's is an assumption.
_WORDS_PER_CORE_SECOND = 450
_WORDS_PER_GPU_SECOND = 300_000
_WORDS_PER_JUDGED_BIO = 60  # twice the bio, each time with a claim
_SECONDS_PER_DEBATE_EDGE = 1.5e-5
_BYTES_PER_SECOND = 50e6
_START_SECONDS = 6


def check(study: StudyInput, *, device: str = "auto", sentiment: str | None = None) -> str:
    """Reads the inputs as a run would, raising the same errors, and describes them. It writes nothing.

    Args:
        study: The study file, or a dict with its tables, whose paths then start from the working folder.
        device: "auto", "cpu" or "cuda".
        sentiment: Which bios a run would score, in place of the study's scope.

    >>> check("study.toml").splitlines()[0]
    'Columns'
    """
    with prepared(load_study(study, scope=sentiment), device, None, False) as job:
        parts = {"Columns": list(_columns(job))}
        expected = [f"Device: {job.backend.name} ({job.backend.reason})."]
        size = sum(path.stat().st_size for source in job.sources.values() for path in source.paths)
        seconds = _START_SECONDS + size / _BYTES_PER_SECOND
        if "posts" in job.sources:
            parts["Posts"] = list(_posts(job))
        if "debates" in job.sources:
            edges = debate_edges(job)
            parts["Debates"] = [
                f"{len(edges.sources):,} edges join {len(edges.accounts):,} accounts in {len(edges.names):,} debates."
            ]
            seconds += _SECONDS_PER_DEBATE_EDGE * len(edges.sources) / cores()
        if "follows" in job.sources:
            require_room(job)
            parts["Id overlap"] = [
                f"{ids.both:,} of the {ids.in_follows:,} {name} in [follows] are among {ids.rows:,} in [{name}]."
                for name, ids in network(job).log.overlaps.items()
            ]
            parts["Sample"] = network(job).sample.attrition.to_string(index=False).splitlines()
            seconds += _fitting_seconds(job)
        if "follows" in job.sources and has_bios(job):
            parts["Users with each side's keywords, before any model"] = list(_keywords(job))
            if (model := plan(job).model) and len(plan(job).rows(mentions(job))):
                texts = bios(job).tokens.take(plan(job).rows(mentions(job)))
                _, distinct = np.unique(texts.fingerprints(), return_index=True)
                rate = _WORDS_PER_GPU_SECOND if model.device == "cuda" else _WORDS_PER_CORE_SECOND * cores()
                seconds += _START_SECONDS + texts.lengths[distinct].sum() / rate
                expected.append(
                    f"The model will score {len(distinct):,} distinct bios on {model.device} (scope {plan(job).scope})."
                )
            if judge := stance_model(job):
                count = _bios_to_judge(job)
                rate = _WORDS_PER_GPU_SECOND if judge.device == "cuda" else _WORDS_PER_CORE_SECOND * cores()
                seconds += _START_SECONDS + count * _WORDS_PER_JUDGED_BIO / rate
                expected.append(f"{judge.name} will judge up to about {count:,} bios on {judge.device}.")
        parts["Notes"] = job.journal.notes
        parts["Expected time"] = [*expected, f"A rough estimate for the run: {_duration(seconds)}."]
        return outline(parts)


def _columns(job: Job) -> Iterator[str]:
    for name, source in job.sources.items():
        columns = listed(f"{role} = {column!r}" for role, column in source.layouts[0].names.items())
        yield f"[{name}] {source.where}: {columns}"


def _posts(job: Job) -> Iterator[str]:
    used = usage(job)
    posts = used.people["posts"]
    yield (
        f"{posts.sum():,} posts by {(posts > 0).sum():,} of the {len(posts):,} people hold {len(used.tags):,} "
        f"distinct {job.settings(HashtagSettings).features}."
    )
    for party, size in used.party_sizes.items():
        yield f"{party}: {size:,} members use one"


def _keywords(job: Job) -> Iterator[str]:
    for name, (negative, positive) in mentions(job).rows.items():
        enough = min(len(negative), len(positive)) >= job.settings(DirectionSettings).min_users
        yield f"{name}: {len(negative):,} and {len(positive):,}" + ("" if enough else " (too few)")


def _bios_to_judge(job: Job) -> int:
    found = mentions(job)
    count = sum(len(np.union1d(*found.rows[name])) for name, issue in found.issues.items() if issue.has_claims)
    return count if labels_everyone(job) else min(count, job.settings(StanceSettings).most_bios)


def _fitting_seconds(job: Job) -> float:
    graph = network(job).graph
    model = job.settings(SpaceSettings).model
    many = "party" in network(job).members and are_many(network(job).members["party"])
    fit = likelihood_seconds(graph) if model == "likelihood" or (model == "auto" and many) else ca_seconds(graph)
    return (1 + job.settings(UncertaintySettings).bootstrap) * fit / cores()


def _duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{np.ceil(seconds / 5) * 5:.0f} seconds"
