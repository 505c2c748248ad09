"""Polars, Arrow and cuDF data as pandas."""

from typing import Any

import pandas as pd
import pyarrow as pa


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
