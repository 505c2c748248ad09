"""CSV, TSV and bare lists. Every cell is read as text."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from polargpu.errors import InputError
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column, opened

_DELIMITERS = ",;\t| "
_HEAD_BYTES = 1 << 17
_HEAD_LINES = 50
_PART_BYTES = 1 << 22
_ID_HEADINGS = ("id", "ids", "user_id", "follower_id", "followers", "screen_name", "username", "handle", "did")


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
            if delimiter == " " and (wanted.name != "follows" or len(header) > 4):  # only edge lists use spaces
                continue
            found = find_columns(wanted, path, header)
            if wanted.per_member and not found and not any(lines[:number]):
                named = [i for name in _ID_HEADINGS for i, cell in enumerate(header) if cell.strip().lower() == name]
                found = {"source": named[0]} if named else {}
            if is_complete(wanted, found):
                candidates.append(layout(header, found, delimiter, number + 1))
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


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    if layout.empty:
        return
    names = [str(index) for index in range(len(layout.header))]
    ragged = []
    quotes_checked = False

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{layout.delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    options = (
        # Without threads it knows the number of each row.
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=_PART_BYTES,
            skip_rows=layout.skipped_lines,
            column_names=names,
            encoding=wanted.encoding,
        ),
        arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    try:
        with opened(layout.path) as stream, arrow_csv.open_csv(stream, *options) as reader:
            for batch in reader:
                if not quotes_checked and any(_may_hold_rows(column, layout) for column in batch.columns):
                    _require_closed_quotes(wanted, layout)
                    quotes_checked = True
                yield pa.table({role: batch.column(index) for role, index in layout.columns.items()})
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{layout.path}, row {ragged[0].number}: {ragged[0].actual_columns} fields where the header has "
            f"{len(names)} ({ragged[0].text[:40]!r}). Mend the row; text that holds "
            f"{layout.delimiter!r} must be in double quotes."
        ) from None


def _may_hold_rows(column: pa.Array, layout: Layout) -> bool:
    """Whether a cell has line breaks, and separators enough to be several rows."""
    if b"\n" not in bytes(column.buffers()[2] or b""):
        return False
    breaks = pc.count_substring(pc.utf8_rtrim(column, "\r\n"), "\n").to_numpy()
    marks = pc.count_substring(column, layout.delimiter).to_numpy()
    return bool(((breaks > 0) & (marks >= len(layout.header) - 1)).any())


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
