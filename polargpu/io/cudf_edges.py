"""Reads and encodes an edge list on the GPU."""

import codecs
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core import ids
from polargpu.io import tables
from polargpu.io.layout import Layout

ENDS = ("source", "target")
_PATTERN = re.compile(r"[*?\[]|::")  # cuDF takes a path with these as a glob or a chain of URLs


def encode_with_cudf(cudf: Any, source: tables.Source) -> tuple[tables.Rows, dict[str, ids.Coded]] | None:
    """None for files that need Arrow's stricter parser or its decoding."""
    frames = []
    for layout in source.layouts:
        frame = _read_with_cudf(cudf, source, layout)
        if frame is None:
            return None
        frames.append(frame)
    edges = cudf.concat(frames, ignore_index=True)
    coded = {}
    for end in ENDS:
        codes, distinct = edges[end].factorize()
        coded[end] = ids.Coded(codes.get(), distinct.to_arrow().cast(pa.large_string()))
        try:
            coded[end].ids.validate(full=True)
        except pa.ArrowInvalid:  # not UTF-8, which cuDF does not check
            return None
        if pc.any(pc.equal(coded[end].ids, "NA")).as_py():  # only Arrow tells R's missing value from a quoted id
            return None
    weights = {"weight": pa.chunked_array([edges["weight"].to_arrow()])} if source.has("weight") else {}
    spans = [(layout, range(len(frame))) for layout, frame in zip(source.layouts, frames, strict=True)]
    return tables.Rows(source, weights, spans), coded


def _read_with_cudf(cudf: Any, source: tables.Source, layout: Layout) -> Any:
    if source.per_member or _PATTERN.search(str(layout.path.absolute())):
        return None
    if layout.kind == "parquet":
        names = layout.names
        frame = cudf.read_parquet(str(layout.path), columns=list(names.values()), use_pandas_metadata=False)
        return cudf.DataFrame(
            {role: frame[name].astype("str") if role in ENDS else frame[name] for role, name in names.items()}
        )
    plain = (
        layout.path.suffix.lower() in (".csv", ".tsv", ".txt")
        and layout.kind == "delimited"
        and layout.skipped_lines == 1
        and not layout.escaped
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
    # A quote that is never closed swallows the rows after it. Arrow's reader tells that from a text of several lines.
    if any(frame[field].str.contains("\n", regex=False).any() for field in fields[:-1]):
        return None
    return cudf.DataFrame({role: frame[fields[index]] for role, index in layout.columns.items()})
