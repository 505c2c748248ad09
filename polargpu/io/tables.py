"""Reads the wanted columns of a study's files, whatever their format."""

import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.limits import LIMITS, require_at_most
from polargpu.errors import InputError, first_line
from polargpu.io.filters import RowFilter
from polargpu.io.layout import FACT, Layout, Wanted, opened, plain, plain_name, refuse_float_ids

_UNREADABLE = (
    *(OSError, EOFError, UnicodeError, RecursionError, csv.Error, lzma.LZMAError, zipfile.BadZipFile, zlib.error),
    *(pa.ArrowInvalid, pa.ArrowNotImplementedError),
)
_FRAME_SUFFIXES = (".dta", ".sav", ".zsav", ".sas7bdat", ".rds", ".feather", ".arrow", ".graphml", ".gexf")
_ENDINGS = r"(?i)([_-]followers)?(\.(txt|csv|tsv|jsonl?|ndjson|parquet|xlsx|ids))?$"


@dataclass(frozen=True)
class Source(Wanted):
    @cached_property
    def layouts(self) -> list[Layout]:
        """Reads the headers only, so it finds a missing column at once."""
        layouts = sorted(map(self._inspect, self.paths), key=lambda layout: layout.empty)
        for layout in layouts:
            odd = {role for role in set(layout.columns) ^ set(layouts[0].columns) if not role.startswith(FACT)}
            if odd and not layout.empty:
                raise InputError(
                    f"{layout.path} and {layouts[0].path} differ: only one has the column "
                    f"{self.optional.get(min(odd), min(odd))!r}. Give all files of [{self.name}] the same columns."
                )
        return layouts

    def _inspect(self, path: Path) -> Layout:
        suffix = plain_name(path).suffix.lower()
        if suffix == ".tags" and self.name == "posts":
            return Layout(path, "tags", ["handle", "tags"], {"author": 0, "text": 1})
        with explained(self, path):
            with opened(path) as stream:
                start = stream.read(64)
            kind = "delimited"
            if start.startswith(b"PAR1"):
                kind = "parquet"
            elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
                kind = "sheets"
            elif suffix in (".json", ".jsonl", ".ndjson") or re.match(rb'\s*(\[\s*)?{\s*"', start):
                kind = "records"
            elif suffix in _FRAME_SUFFIXES:
                kind = "frames"
            elif b"\0" in start and self.encoding == "utf-8" and suffix not in (".csv", ".tsv", ".txt"):
                raise InputError(
                    f"{path} is in no format that polargpu reads. Save it as CSV, Parquet, JSON or xlsx, or as one "
                    f"of {', '.join(_FRAME_SUFFIXES)}."
                )
            required = {role: name for role, name in self.required.items() if role != "target" or not self.per_member}
            try:
                return _format(kind).inspect(replace(self, required=required), path)
            except InputError:
                if kind == "delimited" and (matrix := _format("matrix").inspect(self, path)):
                    return matrix
                raise

    def has(self, role: str) -> bool:
        return role in self.layouts[0].columns

    @property
    def where(self) -> str:
        """The files, for a message."""
        return str(self.paths[0]) + (f" (and {len(self.paths) - 1} more)" if len(self.paths) > 1 else "")


def _format(kind: str) -> Any:
    return import_module(f"polargpu.io.formats.{kind}")


@dataclass(frozen=True)
class Rows:
    """Some or all rows of a table, with its columns by role: text, or Parquet's own types."""

    source: Source
    columns: dict[str, pa.ChunkedArray]
    spans: Sequence[tuple[Layout, range | np.ndarray]]  # which data rows of which files these are

    def text(self, role: str) -> pa.ChunkedArray:
        return self.columns[role].cast(pa.large_string()).fill_null("")

    def only(self, *roles: str) -> "Rows":
        return Rows(self.source, {role: self.columns[role] for role in roles if role in self.columns}, self.spans)

    def slice(self, start: int, count: int) -> "Rows":
        """Part of the rows of one file."""
        ((layout, span),) = self.spans
        columns = {role: column.slice(start, count) for role, column in self.columns.items()}
        return Rows(self.source, columns, [(layout, span[start : start + count])])

    def place(self, row: int, role: str) -> str:
        """The file, row and column of a cell, for a message."""
        for layout, span in self.spans:
            if row < len(span):
                return f"{layout.path}, data row {span[row] + 1}, column {layout.names.get(role, role)!r}"
            row -= len(span)
        raise IndexError(row)


def stream(source: Source) -> Iterator[Rows]:
    """The table in parts of a few megabytes. There is always at least one."""
    total = 0
    row_filter = RowFilter(source)
    for layout in source.layouts:
        done = 0
        with explained(source, layout.path):
            for table in _format(layout.kind).read(source, layout):
                span: range | np.ndarray = range(done, done + len(table))
                done += len(table)
                total += len(table)
                require_at_most("edges" if source.name == "follows" else "rows", total, source.where)
                if source.filters:
                    kept = row_filter.rows(table)
                    if not len(kept):
                        continue
                    span = span[0] + kept
                    table = table.drop_columns(list(source.filters)).take(kept)
                columns = dict(zip(table.column_names, table.columns, strict=True))
                if source.per_member:
                    member = re.sub(_ENDINGS, "", plain_name(layout.path).name, count=1)
                    columns["target"] = pa.chunked_array([pa.repeat(member, len(table))])
                yield _short_enough(Rows(source, columns, [(layout, span)]))
    row_filter.require_matches(source.where)
    if not total:
        roles = [*source.layouts[0].columns, *source.required]
        yield Rows(source, dict.fromkeys(roles, pa.chunked_array([[]], pa.string())), [])


def _short_enough(rows: Rows) -> Rows:
    what = "characters in one text"
    for role, column in rows.columns.items():
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        if is_text and (pc.max(pc.binary_length(column)).as_py() or 0) > LIMITS[what]:
            lengths = pc.utf8_length(column).fill_null(0).to_numpy()
            place = rows.place(int(lengths.argmax()), role)
            require_at_most(what, lengths.max(), place, "Shorten it, or look for a stray double quote")
    return rows


def join(parts: Iterable[Rows]) -> Rows:
    parts = list(parts)
    columns = {}
    parts = [part for part in parts if part.spans] or parts
    for role in parts[0].columns:
        pieces = [part.columns[role] for part in parts]
        if len({piece.type for piece in pieces}) > 1:
            pieces = [piece.cast(pa.large_string()) for piece in pieces]
        columns[role] = pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks], pieces[0].type)
    return Rows(parts[0].source, columns, [span for part in parts for span in part.spans])


def read(source: Source) -> Rows:
    return join(stream(source))


def from_frame(name: str, frame: pd.DataFrame) -> Rows:
    """A caller's frame, whose columns are named by role, as if it had been read from a file called `name`."""
    columns = {}
    for role, column in frame.items():
        try:
            values = pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # objects of several types
            values = pa.array(column.astype("str"))
        chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
        columns[role] = pa.chunked_array(list(map(plain, chunks or [pa.array([], values.type)])))
        refuse_float_ids(name, role, role, columns[role].type)
    layout = Layout(Path(name), "frame", list(columns), {role: index for index, role in enumerate(columns)})
    source = Source(name, (layout.path,), {})
    vars(source)["layouts"] = [layout]
    return _short_enough(Rows(source, columns, [(layout, range(len(frame)))]))


@contextmanager
def explained(source: Source, path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not {source.encoding} text. Save it in UTF-8, or set "
                f'encoding in [{source.name}], such as "cp1252" or "utf-16".'
            ) from None
        raise InputError(f"{path} cannot be read: {first_line(error)}. Check that the file is whole.") from None
