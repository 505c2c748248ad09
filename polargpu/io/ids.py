"""Ids are text. They match across tables whatever their case, outer spaces or leading @."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.backend import thread_map
from polargpu.errors import InputError
from polargpu.io.tables import first_true

_FROM_A_FLOAT = r"^(?:\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+|\d+\.0)$"


@dataclass(frozen=True)
class Coded:
    """A column of ids as positions in a list of distinct ones; -1 is a blank."""

    codes: np.ndarray
    ids: pa.Array


def encode(column: pa.ChunkedArray) -> Coded:
    """Each distinct spelling gets a code."""
    coded = pc.dictionary_encode(_as_integers(column))
    if not coded.num_chunks:
        return Coded(np.zeros(0, dtype=np.int32), pa.array([], pa.large_string()))
    codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in coded.chunks])
    return Coded(codes, coded.chunks[-1].dictionary.cast(pa.large_string()))


def _as_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Integers hash several times faster than text. Used only where they spell the same ids."""

    def convert(chunk: pa.Array) -> pa.Array:
        integers = chunk.cast(pa.int64())
        if (pc.min(chunk).as_py() or "1") < "1":  # a leading zero or sign sorts before "1"
            raise pa.ArrowInvalid
        return integers

    if pa.types.is_integer(column.type):
        return column
    try:
        column.slice(0, 100).cast(pa.int64())
        return pa.chunked_array(thread_map(convert, column.chunks), pa.int64())
    except pa.ArrowInvalid:
        return column


def keys(ids: pa.Array, exact: bool) -> pa.Array:
    """What is compared when trimmed ids are matched."""
    return ids if exact else pc.utf8_lower(pc.utf8_ltrim(ids, "@"))


def tidy(raw: Coded, exact: bool, place: Callable[[int], str]) -> tuple[Coded, int]:
    """Joins the spellings of one id and sorts the ids, so that row order cannot matter.

    Also returns how many spellings were joined to another.
    """
    spellings = pc.utf8_trim_whitespace(raw.ids)
    if (damaged := first_true(pc.match_substring_regex(spellings, _FROM_A_FLOAT))) is not None:
        raise InputError(
            f"{place(int((raw.codes == damaged).argmax()))}: the id {spellings[damaged].as_py()!r} was saved "
            "as a floating-point number, which loses the digits of long ids. Export the ids again as text."
        )
    key = keys(spellings, exact)
    order = pc.sort_indices(pa.table({"k": key, "s": spellings}), [("k", "ascending"), ("s", "ascending")])
    order = order.filter(pc.not_equal(key, "").take(order))
    key, spellings = key.take(order), spellings.take(order)
    firsts = _changes(key)
    recode = np.full(len(raw.ids) + 1, -1, dtype=np.int32)  # the last entry keeps -1 as it is
    recode[order.to_numpy()] = np.cumsum(firsts) - 1
    joined = int(_changes(spellings).sum() - firsts.sum())
    return Coded(recode[raw.codes], spellings.filter(firsts)), joined


def _changes(values: pa.Array) -> np.ndarray:
    changes = np.ones(len(values), dtype=bool)
    changes[1:] = pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return changes


def lookup(ids: pa.Array, table: pa.Array, exact: bool) -> np.ndarray:
    """The position of each id in `table`, or -1."""
    return pc.index_in(keys(ids, exact), value_set=keys(table, exact)).fill_null(-1).to_numpy()
