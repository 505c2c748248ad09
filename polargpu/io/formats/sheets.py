"""Excel workbooks: the first sheet that has the study's columns."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from polargpu.errors import InputError, first_line
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column

_HEAD_ROWS = 50
_EXACT = 1e15  # a spreadsheet keeps 15 digits


def inspect(wanted: Wanted, path: Path) -> Layout:
    header, _ = _table(wanted, path)
    return Layout(path, "sheets", header, find_columns(wanted, path, header))


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    _, rows = _table(wanted, layout.path)
    yield pa.table({role: pa.array([row[i] for row in rows], pa.string()) for role, i in layout.columns.items()})


def _table(wanted: Wanted, path: Path) -> tuple[list[str], list[list[str]]]:
    tried = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                rows = [
                    list(map(_text, row)) for row in book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                ]
                for number, row in enumerate(rows[:_HEAD_ROWS]):
                    if is_complete(wanted, find_columns(wanted, path, row)):
                        return row, rows[number + 1 :]
                    tried.append(row)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read: {first_line(error)}. Save it again as xlsx or CSV.") from None
    raise missing_column(wanted, path, tried)


def _text(cell: object) -> str:
    if isinstance(cell, float | int) and float(cell).is_integer():
        # Longer ids come out as 9.06e+17, which is refused where ids are read.
        return str(int(cell)) if abs(cell) < _EXACT else f"{cell:.14e}"
    return str(cell)
