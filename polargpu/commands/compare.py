"""`polargpu compare`: what changed between two finished runs."""

from collections.abc import Mapping
from pathlib import Path

from polargpu.errors import InputError
from polargpu.report.gallery import Gallery
from polargpu.report.page import write_report
from polargpu.report.painter import painting
from polargpu.results.store import Results, claim
from polargpu.runtime.device import choose
from polargpu.sections.accounts.section import USERS
from polargpu.sections.change.section import SECTION
from polargpu.sections.change.waves import compare_runs
from polargpu.sections.hashtags.tables import HASHTAGS
from polargpu.sections.space.stored import network_results
from polargpu.study.journal import Journal


def compare(
    before: Results | str | Path,
    after: Results | str | Path,
    *,
    out: str | Path,
    parties: Mapping[str, str] | None = None,
    device: str = "auto",
    report: bool = True,
) -> Results:
    """Places two runs in one space, by the members that they share, and writes what changed.

    Args:
        before: The first wave's run, or its folder.
        after: The second wave's.
        out: The folder for the comparison.
        parties: From a party's name in the first wave to that in the second, or to "" if it is not there.
        device: "auto", "cpu" or "cuda".
        report: False leaves out the page and the figure.

    >>> compare("results", "results", out="change", report=False).moves["moved"].sum().item()
    0
    """
    runs = [network_results(before), network_results(after)]
    if Path(out, USERS.file).exists() or Path(out, HASHTAGS.file).exists():
        raise InputError(f"{out} holds the results of a study, which this would replace. Choose another --out.")
    journal = Journal()
    frames = compare_runs(runs, parties or {}, choose(device), journal)
    tables = {table: frames[table.name] for table in SECTION.tables if table.name in frames}
    record = journal.record()
    record["settings"] = {"parties": runs[0].record["settings"]["parties"], "title": _title(runs)}
    record["waves"] = [
        {
            "created": run.record["created"],
            "inputs": run.record["inputs"],
            "users": len(run.users),
            "members": len(run.members),
        }
        for run in runs
    ]
    with claim(out) as folder:
        if report:
            with painting() as painter:
                results, gallery = folder.preview(tables, record), Gallery([SECTION], folder, painter)
                gallery.begin(results, {})
                write_report(results, gallery, folder.draft)
        return folder.publish(tables, record)


def _title(runs: list[Results]) -> str:
    before, after = (run.record["settings"].get("title") for run in runs)
    return f"From {before} to {after}" if before and after and before != after else "Change between two waves"
