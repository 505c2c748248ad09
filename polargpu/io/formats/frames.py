"""Files that a library reads whole: Stata, SPSS, SAS, R, Feather, GraphML and GEXF."""

import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.core.frames import as_pandas
from polargpu.errors import InputError, first_line
from polargpu.io.layout import (
    Layout,
    Wanted,
    find_columns,
    is_complete,
    missing_column,
    opened,
    plain,
    plain_name,
    refuse_float_ids,
)


def inspect(wanted: Wanted, path: Path) -> Layout:
    frame = _frame(wanted, path)
    header = list(map(str, frame.columns))
    found = find_columns(wanted, path, header)
    if not is_complete(wanted, found):
        raise missing_column(wanted, path, [header])
    return Layout(path, "frames", header, found, undirected=frame.attrs.get("undirected", False))


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    frame = _frame(wanted, layout.path)
    columns = {role: _column(frame.iloc[:, index]) for role, index in layout.columns.items()}
    for role, column in columns.items():
        refuse_float_ids(layout.path, role, layout.names[role], column.type)
    yield pa.table(columns)


def _column(values: pd.Series) -> pa.Array:
    """These programs keep whole numbers as floats. That is harmless while the float still holds every digit."""
    if values.dtype.kind == "f":
        numbers = values.dropna().to_numpy()
        exact = 1 << 24 if numbers.dtype == np.float32 else 10**15
        if ((numbers % 1 == 0) & (np.abs(numbers) < exact)).all():
            values = values.astype("Int64")
    if values.dtype in ("object", "category"):
        values = values.astype("str")
    column = pa.array(values, from_pandas=True)
    return plain(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def _frame(wanted: Wanted, path: Path) -> pd.DataFrame:
    with opened(path) as stream:
        content = io.BytesIO(stream.read())
    try:
        with warnings.catch_warnings(action="ignore"):  # about classes and encodings that they have dealt with
            frame = _parsed(plain_name(path).suffix.lower(), content, wanted)
    except Exception as error:  # each library has its own types
        raise InputError(f"{path} cannot be read: {first_line(error)}. Check that the file is whole.") from None
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{path} holds no data frame. Save one with saveRDS(as.data.frame(x)).")
    return frame


def _parsed(suffix: str, content: io.BytesIO, wanted: Wanted) -> Any:
    """Values with labels come as their labels."""
    if suffix == ".dta":
        return pd.read_stata(content)
    if suffix in (".sav", ".zsav"):
        import pyreadstat

        return pyreadstat.read_sav(content, apply_value_formats=True)[0]
    if suffix == ".sas7bdat":
        return pd.read_sas(content, format="sas7bdat", encoding=wanted.encoding)
    if suffix == ".rds":
        import rdata

        return rdata.read_rds(content, default_encoding=wanted.encoding, constructor_dict=_r_classes(rdata))
    if suffix in (".graphml", ".gexf"):
        return _graph_table(suffix, content, edges=wanted.name == "follows")
    return as_pandas(pa.ipc.open_file(content).read_all())


def _r_classes(rdata: Any) -> dict[Any, Any]:
    """rdata leaves these as bare floats. bit64 keeps an integer's bits in one, and the lowest for NA."""

    def integers(values: np.ndarray, _: Any) -> Any:
        bits = np.asarray(values, dtype=np.float64).view(np.int64)
        return pd.arrays.IntegerArray(bits, bits == np.iinfo(np.int64).min)

    times = {
        "Date": lambda days, _: pd.to_datetime(days, unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(seconds, unit="s"),
    }
    return {**rdata.conversion.DEFAULT_CLASS_MAP, **times, "integer64": integers}


def _graph_table(suffix: str, content: io.BytesIO, edges: bool) -> pd.DataFrame:
    """A graph's edges, or for any other table its nodes."""
    import networkx as nx

    graph = (nx.read_graphml if suffix == ".graphml" else nx.read_gexf)(content)
    names = nx.get_node_attributes(graph, "name")
    # igraph numbers the nodes n0, n1 and so on, and keeps their ids as names.
    if len(set(names.values())) == len(graph) and all(re.fullmatch(r"n\d+", node) for node in graph):
        graph = nx.relabel_nodes(graph, names)
    if not edges:
        return pd.DataFrame([values | {"id": node} for node, values in graph.nodes(data=True)])
    frame = pd.DataFrame(
        [values | {"source": source, "target": target} for source, target, values in graph.edges(data=True)]
    )
    frame.attrs["undirected"] = not graph.is_directed()
    return frame
