"""The files that a study names."""

import glob
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from polargpu.errors import InputError
from polargpu.io.debates import with_repost_columns
from polargpu.io.exports.posts import FACT_COLUMNS
from polargpu.io.folders import folder_source
from polargpu.io.layout import COLUMN, FACT, SCALE, WHERE
from polargpu.io.tables import Source
from polargpu.results.cache import Cache
from polargpu.runtime.fingerprints import file_digest
from polargpu.runtime.threads import in_background, thread_map
from polargpu.study.settings import InputTable, Study

_CLOCK_TICK_NS = 2e9  # on the coarsest file systems; a second edit within one would leave the same stamp


def sources_of(study: Study) -> dict[str, Source]:
    """The input tables by name. Their files exist and have the columns that they need."""
    tables = [table for _, table in study if isinstance(table, InputTable)]
    sources = {table.key: source_of(table, study.file.parent, study.file) for table in tables}
    if further := {COLUMN + name: name for name in study.user_columns}:
        if "users" not in sources:
            raise InputError(f"{study.file}: the column {study.user_columns[0]!r} needs a [users] table. Add one.")
        sources["users"] = replace(sources["users"], required={**sources["users"].required, **further})
    if study.follows and study.follows.only_debates:
        edges = sources.pop("follows")
        named = study.follows.model_dump(include=study.follows.model_fields_set & {"source", "target"})
        sources["debates"] = with_repost_columns(edges, named) if study.follows.reposts else edges
    for source in sources.values():
        _ = source.layouts
    if "follows" in sources and "members" not in sources and sources["follows"].layouts[0].undirected:
        raise InputError(
            f"{sources['follows'].where} holds an undirected graph. Set undirected = true in [follows], or list the "
            "followed accounts in [members]."
        )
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
    filtered = {WHERE + column: column for column in table.where}
    facts = {FACT + column: column for column in FACT_COLUMNS if name == "posts"}
    columns = columns | scales | filtered | facts
    needed = {*table.essential, *table.model_fields_set, *scales, *filtered}
    source = Source(
        name,
        tuple(paths),
        required={role: column for role, column in columns.items() if role in needed},
        optional={role: column for role, column in columns.items() if role not in needed},
        encoding=table.encoding,
        decimal=table.decimal,
        filters={role: table.where[column] for role, column in filtered.items()},
    )
    return folder_source(source) if is_folder and name == "follows" else source


class _Stamp(NamedTuple):
    size: int
    modified: int
    changed: int  # no program can set this back, and an edit moves it
    inode: int


class InputFiles:
    """Hashes the input files in the background, but for those that have not been touched since the last run did."""

    def __init__(self, sources: dict[str, Source], cache: Cache) -> None:
        self._sources = sources
        self._stamps = {path: _stamp(path) for source in sources.values() for path in source.paths}
        self._cache = cache
        self._started = time.time_ns()
        self._hashing = in_background(self._hash, cache.get("digests", "files") or {})

    @cached_property
    def _digests(self) -> dict[Path, str]:
        digests = self._hashing.result()
        at_rest = [
            path
            for path, stamp in self._stamps.items()
            if max(stamp.modified, stamp.changed) < self._started - _CLOCK_TICK_NS
        ]
        self._cache.put("digests", "files", {self._mark(path): digests[path] for path in at_rest})
        return digests

    def _hash(self, known: dict[tuple[Any, ...], str]) -> dict[Path, str]:
        digests = thread_map(lambda path: known.get(self._mark(path)) or file_digest(path), self._stamps)
        return dict(zip(self._stamps, digests, strict=True))

    def _mark(self, path: Path) -> tuple[Any, ...]:
        return str(path.resolve()), *self._stamps[path]

    def describe(self, name: str) -> list[dict[str, Any]]:
        digests = self._digests
        paths = self._sources[name].paths if name in self._sources else ()
        return [{"file": path.name, "bytes": self._stamps[path].size, "sha256": digests[path]} for path in paths]

    def require_unchanged(self, *names: str) -> None:
        """What was hashed must be what was read."""
        for path in (path for name in names if name in self._sources for path in self._sources[name].paths):
            if _stamp(path)[:2] != self._stamps[path][:2]:
                raise InputError(f"{path} changed while it was being read. Run again once it is complete.")


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    return _Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
