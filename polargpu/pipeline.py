"""A study from its files to its results."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from polargpu import __version__, store
from polargpu.analysis.sample import Sample
from polargpu.analysis.space import Space, Unshrunk
from polargpu.analysis.spatial import SpatialModel
from polargpu.analysis.terms import Terms
from polargpu.analysis.uncertainty import Bootstrap
from polargpu.analysis.usage import DailyUses, Usage
from polargpu.backend import gpu_name
from polargpu.cache import Cache
from polargpu.cluster import connect
from polargpu.errors import InputError
from polargpu.io.graph import Graph
from polargpu.journal import Journal
from polargpu.privacy import private_files
from polargpu.report.exhibits import Groupings
from polargpu.report.painter import Painter
from polargpu.report.writer import write_report
from polargpu.stored_sample import SAMPLE_FILE, write_sample
from polargpu.study import Study, load_study
from polargpu.workflow import network, posts
from polargpu.workflow.inputs import Network, read_network, read_small_tables
from polargpu.workflow.job import InputFiles, Job, Tables
from polargpu.workflow.scoring import Sentiment

_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "scikit-learn", "torch", "transformers")
_CACHED = (Network, Sample, Graph, Space, Unshrunk, SpatialModel, Terms, Usage, DailyUses, Bootstrap)


def run(
    study: str | Path,
    *,
    out: str | Path,
    device: str = "auto",
    sentiment: str | None = None,
    scheduler: str | None = None,
    report: bool = True,
    progress: bool = False,
) -> store.Results:
    """Runs a study file and writes its results to the folder `out`.

    `sentiment` overrides the study's scope. `scheduler` is the address of a Dask cluster.
    `report=False` leaves out the page and the figures. `progress` shows the stages on stderr.
    """
    with ExitStack() as stack:
        job, scoring = stack.enter_context(prepare(load_study(study, scope=sentiment), device, scheduler, progress))
        folder = stack.enter_context(store.claim(out))
        names = network.table_names(job.study) * ("follows" in job.sources) + posts.TABLES * ("posts" in job.sources)
        others = ["run.json", *["report.html"] * report, *[SAMPLE_FILE] * ("follows" in job.sources)]
        folder.require_free([*map(store.table_file, names), *others])
        painter = stack.enter_context(Painter()) if report else None
        files, cache = InputFiles(job.sources), Cache(folder.cache, _CACHED)
        job = replace(job, files=files, cache=cache)
        scoring.warm_up(job)

        tables, groupings = _analyse(job, scoring, folder.draft)

        record = _record(job, device) | {"inputs": {name: files.describe(name) for name in job.sources}}
        record["private"] = private_files(tables)
        if painter:
            with job.journal.stage("report", library="matplotlib"):
                write_report(store.Results(folder.out, record, tables), groupings, folder.draft, painter)
        return folder.publish(tables, record)


@contextmanager
def prepare(study: Study, device: str, scheduler: str | None, progress: bool) -> Iterator[tuple[Job, Sentiment]]:
    """Everything that can fail before the large files are read."""
    sources = study.sources()
    if not sources.keys() & {"follows", "posts"}:
        raise InputError(f"{study.file} has no [follows] or [posts] table, so there is nothing to analyse. Add one.")
    if "posts" in sources and not ("members" in sources and sources["members"].has("party")):
        raise InputError(f"{study.file}: [posts] needs a [members] table with the authors' party. Add one.")
    with connect(scheduler, device) as backend:
        job = Job(study, sources, backend, Journal(show=progress))
        job = replace(job, small=read_small_tables(job))
        scoring = Sentiment(job, device)
        job.journal.say(f"Device: {backend.name} ({backend.reason}).")
        if backend.cluster:
            job.journal.facts["cluster"] = {"workers": backend.cluster.devices, "threads": backend.cluster.threads}
            job.journal.say(f"Cluster: {len(backend.cluster.devices)} workers at {scheduler}.")
        yield job, scoring


def _analyse(job: Job, scoring: Sentiment, draft: Path) -> tuple[Tables, Groupings]:
    skipped = job.journal.skipped
    # Both inputs are read before either is analysed, so that a fault in one does not wait for sentiment.
    usage = posts.read_usage(job) if "posts" in job.sources else None
    tables: Tables = {}
    groupings = Groupings()
    if "follows" in job.sources:
        inputs = read_network(job)
        tables, groupings = network.study_network(job, inputs, scoring)
        write_sample(inputs.sample.graph, groupings.issues, draft)
    else:
        skipped["space"] = "the study has no [follows] table"
    if usage is None:
        skipped["hashtags"] = "the study has no [posts] table"
    else:
        from_posts = posts.study_posts(job, usage)
        checks = [part["validation"] for part in (tables, from_posts) if "validation" in part]
        if tables:
            checks.append(posts.against_network(from_posts["authors"], job.small["members"], tables["members"]))
        tables |= from_posts
        if checks := [check for check in checks if len(check)]:
            tables["validation"] = pd.concat(checks, ignore_index=True)
    if not (job.study.members and job.study.members.benchmark):
        skipped["benchmark"] = "the members have no outside score ([members], benchmark)"
    return tables, groupings


def _record(job: Job, requested: str) -> dict[str, Any]:
    backend, journal = job.backend, job.journal
    versions = {"polargpu": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    device = {"requested": requested, "chosen": backend.name, "reason": backend.reason}
    if backend.cuda:
        on_gpu = {"cupy": backend.xp, "cudf": backend.rapids("cudf"), "cuml": backend.rapids("cuml")}
        versions |= {name: module.__version__ for name, module in on_gpu.items() if module}
        device["gpu"] = gpu_name()
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions,
        "device": device,
        "settings": job.study.model_dump(mode="json"),
        "stages": journal.stages,
        **journal.facts,
        "notes": journal.notes,
        "skipped": journal.skipped,
    }
