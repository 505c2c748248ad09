"""CSV, TSV and bare lists. Every cell is read as text."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from polargpu.core.spellings import text_buffers
from polargpu.errors import InputError
from polargpu.io.formats.pieces import line_end, pieces, with_fallback
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column, opened
from polargpu.runtime.threads import thread_stream

_DELIMITERS = ",;\t| "
_HEAD_BYTES = 1 << 17
_HEAD_LINES = 50
_PART_BYTES = 1 << 22
_LINES_IN_A_ROW = 200  # how far back a cut looks for the start of a quoted text
_ID_HEADINGS = ("follower_id", "id", "ids", "user_id", "followers", "screen_name", "username", "handle", "did")


def inspect(wanted: Wanted, path: Path) -> Layout:
    """The header is the first line that holds the most of the study's column names, whatever separates them."""
    with opened(path) as stream:
        head = stream.read(_HEAD_BYTES)
    text = codecs.getincrementaldecoder(wanted.encoding)().decode(head).removeprefix("\ufeff")
    lines = re.split(r"\r\n|\r|\n", text, maxsplit=_HEAD_LINES)
    tried: list[list[str]] = []

    def layout(header: list[str], columns: dict[str, int], delimiter: str, skipped: int) -> Layout:
        empty = len(head) < _HEAD_BYTES and not any(lines[skipped:])
        return Layout(path, "delimited", header, columns, delimiter, skipped, empty)

    candidates = []
    for number, line in enumerate(lines[:_HEAD_LINES]):
        line = line.removeprefix("# ")  # how SNAP and NumPy write a header
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in _DELIMITERS}
        for delimiter, header in sorted(splits.items(), key=lambda split: -len(split[1])):
            all_quoted = line == delimiter.join(f'"{cell}"' for cell in header)
            if delimiter == " " and not all_quoted and (wanted.name != "follows" or len(header) > 4):
                continue  # only edge lists and R's write.table use spaces
            row_names = _has_row_names(header, delimiter, all_quoted, lines[number + 1 : _HEAD_LINES][:1])
            header = ["", *header] if row_names else header
            found = find_columns(wanted, path, header)
            if wanted.per_member and not found and not any(lines[:number]):
                named = [i for name in _ID_HEADINGS for i, cell in enumerate(header) if cell.strip().lower() == name]
                found = {"source": named[0]} if named else {}
            if is_complete(wanted, found):
                escaped = all_quoted and len(header) > 1 and (row_names or delimiter == " ")
                candidates.append(replace(layout(header, found, delimiter, number + 1), escaped=escaped))
            tried.append(header)
    if candidates:  # a title may mention a column or two
        return max(candidates, key=lambda candidate: (len(candidate.columns), candidate.delimiter != " "))

    # No header: a member's list of followers, or an edge list whose first row holds numbers.
    first = next((n for n, line in enumerate(lines) if line.strip() and line[0] not in "#%"), len(lines))
    row = "".join(lines[first : first + 1])
    delimiter = next((mark for mark in _DELIMITERS if mark in row.strip()), ",")
    cells = row.split(delimiter)
    roles = [role for role in ("source", "target", "weight") if role in wanted.required]
    unnamed = {wanted.required.get("source"), wanted.required.get("target")} == {"follower", "target"}
    numeric = all(map(str.isdigit, cells[: 1 if any(lines[:first]) else 2]))
    bare = len(cells) == 1 if wanted.per_member else unnamed and numeric
    if wanted.name == "follows" and bare and len(roles) <= len(cells) <= 4:
        header = [f"number {index + 1}" for index in range(len(cells))]
        return layout(header, {role: index for index, role in enumerate(roles)}, delimiter, first)
    raise missing_column(wanted, path, tried)


def _has_row_names(header: list[str], delimiter: str, all_quoted: bool, below: list[str]) -> bool:
    """R's write.table starts each row with its name, and gives that no heading."""
    row = next(csv.reader(below, delimiter=delimiter, escapechar="\\"), [])
    if len(header) < 2 or len(row) != len(header) + 1 or not row[-1]:
        return False
    return below[0].startswith('"') if all_quoted else row[0] == "1" and not all(map(str.isdigit, header))


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    if layout.empty:
        return
    fast = _checked(wanted, layout, thread_stream(partial(_parse_piece, wanted, layout), _pieces(wanted, layout)))
    yield from with_fallback(fast, _checked(wanted, layout, _on_one_thread(wanted, layout)))


def _checked(wanted: Wanted, layout: Layout, parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    quotes_checked = False
    for table in parts:
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        if not quotes_checked and any(_may_hold_rows(chunk, layout) for chunk in chunks):
            if not _is_well_quoted(wanted, layout):
                _require_closed_quotes(wanted, layout)
            quotes_checked = True
        yield pa.table({role: table.column(index) for role, index in layout.columns.items()})


def _options(wanted: Wanted, layout: Layout, ragged: list[arrow_csv.InvalidRow], **reading: Any) -> tuple[Any, ...]:
    def on_ragged(row: arrow_csv.InvalidRow) -> str:  # takes the GIL, but whole rows never come here
        if not row.text.strip(f" \t{layout.delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(index) for index in range(len(layout.header))]
    return (
        # Without threads it knows the number of each row.
        arrow_csv.ReadOptions(use_threads=False, column_names=names, **reading),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            escape_char="\\" if layout.escaped else False,
            newlines_in_values=True,
            invalid_row_handler=on_ragged,
        ),
        # R writes a missing value as NA without quotes. In a survey that is a party, and among regions Namibia.
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["NA"],
            strings_can_be_null=wanted.name not in ("survey", "regions"),
            quoted_strings_can_be_null=False,
        ),
    )


def _pieces(wanted: Wanted, layout: Layout) -> Iterator[bytearray]:
    """Each ends in an added row of zeros. If the cut fell inside quotes, they swallow that row."""
    zeros = (layout.delimiter or ",").join("0" * len(layout.header))
    return pieces(wanted, layout, _PART_BYTES, _likely_row_end, f"{zeros}\n".encode())


def _likely_row_end(text: bytearray) -> int:
    """A late line break that follows an even number of quotes. Only a stray quote makes that a wrong guess."""
    end = last = line_end(text)
    if b'"' not in text:  # far quicker than counting
        return end
    quotes = np.count_nonzero(np.frombuffer(text, np.uint8)[:end] == ord('"'))
    for _ in range(_LINES_IN_A_ROW):
        if quotes % 2 == 0 or end <= 0:
            break
        end, later = line_end(text, end), end
        quotes -= text.count(b'"', end, later)
    return end if quotes % 2 == 0 and end > 0 else last


def _parse_piece(wanted: Wanted, layout: Layout, piece: bytearray) -> pa.Table:
    table = arrow_csv.read_csv(pa.BufferReader(piece), *_options(wanted, layout, [], block_size=len(piece)))
    if table.columns[-1][-1].as_py() != "0":
        raise ValueError("the piece ends inside quotes")
    return table[:-1]


def _on_one_thread(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    ragged: list[arrow_csv.InvalidRow] = []
    options = _options(
        wanted, layout, ragged, block_size=_PART_BYTES, skip_rows=layout.skipped_lines, encoding=wanted.encoding
    )
    try:
        with opened(layout.path) as stream, arrow_csv.open_csv(stream, *options) as reader:
            yield from map(pa.table, reader)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{layout.path}, row {ragged[0].number}: {ragged[0].actual_columns} fields where the header has "
            f"{len(layout.header)} ({ragged[0].text[:40]!r}). Mend the row; text that holds "
            f"{layout.delimiter!r} must be in double quotes."
        ) from None


def _may_hold_rows(column: pa.Array, layout: Layout) -> bool:
    """Whether a cell has line breaks, and separators enough to be several rows."""
    offsets, characters = text_buffers(column)
    places = offsets[0] + np.flatnonzero(characters[offsets[0] : offsets[-1]] == ord("\n"))
    if not len(places):
        return False
    column = column.take(np.unique(offsets.searchsorted(places, "right") - 1))
    breaks = pc.count_substring(pc.utf8_rtrim(column, "\r\n"), "\n").to_numpy()
    marks = pc.count_substring(column, layout.delimiter).to_numpy()
    return bool(((breaks > 0) & (marks >= len(layout.header) - 1)).any())


def _is_well_quoted(wanted: Wanted, layout: Layout) -> bool:
    """Whether the strict parser is sure to pass the file. It holds the GIL, and real bios would call for it."""
    ends = rf"{layout.delimiter}\r\n"
    cells = rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*)?[{ends}])*$'

    def passes(piece: bytearray) -> bool:
        columns = _parse_piece(wanted, layout, piece).columns
        longest = max(pc.max(pc.binary_length(column)).as_py() or 0 for column in columns)
        return longest < csv.field_size_limit() and pc.match_substring_regex(pa.scalar(piece), cells).as_py()

    with suppress(Exception):  # the strict parser then decides
        return all(thread_stream(passes, _pieces(wanted, layout)))
    return False


def _require_closed_quotes(wanted: Wanted, layout: Layout) -> None:
    """Arrow lets a stray quote swallow the rows after it. Python's slower, strict parser does not."""
    with opened(layout.path) as stream, io.TextIOWrapper(stream, wanted.encoding, newline="") as text:
        rows = csv.reader(islice(text, layout.skipped_lines, None), delimiter=layout.delimiter or ",", strict=True)
        while True:
            start = rows.line_num + 1
            try:
                next(rows)
            except StopIteration:
                return
            except csv.Error:
                if rows.line_num > start:
                    raise InputError(
                        f"{layout.path}, line {layout.skipped_lines + start}: a double quote opens a text that is "
                        "not closed, and would swallow the next rows. Remove it, or save the file with quoting."
                    ) from None
