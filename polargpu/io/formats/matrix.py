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
_MARGINS = ("", "total", "grand total", "sum", "all")  # labels of blank rows, and of sums
_HEAD_BYTES = 1 << 20
_TITLE_LINES = 20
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
    with opened(path) as stream:
        lines = stream.read(_HEAD_BYTES).decode(wanted.encoding, "replace").splitlines()[:_TITLE_LINES]
    for delimiter in ",;\t ":
        widths = [sum(map(bool, line.split(delimiter))) for line in lines]
        titles = next((n for n, width in enumerate(widths) if width >= max(_LEAST_COLUMNS, max(widths) / 2)), 0)
        layout = Layout(path, "matrix", _HEADER, found, delimiter, titles)
        with suppress(ValueError), opened(path) as stream:
            head = _without_margins(_parse(stream, wanted, layout, nrows=_INSPECTED))
            if head.shape[1] >= _LEAST_COLUMNS and head.size and head.index.is_unique:
                cells = _numbers(head)
                if (np.isnan(cells).mean(axis=0) < 0.5).all() and _LEAST_EMPTY <= (cells == 0).mean() < 1:
                    return layout
    return None


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    try:
        with opened(layout.path) as stream:
            width = _parse(stream, wanted, layout, nrows=1).shape[1]
        with opened(layout.path) as stream, _parse(stream, wanted, layout, chunksize=1 + _CELLS // width) as parts:
            for part in map(_without_margins, parts):
                edges = _edges(part)
                yield pa.table({role: edges[index] for role, index in layout.columns.items()})
    except ValueError as error:
        raise InputError(f"{layout.path} starts as a matrix, but {first_line(error)}. Mend that cell or row.") from None


def _edges(part: pd.DataFrame) -> list[Any]:
    cells = _numbers(part)
    for row, column in np.argwhere(~(cells >= 0))[:1]:
        raise ValueError(f"row {part.index[row]!r} has {part.iat[row, column]!r} under {part.columns[column]!r}")
    rows, columns = np.nonzero(cells)
    labels = (pa.array(ids, pa.large_string()) for ids in (part.index[rows], part.columns[columns]))
    return [*labels, cells[rows, columns]]


def _parse(stream: Any, wanted: Wanted, layout: Layout, **options: Any) -> Any:
    options |= {"sep": layout.delimiter, "skiprows": layout.skipped_lines, "encoding": wanted.encoding}
    return pd.read_csv(stream, index_col=0, dtype="str", na_filter=False, **options)


def _without_margins(part: pd.DataFrame) -> pd.DataFrame:
    rows, columns = (~labels.astype("str").str.strip().str.lower().isin(_MARGINS) for labels in part.axes)
    return part.loc[rows, columns]


def _numbers(part: pd.DataFrame) -> np.ndarray:
    """NaN for what is no number."""
    codes, texts = pd.factorize(part.to_numpy().ravel())
    words = {"": "0", "na": "0", "false": "0", "true": "1"}
    values = pd.to_numeric(pd.Series(texts, dtype="str").str.strip().str.lower().replace(words), errors="coerce")
    return values.to_numpy(float)[codes].reshape(part.shape)
