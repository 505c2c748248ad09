"""A study from its files to its results."""

import hashlib
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from polargpu import __version__, network_study, post_study, store
from polargpu.backend import Backend, choose, gpu_name
from polargpu.errors import InputError
from polargpu.inputs import read_network, read_small_tables
from polargpu.io.tables import Source
from polargpu.journal import Journal
from polargpu.report.exhibits import Groupings
from polargpu.report.painter import Painter
from polargpu.report.writer import write_report
from polargpu.scoring import SentimentPlan, plan_sentiment
from polargpu.study import Study, load_study

Tables = dict[str, pd.DataFrame]

_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "torch", "transformers")


def run(
    study: str | Path,
    *,
    out: str | Path,
    device: str = "auto",
    sentiment: str | None = None,
    report: bool = True,
    progress: bool = False,
) -> store.Results:
    """Runs a study file and writes its results to the folder `out`.

    `sentiment` overrides the study's scope. `report=False` leaves out the page and the figures.
    `progress` shows the stages on stderr.
    """
    journal, settings = Journal(show=progress), load_study(study, scope=sentiment)
    sources, small, backend, plan = prepare(settings, device, journal)
    with (
        store.claim(out) as folder,
        ThreadPoolExecutor(1) as background,
        Painter() if report else nullcontext() as painter,
    ):
        names = network_study.TABLES * ("follows" in sources) + post_study.TABLES * ("posts" in sources)
        folder.require_free([*map(store.table_file, names), "run.json", *["report.html"] * report])
        inputs = background.submit(_describe_inputs, sources)
        tables, groupings = _analyse(settings, sources, small, plan, backend, journal)
        record = {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": _versions(backend),
            "device": {"requested": device, "chosen": backend.name, "reason": backend.reason}
            | ({"gpu": gpu_name()} if backend.cuda else {}),
            "settings": settings.model_dump(mode="json"),
            "inputs": inputs.result(),
            "stages": journal.stages,
            **journal.facts,
            "notes": journal.notes,
            "skipped": journal.skipped,
        }
        if painter:
            with journal.stage("report", library="matplotlib"):
                write_report(store.Results(folder.out, record, tables), groupings, folder.draft, painter)
        return folder.publish(tables, record)


def prepare(study: Study, device: str, journal: Journal) -> tuple[dict[str, Source], Tables, Backend, SentimentPlan]:
    """Everything that can fail before the large files are read."""
    sources = study.sources()
    if not sources.keys() & {"follows", "posts"}:
        raise InputError(f"{study.file} has no [follows] or [posts] table, so there is nothing to analyse. Add one.")
    if "posts" in sources and not ("members" in sources and sources["members"].has("party")):
        raise InputError(f"{study.file}: [posts] needs a [members] table with the authors' party. Add one.")
    small = read_small_tables(study, sources, journal)
    backend = choose(device)
    plan = plan_sentiment(study, sources, device)
    journal.say(f"Device: {backend.name} ({backend.reason}).")
    return sources, small, backend, plan


def _analyse(
    study: Study, sources: Mapping[str, Source], small: Tables, plan: SentimentPlan, backend: Backend, journal: Journal
) -> tuple[Tables, Groupings]:
    # Both inputs are read before either is analysed, so that a fault in one does not wait for sentiment.
    usage = post_study.read_usage(study, sources, small["members"], journal) if "posts" in sources else None
    tables: Tables = {}
    groupings = Groupings()
    if "follows" in sources:
        network = read_network(study, sources, small.get("members"), backend, journal)
        tables, groupings = network_study.study_network(study, network, small.get("regions"), plan, backend, journal)
    else:
        journal.skipped["space"] = "the study has no [follows] table"
    if usage is None:
        journal.skipped["hashtags"] = "the study has no [posts] table"
    else:
        from_posts = post_study.study_posts(study, usage, journal)
        checks = [part["validation"] for part in (tables, from_posts) if "validation" in part]
        if tables:
            checks.append(post_study.against_network(from_posts["authors"], small["members"], tables["members"]))
        tables |= from_posts
        if checks := [check for check in checks if len(check)]:
            tables["validation"] = pd.concat(checks, ignore_index=True)
    if not (study.members and study.members.benchmark):
        journal.skipped["benchmark"] = "the members have no outside score ([members], benchmark)"
    return tables, groupings


def _describe_inputs(sources: Mapping[str, Source]) -> dict[str, list[dict[str, Any]]]:
    def describe(path: Path) -> dict[str, Any]:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return {"file": path.name, "bytes": path.stat().st_size, "sha256": digest}

    return {name: [describe(path) for path in source.paths] for name, source in sources.items()}


def _versions(backend: Backend) -> dict[str, str]:
    versions = {"polargpu": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    on_gpu = {"cupy": backend.xp, "cudf": backend.rapids("cudf"), "cuml": backend.rapids("cuml")}
    return versions | {name: module.__version__ for name, module in on_gpu.items() if backend.cuda and module}
