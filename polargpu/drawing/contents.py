"""What a figure shows, as plain values and as one table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

_STYLES = ("parties", "sides", "many")
_GRID = ("edges", "extent", "x", "y")  # where other values lie


def plain(value: Any) -> Any:
    """As lists. Pickles of equal data differ, and the text of a frame leaves rows out."""
    if isinstance(value, pd.DataFrame):
        return [value.index.tolist(), [[name, column.tolist()] for name, column in value.items()]]
    if isinstance(value, pd.Series):
        return [value.index.tolist(), value.tolist()]
    if isinstance(value, pd.Index | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return [[key, plain(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value


def as_table(data: Mapping[str, Any]) -> pd.DataFrame:
    """The column `part` says which piece of the figure a row belongs to."""
    pieces = [piece.assign(part=" / ".join(path)) for path, piece in _pieces(data, (), {}) if len(piece)]
    table = pd.concat([piece.astype(object) for piece in pieces], ignore_index=True)
    table = table[["part", *table.columns.drop("part")]].infer_objects()
    return table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], "str"))


def _pieces(value: Any, path: tuple[str, ...], around: Mapping[str, Any]) -> Iterator[tuple[Any, pd.DataFrame]]:
    """`around` holds the entries of the enclosing mappings, where an array finds its `edges` or `extent`."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            is_style = not path and key in _STYLES
            is_grid = key in _GRID and isinstance(item, str | list | np.ndarray)  # and no panel of that name
            if not (is_style or is_grid):
                yield from _pieces(item, (*path, str(key)), {**around, **value})
    elif isinstance(value, pd.DataFrame):
        labelled = value.index.name or value.index.dtype.kind not in "iu"
        yield path, (value.reset_index(allow_duplicates=True) if labelled else value).rename(columns=str)
    elif isinstance(value, np.ndarray) and value.ndim == 2:
        yield path, _cells(value, around["extent"])
    elif isinstance(value, np.ndarray):
        edges = around.get("edges")
        bins = {"from": edges[:-1], "to": edges[1:]} if isinstance(edges, np.ndarray) else {}
        yield path, pd.DataFrame(bins | {"value": value})
    elif isinstance(value, tuple) and len(value[0]) + 1 == len(value[-1]):  # a histogram
        yield from _pieces(value[0], path, {"edges": value[1]})
    elif isinstance(value, list | tuple):
        for number, item in enumerate(value, 1):
            yield from _pieces(item, (*path, _name_of(item) or str(number)), around)
    else:
        yield path, pd.DataFrame({"text" if isinstance(value, str | bool | np.bool_) else "value": [value]})


def _name_of(item: Any) -> str | None:
    if not isinstance(item, Mapping):
        return None
    return f"x = {item['x']}, y = {item['y']}" if "x" in item else item.get("issue")


def _cells(grid: np.ndarray, extent: list[float]) -> pd.DataFrame:
    """The middle and value of each cell that has one."""
    across, up = np.nonzero(np.nan_to_num(grid))
    left, right, bottom, top = extent
    x = left + (across + 0.5) * (right - left) / grid.shape[0]
    y = bottom + (up + 0.5) * (top - bottom) / grid.shape[1]
    return pd.DataFrame({"x": x.round(4), "y": y.round(4), "value": grid[across, up]})
