"""What a post is made of: its hashtags, or its words and two-word phrases."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.lib.stride_tricks import sliding_window_view

from polargpu.core.ragged import changes, offsets_of, row_positions
from polargpu.text.letters import caseless, lowered, plain_letters
from polargpu.text.tokens import tokenize

KINDS = ("hashtags", "words", "phrases")

# Around a tag that a file states. Unicode keeps these two for a program's own use.
STATED_START = "\ufdd0"
STATED_END = "\ufdd1"
_PART = r"[[\p{L}\p{Mn}\p{Mc}\p{Nd}_]--[\ufe00-\ufe0f]]"
_JOINERS = "\u200c\u200d·・־׳״་〜～゠"  # inside a tag in Persian, Indic, Catalan, Hebrew, Tibetan and Japanese
_URL = r"(?:https?://|\bwww\.|\b[a-z0-9-]+\.[a-z]{2,}/)[!-~]*"
_TAG = regex.compile(
    rf"{_URL}(*SKIP)(*FAIL)|(?|#{STATED_START}([^{STATED_END}]+)|(?<!{_PART})[#＃](?!x[0-9a-f]+;|\p{{M}})"
    rf"(?=[\p{{Nd}}_]*\p{{L}})({_PART}++(?:[{_JOINERS}]{_PART}++)*+)(?![#＃]|://))",
    regex.VERSION1 | regex.IGNORECASE,
)
_NOT_WORDS = rf"(?i)^RT |{_URL}| QT |@\w+"
_WINDOW = 32


@dataclass(frozen=True)
class Occurrences:
    """Post `posts[k]` holds `names[codes[k]]`."""

    posts: np.ndarray
    codes: np.ndarray
    names: pa.Array


def fold(tag: str) -> str:
    """The one spelling of a tag."""
    if tag.isascii():
        return tag.lower().lstrip("#")
    return unicodedata.normalize("NFC", lowered(tag).casefold()).lstrip("#")


def own_words(texts: pa.Array, *, reposts: bool, quotes: bool) -> pa.Array:
    """Blanks the posts that start "RT @", and cuts what follows " QT @", unless they are wanted."""
    if not reposts:
        texts = pc.if_else(pc.starts_with(texts, "RT @"), "", texts)
    return texts if quotes else pc.list_element(pc.split_pattern(texts, " QT @", max_splits=1), 0)


def candidates(texts: pa.Array, kind: str) -> Occurrences:
    """The first of two steps, for one batch of posts. `features` finishes them all together."""
    return _runs_with_a_hash(texts) if kind == "hashtags" else _words(texts, phrases=kind == "phrases")


def features(found: Occurrences, kind: str) -> Occurrences:
    """Joins equal names, and for hashtags reads the tags out of each distinct run of text."""
    distinct = found.names.dictionary_encode()
    codes = distinct.indices.to_numpy()[found.codes]
    if kind != "hashtags":
        return Occurrences(found.posts, codes, distinct.dictionary)
    tags = [
        [fold(tag) for tag in _TAG.findall(run if run.isascii() and "&" not in run else plain_letters(run))]
        for run in distinct.dictionary.to_pylist()
    ]
    tags = _with_dotless_i(tags)
    lists = pa.array(tags, pa.list_(pa.large_string()))
    named = lists.flatten().dictionary_encode()
    positions, offsets = row_positions(lists.offsets.to_numpy(), codes)
    return Occurrences(np.repeat(found.posts, np.diff(offsets)), named.indices.to_numpy()[positions], named.dictionary)


def _with_dotless_i(tags: list[list[str]]) -> list[list[str]]:
    """A capital I may be either Turkish letter, so #KADIN takes the spelling of #kadın where that is also used."""
    dotless = {tag for run in tags for tag in run if not tag.isascii() and caseless(tag) != tag}
    spellings = {caseless(tag): tag for tag in sorted(dotless)}
    return [[spellings.get(caseless(tag), tag) for tag in run] for run in tags] if spellings else tags


def _runs_with_a_hash(texts: pa.Array) -> Occurrences:
    """The runs of non-space bytes that hold # or ＃. The pattern then reads a hundredth of the text."""
    texts = texts.cast(pa.large_string()).fill_null("")
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0] + _WINDOW
    margin = np.zeros(_WINDOW, np.uint8)
    data = np.concatenate([margin, data, margin])
    marks = np.flatnonzero(data == ord("#"))
    wide = np.flatnonzero(data == 0xEF)
    marks = np.sort(np.concatenate([marks, wide[(data[wide + 1] == 0xBC) & (data[wide + 2] == 0x83)]]))
    posts = np.searchsorted(offsets, marks, side="right") - 1

    ends = _next_space(data, marks, offsets[posts + 1])
    first_in_run = changes(ends)
    marks, posts, ends = marks[first_in_run], posts[first_in_run], ends[first_in_run]
    inside = np.flatnonzero(data[marks - 1] > ord(" "))
    size = len(data)
    marks[inside] = size - _next_space(data[::-1], size - marks[inside], size - offsets[posts[inside]])
    bounds = np.append(np.column_stack([marks, ends]).ravel(), len(data) - _WINDOW)
    alternate = pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data))
    runs = alternate.take(np.arange(0, len(alternate), 2)).dictionary_encode()
    return Occurrences(posts, runs.indices.to_numpy(), runs.dictionary)


def _next_space(data: np.ndarray, starts: np.ndarray, limits: np.ndarray) -> np.ndarray:
    ends = starts.copy()
    open_ = np.arange(len(starts))
    windows = sliding_window_view(data, _WINDOW)
    while len(open_):
        spaces = windows[ends[open_]] <= ord(" ")
        steps = spaces.argmax(axis=1)
        found = (steps > 0) | spaces[:, 0]
        ends[open_] += np.where(found, steps, _WINDOW)
        open_ = open_[~found & (ends[open_] < limits[open_])]
    return np.minimum(ends, limits)


def _words(texts: pa.Array, *, phrases: bool) -> Occurrences:
    tokens = tokenize(pc.replace_substring_regex(texts, _NOT_WORDS, " . "))
    posts = np.repeat(np.arange(len(tokens)), tokens.lengths)
    if not phrases:
        return Occurrences(posts, tokens.ids, tokens.vocabulary)
    seconds = np.flatnonzero(tokens.adjacent)
    size = len(tokens.vocabulary)
    pairs = pa.array(tokens.ids[seconds - 1].astype(np.int64) * size + tokens.ids[seconds]).dictionary_encode()
    halves = (tokens.vocabulary.take(half) for half in np.divmod(pairs.dictionary.to_numpy(), max(size, 1)))
    names = pc.binary_join_element_wise(*halves, pa.scalar(" ", pa.large_string()))
    return Occurrences(
        np.concatenate([posts, posts[seconds]]),
        np.concatenate([tokens.ids, size + pairs.indices.to_numpy()]),
        pa.concat_arrays([tokens.vocabulary, names]),
    )


def concatenate(parts: list[Occurrences], sizes: list[int]) -> Occurrences:
    """One numbering of posts and names for batches with `sizes` posts."""
    first_posts = offsets_of(np.array(sizes))
    first_codes = offsets_of(np.array([len(p.names) for p in parts]))
    return Occurrences(
        np.concatenate(
            [(part.posts + first).astype(np.int32) for part, first in zip(parts, first_posts, strict=False)]
        ),
        np.concatenate([part.codes + int(first) for part, first in zip(parts, first_codes, strict=False)]),
        pa.concat_arrays([part.names for part in parts]),
    )
