"""Posts, reduced as they are read to who used which feature, and when."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.backend import thread_stream
from polargpu.errors import InputError, require_choice
from polargpu.io import ids, tables, times
from polargpu.io.frames import as_pandas
from polargpu.io.layout import opened
from polargpu.text import features

_FRAME_ROWS = 50_000


@dataclass(frozen=True)
class Reading:
    """How to turn posts into features."""

    features: str = "hashtags"
    reposts: bool = True
    quotes: bool = True
    day_first: bool | None = None
    exact_ids: bool = False


@dataclass(frozen=True)
class Posts:
    authors: ids.Coded  # for each post; -1 where it is not to be used
    seconds: np.ndarray | None  # NaN where unreadable
    found: features.Occurrences
    counts: np.ndarray | None  # of each occurrence, where it stands for more than one
    dropped: dict[str, int]  # posts, by reason


def read_posts(source: tables.Source, reading: Reading) -> Posts:
    if source.layouts[0].kind == "tags":
        return _read_tag_counts(source, reading)
    # Without ids, a repeat is recognised only when files may overlap and the time is known too.
    by_text = len(source.paths) > 1 and source.has("time") and not source.has("id")
    return _collect(tables.stream(source), reading, by_text=by_text)


def posts_from_frame(frame: Any, reading: Reading) -> Posts:
    frame = as_pandas(frame)
    if not (isinstance(frame, pd.DataFrame) and {"author", "text"} <= set(frame)):
        raise InputError("posts must be a DataFrame with the columns author and text, and may have time and id.")
    rows = tables.from_frame("posts", frame.filter(["author", "text", "time", "id"]))
    starts = range(0, max(len(frame), 1), _FRAME_ROWS)
    return _collect((rows.slice(start, _FRAME_ROWS) for start in starts), reading, by_text=False)


def _collect(parts: Iterable[tables.Rows], reading: Reading, *, by_text: bool) -> Posts:
    require_choice("features", reading.features, features.KINDS)

    def reduce(rows: tables.Rows) -> tuple[tables.Rows, features.Occurrences, np.ndarray]:
        texts, rest = rows.text("text").combine_chunks(), rows.only("author", "time", "id")
        if by_text:
            rest.columns["id"] = pa.chunked_array([pd.util.hash_array(texts.to_numpy(zero_copy_only=False))])
        wanted = features.own_words(texts, reposts=reading.reposts, quotes=reading.quotes)
        written = pc.binary_length(texts).to_numpy() > 0
        return rest, features.candidates(wanted, reading.features), written

    rests, found, written = zip(*thread_stream(reduce, parts), strict=True)
    rows = tables.join(rests)
    authors, _ = ids.tidy(ids.encode(rows.columns["author"]), reading.exact_ids, partial(rows.place, role="author"))
    if not len(authors.ids):
        raise InputError(f"{rows.source.where} holds no post with an author.")
    dropped = {"no author": int((np.concatenate(written) & (authors.codes < 0)).sum())}
    seconds = None
    if "time" in rows.columns:
        seconds = times.seconds(rows.columns["time"], reading.day_first, partial(rows.place, role="time"))
        _require_mostly_readable(rows, np.isnan(seconds), authors.codes >= 0)
    if "id" in rows.columns and not rows.columns["id"].equals(rows.columns["author"]):
        repeats = _repeats(ids.encode(rows.columns["id"]), authors, seconds)
        dropped["repeated"] = len(repeats)
        authors.codes[repeats] = -1
    whole = features.features(features.concatenate(list(found), list(map(len, written))), reading.features)
    return Posts(authors, seconds, whole, None, dropped)


def _require_mostly_readable(rows: tables.Rows, unread: np.ndarray, used: np.ndarray) -> None:
    if (unread & used).sum() > used.sum() / 2:
        unread = unread & pc.not_equal(rows.text("time"), "").to_numpy()
        if unread.sum() > used.sum() / 2:
            row = int(unread.argmax())
            raise InputError(
                f"{rows.place(row, 'time')}: {rows.text('time')[row].as_py()[:40]!r} is not a date, nor are most "
                "others. Write times as 2020-11-03T18:30:00Z or as seconds since 1970."
            )


def _repeats(posts: ids.Coded, authors: ids.Coded, seconds: np.ndarray | None) -> np.ndarray:
    """Rows with an earlier row's id, author and time. The id alone might only number a file's rows."""
    if len(posts.ids) == len(posts.codes):
        return np.zeros(0, dtype=np.int64)
    named = np.append(pc.not_equal(posts.names, "").to_numpy(zero_copy_only=False), False)
    shared = np.append(np.bincount(posts.codes + 1, minlength=len(named))[1:] > 1, False)
    rows = np.flatnonzero((named & shared)[posts.codes] & (authors.codes >= 0))
    keys = pd.DataFrame({"id": posts.codes[rows], "author": authors.codes[rows]})
    return rows[keys.assign(time=0 if seconds is None else seconds[rows]).duplicated().to_numpy()]


def _read_tag_counts(source: tables.Source, reading: Reading) -> Posts:
    """purpletag's files: a line per account, `handle tag:count tag:count`."""
    if reading.features != "hashtags":
        raise InputError(f"{source.where} holds only hashtags. Remove features from [hashtags].")
    handles: list[str] = []
    places, posts, tags, counts = [], [], [], []
    for path in source.paths:
        with tables.explained(source, path), opened(path) as stream:
            lines = stream.read().decode(source.encoding).removeprefix("\ufeff").split("\n")
        for number, (handle, *pairs) in ((n, line.split()) for n, line in enumerate(lines, 1) if line.strip()):
            for pair in pairs:
                if not (match := re.fullmatch(r"(.+):(\d{1,9})", pair)):
                    raise InputError(f"{path}, line {number}: {pair[:40]!r} is not tag:count. Mend the line.")
                if int(match[2]):
                    posts.append(len(handles))
                    tags.append(features.fold(match[1]))
                    counts.append(int(match[2]))
            handles.append(handle)
            places.append(f"{path}, line {number}")
    if not handles:
        raise InputError(f"{source.where} holds no account.")
    authors, _ = ids.tidy(ids.encode(pa.chunked_array([handles], pa.string())), reading.exact_ids, places.__getitem__)
    named = pa.array(tags, pa.large_string()).dictionary_encode()
    found = features.Occurrences(np.array(posts, dtype=np.int64), named.indices.to_numpy(), named.dictionary)
    return Posts(authors, None, found, np.array(counts), {})
