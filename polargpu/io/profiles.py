"""The tables with one row per id: members, users and regions."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core import ids
from polargpu.core.parties import party_key, party_name
from polargpu.core.spellings import NONE
from polargpu.errors import InputError
from polargpu.io import tables
from polargpu.io.exports.posts import as_written
from polargpu.io.layout import SCALE
from polargpu.io.numbers import MISSING, numbers
from polargpu.runtime.threads import thread_map, thread_stream

_PART_ROWS = 1 << 17
_NUMBER_ROLES: dict[str, dict[str, Any]] = {
    "benchmark": {},
    "value": {},
    "congress": {"whole": True},
    "followers": {"whole": True, "low": 0},
    "posts": {"whole": True, "low": 0},
    "sentiment": {"whole": True, "low": 1, "high": 5},
}
_VOTEVIEW_PARTIES = {"100": "D", "200": "R", "328": "I"}


class RepeatedIdError(InputError):
    """Two rows give one id different values."""


@dataclass(frozen=True)
class Profiles:
    """Bios are large, so the rows stay in the files' order until it is known which are wanted."""

    table: pd.DataFrame  # one column per role that the files have
    ids: pa.Array  # sorted
    rows: np.ndarray  # for each id, its row of `table`
    blank_ids: int
    superseded: int
    without_party: int  # rows with R's NA there

    @property
    def frame(self) -> pd.DataFrame:
        """Indexed by id."""
        return take_rows(self.table, self.rows, pd.Index(ids.as_text(self.ids), dtype="str", name="id"))


def take_rows(table: pd.DataFrame, rows: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """Row -1 gives missing numbers and empty text."""
    parts = [pa.array(part, mask=part < 0) for part in np.array_split(rows, 1 + len(rows) // _PART_ROWS)]

    def taken(column: pd.Series) -> Any:
        if column.dtype != "str":
            return pd.api.extensions.take(column.to_numpy(), rows, allow_fill=True)
        texts = pa.array(column)
        return pd.array(pa.chunked_array(thread_map(lambda part: texts.take(part).fill_null(""), parts)), dtype="str")

    return pd.DataFrame({role: taken(column) for role, column in table.items()}, index, copy=False)


def _trimmed(rows: tables.Rows, role: str) -> Any:
    """Takes the column out of `rows`, and lets go of each chunk once it is done."""
    chunks = (as_written(rows, role) if role == "bio" else rows.text(role)).chunks[::-1]
    del rows.columns[role]
    trimmed = thread_stream(pc.utf8_trim_whitespace, (chunks.pop() for _ in range(len(chunks))))
    return pd.array(pa.concat_arrays([NONE, *trimmed]), dtype="str")


def read_profiles(rows: tables.Rows, exact_ids: bool, *, last_wins: bool = False) -> Profiles:
    """Rows that repeat an id must agree, unless `last_wins`, as for profiles collected twice."""
    source = rows.source
    raw = ids.encode(rows.columns["id"])
    coded, _ = ids.tidy(raw, exact_ids, partial(rows.place, role="id"))
    if not len(coded.ids):
        raise InputError(f"{source.where} has no row with an id. Fill it, or remove [{source.name}].")
    from_text = "party" in rows.columns and source.layouts[0].kind == "delimited"
    without_party = rows.columns["party"].null_count if from_text else 0
    columns = {
        role: numbers(rows, role, **_NUMBER_ROLES.get(role, {}))
        if role in _NUMBER_ROLES or role.startswith(SCALE)
        else _trimmed(rows, role)
        for role in list(rows.columns)
        if role != "id"
    }
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(coded.codes)), copy=False)
    if "party" in frame and len(frame):
        if source.layouts[0].names["party"].lower() == "party_code":
            frame["party"] = frame["party"].str.removesuffix(".0").replace(_VOTEVIEW_PARTIES)
        frame["party"] = _parties(frame["party"])
    if "person" in frame:  # or all who lack one would be one person
        frame["person"] = frame["person"].mask(frame["person"].str.lower().isin(MISSING), "")
    if "chamber" in frame:
        frame["chamber"] = _one_spelling(frame["chamber"])

    named = np.flatnonzero(coded.codes >= 0)
    if "congress" in frame:  # Voteview has a row for each Congress and chamber, and the latest counts
        congress = frame.pop("congress").fillna(0).to_numpy()[named]
        named = named[congress == pd.Series(congress).groupby(coded.codes[named]).transform("max")]
        last_wins = True
    last = np.zeros(len(coded.ids), dtype=np.int64)
    codes = coded.codes[named]
    np.maximum.at(last, codes, named)
    earlier = named[last[codes] != named] if len(named) > len(last) else named[:0]
    later = last[coded.codes[earlier]]
    before, after = (frame.iloc[which].reset_index(drop=True) for which in (earlier, later))
    differ = (before.ne(after) & (before.notna() | after.notna())).any(axis=1).to_numpy()
    respelled = raw.codes[earlier] != raw.codes[later]
    if (conflicts := differ & respelled if last_wins else differ).any():
        which = int(conflicts.argmax())
        raise RepeatedIdError(
            f"{rows.place(int(later[which]), 'id')}: the id {raw.names[raw.codes[later[which]]].as_py()!r} "
            f"has other values in an earlier row. Keep one of the two, or choose rows with where in [{source.name}]"
            + (", or set exact_ids = true if case tells ids apart." if respelled[which] else ".")
        )
    unnamed = frame[coded.codes < 0]
    return Profiles(
        frame,
        coded.ids,
        last,
        blank_ids=int((unnamed.notna() & unnamed.ne("")).any(axis=1).sum()),
        superseded=int(differ.sum()),
        without_party=without_party,
    )


def _parties(written: pd.Series) -> pd.Series:
    """Another country's Democratic Party keeps its name."""
    american = written.map(party_name)
    return (
        _one_spelling(american)
        if {"D", "R"} <= set(american)
        else written.groupby(written.map(party_key)).transform("min")
    )


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case take the first of their spellings in sorted order."""
    return names.groupby(names.str.casefold()).transform("min")
