"""The results folder. A run's files replace the earlier run's whole, or not at all."""

import html
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import filelock
import pandas as pd

import polargpu
from polargpu.errors import InputError, first_line
from polargpu.results.cache import Cache
from polargpu.results.record import Record
from polargpu.results.tables import Table, read_table, write_table

FORMAT = 2
_WORK = ".polargpu"
_GITIGNORE_TITLE = "# Inferred politics of private people: do not publish."


@dataclass(frozen=True)
class Results:
    """A finished run. Each table is also an attribute: `results.directions`, `results.users`."""

    folder: Path
    record: Record  # run.json
    tables: Mapping[str, pd.DataFrame]

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"This run has no table {name!r}. It has {', '.join(tables)}.")
        return tables[name]

    @property
    def is_from_earlier_version(self) -> bool:
        """Stored before reports had a title. Such results open, but cannot be shared or drawn again."""
        return "title" not in self.record["settings"]

    def __reduce__(self) -> tuple[Any, ...]:
        return _results, (self.folder, dict(self.record), dict(self.tables))  # pickle refuses a read-only mapping

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r}, tables={list(self.tables)})"

    def _repr_html_(self) -> str:
        """What a notebook shows: the findings and the tables' names, and no one's row."""
        sizes = ", ".join(f"{name} ({len(table):,} rows)" for name, table in self.tables.items())
        text = html.escape(f"{polargpu.summary(self)}\n\nTables: {sizes}")
        return f'<pre style="white-space: pre-wrap">{text}</pre>'


def _results(folder: Path, record: Record, tables: Mapping[str, pd.DataFrame]) -> Results:
    return Results(folder, record, MappingProxyType(dict(tables)))


class Folder:
    """A results folder that this process has locked. Files are drafted aside, then published."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.cache = Cache(out / _WORK / "cache")
        self.draft, self._ready = out / _WORK / "draft", out / _WORK / "ready"
        self._drafted: set[Table] = set()

    def require_free(self, names: list[str]) -> None:
        """Refuses to overwrite a file that no run wrote."""
        ours = _files_of(self.out / "run.json")
        for name in names:
            path = self.out / name
            blocked = os.path.lexists(path) or (path.parent.exists() and not path.parent.is_dir())
            if blocked and name not in ours:
                raise InputError(
                    f"{path} is in the way, and is not part of an earlier run's results. "
                    "Move it, or choose another --out."
                )

    def preview(self, tables: Mapping[Table, pd.DataFrame | None], record: Record) -> Results:
        """The results before they are published, for their report."""
        return _results(self.out, record, {table.name: frame for table, frame in tables.items() if frame is not None})

    def draft_tables(self, tables: Mapping[Table, pd.DataFrame | None]) -> None:
        """Writes them ahead of `publish`, as far as the disk. A table without a frame is in the draft already."""
        (self.draft / "tables").mkdir(parents=True, exist_ok=True)
        for table, frame in tables.items():
            if table not in self._drafted:
                if frame is not None:
                    write_table(frame, self.draft / table.file)
                _flush(self.draft / table.file)
                self._drafted.add(table)

    def publish(self, tables: Mapping[Table, pd.DataFrame | None], record: Record) -> Results:
        """Writes the tables and run.json, and puts them in place with whatever else the draft holds."""
        self.draft_tables(tables)
        frames = {}
        described = {}
        for table, frame in tables.items():
            if frame is not None:
                frames[table.name] = frame
                columns = frame.dtypes.astype(str).to_dict()
                described[table.name] = {"file": table.file, "rows": len(frame), "columns": columns}
        private = [table.file for table in tables if table.private and table.private.applies(frames)]
        files = sorted(path.relative_to(self.draft).as_posix() for path in self.draft.rglob("*") if path.is_file())
        self.require_free([*files, "run.json"])
        whole = {"format_version": FORMAT, **record, "private": private, "tables": described, "files": files}
        text = json.dumps(whole, indent=2)
        (self.draft / "run.json").write_text(text + "\n", "utf-8")
        for file in [*files, "run.json"]:
            _flush(self.draft / file)
        self.cache.finish()
        # From this rename on, the run counts as done: `load` reads it, and the next run finishes the move.
        self.draft.rename(self._ready)
        self.finish_move()
        return _results(self.out, json.loads(text), frames)

    def finish_move(self) -> None:
        if files := _files_of(self._ready / "run.json"):
            self._hide(_read_record(self._ready / "run.json").get("private", []))
            for name in set(_files_of(self.out / "run.json")) - set(files):
                (self.out / name).unlink(missing_ok=True)
            for name in files:
                if (self._ready / name).exists():
                    (self.out / name).parent.mkdir(exist_ok=True)
                    (self._ready / name).replace(self.out / name)
        shutil.rmtree(self._ready, ignore_errors=True)

    def _hide(self, private: list[str]) -> None:
        """Tells git to ignore these files. Lines are only ever added, and never to the user's own list in `out`."""
        path = self.out / ".gitignore"
        if path.exists() and not path.read_bytes().startswith(_GITIGNORE_TITLE.encode()):
            path = self.out / "tables" / ".gitignore"
        path.parent.mkdir(exist_ok=True)
        text = path.read_bytes() if path.exists() else b""
        wanted = [line.encode() for line in (_GITIGNORE_TITLE, f"{_WORK}/", *(Path(name).name for name in private))]
        if missing := [line for line in wanted if line not in text.splitlines()]:
            with path.open("ab") as file:
                file.write((b"\n" if text and not text.endswith(b"\n") else b"") + b"\n".join(missing) + b"\n")


@contextmanager
def claim(out: str | Path) -> Iterator[Folder]:
    folder = Folder(Path(out))
    lock = filelock.FileLock(folder.out / _WORK / "lock", blocking=False)
    try:
        (folder.out / _WORK).mkdir(parents=True, exist_ok=True)
        (folder.out / _WORK / ".gitignore").write_text("*\n", "utf-8")
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"{out} cannot hold results: {error.strerror}. Choose another --out.") from None
    try:
        folder.finish_move()
        shutil.rmtree(folder.draft, ignore_errors=True)
        yield folder
    finally:
        with suppress(OSError):  # the run has failed already
            folder.cache.finish()
        shutil.rmtree(folder.draft, ignore_errors=True)
        lock.release()


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _files_of(record: Path) -> list[str]:
    """The files of the run that `record` describes, itself last. None, where it is not such a record."""
    try:
        names = _read_record(record)["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [name for name in names if re.fullmatch(r"(\w+/)?\w[\w.-]*", name)] + ["run.json"]


def _read_record(path: Path) -> Record:
    record = json.loads(path.read_text("utf-8"))
    if record["format_version"] > FORMAT:
        raise InputError(f"{path} was written by a newer polargpu, in format {record['format_version']}. Upgrade.")
    return record


def current_file(out: Path, name: str) -> Path:
    """Where a file of the last finished run is, even if that run was killed while moving them."""
    unmoved = out / _WORK / "ready" / name
    return unmoved if unmoved.exists() else out / name


def load(out: str | Path) -> Results:
    """Reopens the results that `run` or `compare` wrote.

    Args:
        out: Their folder.

    >>> load("results").chance["axis"].tolist()
    ['dim1', 'dim2', 'dim3']
    """
    out = Path(out)
    path = current_file(out, "run.json")
    if not path.is_file():
        raise InputError(f"{out} holds no results: it has no run.json. Name the --out folder of a run.")
    try:
        record = _read_record(path)
        tables = {}
        for name, described in record["tables"].items():
            path = current_file(out, described["file"])
            tables[name] = read_table(path, described["columns"])
            if len(tables[name]) != described["rows"]:
                raise ValueError(f"it has {len(tables[name]):,} rows where the run wrote {described['rows']:,}")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged: {first_line(error)}. Run the study again.") from None
    return _results(out, record, tables)
