"""The edge list, from files to a matrix. cuDF reads and encodes it where it is installed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from polargpu.backend import Backend, cores, thread_map, thread_stream
from polargpu.errors import InputError
from polargpu.io import ids, tables
from polargpu.io.cudf_edges import ENDS, encode_with_cudf
from polargpu.io.graph import Graph, edge_matrix, require_size
from polargpu.io.numbers import numbers
from polargpu.numerics.ragged import offsets_of
from polargpu.numerics.scratch import row_spans, spill, spill_ids, stack_rows

_PIECE_EDGES = 1 << 25
_BYTES_PER_EDGE = 120  # while a piece is being encoded, with room for long ids


@dataclass(frozen=True)
class Follows:
    graph: Graph
    rows: int  # wholly empty ones aside
    blank_rows: int  # that lack one of the two ids
    joined_spellings: int
    weightless_rows: int
    library: str


@dataclass(frozen=True)
class _Piece:
    """Some of the edges, as a matrix over their own sorted ids."""

    matrix: csr_array
    users: pa.Array
    members: pa.Array
    counts: tuple[int, ...]  # as in Follows


def read_follows(
    source: tables.Source, exact_ids: bool, backend: Backend, memory: float | None = None, scratch: str | None = None
) -> Follows:
    """The edges take about `memory` bytes at most, beside the ids. Beyond that they go to files in `scratch`."""
    memory = memory or default_memory()
    step = int(min(_PIECE_EDGES, memory // _BYTES_PER_EDGE)) or 1
    cudf = backend.rapids("cudf")
    on_gpu = None
    if cudf and sum(path.stat().st_size for path in source.paths) < memory / 8:
        with suppress(MemoryError, RuntimeError, ValueError, OverflowError):  # Arrow then reads it, or says why not
            on_gpu = encode_with_cudf(cudf, source)
    pieces: list[_Piece] = []
    held, folder = 0, None
    for rows, raw in [on_gpu] if on_gpu else _encode_with_arrow(source, step):
        piece = _piece(rows, raw, exact_ids)
        held += piece.matrix.data.nbytes + piece.matrix.indices.nbytes + piece.users.nbytes
        if pieces and held > memory / 4:
            folder = scratch or tempfile.gettempdir()
        pieces.append(_spilled(piece, folder))
    whole = pieces[0] if len(pieces) == 1 else _merge(pieces, exact_ids, step, folder)
    if not whole.matrix.nnz:
        raise InputError(
            f"{source.where} holds no edges. It needs one row for each follower and target, with any weight above 0."
        )
    require_size(whole.matrix.shape, source.where)
    users, members = (pd.Index(names.cast(pa.large_string()), dtype="str") for names in (whole.users, whole.members))
    graph = Graph(whole.matrix, users, members, folder).without_isolates()
    rows_read, blank, joined, weightless = whole.counts
    return Follows(graph, rows_read, blank, joined, weightless, library="cudf" if on_gpu else "pyarrow")


def default_memory() -> float:
    """Half of the machine's, or of what its control group allows."""
    sizes = [8e9]
    with suppress(AttributeError, ValueError, OSError):
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes) / 2


def _piece(rows: tables.Rows, raw: dict[str, ids.Coded], exact_ids: bool) -> _Piece:
    (users, joined_users), (members, joined_members) = thread_map(
        lambda end: ids.tidy(raw.pop(end), exact_ids, partial(rows.place, role=end)), ENDS
    )
    shape = len(users.ids), len(members.ids)
    require_size(shape, rows.source.where)
    weights = numbers(rows, "weight", low=0) if "weight" in rows.columns else None
    whole = (users.codes >= 0) & (members.codes >= 0)
    filled = int(np.count_nonzero((users.codes >= 0) | (members.codes >= 0)))
    if weights is not None and (unweighted := np.isnan(weights) & whole).any():
        raise InputError(f"{rows.place(int(unweighted.argmax()), 'weight')}: the weight is missing. Fill it in.")
    kept: Any = slice(None) if whole.all() else whole
    matrix = edge_matrix(users.codes[kept], members.codes[kept], None if weights is None else weights[kept], shape)
    weightless = 0 if weights is None else int((weights == 0).sum())
    return _Piece(
        matrix, users.ids, members.ids, (filled, filled - int(whole.sum()), joined_users + joined_members, weightless)
    )


def _spilled(piece: _Piece, folder: str | None) -> _Piece:
    matrix = piece.matrix
    matrix.data, matrix.indices, matrix.indptr = (
        spill(part, folder) for part in (matrix.data, matrix.indices, matrix.indptr)
    )
    return replace(piece, users=spill_ids(piece.users, folder))


def _merge(pieces: list[_Piece], exact_ids: bool, step: int, folder: str | None) -> _Piece:
    """Every piece's users are in one order, so a run of users is a run of rows in each."""
    (users, joined_users), (members, joined_members) = (
        ids.union([getattr(piece, side) for piece in pieces], exact_ids) for side in ("users", "members")
    )
    places, degrees = [], np.zeros(len(users), dtype=np.int64)
    for piece in pieces:
        places.append(spill(ids.lookup(piece.users, users, exact_ids).astype(np.int32), folder))
        degrees[places[-1]] += np.diff(piece.matrix.indptr)
    columns = [ids.lookup(piece.members, members, exact_ids).astype(np.int32) for piece in pieces]
    weighted = pieces[0].matrix.dtype.kind == "f"

    def merged(span: slice) -> csr_array:
        edges = []
        for piece, rows, targets in zip(pieces, places, columns, strict=True):
            first, last = rows.searchsorted(np.array([span.start, span.stop], dtype=np.int32))
            offsets = piece.matrix.indptr[first : last + 1]
            entries = slice(offsets[0], offsets[-1])
            sources = np.repeat(rows[first:last] - span.start, np.diff(offsets))
            edges.append((sources, targets[piece.matrix.indices[entries]], piece.matrix.data[entries]))
        sources, targets, weights = map(np.concatenate, zip(*edges, strict=True))
        return edge_matrix(sources, targets, weights if weighted else None, (span.stop - span.start, len(members)))

    parts = thread_stream(merged, row_spans(offsets_of(degrees), 1 + step // (4 * cores())))
    rows, blank, joined, weightless = np.sum([piece.counts for piece in pieces], axis=0).tolist()
    matrix = stack_rows(parts, len(members), int(degrees.sum()), folder)
    return _Piece(matrix, users, members, (rows, blank, joined + joined_users + joined_members, weightless))


def _encode_with_arrow(source: tables.Source, step: int) -> Iterator[tuple[tables.Rows, dict[str, ids.Coded]]]:
    """The edges in groups of about `step`."""

    def compact(part: tables.Rows) -> tables.Rows:
        """The text of the ids would be the largest thing that a run holds."""
        part.columns["source"] = ids.as_integers(part.columns["source"])
        part.columns["target"] = part.columns["target"].dictionary_encode()
        return part

    def encoded(parts: list[tables.Rows]) -> tuple[tables.Rows, dict[str, ids.Coded]]:
        rows = tables.join(parts)
        parts.clear()
        coded = dict(zip(ENDS, thread_map(lambda end: ids.encode(rows.columns.pop(end)), ENDS), strict=True))
        pa.default_memory_pool().release_unused()
        return rows, coded

    parts: list[tables.Rows] = []
    size = 0
    for part in thread_stream(compact, tables.stream(source)):
        if size >= step:
            yield encoded(parts)
            size = 0
        parts.append(part)
        size += len(part.columns["source"])
    yield encoded(parts)
