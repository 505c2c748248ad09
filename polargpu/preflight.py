"""`polargpu check`: what a run would find in its inputs, before the slow work."""

from pathlib import Path

import numpy as np

from polargpu.backend import cores
from polargpu.findings import outline
from polargpu.pipeline import prepare
from polargpu.study import load_study
from polargpu.text.groups import find_mentions
from polargpu.text.tokens import tokenize
from polargpu.workflow.inputs import read_network
from polargpu.workflow.job import Job
from polargpu.workflow.posts import read_usage
from polargpu.workflow.scoring import Sentiment

# Round figures for an estimate, with a model the size of BERT-base. The GPU's is an assumption.
_WORDS_PER_CORE_SECOND = 450
_WORDS_PER_GPU_SECOND = 300_000
_BYTES_PER_SECOND = 50e6
_PAIRS_PER_CORE_SECOND = 3e6
_RESAMPLED_EDGES_PER_SECOND = 8e6
_START_SECONDS = 6


def check(study: str | Path, *, device: str = "auto", sentiment: str | None = None) -> str:
    """Reads the inputs as a run would, raising the same errors, and describes them. Writes nothing."""
    with prepare(load_study(study, scope=sentiment), device, None, False) as (job, plan):
        return _describe(job, plan)


def _describe(job: Job, plan: Sentiment) -> str:
    settings, sources, backend, journal = job.study, job.sources, job.backend, job.journal
    sections = {
        "Columns": [
            f"[{name}] {source.where}: " + ", ".join(f"{role} = {name!r}" for role, name in layout.names.items())
            for name, source in sources.items()
            for layout in source.layouts[:1]
        ]
    }
    seconds = (
        _START_SECONDS
        + sum(path.stat().st_size for source in sources.values() for path in source.paths) / _BYTES_PER_SECOND
    )
    expected = [f"Device: {backend.name} ({backend.reason})."]
    if "posts" in sources:
        usage = read_usage(job)
        sections["Posts"] = [
            f"{journal.facts['posts']['used']:,} posts by {(usage.people['posts'] > 0).sum():,} of the "
            f"{len(usage.people):,} people hold {len(usage.tags):,} distinct {settings.hashtags.features}.",
            *(f"{party}: {size:,} members use one" for party, size in journal.facts["posts"]["parties"].items()),
        ]
    network = read_network(job) if "follows" in sources else None
    if network:
        sections["Id overlap"] = [
            f"{ids['both']:,} of the {ids['in_follows']:,} {name} in [follows] are among {ids['rows']:,} in [{name}]."
            for name, ids in journal.facts.get("overlap", {}).items()
        ]
        sections["Sample"] = network.sample.attrition.to_string(index=False).splitlines()
        size = network.sample.attrition.iloc[-1]
        fitting = size.users * size.members / _PAIRS_PER_CORE_SECOND / cores() * (settings.space.model == "likelihood")
        seconds += fitting + settings.uncertainty.bootstrap * (fitting + size.edges / _RESAMPLED_EDGES_PER_SECOND)
    if network and "bio" in network.users:
        bios = tokenize(network.users["bio"])
        mentions = find_mentions(bios, settings.issues)
        sections["Users with each side's keywords, before sentiment"] = [
            f"{name}: {len(negative):,} and {len(positive):,}"
            + " (too few)" * (min(len(negative), len(positive)) < settings.directions.min_users)
            for name, (negative, positive) in mentions.items()
        ]
        if plan.source == "model":
            texts, _ = bios.take(plan.rows(bios, mentions)).distinct()
            rate = _WORDS_PER_GPU_SECOND if plan.device == "cuda" else _WORDS_PER_CORE_SECOND * cores()
            seconds += _START_SECONDS + len(texts.ids) / rate
            expected.append(f"The model will score {len(texts):,} distinct bios on {plan.device} (scope {plan.scope}).")
    sections["Notes"] = journal.notes
    sections["Expected time"] = [*expected, f"A rough estimate for the run: {_duration(seconds)}."]
    return outline(sections)


def _duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{np.ceil(seconds / 5) * 5:.0f} seconds"
