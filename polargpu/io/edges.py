"""Edges as they are read, and their matrix.

Runs of edges are sorted by user, and then each range of users is gathered from all runs. So no step works on
much more than a core's cache holds.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array, csr_array

from polargpu.core import ids
from polargpu.core.factorize import RUN, by_range, sorted_with_order
from polargpu.core.graph import require_size
from polargpu.core.ragged import without_repeats
from polargpu.core.spellings import NONE, PART, Partition, encode_after, encode_partitions, filled, partition
from polargpu.errors import InputError
from polargpu.io import tables
from polargpu.io.numbers import numbers
from polargpu.runtime.scratch import ScratchFile, Spilled, stack_rows
from polargpu.runtime.threads import cores, thread_map

_BYTES_PER_EDGE = 120  # while a piece is being encoded, with room for long ids


class RowCounts(NamedTuple):
    rows: int  # wholly empty ones aside
    blank_rows: int  # that lack one of the two ids
    joined_spellings: int
    weightless_rows: int


@dataclass
class _Piece:
    """Some of the edges, in the files' order. -1 is a blank."""

    rows: tables.Rows  # without its columns, for messages
    source: np.ndarray | Spilled  # codes, or the ids themselves if `numbered`
    target: np.ndarray | Spilled
    weights: np.ndarray | Spilled | None
    numbered: bool


class Edges:
    """The pieces read so far, and the spellings that their codes stand for."""

    def __init__(self, memory: float, scratch: str | None) -> None:
        self.pieces: list[_Piece] = []
        self.spellings = dict.fromkeys(["source", "target"], NONE)
        self.folder: str | None = None
        self.most = int(memory // _BYTES_PER_EDGE) or 1  # edges in the works at once
        self._waiting: list[tuple[_Piece, list[Partition]]] = []  # pieces whose users have no codes yet
        self._room = memory / 4
        self._scratch = scratch or tempfile.gettempdir()
        self._file: ScratchFile | None = None

    @property
    def _textual(self) -> bool:
        return bool(len(self.spellings["source"]) or self._waiting)

    def add(self, rows: tables.Rows, coded: dict[str, ids.Coded] | None = None) -> None:
        if coded:
            self.spellings = {end: column.ids for end, column in coded.items()}
            target = coded["target"].codes
        else:
            target, self.spellings["target"] = encode_after(self.spellings["target"], rows.columns.pop("target"))
        require_size((0, len(self.spellings["target"])), rows.source.where)
        target = target.astype(np.min_scalar_type(-1 - len(self.spellings["target"])), copy=False)
        weights = None
        if "weight" in rows.columns:  # sorted in place later, and Arrow's own buffers are read-only
            weights = self._kept(np.require(numbers(rows, "weight", low=0), requirements="W"))
        piece = _Piece(rows.only(), np.zeros(0, dtype=np.int32), self._kept(target), weights, False)
        if coded:
            piece.source = self._kept(coded["source"].codes)
        elif rows.columns["source"].type == pa.int64() and not self._textual:
            piece.source = self._kept(filled(rows.columns.pop("source")))
            piece.numbered = True
        else:
            self._code_users(piece, rows.columns.pop("source"))
        self.pieces.append(piece)

    def _kept(self, values: np.ndarray) -> np.ndarray | Spilled:
        self._room -= values.nbytes
        if self.pieces and self._room < 0:
            self.folder = self._scratch
        if self.folder is None or not values.size:
            return values
        self._file = self._file or ScratchFile(self.folder)
        return self._file.append(values)

    def _code_users(self, piece: _Piece, column: pa.ChunkedArray) -> None:
        """Hashing must take in the earlier spellings again, so it waits for as many texts as memory allows."""
        if not self._waiting and len(self.spellings["source"]) + len(column) <= PART:
            codes, self.spellings["source"] = encode_after(self.spellings["source"], column)
            piece.source = self._kept(codes)
            return
        self._waiting.append((piece, partition(column)))
        if sum(len(piece.target) for piece, _ in self._waiting) >= self.most:
            self._hash_waiting()

    def _hash_waiting(self) -> None:
        if not self._waiting:
            return
        pieces, partitions = zip(*self._waiting, strict=True)
        self._waiting = []
        codes, self.spellings["source"] = encode_partitions(self.spellings["source"], list(chain(*partitions)))
        ends = np.cumsum([len(piece.target) for piece in pieces])
        for piece, own in zip(pieces, np.split(codes, ends), strict=False):
            piece.source = self._kept(own)

    def _code_all_or_none(self) -> bool:
        """Whether the users have codes. One text id takes the place of numbers for all."""
        if not self._textual:
            return False
        for piece in self.pieces:
            if piece.numbered:
                piece.numbered = False
                users = np.array(piece.source)  # a view would keep a mapping open for each waiting piece
                self._code_users(piece, pa.chunked_array([pa.array(users, mask=users < 0)]))
        self._hash_waiting()
        pa.default_memory_pool().release_unused()
        return True

    def _tidy(self, end: str, exact_ids: bool) -> tuple[ids.Coded, int]:
        """For each code, and last for -1, its place among the sorted ids."""

        def place(code: int) -> str:
            piece = next(piece for piece in self.pieces if code in np.asarray(getattr(piece, end)))
            return piece.rows.place(int((np.asarray(getattr(piece, end)) == code).argmax()), end)

        spellings = self.spellings.pop(end)
        return ids.tidy(ids.Coded(np.append(np.arange(len(spellings)), -1), spellings), exact_ids, place)

    def assemble(self, exact_ids: bool) -> tuple[csr_array, pa.Array, pa.Array, RowCounts]:
        """The matrix, its users and members, and what became of the rows. This uses the pieces up."""
        users, joined_users = self._tidy("source", exact_ids) if self._code_all_or_none() else (None, 0)
        members, joined_members = self._tidy("target", exact_ids)
        size = min(RUN, 1 + self.most // (4 * cores()))
        spans = [
            (piece, slice(at, at + size)) for piece in self.pieces for at in range(0, len(piece.source) or 1, size)
        ]
        where = self.pieces[0].rows.source.where
        self.pieces = []
        self._file = None  # so that its disk space is freed with the runs
        runs, counts = zip(*thread_map(lambda span: _sort_run(*span, users, members), spans), strict=True)
        keys = []

        def blocks() -> Iterator[csr_array]:
            for distinct, block in by_range(partial(_block, members), runs, size if size < RUN else 0):
                keys.append(distinct)
                yield block

        matrix = stack_rows(blocks(), len(members.ids), sum(len(run[0]) for run in runs), self.folder)
        user_ids = users.ids.take(np.concatenate(keys)) if users else pa.array(np.concatenate(keys))
        if not users:
            ids.refuse_rounded(user_ids, lambda _: where)
        rows, blank, weightless = np.sum(counts, axis=0).tolist()
        return matrix, user_ids, members.ids, RowCounts(rows, blank, joined_users + joined_members, weightless)


def _sort_run(
    piece: _Piece, span: slice, users: ids.Coded | None, members: ids.Coded
) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Replaces part of a piece by its whole edges, sorted by user. Also counts all, blank and weightless rows."""
    run = [np.asarray(column)[span] for column in (piece.source, piece.target, piece.weights) if column is not None]
    columns = [users.codes.take(run[0]) if users else run[0], *run[1:]]
    rows = len(run[0])
    weightless = 0
    has_user = columns[0] >= 0
    has_member = run[1] >= 0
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


def edge_matrix(
    users: np.ndarray, members: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
) -> csr_array:
    """Repeated edges count once, or add up where there are weights."""
    if weights is not None:
        matrix = coo_array((weights, (users, members)), shape=shape).tocsr()
        matrix.eliminate_zeros()
        return matrix
    # Sorting one packed key per edge is several times faster than SciPy's scatter and row sorts.
    bits = shape[1].bit_length()
    packed: Any = np.uint32 if (shape[0] + 1) << bits <= 1 << 32 else np.uint64
    edges = users.astype(packed)
    edges <<= bits
    np.bitwise_or(edges, members, out=edges, dtype=packed, casting="unsafe")
    edges.sort()
    edges = without_repeats(edges)
    index = np.int32 if len(edges) < 1 << 31 else np.int64
    indptr = np.searchsorted(edges, np.arange(shape[0] + 1, dtype=packed) << bits).astype(index)
    edges &= (1 << bits) - 1
    return csr_array((np.ones(len(edges), dtype=np.int8), edges.astype(index), indptr), shape=shape)
