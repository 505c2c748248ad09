"""The edge list, from files to a matrix. cuDF reads and encodes it where it is installed."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core import ids
from polargpu.core.graph import Graph, require_size
from polargpu.errors import InputError
from polargpu.io import tables
from polargpu.io.cudf_edges import encode_with_cudf
from polargpu.io.edges import Edges, RowCounts
from polargpu.io.folders import require_follower_lists
from polargpu.runtime.device import Backend
from polargpu.runtime.memory import default_memory
from polargpu.runtime.threads import in_background, thread_stream

_PIECE_EDGES = 1 << 20
_BYTES_PER_CORE_SECOND = 1e9  # thrice what Arrow reads, since importing cuDF takes seconds more
_WEIGHTED_PIECE_EDGES = 1 << 25  # weights take their decimal mark from a whole piece


@dataclass(frozen=True)
class Follows:
    graph: Graph
    counts: RowCounts
    library: str


def read_follows(
    source: tables.Source, exact_ids: bool, backend: Backend, memory: float | None = None, scratch: str | None = None
) -> Follows:
    """The edges take about `memory` bytes at most, beside the ids. Beyond that they go to files in `scratch`."""
    memory = memory or default_memory()
    edges = Edges(memory, scratch)
    size = sum(path.stat().st_size for path in source.paths)
    cudf = backend.for_work(size / _BYTES_PER_CORE_SECOND).rapids("cudf")
    on_gpu = None
    if cudf and size < memory / 8 and not source.filters:
        with suppress(MemoryError, RuntimeError, ValueError, OverflowError):  # Arrow then reads it, or says why not
            on_gpu = encode_with_cudf(cudf, source)
    if on_gpu:
        edges.add(*on_gpu)
    else:
        _read_with_arrow(source, edges)
    matrix, users, members, counts = edges.assemble(exact_ids)
    if not matrix.nnz:
        raise InputError(
            f"{source.where} holds no edges. It needs one row for each follower and target, with any weight above 0."
        )
    require_size(matrix.shape, source.where)
    require_follower_lists(source, counts.rows - counts.blank_rows, matrix.nnz)
    user_ids, member_ids = (pd.Index(ids.as_text(names), dtype="str") for names in (users, members))
    graph = Graph(matrix, user_ids, member_ids, edges.folder).without_isolates()
    return Follows(graph, counts, library="cudf" if on_gpu else "pyarrow")


def _read_with_arrow(source: tables.Source, edges: Edges) -> None:
    def compact(part: tables.Rows) -> tables.Rows:
        """The text of the ids would be the largest thing that a run holds."""
        part.columns["source"] = ids.as_integers(part.columns["source"])
        part.columns["target"] = pc.dictionary_encode(part.columns["target"])
        return part

    parts: list[tables.Rows] = []
    size = 0
    adding = None
    for part in thread_stream(compact, tables.stream(source)):
        if size >= min(edges.most, _WEIGHTED_PIECE_EDGES if "weight" in part.columns else _PIECE_EDGES):
            if adding:
                adding.result()
            adding = in_background(edges.add, tables.join(parts))
            parts = []
            size = 0
        parts.append(part)
        size += len(part.columns["source"])
    if adding:
        adding.result()
    rows = tables.join(parts)
    del parts
    edges.add(rows)
    pa.default_memory_pool().release_unused()
