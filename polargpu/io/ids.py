"""Ids are text. They match across tables whatever their case, outer spaces or leading @."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.errors import InputError
from polargpu.io.tables import first_true
from polargpu.numerics.factorize import factorize
from polargpu.numerics.ragged import without_repeats

_FROM_A_FLOAT = r"^(?:\d(?:[.,]\d+[eE]\+?|[eE]\+)\d+|\d+\.0)$"


@dataclass(frozen=True)
class Coded:
    """A column of ids as positions in a list of distinct ones; -1 is a blank."""

    codes: np.ndarray
    ids: pa.Array  # text, or integers where they spell the same

    @property
    def names(self) -> pa.Array:
        return self.ids.cast(pa.large_string())


def encode(column: pa.ChunkedArray) -> Coded:
    """Each distinct spelling gets a code."""
    column = as_integers(column)
    if column.type == pa.int64() and not column.null_count and (pc.min(column).as_py() or 0) > 0:
        codes, distinct = factorize(column.to_numpy())
        return Coded(codes, pa.array(distinct))
    coded = column.unify_dictionaries() if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    if not coded.num_chunks:
        return Coded(np.zeros(0, dtype=np.int32), pa.array([], pa.large_string()))
    codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in coded.chunks])
    return Coded(codes, coded.chunks[-1].dictionary.cast(pa.large_string()))


def as_integers(ids: Any) -> Any:
    """Integers, where they spell the very same ids, since they hash and sort several times faster than text."""
    if not (pa.types.is_string(ids.type) or pa.types.is_large_string(ids.type)):
        return ids
    try:
        ids.slice(0, 10).cast(pa.int64())
        integers = ids.cast(pa.int64())
    except pa.ArrowInvalid:
        return ids
    padded = any(pc.any(pc.starts_with(ids, start)).as_py() for start in "0+") or (pc.min(integers).as_py() or 0) < 1
    return ids if padded else integers


def keys(ids: pa.Array, exact: bool) -> pa.Array:
    """What is compared when trimmed ids are matched. An accented letter has two encodings, which look the same."""
    return ids if exact else pc.utf8_normalize(pc.utf8_lower(pc.utf8_ltrim(ids, "@")), "NFD")


def tidy(raw: Coded, exact: bool, place: Callable[[int], str]) -> tuple[Coded, int]:
    """Joins the spellings of one id, and sorts the ids so that row order cannot matter.

    Numbers sort by value, before all other ids. Also returns how many spellings were joined to another.
    """
    recode = np.full(len(raw.ids) + 1, -1, dtype=np.int32)  # the last entry keeps -1 as it is
    if (numbers := as_integers(raw.ids)).type == pa.int64():
        order = np.argsort(numbers.to_numpy(), kind="stable")
        recode[order] = np.arange(len(order))
        return Coded(recode[raw.codes], numbers.take(order)), 0

    spellings = pc.utf8_trim_whitespace(raw.ids)
    if (damaged := first_true(pc.match_substring_regex(spellings, _FROM_A_FLOAT))) is not None:
        raise InputError(
            f"{place(int((raw.codes == damaged).argmax()))}: the id {spellings[damaged].as_py()!r} was saved "
            "as a floating-point number, which loses the digits of long ids. Export the ids again as text."
        )
    key = keys(spellings, exact)
    columns = {
        "digits": pc.if_else(pc.ascii_is_decimal(key), pc.binary_length(key), 1 << 30),
        "key": key,
        "as": spellings,
    }
    order = pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns])
    order = order.filter(pc.not_equal(key, "").take(order))
    key, spellings = key.take(order), spellings.take(order)
    firsts = _changes(key)
    recode[order.to_numpy()] = np.cumsum(firsts) - 1
    joined = int(_changes(spellings).sum() - firsts.sum())
    return Coded(recode[raw.codes], spellings.filter(firsts)), joined


def union(lists: list[pa.Array], exact: bool) -> tuple[pa.Array, int]:
    """The ids of several tidy lists as one, and how many spellings were joined. Holds two lists at a time."""
    merged, joined = lists[0], 0
    for ids in lists[1:]:
        if merged.type == ids.type == pa.int64():
            merged = pa.array(without_repeats(np.sort(np.concatenate([merged, ids]), kind="stable")))
        else:
            both = pa.concat_arrays([part.cast(pa.large_string()) for part in (merged, ids)])
            coded, more = tidy(Coded(np.zeros(0, dtype=np.int32), both), exact, str)
            merged, joined = coded.ids, joined + more
    return merged, joined


def _changes(values: pa.Array) -> np.ndarray:
    changes = np.ones(len(values), dtype=bool)
    changes[1:] = pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return changes


def lookup(ids: pa.Array, table: pa.Array, exact: bool) -> np.ndarray:
    """The position of each id in `table`, or -1."""
    pair = [as_integers(side) for side in (ids, table)]
    if not all(pa.types.is_integer(side.type) for side in pair):
        pair = [keys(side.cast(pa.large_string()), exact) for side in (ids, table)]
    elif len(table) and (np.diff(known := pair[1].to_numpy()) > 0).all():  # as `tidy` leaves them
        places = known.searchsorted(sought := pair[0].to_numpy()).clip(max=len(known) - 1)
        return np.where(known[places] == sought, places, -1)
    return pc.index_in(pair[0], value_set=pair[1]).fill_null(-1).to_numpy()
