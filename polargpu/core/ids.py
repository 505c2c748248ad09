"""Ids are text. They match across tables whatever their case, outer spaces or leading @."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.factorize import RUN, factorize, sorted_with_order
from polargpu.core.spellings import NONE, encode_after, first_true, text_buffers, text_order
from polargpu.errors import InputError
from polargpu.runtime.threads import thread_map

_INSPECTED = 2000  # distinct ids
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
    if column.type == pa.int64() and not column.null_count:
        codes, distinct = factorize(column.to_numpy())
        return Coded(codes, pa.array(distinct))
    return Coded(*encode_after(NONE, column))


def as_integers(ids: Any) -> Any:
    """Integers from 0 up, where they spell the very same ids, since they sort several times faster than text.

    An empty text becomes a null. Anything else becomes text.
    """
    if pa.types.is_integer(ids.type):
        low, high = (end or 0 for end in pc.min_max(ids).as_py().values())
        return ids.cast(pa.int64() if low >= 0 and high < 1 << 63 else pa.large_string())
    if not (pa.types.is_string(ids.type) or pa.types.is_large_string(ids.type)):
        return ids.cast(pa.large_string())
    if not all(text.isdigit() for text in ids.slice(0, 10).to_pylist() if text):
        return ids
    written = pc.if_else(pc.equal(ids, ""), None, ids) if pc.min(pc.binary_length(ids)).as_py() == 0 else ids
    try:
        integers = written.cast(pa.int64())
    except pa.ArrowInvalid:
        return ids
    # Only what starts with a zero or a sign can be spelled in another way than its integer.
    if all(_lowest_initial(chunk) >= ord("1") for chunk in getattr(ids, "chunks", [ids]) if len(chunk)):
        return integers
    respelled = pc.any(pc.not_equal(integers.cast(ids.type), ids)).as_py()
    return ids if respelled or (pc.min(integers).as_py() or 0) < 0 else integers


def _lowest_initial(texts: pa.Array) -> int:
    """From the buffers, which takes a tenth of the time of Arrow's `starts_with`."""
    offsets, characters = text_buffers(texts)
    return int(characters.take(offsets[:-1], mode="clip").min())


def as_text(ids: pa.Array) -> pa.Array | pa.ChunkedArray:
    if ids.type == pa.large_string():
        return ids
    parts = thread_map(lambda first: ids.slice(first, RUN).cast(pa.large_string()), range(0, len(ids), RUN))
    return pa.chunked_array(parts, pa.large_string())


def keys(ids: pa.Array, exact: bool) -> pa.Array:
    """What is compared when trimmed ids are matched. An accented letter has two encodings, which look the same."""
    if exact:
        return ids
    if pc.all(pc.string_is_ascii(ids)).as_py():
        return pc.ascii_lower(pc.ascii_ltrim(ids, "@"))
    return pc.utf8_normalize(pc.utf8_lower(pc.utf8_ltrim(ids, "@")), "NFD")


def tidy(raw: Coded, exact: bool, place: Callable[[int], str], *, accounts: bool = True) -> tuple[Coded, int]:
    """Joins the spellings of one id, and sorts the ids so that row order cannot matter.

    Numbers sort by value, before all other ids. Also returns how many spellings were joined to another.
    """
    if accounts:
        refuse_rounded(raw.ids, lambda code: place(int((raw.codes == code).argmax())))
    recode = np.full(len(raw.ids) + 1, -1, dtype=np.int32)  # the last entry keeps -1 as it is
    if (numbers := as_integers(raw.ids)).type == pa.int64():
        values = numbers.fill_null(-1).to_numpy()
        if not numbers.null_count and (values[1:] > values[:-1]).all():
            return Coded(raw.codes, numbers), 0
        values, order = (part[numbers.null_count :] for part in sorted_with_order(values))
        recode[order] = np.arange(len(order))
        return Coded(recode[raw.codes], pa.array(values)), 0

    spellings = pc.utf8_trim_whitespace(raw.ids)
    if (damaged := first_true(pc.match_substring_regex(spellings, _FROM_A_FLOAT))) is not None:
        raise InputError(
            f"{place(int((raw.codes == damaged).argmax()))}: the id {spellings[damaged].as_py()!r} was saved "
            "as a floating-point number, which loses the digits of long ids. Export the ids again as text."
        )
    key = keys(spellings, exact)
    digits = pc.if_else(pc.ascii_is_decimal(key), pc.binary_length(key), 1 << 30).to_numpy()
    order = text_order(key, digits)
    order = order[np.asarray(pc.not_equal(key, ""))[order]]
    firsts = _changes(key.take(order))
    groups = np.cumsum(firsts) - 1
    shared = np.flatnonzero(~(firsts & np.append(firsts[1:], True)))  # the spellings of one id, which are few
    order[shared] = order[shared][text_order(spellings.take(order[shared]), groups[shared])]
    recode[order] = groups
    joined = int(_changes(spellings.take(order[shared])).sum() - firsts[shared].sum())
    return Coded(recode[raw.codes], spellings.take(order[firsts])), joined


def refuse_rounded(distinct: pa.Array, place: Callable[[int], str]) -> None:
    """Spreadsheets and R keep 15 digits. Few real ids of 17 digits or more end in nothing but zeros after those."""
    places = np.arange(0, len(distinct), 1 + len(distinct) // _INSPECTED)
    texts = pc.utf8_trim_whitespace(distinct.take(places).cast(pa.large_string())).fill_null("")
    long, rounded = (np.asarray(pc.match_substring_regex(texts, rf"^\d{{15}}{end}{{2,}}$")) for end in (r"\d", "0"))
    if rounded.sum() >= max(3, long.sum() / 3):
        code = int(places[rounded.argmax()])
        raise InputError(
            f"{place(code)}: ids such as {distinct[code].as_py()} were rounded to 15 digits, as by a spreadsheet or "
            "R, so they name other accounts. Export them again from the source, as text."
        )


def _changes(values: pa.Array) -> np.ndarray:
    changes = np.ones(len(values), dtype=bool)
    changes[1:] = pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return changes


def lookup(ids: pa.Array, table: pa.Array, exact: bool) -> np.ndarray:
    """The position of each id in `table`, or -1."""
    sought, known = (as_integers(side) for side in (ids, table))
    numbered = all(side.type == pa.int64() and not side.null_count for side in (sought, known))
    if numbered and len(known):
        values, order = sorted_with_order(known.to_numpy())
        places = values.searchsorted(sought.to_numpy()).clip(max=len(values) - 1)
        return np.where(values[places] == sought.to_numpy(), order[places], -1)
    sought, known = thread_map(lambda side: keys(side.cast(pa.large_string()), exact), (ids, table))
    chunks = [chunk for side in (known, sought) for chunk in getattr(side, "chunks", [side])]
    codes, distinct = encode_after(NONE, pa.chunked_array(chunks, NONE.type))
    places = np.full(len(distinct) + 1, -1)
    places[codes[: len(known)][::-1]] = np.arange(len(known))[::-1]
    return places[codes[len(known) :]]
