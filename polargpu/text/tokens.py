"""Cleans texts and turns them into integer word ids, once, for every later use."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.frames import as_pandas
from polargpu.core.limits import LIMITS, require_at_most
from polargpu.core.ragged import offsets_of, row_positions
from polargpu.core.spellings import NONE, encode_after
from polargpu.errors import InputError
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.scratch import row_spans
from polargpu.runtime.threads import thread_map
from polargpu.text.letters import caseless, lowered
from polargpu.text.runs import split_runs

_TEXTS_PER_PART = 230_000
_WORDS_PER_PART = 1 << 19
# What ends a word: anything but a letter, digit or mark, or a mark that belongs to an emoji.
# Marks that follow such a character go with it.
_BETWEEN_WORDS = r"(?:^\p{M}|[^\p{L}\p{N}\p{Mn}\p{Mc}]|[\x{FE00}-\x{FE0F}])[^\p{L}\p{N}]*"
_ADDRESS = r"@\w|://|\w\.(?:com|org|net|gov|edu|social)\b|\.\w\w/"


@dataclass(frozen=True)
class Tokens:
    """Text i is the words vocabulary[ids[offsets[i]:offsets[i + 1]]]."""

    vocabulary: pa.Array
    ids: np.ndarray
    offsets: np.ndarray
    adjacent: np.ndarray  # per word: nothing but spaces lies between it and the word before
    in_address: np.ndarray  # per word: it is part of a link, a handle or an e-mail address

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, rows: np.ndarray) -> "Tokens":
        positions, offsets = row_positions(self.offsets, rows)
        return Tokens(
            self.vocabulary, self.ids[positions], offsets, self.adjacent[positions], self.in_address[positions]
        )

    def parts(self, most: int = 0) -> list[tuple[int, "Tokens"]]:
        """Runs of texts, uncopied, each with the number of its first text. Without `most`, each fits a core's cache."""
        words = max(_WORDS_PER_PART, len(self.ids) // most + 1 if most else 0)

        def part(rows: slice) -> Tokens:
            offsets = self.offsets[rows.start : rows.stop + 1]
            ids, *flags = (array[offsets[0] : offsets[-1]] for array in (self.ids, self.adjacent, self.in_address))
            return Tokens(self.vocabulary, ids, offsets - offsets[0], *flags)

        return [(rows.start, part(rows)) for rows in row_spans(self.offsets, words)] or [(0, self)]

    def fingerprints(self) -> np.ndarray:
        """A 64-bit hash of each text that does not depend on the other texts."""
        words = pd.util.hash_array(self.vocabulary.to_numpy(zero_copy_only=False), categorize=False)

        def of_part(part: Tokens) -> np.ndarray:
            places = np.arange(len(part.ids)) - np.repeat(part.offsets[:-1], part.lengths)
            sums = np.cumsum(pd.util.hash_array(words[part.ids] + places.astype(np.uint64)))
            return np.diff(np.concatenate([np.zeros(1, np.uint64), sums])[part.offsets])

        return np.concatenate(thread_map(of_part, [part for _, part in self.parts()]))

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> pa.Array:
        """The words from each start on, as text."""
        offsets = offsets_of(lengths)
        places = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return replace(self, ids=self.ids[places], offsets=offsets).texts()

    @cached_property
    def caseless_vocabulary(self) -> pa.Array:
        foreign = pc.invert(pc.string_is_ascii(self.vocabulary))
        keys = [caseless(word) for word in self.vocabulary.filter(foreign).to_pylist()]
        return pc.replace_with_mask(self.vocabulary, foreign, pa.array(keys, self.vocabulary.type))

    def texts(self) -> pa.Array:
        """The cleaned texts."""
        words = pa.LargeListArray.from_arrays(self.offsets, self.vocabulary.take(self.ids))
        return pc.binary_join(words, pa.scalar(" ", pa.large_string()))


def tokenize(texts: Iterable[Any] | Tokens) -> Tokens:
    """Lower-cases, keeps the letters, marks and digits of every script, and splits at the rest.

    A missing text has no words.
    """
    if isinstance(texts, Tokens):
        return texts
    if isinstance(texts, str):
        raise InputError("texts must be a sequence of strings, not one string.")
    given = texts if isinstance(texts, pa.Array) else as_pandas(texts)
    try:
        column = pa.array(given if isinstance(given, pd.Series | pa.Array) else list(given), from_pandas=True)
        column = column.cast(pa.large_string()).fill_null("")
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"texts must be strings: {error}.") from None
    starts = range(0, max(len(column), 1), _TEXTS_PER_PART)
    parts = thread_map(lambda start: _cleaned_runs(column.slice(start, _TEXTS_PER_PART)), starts)
    codes, vocabulary = encode_after(NONE, pa.chunked_array([part.words for part in parts]))
    word_ids = np.split(codes, np.cumsum([len(part.words) for part in parts]))
    firsts = offsets_of(np.array([part.size for part in parts]))
    ids = np.empty(firsts[-1], dtype=np.int32)
    adjacent = np.zeros(firsts[-1], dtype=bool)
    in_address = np.empty(firsts[-1], dtype=bool)
    offsets = np.zeros(len(column) + 1, dtype=np.int64)

    def fill(k: int) -> None:
        part = parts[k]
        runs = part.codes, part.offsets, part.bounds, part.marks
        _spell_out(*runs, word_ids[k], firsts[k], ids, adjacent, in_address, offsets[starts[k] + 1 :])

    thread_map(fill, range(len(parts)))
    return Tokens(vocabulary, ids, offsets, adjacent, in_address)


@dataclass(frozen=True)
class _CleanedRuns:
    """Texts as runs of characters, of which distinct run k holds words[bounds[k]:bounds[k + 1]]."""

    codes: np.ndarray
    offsets: np.ndarray
    words: pa.Array
    bounds: np.ndarray
    marks: np.ndarray  # for each distinct run, whether it starts with a word, ends with one, and is an address
    size: int  # words in all the texts


def _cleaned_runs(texts: Any) -> _CleanedRuns:
    """Cleans each distinct run of non-space characters once."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    limit = "characters in one text"
    if (pc.max(pc.binary_length(texts)).as_py() or 0) > LIMITS[limit]:
        require_at_most(limit, pc.max(pc.utf8_length(texts)).as_py(), "texts", "Shorten it")
    runs = split_runs(texts)
    cleaned = runs.distinct
    unusual = pc.or_(pc.invert(pc.string_is_ascii(cleaned)), pc.match_substring(cleaned, "&"))
    # Python's rules, because Arrow's lower-casing does not know the Greek final sigma.
    plain = [lowered(run) for run in cleaned.filter(unusual).to_pylist()]
    cleaned = pc.replace_with_mask(cleaned, unusual, pa.array(plain, cleaned.type))
    mixed = pc.invert(pc.ascii_is_alnum(cleaned))
    unclean = cleaned.filter(mixed)
    spaced = pc.replace_substring_regex(unclean, _BETWEEN_WORDS, " ")
    pieces = pc.ascii_split_whitespace(pc.replace_with_mask(cleaned, mixed, spaced))

    is_word = pc.not_equal(pieces.flatten(), "").to_numpy(zero_copy_only=False)
    ends = pieces.offsets.to_numpy()
    is_address = np.zeros(len(cleaned), dtype=bool)
    is_address[mixed.to_numpy(zero_copy_only=False)] = pc.match_substring_regex(unclean, _ADDRESS)
    marks = np.column_stack([is_word[ends[:-1]], is_word[ends[1:] - 1], is_address])
    bounds = offsets_of(is_word)[ends]
    size = int(np.diff(bounds).astype(np.int32).take(runs.codes).sum())
    return _CleanedRuns(runs.codes, runs.offsets, pieces.flatten().filter(is_word), bounds, marks, size)


@compiled
def _spell_out(
    codes: Array,
    run_offsets: Array,
    bounds: Array,
    marks: Array,
    word_ids: Array,
    at: int,
    ids: Array,
    adjacent: Array,
    in_address: Array,
    text_ends: Array,
) -> None:
    """Writes each run's words, from place `at` on."""
    for text in range(len(run_offsets) - 1):
        after_word = False
        for run in range(run_offsets[text], run_offsets[text + 1]):
            code = codes[run]
            if after_word and marks[code, 0]:
                adjacent[at] = True
            after_word = marks[code, 1]
            for word in range(bounds[code], bounds[code + 1]):
                ids[at] = word_ids[word]
                in_address[at] = marks[code, 2]
                at += 1
        text_ends[text] = at
