"""A labelled adjacency matrix in a text file, as edges with the columns row, column and cell."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.errors import InputError, first_line
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, opened

_HEADER = ["row", "column", "cell"]
_INSPECTED = 200  # rows
_CELLS = 1 << 22  # at a time
_LEAST_COLUMNS = 4
_LEAST_EMPTY = 0.2  # of the cells; an edge list has few zeros


def inspect(wanted: Wanted, path: Path) -> Layout | None:
    """None unless the file has a label for each row and column, and the rest is numbers, many of them 0."""
    weighted = {"weight": "cell"} if "weight" in wanted.required else {}
    wanted = replace(wanted, required={**wanted.required, **weighted})
    if (
        wanted.name != "follows"
        or wanted.per_member
        or not is_complete(wanted, found := find_columns(wanted, path, _HEADER))
    ):
        return None
    for delimiter in ",;\t ":
        with suppress(ValueError), opened(path) as stream:
            head = _parse(stream, wanted, delimiter, nrows=_INSPECTED)
            cells = _numbers(head)
            if (
                cells.shape[1] >= _LEAST_COLUMNS
                and head.index.is_unique
                and cells.size
                and _LEAST_EMPTY <= (cells == 0).mean() < 1
            ):
                return Layout(path, "matrix", _HEADER, found, delimiter)
    return None


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    try:
        with opened(layout.path) as stream:
            width = _parse(stream, wanted, layout.delimiter, nrows=1).shape[1]
        with (
            opened(layout.path) as stream,
            _parse(stream, wanted, layout.delimiter, chunksize=1 + _CELLS // width) as parts,
        ):
            for part in parts:
                cells = _numbers(part)
                rows, columns = np.nonzero(cells)
                edges = [
                    pa.array(part.index[rows], pa.large_string()),
                    pa.array(part.columns[columns], pa.large_string()),
                    cells[rows, columns],
                ]
                yield pa.table({role: edges[index] for role, index in layout.columns.items()})
    except ValueError as error:
        raise InputError(f"{layout.path} starts as a matrix, but {first_line(error)}. Mend that cell or row.") from None


def _parse(stream: Any, wanted: Wanted, delimiter: str | None, **options: Any) -> Any:
    return pd.read_csv(
        stream, sep=delimiter, index_col=0, dtype="str", na_filter=False, encoding=wanted.encoding, **options
    )


def _numbers(part: pd.DataFrame) -> np.ndarray:
    cells = part.replace({"": "0", "NA": "0", "FALSE": "0", "TRUE": "1", "False": "0", "True": "1"}).to_numpy(float)
    if not (cells >= 0).all():
        raise ValueError("a cell is negative or no number")
    return cells
