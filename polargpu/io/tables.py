"""Reads the wanted columns of CSV and Parquet files. Nothing in a CSV is read as anything but text."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet

from polargpu.errors import InputError, first_line

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 50
_CSV_BYTES = 1 << 23
_PARQUET_ROWS = 1 << 16
_ID_ROLES = ("id", "source", "target", "author")


@dataclass(frozen=True)
class Layout:
    """Where one file keeps each wanted column."""

    path: Path
    header: list[str]
    columns: dict[str, int]  # by role
    delimiter: str | None = None  # None for Parquet
    header_line: int = 0
    empty: bool = False


@dataclass(frozen=True)
class Source:
    """One table of a study: its files, and the column name for each role."""

    name: str
    paths: tuple[Path, ...]
    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    decimal: str | None = None

    @cached_property
    def layouts(self) -> list[Layout]:
        """Reads the headers only, so it finds a missing column at once."""
        layouts = []
        for path in self.paths:
            with explained(self, path):
                if path.suffix == ".tags" and self.name == "posts":
                    layouts.append(Layout(path, ["handle", "tags"], {"author": 0, "text": 1}))
                    continue
                with path.open("rb") as file:
                    is_parquet = file.read(4) == b"PAR1"
                layouts.append(_parquet_layout(self, path) if is_parquet else _delimited_layout(self, path))
            if odd := set(layouts[-1].columns) ^ set(layouts[0].columns):
                raise InputError(
                    f"{path} and {self.paths[0]} differ: only one has the column "
                    f"{self.optional[min(odd)]!r}. Give all files of [{self.name}] the same columns."
                )
        return layouts

    def has(self, role: str) -> bool:
        return role in self.layouts[0].columns

    @property
    def where(self) -> str:
        """The files, for a message."""
        return str(self.paths[0]) + (f" (and {len(self.paths) - 1} more)" if len(self.paths) > 1 else "")


@dataclass(frozen=True)
class Rows:
    """Some or all rows of a table, with its columns by role: text, or Parquet's own types."""

    source: Source
    columns: dict[str, pa.ChunkedArray]
    spans: list[tuple[Layout, range]]  # which data rows of which files these are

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
                return f"{layout.path}, data row {span[row] + 1}, column {layout.header[layout.columns[role]]!r}"
            row -= len(span)
        raise IndexError(row)


def stream(source: Source) -> Iterator[Rows]:
    """The table in parts of a few megabytes. There is always at least one."""
    for layout in source.layouts:
        done = 0
        with explained(source, layout.path):
            for table in _read_delimited(source, layout) if layout.delimiter else _read_parquet(layout):
                columns = dict(zip(table.column_names, table.columns, strict=True))
                yield Rows(source, columns, [(layout, range(done, done + len(table)))])
                done += len(table)
        if not done:
            yield Rows(source, dict.fromkeys(layout.columns, pa.chunked_array([[]], pa.string())), [])


def join(parts: Iterable[Rows]) -> Rows:
    parts, columns = list(parts), {}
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
        _refuse_float_ids(name, role, role, columns[role].type)
    layout = Layout(Path(name), list(columns), {role: index for index, role in enumerate(columns)})
    source = Source(name, (layout.path,), {})
    vars(source)["layouts"] = [layout]
    return Rows(source, columns, [(layout, range(len(frame)))])


def _refuse_float_ids(where: object, role: str, name: str, kind: pa.DataType) -> None:
    if role in _ID_ROLES and pa.types.is_floating(kind.value_type if pa.types.is_dictionary(kind) else kind):
        raise InputError(
            f"{where}, column {name!r}: ids are stored as floating-point numbers, "
            "which lose the digits of long ids. Export them again as text."
        )


@contextmanager
def explained(source: Source, path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, csv.Error, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not {source.encoding} text. Save it as CSV in UTF-8 or as Parquet, or set "
                f'encoding in [{source.name}], such as "cp1252" or "utf-16".'
            ) from None
        raise InputError(
            f"{path} cannot be read: {first_line(error)}. Check that it is a whole CSV or Parquet file."
        ) from None


def _find_columns(source: Source, path: Path, header: list[str]) -> dict[str, int]:
    def fold(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name).strip().casefold()

    found = {}
    for role, name in {**source.required, **source.optional}.items():
        matches = [i for i, cell in enumerate(header) if cell == name]
        matches = matches or [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
        if len(matches) > 1:
            raise InputError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
        if matches:
            found[role] = matches[0]
    return found


def _missing_column(source: Source, path: Path, header: list[str], found: dict[str, int]) -> InputError:
    role = next(role for role in source.required if role not in found)
    seen = ", ".join(repr(cell[:40]) for cell in header[:30]) or "none"
    return InputError(
        f"{path} has no column {source.required[role]!r}; its columns are {seen}. "
        f"Set {role} in [{source.name}] to the right name."
    )


def _parquet_layout(source: Source, path: Path) -> Layout:
    schema = parquet.read_schema(path)
    found = _find_columns(source, path, schema.names)
    if not found.keys() >= source.required.keys():
        raise _missing_column(source, path, schema.names, found)
    for role, index in found.items():
        _refuse_float_ids(path, role, schema.names[index], schema.types[index])
    return Layout(path, schema.names, found)


def _delimited_layout(source: Source, path: Path) -> Layout:
    """The header is the first line that holds the study's column names, whatever separates them."""
    with pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES)
    text = codecs.getincrementaldecoder(source.encoding)().decode(head).removeprefix("\ufeff")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=_HEAD_LINES)
    nearest: tuple[dict[str, int], list[str]] = {}, []
    for number, line in enumerate(lines[:_HEAD_LINES]):
        layouts = []
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            found = _find_columns(source, path, header)
            if found.keys() >= source.required.keys():
                empty = len(head) < _HEAD_BYTES and not any(lines[number + 1 :])
                layouts.append(Layout(path, header, found, delimiter, number, empty))
            if len(found) > len(nearest[0]) or (not nearest[0] and len(nearest[1]) < min(2, len(header))):
                nearest = found, header
        if layouts:
            return max(layouts, key=lambda layout: len(layout.header))
    raise _missing_column(source, path, nearest[1], nearest[0])


def _read_parquet(layout: Layout) -> Iterator[pa.Table]:
    names = {role: layout.header[index] for role, index in layout.columns.items()}
    with parquet.ParquetFile(layout.path, pre_buffer=False) as file:
        for batch in file.iter_batches(_PARQUET_ROWS, columns=list(set(names.values()))):
            yield pa.table({role: plain(batch[name]) for role, name in names.items()})


def plain(column: pa.Array) -> pa.Array:
    """Numbers and times as they are, and anything else as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)
    return column if native or pa.types.is_string(kind) else column.cast(pa.large_string())


def _read_delimited(source: Source, layout: Layout) -> Iterator[pa.Table]:
    if layout.empty:
        return
    names = [str(index) for index in range(len(layout.header))]
    wanted = {role: names[index] for role, index in layout.columns.items()}
    ragged = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{layout.delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with arrow_csv.open_csv(
            layout.path,
            arrow_csv.ReadOptions(
                use_threads=False,  # which also lets it number the rows
                block_size=_CSV_BYTES,
                skip_rows=layout.header_line + 1,
                column_names=names,
                encoding=source.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                # Allowing for line breaks costs a second pass, and ids and weights hold none.
                newlines_in_values=not (source.name == "follows" and len(wanted) == len(names)),
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=sorted(set(wanted.values()))
            ),
        ) as reader:
            for batch in reader:
                yield pa.table({role: batch[name] for role, name in wanted.items()})
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{layout.path}, row {ragged[0].number}: {ragged[0].actual_columns} fields where the header has "
            f"{len(names)} ({ragged[0].text[:40]!r}). Mend the row; text that holds "
            f"{layout.delimiter!r} must be in double quotes."
        ) from None


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index
