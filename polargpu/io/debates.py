"""The edges of one or many debates: from an edge list, or from the reposts in a file of posts."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core import ids
from polargpu.core.frames import as_pandas
from polargpu.errors import InputError
from polargpu.io import tables, times
from polargpu.io.numbers import numbers

WHOLE = "all"  # the name of a file's only debate
PERIODS = {"day": "D", "week": "W", "month": "M", "year": "Y"}
MOST_DEBATES = 10_000
# Where exports say who reposted whom. Failing those, a text that starts "RT @name" does.
_REPOST_COLUMNS = (
    ("author_id", "retweeted_user_id"),
    ("user.id", "retweeted_user_id"),
    ("user_id", "retweeted_user_id"),
    ("reason.by.did", "post.author.did"),
)
_HANDLE_COLUMNS = ("screen_name", "user_screen_name", "author.username", "username", "handle", "author")


@dataclass(frozen=True)
class DebateEdges:
    """Each array has an entry for each row that has both its accounts."""

    sources: np.ndarray  # among `accounts`
    targets: np.ndarray
    debates: np.ndarray  # among `names`
    accounts: pd.Index
    names: pd.Index
    dropped: int  # rows without an account or a debate, or with a weight of 0


def with_repost_columns(source: tables.Source, named: dict[str, str]) -> tables.Source:
    """`named` holds the source or target that the study sets."""
    others = {role: name for role, name in source.required.items() if role not in ("source", "target")}
    choices = [{"source": author, "target": original} | named for author, original in _REPOST_COLUMNS]
    if "target" not in named:
        choices += [{"source": author, "text": "text"} | named for author in _HANDLE_COLUMNS]
    if others:  # a misspelt one must not pass for a file without reposts
        _ = replace(source, required=others).layouts
    for columns in choices:
        with suppress(InputError):
            if (found := replace(source, required=others | columns)).layouts:
                return found
    raise InputError(
        f"{source.where} does not say who reposted whom in a way that is known. Set source in [follows] to the "
        'column of authors, and target to that of the reposted authors, unless the texts start with "RT @name".'
    )


def read_debates(source: tables.Source, exact_ids: bool, period: str | None) -> DebateEdges:
    return _coded(tables.join(map(_with_targets, tables.stream(source))), exact_ids, period)


def _with_targets(rows: tables.Rows) -> tables.Rows:
    if "text" in rows.columns:
        found = pc.extract_regex(rows.text("text"), r"^RT @(?P<name>\w[\w.-]*\w|\w)")
        rows.columns["target"] = pc.struct_field(found, "name")
        del rows.columns["text"]
    for end in ("source", "target"):  # numbers take less room, and sort faster
        rows.columns[end] = ids.as_integers(rows.columns[end])
    return rows


def debates_from_frame(edges: Any, by: str | None) -> DebateEdges:
    frame = as_pandas(edges)
    wanted = ["source", "target", *([by] if by else [])]
    if not (isinstance(frame, pd.DataFrame) and set(wanted) <= set(frame)):
        raise InputError(f"edges must be a DataFrame with the columns {', '.join(wanted)}.")
    return _coded(
        tables.from_frame("edges", frame[wanted].set_axis(["source", "target", "by"][: len(wanted)], axis=1)),
        True,
        None,
    )


def _coded(rows: tables.Rows, exact_ids: bool, period: str | None) -> DebateEdges:
    ends = [rows.columns["source"], rows.columns["target"]]
    count = len(ends[0])
    if ends[0].type != ends[1].type:
        ends = [end.cast(pa.large_string()) for end in ends]
    both = pa.chunked_array([*ends[0].chunks, *ends[1].chunks], ends[0].type)
    coded, _ = ids.tidy(
        ids.encode(both), exact_ids, lambda row: rows.place(row % count, ("source", "target")[row // count])
    )
    sources, targets = coded.codes[:count], coded.codes[count:]
    debates, names = _debates(rows, period) if "by" in rows.columns else (np.zeros(count, np.int8), pd.Index([WHOLE]))
    whole = (sources >= 0) & (targets >= 0) & (debates >= 0)
    if "weight" in rows.columns:
        whole &= numbers(rows, "weight", low=0) != 0
    if not whole.any():
        raise InputError(f"{rows.source.where} holds no edges: no row has both a source and a target.")
    accounts = pd.Index(ids.as_text(coded.ids), dtype="str", name="id")
    return DebateEdges(sources[whole], targets[whole], debates[whole], accounts, names, int((~whole).sum()))


def _debates(rows: tables.Rows, period: str | None) -> tuple[np.ndarray, pd.Index]:
    """Names that differ only in case are one debate."""
    if period:
        days = times.seconds(rows.columns["by"], None, lambda row: rows.place(row, "by")) // times.DAY
        codes, distinct = pd.factorize(days)
        written = pd.to_datetime(distinct, unit="D").to_period(PERIODS[period]).astype("str").to_series()
    else:
        codes, distinct = pd.factorize(rows.text("by").to_pandas())
        written = distinct.str.strip().to_series()
    written = written.reset_index(drop=True)
    recode, names = pd.factorize(written.groupby(written.str.casefold()).transform("min").replace("", None), sort=True)
    if len(names) > MOST_DEBATES:
        raise InputError(
            f"{rows.source.where}: by splits it into {len(names):,} debates, and {MOST_DEBATES:,} is the most. "
            'For a column of times, set period = "month" in [debates].'
        )
    if names.empty:
        raise InputError(f"{rows.source.where}: no row has a readable value in the column that by names. Name another.")
    return np.append(recode, -1)[codes], names
