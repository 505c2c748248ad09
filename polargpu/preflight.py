"""`polargpu check`: what a run would find in its inputs, before the slow work."""

from pathlib import Path

import numpy as np

from polargpu.backend import cores
from polargpu.inputs import read_network
from polargpu.journal import Journal
from polargpu.pipeline import prepare
from polargpu.study import load_study
from polargpu.text.groups import find_mentions
from polargpu.text.tokens import tokenize

# Round figures for an estimate, with a model the size of BERT-base. The GPU's is an assumption.
_WORDS_PER_CORE_SECOND = 450
_WORDS_PER_GPU_SECOND = 300_000
_EDGES_PER_SECOND = 1_000_000
_START_SECONDS = 4


def check(study: str | Path, *, device: str = "auto", sentiment: str | None = None) -> str:
    """Reads the inputs as a run would, raising the same errors, and describes them. Writes nothing."""
    journal, settings = Journal(), load_study(study, scope=sentiment)
    sources, small, backend, plan = prepare(settings, device, journal)
    network = read_network(settings, sources, small.get("members"), backend, journal)
    sections = {
        "Columns": [
            f"[{name}] {source.where}: "
            + ", ".join(f"{role} = {source.layouts[0].header[i]!r}" for role, i in source.layouts[0].columns.items())
            for name, source in sources.items()
        ],
        "Id overlap": [
            f"{ids['both']:,} of the {ids['in_follows']:,} {name} in [follows] are among {ids['rows']:,} in [{name}]."
            for name, ids in journal.facts.get("overlap", {}).items()
        ],
        "Sample": network.sample.attrition.to_string(index=False).splitlines(),
    }
    seconds = _START_SECONDS + network.sample.attrition["edges"].iloc[0] / _EDGES_PER_SECOND
    expected = [f"Device: {backend.name} ({backend.reason})."]
    if "bio" in network.users:
        bios = tokenize(network.users["bio"])
        mentions = find_mentions(bios, settings.issues)
        sections["Users with each side's keywords, before sentiment"] = [
            f"{name}: {len(negative):,} and {len(positive):,}"
            + " (too few)" * (min(len(negative), len(positive)) < settings.directions.min_users)
            for name, (negative, positive) in mentions.items()
        ]
        if plan.source == "model":
            texts, _ = bios.take(plan.rows(settings, bios, mentions)).distinct()
            rate = _WORDS_PER_GPU_SECOND if plan.device == "cuda" else _WORDS_PER_CORE_SECOND * cores()
            seconds += _START_SECONDS + len(texts.ids) / rate
            expected.append(f"The model will score {len(texts):,} distinct bios on {plan.device} (scope {plan.scope}).")
    sections["Notes"] = journal.notes
    sections["Expected time"] = [*expected, f"A rough estimate for the run: {_duration(seconds)}."]
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)


def _duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{np.ceil(seconds / 5) * 5:.0f} seconds"
