"""Cleans texts and turns them into integer word ids, once, for every later use."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.frames import as_pandas
from polargpu.core.limits import require_at_most
from polargpu.core.ragged import offsets_of, row_positions
from polargpu.core.spellings import NONE, encode_after, text_buffers
from polargpu.errors import InputError
from polargpu.runtime.scratch import row_spans
from polargpu.runtime.threads import thread_map

_TEXTS_PER_PART = 100_000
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

    def parts(self) -> list[tuple[int, "Tokens"]]:
        """Runs of texts that stay in a core's cache, uncopied, each with the number of its first text."""

        def part(rows: slice) -> Tokens:
            offsets = self.offsets[rows.start : rows.stop + 1]
            ids, *flags = (array[offsets[0] : offsets[-1]] for array in (self.ids, self.adjacent, self.in_address))
            return Tokens(self.vocabulary, ids, offsets - offsets[0], *flags)

        return [(rows.start, part(rows)) for rows in row_spans(self.offsets, _WORDS_PER_PART)] or [(0, self)]

    def fingerprints(self) -> np.ndarray:
        """A 64-bit hash of each text that does not depend on the other texts."""
        words = pd.util.hash_array(self.vocabulary.to_numpy(zero_copy_only=False), categorize=False)

        def of_part(part: Tokens) -> np.ndarray:
            places = np.arange(len(part.ids)) - np.repeat(part.offsets[:-1], part.lengths)
            sums = np.cumsum(pd.util.hash_array(words[part.ids] + places.astype(np.uint64)))
            return np.diff(np.concatenate([np.zeros(1, np.uint64), sums])[part.offsets])

        return np.concatenate(thread_map(of_part, [part for _, part in self.parts()]))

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
    parts = thread_map(lambda start: _tokenize_part(column.slice(start, _TEXTS_PER_PART)), starts)
    codes, vocabulary = encode_after(NONE, pa.chunked_array([part.vocabulary for part in parts]))
    pa.default_memory_pool().release_unused()
    recodes = np.split(codes, np.cumsum([len(part.vocabulary) for part in parts]))
    thread_map(lambda k: np.copyto(parts[k].ids, recodes[k].take(parts[k].ids)), range(len(parts)))
    ids, lengths, adjacent, in_address = thread_map(
        lambda name: np.concatenate([getattr(part, name) for part in parts]),
        ("ids", "lengths", "adjacent", "in_address"),
    )
    return Tokens(vocabulary, ids, offsets_of(lengths), adjacent, in_address)


def _tokenize_part(texts: Any) -> Tokens:
    """Cleans each distinct run of non-space characters once."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    require_at_most("characters in one text", pc.max(pc.utf8_length(texts)).as_py() or 0, "texts", "Shorten it")
    offsets, characters = text_buffers(texts)
    if (characters[offsets[0] : offsets[-1]] == ord("\n")).any():
        texts = pc.replace_substring(texts, "\n", " . ")
    runs = pc.ascii_split_whitespace(pc.ascii_lower(texts))
    coded = runs.flatten().dictionary_encode()
    cleaned = coded.dictionary
    foreign = pc.invert(pc.string_is_ascii(cleaned))
    # Python's rules, because Arrow's lower-casing does not know the Greek final sigma.
    lowered = [unicodedata.normalize("NFC", run.lower()) for run in cleaned.filter(foreign).to_pylist()]
    cleaned = pc.replace_with_mask(cleaned, foreign, pa.array(lowered, cleaned.type))
    mixed = pc.invert(pc.ascii_is_alnum(cleaned))
    spaced = pc.replace_substring_regex(cleaned.filter(mixed), _BETWEEN_WORDS, " ")
    pieces = pc.ascii_split_whitespace(pc.replace_with_mask(cleaned, mixed, spaced))

    is_word = pc.not_equal(pieces.flatten(), "").to_numpy(zero_copy_only=False)
    bounds = pieces.offsets.to_numpy()
    codes = coded.indices.to_numpy()
    firsts = runs.offsets.to_numpy()
    ids, run_offsets = row_positions(offsets_of(is_word)[bounds], codes)

    meets = np.zeros(len(codes) + 1, dtype=bool)  # a run starts with a word, and the one before ends with one
    meets[1:-1] = is_word[bounds[:-1]][codes[1:]] & is_word[bounds[1:] - 1][codes[:-1]]
    meets[firsts] = False
    adjacent = np.zeros(len(ids), dtype=bool)
    adjacent[run_offsets[meets]] = True
    address = np.zeros(len(cleaned), dtype=bool)
    address[mixed.to_numpy(zero_copy_only=False)] = pc.match_substring_regex(cleaned.filter(mixed), _ADDRESS)
    in_address = np.repeat(address, np.diff(bounds))[is_word][ids]
    words = pieces.flatten().filter(is_word).dictionary_encode()
    return Tokens(words.dictionary, words.indices.to_numpy().take(ids), run_offsets[firsts], adjacent, in_address)
