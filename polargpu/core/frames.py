"""A caller's tables: Polars, Arrow and cuDF data as pandas, and labelled data matched by index."""

from typing import Any

import pandas as pd
import pyarrow as pa

from polargpu.errors import InputError


def as_pandas(data: Any) -> Any:
    """Anything else is returned as it is. Integers stay integers even where some are missing."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if type(data).__module__.startswith("cudf"):
        return data.to_pandas(arrow_type=True)  # which keeps its index
    arrow = data.to_arrow() if hasattr(data, "to_arrow") else data
    if isinstance(arrow, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return arrow.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None)
    return data


def index_of(data: Any) -> pd.Index | None:
    """None for lists, arrays, Polars and Arrow data, whose rows go by position."""
    if type(data).__module__.startswith("cudf"):
        data = as_pandas(data)
    return data.index if isinstance(data, pd.DataFrame | pd.Series) else None


def row_for_row(values: Any, owner: Any, name: str, owner_name: str) -> Any:
    """`values` with a row for each of the owner's: by id where both have an index, and else by position."""
    ids, given = index_of(owner), index_of(values)
    values = as_pandas(values)
    if ids is None or given is None or given.equals(ids):
        return values
    if len(missing := ids[given.unique().get_indexer(ids) < 0]):
        raise InputError(
            f"{name} must have one value for each id in the index of {owner_name}, and lacks {missing[:1].tolist()}. "
            "Give both the same index, or pass an array to match them by position."
        )
    return looked_up(values, ids, name, owner_name)


def looked_up(values: Any, ids: pd.Index, name: str, owner_name: str) -> Any:
    """The rows of a Series or table for these ids, missing where it has none. Some must match."""
    values = as_pandas(values)
    if not isinstance(values, pd.DataFrame | pd.Series):
        raise InputError(f"{name} must be a pandas Series or DataFrame, indexed like {owner_name}.")
    if values.index.equals(ids):
        return values
    if not values.index.is_unique:
        repeated = values.index[values.index.duplicated()]
        raise InputError(f"The index of {name} repeats {repeated[:1].tolist()}. Keep one row for each id.")
    if len(ids) and len(values) and values.index.get_indexer(ids).max() < 0:
        raise InputError(
            f"{name} shares no id with {owner_name}: its index has ids like {values.index[:1].tolist()}, and the "
            f"other like {ids[:1].tolist()}. Use the same ids, of the same type."
        )
    return values.reindex(ids)


def typed_table(rows: list[Any], **columns: type) -> pd.DataFrame:
    """A table whose columns have their types even if it has no row."""
    kinds = {name: "str" if kind is str else kind for name, kind in columns.items()}
    return pd.DataFrame(rows, columns=list(columns)).astype(kinds)
