"""The files that a study names."""

import glob
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from polargpu.errors import InputError
from polargpu.io.folders import folder_source
from polargpu.io.profiles import SCALE
from polargpu.io.tables import Source
from polargpu.runtime.fingerprints import file_digest
from polargpu.runtime.threads import in_background, thread_map
from polargpu.study.settings import InputTable, Study


def sources_of(study: Study) -> dict[str, Source]:
    """The input tables by name. Their files exist and have the columns that they need."""
    tables = [table for _, table in study if isinstance(table, InputTable)]
    sources = {table.key: source_of(table, study.file.parent, study.file) for table in tables}
    for source in sources.values():
        _ = source.layouts
    return sources


def source_of(table: InputTable, folder: Path, where: object) -> Source:
    name = table.key
    pattern = Path(table.path).expanduser()
    path = folder / pattern
    matches = glob.glob(str(pattern), root_dir=folder, recursive=True)
    paths = [path] if path.is_file() else [folder / match for match in sorted(matches)]
    is_folder = path.is_dir()
    if is_folder:
        paths = [file for file in sorted(path.iterdir()) if not file.name.startswith(".") and file.name != "_SUCCESS"]
    if not (paths := [path for path in paths if path.is_file()]):
        raise InputError(f"{where}, [{name}]: no file matches {path}. Mend path, or remove the table.")
    columns = {
        role: column for role, column in table if role not in InputTable.model_fields and isinstance(column, str)
    }
    scales = {SCALE + scale: scale for scale in getattr(table, "scales", ())}
    columns = columns | scales
    needed = {*table.essential, *table.model_fields_set, *scales}
    source = Source(
        name,
        tuple(paths),
        required={role: column for role, column in columns.items() if role in needed},
        optional={role: column for role, column in columns.items() if role not in needed},
        encoding=table.encoding,
        decimal=table.decimal,
    )
    return folder_source(source) if is_folder and name == "follows" else source


class InputFiles:
    """Hashes the input files in the background."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources
        self._stamps = {path: _stamp(path) for source in sources.values() for path in source.paths}
        self._digests: Future[list[str]] = in_background(thread_map, file_digest, self._stamps)

    def describe(self, name: str) -> list[dict[str, Any]]:
        digests = dict(zip(self._stamps, self._digests.result(), strict=True))
        paths = self._sources[name].paths if name in self._sources else ()
        return [{"file": path.name, "bytes": self._stamps[path][0], "sha256": digests[path]} for path in paths]

    def require_unchanged(self, *names: str) -> None:
        """What was hashed must be what was read."""
        for path in (path for name in names if name in self._sources for path in self._sources[name].paths):
            if _stamp(path) != self._stamps[path]:
                raise InputError(f"{path} changed while it was being read. Run again once it is complete.")


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
