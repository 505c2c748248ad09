"""Posts, reduced as they are read to who used which feature, and when."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core import ids
from polargpu.core.frames import as_pandas
from polargpu.errors import InputError, require_choice
from polargpu.io import tables, times
from polargpu.io.exports.posts import whole_texts
from polargpu.io.layout import opened
from polargpu.runtime.threads import thread_stream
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
    epoch: int | None = None


@dataclass(frozen=True)
class Posts:
    authors: ids.Coded  # for each post; -1 where it is not to be used
    seconds: np.ndarray | None  # NaN where unreadable
    found: features.Occurrences
    counts: np.ndarray | None  # of each occurrence, where it stands for more than one
    dropped: dict[str, int]  # posts, by reason
    notes: list[str]  # on unreadable times
    remarks: list[str] = field(default_factory=list)  # on the texts


def read_posts(source: tables.Source, reading: Reading) -> Posts:
    if source.layouts[0].kind == "tags":
        return _read_tag_counts(source, reading)
    return _collect(tables.stream(source), reading)


def posts_from_frame(frame: Any, reading: Reading) -> Posts:
    frame = as_pandas(frame)
    if not (isinstance(frame, pd.DataFrame) and {"author", "text"} <= set(frame)):
        raise InputError("posts must be a DataFrame with the columns author and text, and may have time and id.")
    rows = tables.from_frame("posts", frame.filter(["author", "text", "time", "id"]))
    starts = range(0, max(len(frame), 1), _FRAME_ROWS)
    return _collect((rows.slice(start, _FRAME_ROWS) for start in starts), reading)


def _collect(parts: Iterable[tables.Rows], reading: Reading) -> Posts:
    require_choice("features", reading.features, features.KINDS)

    def reduce(rows: tables.Rows) -> tuple[tables.Rows, features.Occurrences, np.ndarray, list[int]]:
        texts, cut = whole_texts(rows)
        rest = rows.only("author", "time", "id")
        if "id" in rest.columns or len(rows.source.paths) > 1:
            hashes = pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)
            rest.columns["text"] = pa.chunked_array([hashes])
        wanted = features.own_words(texts, reposts=reading.reposts, quotes=reading.quotes)
        written = pc.binary_length(texts).to_numpy() > 0
        reposts = 0 if reading.reposts else pc.sum(pc.starts_with(texts, "RT @")).as_py() or 0
        quotes = 0 if reading.quotes else pc.sum(pc.match_substring(texts, " QT @")).as_py() or 0
        return rest, features.candidates(wanted, reading.features), written, [cut, reposts, quotes]

    rests, found, written, counts = zip(*thread_stream(reduce, parts), strict=True)
    rows = tables.join(rests)
    authors, _ = ids.tidy(ids.encode(rows.columns["author"]), reading.exact_ids, partial(rows.place, role="author"))
    if not len(authors.ids):
        raise InputError(f"{rows.source.where} holds no post with an author.")
    dropped = {"no author": int((np.concatenate(written) & (authors.codes < 0)).sum())}
    seconds = None
    notes = []
    if "time" in rows.columns:
        seconds = times.seconds(
            rows.columns["time"], reading.day_first, partial(rows.place, role="time"), reading.epoch
        )
        _require_mostly_readable(rows, np.isnan(seconds), authors.codes >= 0)
        notes = _unreadable_times(rows, np.isnan(seconds) & (authors.codes >= 0))
    if "text" in rows.columns:
        repeats = _repeats(rows, authors, seconds)
        dropped["repeated"] = len(repeats)
        authors.codes[repeats] = -1
    whole = features.features(features.concatenate(list(found), list(map(len, written))), reading.features)
    return Posts(authors, seconds, whole, None, dropped, notes, _remarks(reading, *np.sum(counts, axis=0)))


def _remarks(reading: Reading, cut: int, reposts: int, quotes: int) -> list[str]:
    remarks = [f"{cut:,} reposts were cut short inside a tag, and that tag was left out."] if cut else []
    for setting, wanted, count in (("reposts", reading.reposts, reposts), ("quotes", reading.quotes, quotes)):
        if not (wanted or count):
            remarks.append(f"{setting} = false changed nothing: the posts hold none that can be recognised.")
    return remarks


def _require_mostly_readable(rows: tables.Rows, unread: np.ndarray, used: np.ndarray) -> None:
    if (unread & used).sum() > used.sum() / 2:
        unread = unread & pc.not_equal(rows.text("time"), "").to_numpy()
        if unread.sum() > used.sum() / 2:
            row = int(unread.argmax())
            raise InputError(
                f"{rows.place(row, 'time')}: {rows.text('time')[row].as_py()[:40]!r} is not a date since 1970 with a "
                "numeric zone or none, nor are most others. Write times as 2020-11-03T18:30:00Z or as seconds."
            )


def _unreadable_times(rows: tables.Rows, unread: np.ndarray) -> list[str]:
    """A note with examples. It goes into the report, so it quotes only what has the look of a date."""
    if not unread.any():
        return []
    written = pc.unique(rows.columns["time"].filter(unread)).cast(pa.string()).drop_null()
    dates = written.filter(pc.match_substring_regex(written, r"^[\d :./TZ+-]{1,35}$|^.{0,25}\b(19[0-7]\d)\b.{0,25}$"))
    examples = ", ".join(map(repr, dates[:3].to_pylist()))
    return [f"Times that are no date after 1 January 1970 and before 2200: {examples}."] if examples else []


def _repeats(rows: tables.Rows, authors: ids.Coded, seconds: np.ndarray | None) -> np.ndarray:
    """The rows that repeat an earlier post. An id alone is not trusted: it may only number a file's rows."""
    posts = pd.DataFrame(
        {"author": authors.codes, "text": rows.columns["text"].to_numpy(), "time": 0 if seconds is None else seconds}
    )
    if "id" in rows.columns:
        place = partial(rows.place, role="id")
        posts["id"] = ids.tidy(ids.encode(rows.columns["id"]), True, place, accounts=False)[0].codes
        posts = posts[(posts["id"] >= 0) & (posts["author"] >= 0) & posts["id"].duplicated(keep=False)]
        # Two collectors may give one post different texts, but then the very same second.
        timed = posts["time"] % times.DAY > 0
        repeated = posts.duplicated(["id", "author", "text"]) | (timed & posts.duplicated(["id", "author", "time"]))
    else:  # what one file holds twice was posted twice
        files = pd.factorize(pd.Series([layout.path for layout, _ in rows.spans]))[0]
        posts["file"] = np.repeat(files, [len(span) for _, span in rows.spans])
        posts = posts[(posts["author"] >= 0) & posts["text"].duplicated(keep=False)]
        posts["copy"] = posts.groupby(list(posts), dropna=False).cumcount()
        repeated = posts.duplicated(["author", "text", "time", "copy"])
    return posts.index[repeated].to_numpy()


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
    return Posts(authors, None, found, np.array(counts), {}, [])
