"""The edge list, from files to a matrix. cuDF reads and encodes it where it is installed.

Runs of edges are sorted by user, and then each range of users is gathered from all runs. So no step works on
much more than a core's cache holds.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from polargpu.backend import Backend, cores, in_background, thread_map, thread_stream
from polargpu.errors import InputError
from polargpu.io import ids, tables
from polargpu.io.cudf_edges import encode_with_cudf
from polargpu.io.graph import Graph, edge_matrix, require_size
from polargpu.io.numbers import numbers
from polargpu.io.spellings import NONE, encode_after, filled
from polargpu.numerics.factorize import RUN, by_range, sorted_with_order
from polargpu.numerics.scratch import spill, stack_rows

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


@dataclass
class _Piece:
    """Some of the edges, in the files' order. -1 is a blank."""

    rows: tables.Rows  # without its columns, for messages
    source: np.ndarray  # codes, or the ids themselves if `numbered`
    target: np.ndarray
    weights: np.ndarray | None
    numbered: bool


class _Edges:
    """The pieces read so far, and the spellings that their codes stand for."""

    def __init__(self, memory: float, scratch: str | None) -> None:
        self.pieces: list[_Piece] = []
        self.spellings = dict.fromkeys(["source", "target"], NONE)
        self.folder: str | None = None
        self.most = int(memory // _BYTES_PER_EDGE) or 1  # edges in the works at once
        self._room, self._scratch = memory / 4, scratch or tempfile.gettempdir()

    def add(self, rows: tables.Rows, coded: dict[str, ids.Coded] | None = None) -> int:
        """Returns how many spellings of users there are by now."""
        numbered = not coded and not len(self.spellings["source"]) and rows.columns["source"].type == pa.int64()

        def encode(end: str) -> np.ndarray:
            if coded:
                self.spellings[end] = coded[end].ids
                return coded[end].codes
            column = rows.columns.pop(end)
            return filled(column) if numbered and end == "source" else self._codes(end, column)

        source, target = thread_map(encode, self.spellings)
        require_size((0, len(self.spellings["target"])), rows.source.where)
        target = target.astype(np.min_scalar_type(-1 - len(self.spellings["target"])), copy=False)
        weights = numbers(rows, "weight", low=0) if "weight" in rows.columns else None
        self._room -= source.nbytes + target.nbytes + (0 if weights is None else weights.nbytes)
        if self.pieces and self._room < 0:
            self.folder = self._scratch
        source, target = spill(source, self.folder), spill(target, self.folder)
        weights = None if weights is None else spill(weights, self.folder)
        self.pieces.append(_Piece(rows.only(), source, target, weights, numbered))
        return len(self.spellings["source"])

    def _codes(self, end: str, column: pa.ChunkedArray) -> np.ndarray:
        codes, self.spellings[end] = encode_after(self.spellings[end], column)
        return codes

    def code_all_or_none(self) -> bool:
        """Whether the users have codes. One text id takes the place of numbers for all."""
        if not len(self.spellings["source"]):
            return False
        for piece in self.pieces:
            if piece.numbered:
                column = pa.chunked_array([pa.array(piece.source, mask=piece.source < 0)])
                piece.source, piece.numbered = spill(self._codes("source", column), self.folder), False
        return True

    def tidy(self, end: str, exact_ids: bool) -> tuple[ids.Coded, int]:
        """For each code, and last for -1, its place among the sorted ids."""

        def place(code: int) -> str:
            piece = next(piece for piece in self.pieces if (getattr(piece, end) == code).any())
            return piece.rows.place(int((getattr(piece, end) == code).argmax()), end)

        spellings = self.spellings.pop(end)
        return ids.tidy(ids.Coded(np.append(np.arange(len(spellings)), -1), spellings), exact_ids, place)


def read_follows(
    source: tables.Source, exact_ids: bool, backend: Backend, memory: float | None = None, scratch: str | None = None
) -> Follows:
    """The edges take about `memory` bytes at most, beside the ids. Beyond that they go to files in `scratch`."""
    memory = memory or default_memory()
    edges, cudf, on_gpu = _Edges(memory, scratch), backend.rapids("cudf"), None
    if cudf and sum(path.stat().st_size for path in source.paths) < memory / 8:
        with suppress(MemoryError, RuntimeError, ValueError, OverflowError):  # Arrow then reads it, or says why not
            on_gpu = encode_with_cudf(cudf, source)
    if on_gpu:
        edges.add(*on_gpu)
    else:
        _read_with_arrow(source, edges)
    users, joined_users = edges.tidy("source", exact_ids) if edges.code_all_or_none() else (None, 0)
    members, joined_members = edges.tidy("target", exact_ids)

    size = min(RUN, 1 + edges.most // (4 * cores()))
    spans = [(piece, slice(at, at + size)) for piece in edges.pieces for at in range(0, len(piece.source) or 1, size)]
    runs, counts = zip(*thread_map(lambda span: _sort_run(*span, users, members), spans), strict=True)
    keys = []

    def blocks() -> Iterator[csr_array]:
        ranges = by_range(partial(_block, members), runs, size if size < RUN else 0)
        for distinct, block in ranges:
            keys.append(distinct)
            yield block

    matrix = stack_rows(blocks(), len(members.ids), sum(len(run[0]) for run in runs), edges.folder)
    if not matrix.nnz:
        raise InputError(
            f"{source.where} holds no edges. It needs one row for each follower and target, with any weight above 0."
        )
    require_size(matrix.shape, source.where)
    folder = edges.folder
    del edges, spans, runs
    user_ids = users.ids.take(np.concatenate(keys)) if users else pa.array(np.concatenate(keys))
    graph = Graph(matrix, *(pd.Index(ids.as_text(names), dtype="str") for names in (user_ids, members.ids)), folder)
    rows, blank, weightless = np.sum(counts, axis=0).tolist()
    library = "cudf" if on_gpu else "pyarrow"
    return Follows(graph.without_isolates(), rows, blank, joined_users + joined_members, weightless, library)


def default_memory() -> float:
    """Half of the machine's, or of what its control group allows."""
    sizes = [8e9]
    with suppress(AttributeError, ValueError, OSError):
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes) / 2


def _read_with_arrow(source: tables.Source, edges: _Edges) -> None:
    def compact(part: tables.Rows) -> tables.Rows:
        """The text of the ids would be the largest thing that a run holds."""
        part.columns["source"] = ids.as_integers(part.columns["source"])
        part.columns["target"] = pc.dictionary_encode(part.columns["target"])
        return part

    parts: list[tables.Rows] = []
    size, spellings, adding = 0, 0, None
    for part in thread_stream(compact, tables.stream(source)):
        # Each piece hashes the earlier spellings again, so pieces grow with them. Numbers need no hashing, but
        # weights take their decimal mark from a whole piece.
        plain = part.columns["source"].type == pa.int64() and not spellings and "weight" not in part.columns
        if size >= min(edges.most, 4 * RUN if plain else max(_PIECE_EDGES, 4 * spellings)):
            spellings = adding.result() if adding else 0
            adding, parts, size = in_background(edges.add, tables.join(parts)), [], 0
        parts.append(part)
        size += len(part.columns["source"])
    if adding:
        adding.result()
    rows = tables.join(parts)
    del parts
    edges.add(rows)
    pa.default_memory_pool().release_unused()


def _sort_run(
    piece: _Piece, span: slice, users: ids.Coded | None, members: ids.Coded
) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Replaces part of a piece by its whole edges, sorted by user. Also counts rows as `Follows` does."""
    run = [np.asarray(column[span]) for column in (piece.source, piece.target, piece.weights) if column is not None]
    columns = [users.codes.take(run[0]) if users else run[0], *run[1:]]
    rows, weightless = len(run[0]), 0
    has_user, has_member = columns[0] >= 0, run[1] >= 0
    if (members.codes[:-1] < 0).any():
        has_member = members.codes.take(run[1]) >= 0
    whole = has_user & has_member
    if piece.weights is not None:
        if (unweighted := np.isnan(run[2]) & whole).any():
            place = piece.rows.place(span.start + int(unweighted.argmax()), "weight")
            raise InputError(f"{place}: the weight is missing. Fill it in.")
        weightless = int(np.count_nonzero(run[2] == 0))
    if not whole.all():
        rows = int(np.count_nonzero(has_user | has_member))
        columns = [column[whole] for column in columns]
    keys, order = sorted_with_order(columns[0])
    run = [column[: len(keys)] for column in run]
    for column, values in zip(run, [keys, *(column.take(order) for column in columns[1:])], strict=True):
        column[:] = values
    return run, (rows, rows - len(keys), weightless)


def _block(
    members: ids.Coded, users: np.ndarray, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, csr_array]:
    return users, edge_matrix(rows, members.codes.take(targets), weights, (len(users), len(members.ids)))
