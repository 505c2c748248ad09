"""The edge list, from files to a matrix. cuDF reads and encodes it where it is installed."""

import codecs
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.backend import Backend, thread_map, thread_stream
from polargpu.errors import InputError
from polargpu.io import ids, tables
from polargpu.io.graph import Graph, edge_matrix, require_size
from polargpu.io.layout import Layout
from polargpu.io.numbers import numbers

_ENDS = ("source", "target")


@dataclass(frozen=True)
class Follows:
    graph: Graph
    rows: int  # wholly empty ones aside
    blank_rows: int  # that lack one of the two ids
    joined_spellings: int
    library: str


def read_follows(source: tables.Source, exact_ids: bool, backend: Backend) -> Follows:
    cudf = backend.rapids("cudf")
    on_gpu = _encode_with_cudf(cudf, source) if cudf else None
    rows, raw = on_gpu or _encode_with_arrow(source)
    (users, joined_users), (members, joined_members) = thread_map(
        lambda end: ids.tidy(raw.pop(end), exact_ids, partial(rows.place, role=end)), _ENDS
    )
    require_size((len(users.ids), len(members.ids)), source.where)
    weights = numbers(rows, "weight", low=0) if source.has("weight") else None
    whole = (users.codes >= 0) & (members.codes >= 0)
    filled = int(np.count_nonzero((users.codes >= 0) | (members.codes >= 0)))
    if weights is not None and (unweighted := np.isnan(weights) & whole).any():
        raise InputError(f"{rows.place(int(unweighted.argmax()), 'weight')}: the weight is missing. Fill it in.")
    kept: Any = slice(None) if whole.all() else whole
    matrix = edge_matrix(
        users.codes[kept],
        members.codes[kept],
        None if weights is None else weights[kept],
        (len(users.ids), len(members.ids)),
    )
    if not matrix.nnz:
        raise InputError(f"{source.where} holds no edges. It needs one row for each follower and target.")
    graph = Graph(matrix, pd.Index(users.names, dtype="str"), pd.Index(members.names, dtype="str"))
    return Follows(
        graph.without_isolates(),
        rows=filled,
        blank_rows=filled - int(np.count_nonzero(whole)),
        joined_spellings=joined_users + joined_members,
        library="cudf" if on_gpu else "pyarrow",
    )


def _encode_with_arrow(source: tables.Source) -> tuple[tables.Rows, dict[str, ids.Coded]]:
    def compact(part: tables.Rows) -> tables.Rows:
        """The text of the ids would be the largest thing that a run holds."""
        part.columns["source"] = ids.as_integers(part.columns["source"])
        part.columns["target"] = part.columns["target"].dictionary_encode()
        return part

    rows = tables.join(thread_stream(compact, tables.stream(source)))
    coded = dict(zip(_ENDS, thread_map(lambda end: ids.encode(rows.columns.pop(end)), _ENDS), strict=True))
    pa.default_memory_pool().release_unused()
    return rows, coded


def _encode_with_cudf(cudf: Any, source: tables.Source) -> tuple[tables.Rows, dict[str, ids.Coded]] | None:
    """None for files that need Arrow's stricter parser or its decoding."""
    frames = []
    for layout in source.layouts:
        frame = _read_with_cudf(cudf, source, layout)
        if frame is None:
            return None
        frames.append(frame)
    edges = cudf.concat(frames, ignore_index=True)
    coded = {}
    for end in _ENDS:
        codes, distinct = edges[end].factorize()
        coded[end] = ids.Coded(codes.get(), distinct.to_arrow().cast(pa.large_string()))
        try:
            coded[end].ids.validate(full=True)
        except pa.ArrowInvalid:  # not UTF-8, which cuDF does not check
            return None
    weights = {"weight": pa.chunked_array([edges["weight"].to_arrow()])} if source.has("weight") else {}
    spans = [(layout, range(len(frame))) for layout, frame in zip(source.layouts, frames, strict=True)]
    return tables.Rows(source, weights, spans), coded


def _read_with_cudf(cudf: Any, source: tables.Source, layout: Layout) -> Any:
    if source.per_member:
        return None
    if layout.kind == "parquet":
        names = layout.names
        frame = cudf.read_parquet(str(layout.path), columns=list(names.values()), use_pandas_metadata=False)
        return cudf.DataFrame(
            {role: frame[name].astype("str") if role in _ENDS else frame[name] for role, name in names.items()}
        )
    plain = (
        layout.path.suffix.lower() in (".csv", ".tsv", ".txt")
        and layout.kind == "delimited"
        and layout.skipped_lines == 1
    )
    if not plain or layout.empty or codecs.lookup(source.encoding).name != "utf-8":
        return None
    # cuDF pads short rows and cuts long ones in silence. A spare column catches the long ones.
    fields = [str(index) for index in range(len(layout.header) + 1)]
    frame = cudf.read_csv(
        str(layout.path),
        sep=layout.delimiter,
        names=fields,
        header=None,
        skiprows=1,
        dtype=dict.fromkeys(fields, "str"),
        na_filter=False,
    )
    if not len(frame) or (frame[fields[-1]].fillna("") != "").any() or (frame[fields[-2]].fillna("") == "").any():
        return None
    return cudf.DataFrame({role: frame[fields[index]] for role, index in layout.columns.items()})
