"""`polargpu share`: all of a run that is safe to publish, in one file."""

import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import tomli_w

from polargpu.analysis.terms import MIN_USERS
from polargpu.errors import InputError
from polargpu.results.new_file import new_file
from polargpu.results.store import Results, current_file, load
from polargpu.results.tables import write_csv
from polargpu.sections.registry import SECTIONS
from polargpu.sections.space.evidence import shareable

_README = """{title}

Open report.html. figures/ has each figure for print, with its data, and tables/ the results.
In Python, polargpu.load() opens this folder.

Left out, as they could tell of private people: {left_out}.
"""
_TO_REPEAT = """
To repeat the run, install the versions in requirements.txt (it used Python {python}), put the input files where
study.toml names them, and run: polargpu run study.toml
The input files are not in this bundle. run.json has their SHA-256, under "inputs".
"""


def share(results: Results | str | Path, *, out: str | Path) -> list[str]:
    """Bundles the report, figures and public tables with the settings and versions, and gives the files' names.

    Args:
        results: From `run` or `compare`, or their folder. The files are taken as they are on disk.
        out: A new .zip file.

    >>> "tables/users.parquet" in share("results", out="bundle.zip")
    False
    """
    results = load(results.folder if isinstance(results, Results) else results)
    if Path(out).suffix.lower() != ".zip":
        raise InputError(f"{out} must end in .zip.")
    if results.is_from_earlier_version:
        raise InputError(f"{results.folder} is from an earlier polargpu, and may place private people. Run it again.")
    record = _without_private_settings(results)
    files = dict(_results_files(results, record))
    left_out = [*results.record["private"], f"rows on fewer than {MIN_USERS} users", "any anchor accounts"]
    readme = _README.format(title=record["settings"].get("title") or "Results", left_out="; ".join(left_out))
    if "study" in record:
        readme += _TO_REPEAT.format(python=record["versions"]["python"])
    record |= {"files": list(files), "private": []}
    files["run.json"] = json.dumps(record, indent=2).encode()
    files["README.txt"] = readme.encode()
    versions = {name: version for name, version in record["versions"].items() if name != "python"}
    files["requirements.txt"] = "".join(map(_requirement, versions.items())).encode()
    if "study" in record:
        files["study.toml"] = tomli_w.dumps(record["study"]).encode()
    with new_file(out) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return list(files)


def _requirement(library: tuple[str, str]) -> str:
    name, version = library
    by_hand = name in ("polargpu", "cupy", "cudf", "cuml")  # no index has them under these names
    return f"# and {name} {version}\n" if by_hand else f"{name}=={version.partition('+')[0]}\n"


def _results_files(results: Results, record: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Only what the run wrote and a section vouches for. Brings the record's tables into line."""
    record["tables"] = {}
    for table in (table for section in SECTIONS for table in section.tables):
        if table.name in results.tables and not (table.private and table.private.applies(results.tables)):
            frame = results.tables[table.name]
            frame = shareable(frame) if table.has_small_groups else frame
            record["tables"][table.name] = results.record["tables"][table.name] | {"rows": len(frame)}
            content = io.BytesIO()
            write_csv(frame, content)
            yield table.file, content.getvalue()
    for name in results.record["files"]:
        if name == "report.html" or PurePath(name).parent == PurePath("figures"):
            path = current_file(results.folder, name)
            if not path.is_file():
                raise InputError(f"{path} is missing. Run the study again.")
            yield name, path.read_bytes()


def _without_private_settings(results: Results) -> dict[str, Any]:
    """A copy of the record without the accounts that settings name, or the folders of this machine."""
    record = json.loads(json.dumps(results.record))
    hidden = {kind.key: kind.private_keys for section in SECTIONS for kind in section.settings}
    for settings in (record["settings"], record.get("study", {})):
        for name, table in settings.items():
            if not isinstance(table, dict):
                continue
            for key in hidden.get(name, ()):
                table.pop(key, None)
            for key in table.keys() & {"path", "model"}:
                table[key] = _without_folders(table[key])
    for facts in record.values():
        if isinstance(facts, dict) and "model" in facts:
            facts["model"] = _without_folders(facts["model"])
    return record


def _without_folders(path: Any) -> Any:
    is_outside = isinstance(path, str) and (PurePath(path).is_absolute() or path.startswith(("~", "..")))
    return PurePath(path).name if is_outside else path
