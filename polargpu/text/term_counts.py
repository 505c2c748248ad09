"""How many users wrote each candidate term, and who they are.

A term is a number: its lemma, or for two words `paired(first, second)`. Each pass takes the bios in parts that stay
in a core's cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polargpu.core.factorize import by_range, sorted_with_order
from polargpu.core.ragged import changes, offsets_of, span_positions, tally
from polargpu.runtime.threads import thread_map, thread_stream
from polargpu.text.phrases import Tags, find_candidates, tag
from polargpu.text.tokens import Tokens

PAIR = 2**32  # terms of two words start here
Groups = Mapping[str, list[int]]  # the classes of users that each group is made of


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype(np.int64) + 1) * PAIR + second


def halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = keys // PAIR
    return first - 1, keys - first * PAIR


@dataclass(frozen=True)
class Uses:
    """One part's distinct (term, user) pairs, sorted. Single words repeat often, so each stands once."""

    words: np.ndarray
    word_bounds: np.ndarray
    word_users: np.ndarray
    pairs: np.ndarray
    pair_users: np.ndarray


class _PairCounts(NamedTuple):
    """For one group of users."""

    keys: np.ndarray  # the pairs with enough users
    users: np.ndarray
    longer_terms: np.ndarray  # for each candidate word, how many pairs hold it
    longer_users: np.ndarray  # and the sum of their users


@dataclass(frozen=True)
class TermCounts:
    tokens: Tokens
    tags: Tags
    parts: list[Uses]

    def c_values(self, classes: np.ndarray, groups: Groups, least: int, top: int) -> pd.DataFrame:
        """key, sentiment, users and c_value of the best terms in each group. `classes` has one for each user."""
        word_users = self._word_users(classes, groups)
        floors = [_least_users(users, least, top) for users in word_users.T]
        words = np.flatnonzero((word_users >= floors).any(axis=1))
        pair_counts = self._pair_counts(classes, groups, words, least)

        tables = []
        for name, users, pairs in zip(groups, word_users[words].T, pair_counts, strict=True):
            c_values = users - pairs.longer_users / pairs.longer_terms.clip(1)
            of_words = pd.DataFrame({"key": words, "users": users, "c_value": c_values})
            of_pairs = pd.DataFrame({"key": pairs.keys, "users": pairs.users, "c_value": np.log2(3) * pairs.users})
            table = pd.concat([of_words, of_pairs], ignore_index=True)
            table = table[(table["users"] >= least) & (table["c_value"] > 0)]
            tables.append(table.nlargest(top, "c_value", keep="all").assign(sentiment=name))
        return pd.concat(tables, ignore_index=True)

    def _word_users(self, classes: np.ndarray, groups: Groups) -> np.ndarray:
        """lemmas x groups. A lemma's counts lie side by side, since reaching a rare one costs a trip to memory."""

        def count(part: Uses) -> tuple[np.ndarray, np.ndarray]:
            places = np.repeat(np.arange(len(part.words)), np.diff(part.word_bounds))
            counts = _count_by_group(groups, places, classes.take(part.word_users), len(part.words))
            cells = part.words[:, None] * np.intp(len(groups)) + np.arange(len(groups))
            return cells.ravel(), np.stack(counts, axis=1, dtype=np.int32).ravel()

        users = np.zeros((len(self.tags.lemmas), len(groups)), dtype=np.int32)
        for cells, counts in thread_stream(count, self.parts):
            np.add.at(users.ravel(), cells, counts)
        return users

    def _pair_counts(self, classes: np.ndarray, groups: Groups, words: np.ndarray, least: int) -> list[_PairCounts]:
        elsewhere = len(words)  # the place of every word that is no candidate
        place_of = np.full(len(self.tags.lemmas), elsewhere, dtype=np.int32)
        place_of[words] = np.arange(len(words))

        def count(keys: np.ndarray, places: np.ndarray, classes: np.ndarray) -> list[_PairCounts]:
            first, second = map(place_of.take, halves(keys))
            second[first == second] = elsewhere  # a doubled word, as in "bora bora", is one longer term and not two

            def by_word(values: np.ndarray) -> np.ndarray:
                return (tally(first, values, elsewhere + 1) + tally(second, values, elsewhere + 1))[:-1]

            found = []
            for users in _count_by_group(groups, places, classes, len(keys)):
                common = np.flatnonzero(users >= max(least, 1))
                found.append(_PairCounts(keys[common], users[common], by_word(np.minimum(users, 1)), by_word(users)))
            return found

        def joined(a: _PairCounts, b: _PairCounts) -> _PairCounts:
            keys, users = np.append(a.keys, b.keys), np.append(a.users, b.users)
            return _PairCounts(keys, users, a.longer_terms + b.longer_terms, a.longer_users + b.longer_users)

        ranges = by_range(count, thread_map(lambda part: (part.pairs, classes.take(part.pair_users)), self.parts))
        totals = next(ranges)
        for counts in ranges:
            totals = list(map(joined, totals, counts))
        return totals

    def users_of(self, keys: np.ndarray) -> list[np.ndarray]:
        """The ascending users of each of these ascending terms."""
        words, pairs = np.split(keys, [keys.searchsorted(PAIR)])

        def locate(part: Uses, side: Any) -> np.ndarray:
            of_words = part.word_bounds[part.words.searchsorted(words, side)]
            return np.concatenate([of_words, part.pairs.searchsorted(pairs, side)])

        # parts x terms: where each term's users lie in a part, and where they go.
        starts = np.stack(thread_map(partial(locate, side="left"), self.parts))
        sizes = np.stack(thread_map(partial(locate, side="right"), self.parts)) - starts
        bounds = offsets_of(sizes.sum(axis=0))
        targets = bounds[:-1] + np.cumsum(sizes, axis=0) - sizes
        users = np.empty(bounds[-1], dtype=np.int32)

        def copy(k: int) -> None:
            part = self.parts[k]
            for source, terms in ((part.word_users, slice(len(words))), (part.pair_users, slice(len(words), None))):
                found, _ = span_positions(starts[k, terms], sizes[k, terms])
                placed, _ = span_positions(targets[k, terms], sizes[k, terms])
                users[placed] = source.take(found)

        thread_map(copy, range(len(self.parts)))
        return np.split(users, bounds[1:-1]) if len(keys) else []

    def written_forms(self, keys: np.ndarray) -> dict[int, str]:
        """The commonest spelling of each term; of equally common ones, the first in the alphabet."""
        lemmas = self.tags.lemmas
        pairs = pd.Index(keys[keys >= PAIR])
        pairs.get_indexer(pairs[:1])  # builds the hash table before threads share it
        # For each word of the vocabulary, whether some term has it alone, first or second.
        alone, opens, closes = (
            np.isin(lemmas, part, kind="table") for part in (keys[keys < PAIR], *halves(pairs.to_numpy()))
        )

        def count(part: Tokens) -> pd.Series:
            ids = part.ids
            single, double = find_candidates(part, self.tags.classes.take(ids))
            ends = np.flatnonzero(double)
            ends = ends[closes.take(ids.take(ends)) & opens.take(ids.take(ends - 1))]
            ends = ends[pairs.get_indexer(paired(lemmas.take(ids[ends - 1]), lemmas.take(ids[ends]))) >= 0]
            words = ids.take(np.flatnonzero(single & alone.take(ids)))
            found = [np.unique(forms, return_counts=True) for forms in (words, paired(ids[ends - 1], ids[ends]))]
            forms, counts = map(np.concatenate, zip(*found, strict=True))
            return pd.Series(counts, forms)

        uses = pd.concat(thread_map(count, [part for _, part in self.tokens.parts()])).groupby(level=0).sum()
        is_pair = uses.index >= PAIR
        before, last = halves(uses.index.to_numpy())
        texts = [pd.Series(self.tokens.vocabulary.take(ids.clip(0)), dtype="str") for ids in (before, last)]
        table = pd.DataFrame(
            {
                "key": np.where(is_pair, paired(lemmas[before], lemmas[last]), lemmas[last]),
                "text": (texts[0] + " " + texts[1]).where(is_pair, texts[1]),
                "uses": uses.to_numpy(),
            }
        )
        return table.sort_values(["uses", "text"], ascending=[False, True]).groupby("key")["text"].first().to_dict()


def count_terms(tokens: Tokens) -> TermCounts:
    """Finds who wrote each candidate term, which needs no sentiment."""
    tags = tag(tokens)
    return TermCounts(tokens, tags, thread_map(lambda part: _uses(*part, tags), tokens.parts()))


def _count_by_group(groups: Groups, places: np.ndarray, classes: np.ndarray, size: int) -> list[np.ndarray]:
    """For each group, how many of its users are at each place."""
    width = max(map(max, groups.values())) + 1
    by_class = np.bincount(classes * np.intp(size) + places, minlength=width * size).reshape(width, size)
    return [reduce(np.add, [by_class[k] for k in members]) for members in groups.values()]


def _least_users(users: np.ndarray, least: int, top: int) -> float:
    """No word with fewer users than this is among the `top` terms.

    A word of n users has a C-value of 0.6 n, or else is in a pair of 0.4 n users, whose C-value is more. A pair
    serves two words at most, so the 2 x `top` commonest words ensure `top` terms that good.
    """
    common = np.sort(users[users >= 2.5 * least])
    return max(least, 1, 0.6 * common[-2 * top] if 0 < 2 * top <= len(common) else 0)


def _uses(first_user: int, tokens: Tokens, tags: Tags) -> Uses:
    single, double = map(np.flatnonzero, find_candidates(tokens, tags.classes.take(tokens.ids)))
    lemmas = tags.lemmas.take(tokens.ids)
    writers = np.repeat(np.arange(first_user, first_user + len(tokens), dtype=np.int32), tokens.lengths)

    def distinct(keys: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys, order = sorted_with_order(keys)
        users = writers.take(ends.take(order))
        fresh = np.flatnonzero(changes(keys) | changes(users))
        return keys.take(fresh), users.take(fresh)

    words, users = distinct(lemmas.take(single), single)
    firsts = np.flatnonzero(changes(words))
    pairs = distinct(paired(lemmas.take(double - 1), lemmas.take(double)), double)
    return Uses(words.take(firsts), np.append(firsts, len(words)).astype(np.int32), users, *pairs)
