"""`polargpu run`: a study from its files to its results."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import metadata
from pathlib import Path

import pandas as pd

from polargpu.errors import InputError
from polargpu.report.gallery import Gallery
from polargpu.report.page import write_report
from polargpu.report.painter import painting
from polargpu.results.record import Record
from polargpu.results.store import Results, claim
from polargpu.results.tables import Table
from polargpu.runtime.cluster import connect
from polargpu.runtime.device import gpu_name
from polargpu.runtime.threads import in_background
from polargpu.sections.base import Section
from polargpu.sections.registry import SECTIONS, load_study
from polargpu.study.inputs import InputFiles, sources_of
from polargpu.study.job import Job
from polargpu.study.journal import Journal
from polargpu.study.profiles import require_parties
from polargpu.study.reading import StudyInput
from polargpu.study.settings import Study

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "pyarrow", "scikit-learn", "torch", "transformers")
Tables = dict[Table, pd.DataFrame | None]


def run(
    study: StudyInput,
    *,
    out: str | Path,
    device: str = "auto",
    sentiment: str | None = None,
    scheduler: str | None = None,
    report: bool = True,
    progress: bool = False,
) -> Results:
    """Runs all that a study's inputs allow, and writes the results.

    Args:
        study: The study file, or a dict with its tables, whose paths then start from the working folder.
        out: The results folder.
        device: "auto", "cpu" or "cuda".
        sentiment: Which bios to score, in place of the study's scope: "auto", "needed", "all" or "none".
        scheduler: The address of a Dask cluster.
        report: False leaves out the page and the figures.
        progress: True shows the stages on stderr.

    >>> run("study.toml", out="results", report=False).members.shape[0]
    40
    """
    with prepared(load_study(study, scope=sentiment), device, scheduler, progress) as job, claim(out) as folder:
        folder.require_free([*expected_files(job), "run.json", *(["report.html"] if report else [])])
        with painting() if report else nullcontext() as painter:
            job.folder = folder
            job.files = InputFiles(job.sources, folder.cache)
            gallery = Gallery(sections_for(job), folder, painter) if painter else None
            tables = _analyse(job, gallery)
            record = _record(job) | {"inputs": {name: job.files.describe(name) for name in job.sources}}
            if gallery:
                with job.journal.stage("report", library="matplotlib"):
                    results = folder.preview(tables, record)
                    gallery.begin(results, job.groups)
                    folder.draft_tables(tables)  # while the painters draw
                    write_report(results, gallery, folder.draft)
        return folder.publish(tables, record)


def sections_for(job: Job) -> list[Section]:
    return [section for section in SECTIONS if job.sources.keys() >= set(section.needs)]


def expected_files(job: Job) -> list[str]:
    return [
        table.file for section in sections_for(job) for table in section.tables if table not in section.unwritten(job)
    ]


@contextmanager
def prepared(study: Study, device: str, scheduler: str | None, progress: bool) -> Iterator[Job]:
    """Does everything that can fail before the large files are read."""
    sources = sources_of(study)
    if not sources.keys() & {"follows", "debates", "posts"}:
        raise InputError(f"{study.file} has no [follows] or [posts] table, so there is nothing to analyse. Add one.")
    with connect(scheduler, device) as backend:
        job = Job(study, sources, device, backend, Journal(show=progress))
        for section in sections_for(job):
            section.prepare(job)
        require_parties(job)
        job.journal.say(f"Device: {backend.name} ({backend.reason}).")
        if backend.cluster:
            job.journal.say(f"Cluster: {len(backend.cluster.devices)} workers at {scheduler}.")
        yield job


def _analyse(job: Job, gallery: Gallery | None) -> Tables:
    sections = sections_for(job)
    tables: Tables = {}
    for section in sections:
        section.warm_up(job)
    for section in SECTIONS:
        if section in sections:
            if section.uses_model:
                for other in sections:
                    in_background(other.meanwhile, job)
            tables.update(section.analyse(job))
            if gallery and job.folder and (unfinished := sections[sections.index(section) + 1 :]):
                gallery.begin(job.folder.preview(tables, _record_so_far(job)), job.groups, unfinished)
        else:
            unused_tables = [kind.key for kind in section.settings if kind.key in job.sources]
            for name in filter(None, [section.skipped_as, *unused_tables]):
                job.journal.skipped[name] = _why_not(job, section)
    job.steps.clear()  # the graph and the bios make room for the report
    return tables


def _why_not(job: Job, section: Section) -> str:
    if section.needs[0] == "follows" and "debates" in job.sources:
        return "with undirected, reposts or by, the edges are measured as debates alone"
    return f"the study has no [{section.needs[0]}] table"


def _record_so_far(job: Job) -> Record:
    record = job.journal.record()
    record["settings"] = job.study.model_dump(mode="json")
    return record


def _record(job: Job) -> Record:
    backend = (job.backend.considered or [job.backend])[-1]
    record = _record_so_far(job)
    record["study"] = job.study.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    record["versions"] |= {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
    record["device"] = {"requested": job.device, "chosen": backend.name, "reason": backend.reason}
    if backend.cuda:
        loaded = {name: sys.modules.get(name) for name in ("cupy", "cudf", "cuml")}
        record["versions"] |= {name: module.__version__ for name, module in loaded.items() if module}
        record["device"]["gpu"] = gpu_name()
    if backend.cluster:
        record["cluster"] = {"workers": backend.cluster.devices, "threads": backend.cluster.threads}
    return record
