"""Finds the texts that hold given words or phrases."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from polargpu.core.ragged import offsets_of, without_repeats
from polargpu.errors import InputError
from polargpu.runtime.threads import thread_map
from polargpu.text.tokens import Tokens, tokenize


def clean_terms(terms: Sequence[str]) -> Tokens:
    phrases = tokenize(terms)
    if (phrases.lengths == 0).any():
        raise InputError(
            f"The term {terms[int(phrases.lengths.argmin())]!r} has no letter or digit, so it can never "
            "match: emoji and punctuation are removed from bios. Take it out."
        )
    return phrases


def find_terms(tokens: Tokens, term_lists: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """For each list, the ascending rows whose text holds any of its terms as whole words.

    All the lists share one pass over the text.
    """
    phrases = clean_terms([term for terms in term_lists for term in terms])
    # Each word of the texts as its position in the terms' own small vocabulary, or -1.
    known = pc.index_in(tokens.vocabulary, value_set=phrases.vocabulary).fill_null(-1).to_numpy()
    opens = np.zeros(len(phrases.vocabulary) + 1, dtype=bool)
    opens[phrases.ids[phrases.offsets[:-1]]] = True
    opening = opens[known]

    def search(part: tuple[int, Tokens]) -> tuple[np.ndarray, np.ndarray]:
        first, texts = part
        starts = np.flatnonzero(opening.take(texts.ids))
        return starts + tokens.offsets[first], np.searchsorted(texts.offsets, starts, side="right") + (first - 1)

    starts, rows = map(np.concatenate, zip(*thread_map(search, tokens.parts()), strict=True))
    first_words = known[tokens.ids[starts]].astype(np.min_scalar_type(len(opens)))
    by_word = np.argsort(first_words, kind="stable")
    bounds = offsets_of(np.bincount(first_words, minlength=len(opens)))

    def rows_with(phrase: np.ndarray) -> np.ndarray:
        hits = by_word[bounds[phrase[0]] : bounds[phrase[0] + 1]]
        for step, word in enumerate(phrase[1:], start=1):
            hits = hits[starts[hits] + step < tokens.offsets[rows[hits] + 1]]
            hits = hits[known[tokens.ids[starts[hits] + step]] == word]
        return rows[hits]

    found = map(rows_with, np.split(phrases.ids, phrases.offsets[1:-1]))
    return [without_repeats(np.sort(np.concatenate([rows[:0], *islice(found, len(terms))]))) for terms in term_lists]
