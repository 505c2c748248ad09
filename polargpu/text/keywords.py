"""Finds where texts hold given terms: words or phrases, with wildcards and emoji."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from polargpu.errors import InputError
from polargpu.runtime.threads import thread_map
from polargpu.text.letters import caseless, plain_letters, unescaped
from polargpu.text.tokens import Tokens, tokenize

_WILDCARD = "\N{LATIN LETTER BILABIAL PERCUSSIVE}"  # a letter that no language uses, so that * survives cleaning
_EMOJI = regex.compile(r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X")
# Scripts whose words have no spaces between them or, in Korean, take their endings without one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_FLAG_LETTER = "\U0001f1e6-\U0001f1ff"
_JOINER = "\N{ZERO WIDTH JOINER}"
_STYLE = "\N{VARIATION SELECTOR-16}"


@dataclass(frozen=True)
class Hits:
    """Each use of one term, in the order of the texts."""

    rows: np.ndarray
    starts: np.ndarray  # among all the texts' words
    length: int  # in words; 0 for an emoji

    def only(self, kept: np.ndarray) -> "Hits":
        return Hits(self.rows[kept], self.starts[kept], self.length)


def clean_terms(terms: Sequence[str]) -> list[list[str]]:
    """The words of each."""
    texts = tokenize([plain_letters(term).replace("*", _WILDCARD) for term in terms]).texts().to_pylist()
    for term, text in zip(terms, texts, strict=True):
        if not (text.replace(_WILDCARD, "").strip() or (_emoji(term) and not text)):
            raise InputError(f"The term {term!r} has no letter, digit or emoji, so it can never match. Take it out.")
    return [caseless(text).split() for text in texts]


def _emoji(term: str) -> list[str]:
    return _EMOJI.findall(plain_letters(term))


def find_hits(tokens: Tokens, texts: pa.Array, terms: Sequence[str]) -> list[Hits]:
    """`texts` are those that `tokens` were made from. All the terms share one pass over the words."""
    phrases = clean_terms(terms)
    ids_of = _vocabulary_ids(tokens.caseless_vocabulary, sorted({word for words in phrases for word in words}))
    opening = np.zeros(len(tokens.vocabulary), dtype=bool)
    for words in filter(None, phrases):
        opening[ids_of[words[0]]] = True

    def search(part: tuple[int, Tokens]) -> tuple[np.ndarray, np.ndarray]:
        first, some = part
        starts = np.flatnonzero(opening.take(some.ids))
        return starts + tokens.offsets[first], np.searchsorted(some.offsets, starts, side="right") + (first - 1)

    starts, rows = map(np.concatenate, zip(*thread_map(search, tokens.parts()), strict=True))
    # Numbered among the few opening words, since small integers sort far faster.
    number_of = (np.cumsum(opening) - 1).clip(0).astype(np.min_scalar_type(opening.sum()))
    numbers = number_of[tokens.ids[starts]]
    by_word = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=opening.sum())))

    def of_words(words: list[str]) -> Hits:
        places = np.concatenate([rows[:0], *(by_word[number] for number in number_of[ids_of[words[0]]])])
        places.sort(kind="stable")
        for step, word in enumerate(words[1:], start=1):
            places = places[starts[places] + step < tokens.offsets[rows[places] + 1]]
            places = places[np.isin(tokens.ids[starts[places] + step], ids_of[word])]
        return Hits(rows[places], starts[places], len(words))

    @cache
    def decoded() -> pa.Array:
        escaped = pc.match_substring(texts, "&#")
        plain = [unescaped(text) for text in texts.filter(escaped).to_pylist()]
        return pc.replace_with_mask(texts, escaped, pa.array(plain, texts.type)) if plain else texts

    def of_term(term: str, words: list[str]) -> Hits:
        hits = of_words(words) if words else None
        for emoji in _emoji(term):
            holds = np.asarray(pc.match_substring_regex(decoded(), _whole_emoji(emoji)))
            found = np.flatnonzero(holds)
            hits = hits.only(holds[hits.rows]) if hits else Hits(found, tokens.offsets[found], 0)
        assert hits
        return hits

    return thread_map(lambda pair: of_term(*pair), zip(terms, phrases, strict=True))


def _vocabulary_ids(vocabulary: pa.Array, words: list[str]) -> dict[str, np.ndarray]:
    """For each word of a term, the words of the texts that it matches."""
    numbers = pc.index_in(vocabulary, value_set=pa.array(words, vocabulary.type))
    same = np.flatnonzero(np.asarray(numbers.is_valid()))
    numbers = numbers.drop_null().to_numpy()
    foreign = np.flatnonzero(~np.asarray(pc.string_is_ascii(vocabulary)))
    unspaced = foreign[np.asarray(pc.match_substring_regex(vocabulary.take(foreign), _UNSPACED))]
    sentences = vocabulary.take(unspaced)

    def matching(number: int) -> np.ndarray:
        word = words[number]
        ids = same[numbers == number]
        if _WILDCARD in word:
            ids = np.flatnonzero(np.asarray(pc.match_like(vocabulary, word.replace(_WILDCARD, "%"))))
        # Where a script has no spaces, what was cleaned as one word may be a whole sentence.
        before = "" if regex.match(_UNSPACED, word[0]) else f"(?:^|{_UNSPACED})"
        after = "" if regex.match(_UNSPACED, word[-1]) else f"(?:$|{_UNSPACED})"
        inside = pc.match_substring_regex(sentences, before + word.replace(_WILDCARD, ".*") + after)
        return np.union1d(ids, unspaced[np.asarray(inside)])

    return dict(zip(words, thread_map(matching, range(len(words))), strict=True))


def _whole_emoji(emoji: str) -> str:
    """A pattern that takes no half of two other flags, and no part of a joined emoji such as the rainbow flag."""
    if regex.match(f"[{_FLAG_LETTER}]", emoji):
        return f"(?:^|[^{_FLAG_LETTER}])(?:[{_FLAG_LETTER}]{{2}})*{emoji}"
    parts = "".join(f"{character}{_STYLE}?" for character in emoji if character != _STYLE)
    return f"(?:^|[^{_JOINER}]){parts}(?:$|[^{_JOINER}{_STYLE}])"


def outside(hits: Hits, excluded: Sequence[Hits]) -> Hits:
    """Without the uses that are part of an excluded phrase."""
    covered = [phrase.starts + step for phrase in excluded for step in range(phrase.length)]
    return hits.only(~np.isin(hits.starts, np.concatenate(covered))) if covered and hits.length else hits
