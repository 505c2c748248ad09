"""How many users wrote each candidate term, and who they are.

A term is a number: its lemma, or for two words (first + 1) << 32 | second. Each pass takes the bios in parts
that stay in a core's cache.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from polargpu.backend import thread_map, thread_stream
from polargpu.numerics.factorize import by_range, sorted_with_order
from polargpu.numerics.ragged import changes, offsets_of, span_positions, tally
from polargpu.text.phrases import Tags, find_candidates, tag
from polargpu.text.tokens import Tokens

PAIR = 1 << 32  # terms of two words start here
_COUNT_BIT = 36


@dataclass(frozen=True)
class Uses:
    """One part's distinct (term, user) pairs, sorted. Single words repeat often, so each stands once."""

    words: np.ndarray
    word_bounds: np.ndarray
    word_users: np.ndarray
    pairs: np.ndarray
    pair_users: np.ndarray


@dataclass(frozen=True)
class TermCounts:
    tokens: Tokens
    tags: Tags
    parts: list[Uses]

    def c_values(self, classes: np.ndarray, groups: Mapping[str, list[int]], least: int, top: int) -> pd.DataFrame:
        """key, sentiment, users and c_value of the best terms among each group of the users' classes."""
        tallies = partial(_by_group, list(groups.values()))
        singles = self._word_users(classes, tallies, len(groups))
        floors = [_least_users(users, least, top) for users in singles.T]
        words = np.flatnonzero((singles >= floors).any(axis=1))
        slots = np.full(len(singles), len(words), dtype=np.int32)
        slots[words] = np.arange(len(words))

        def count_pairs(keys: np.ndarray, places: np.ndarray, kinds: np.ndarray) -> list[tuple[np.ndarray, ...]]:
            first, second = map(slots.take, halves(keys))
            second[first == second] = len(words)  # a doubled word, as in "bora bora", is one longer term and not two
            found: list[tuple[np.ndarray, ...]] = []
            for counts in tallies(places, kinds, len(keys)):
                # Two sums in one: the users of the longer terms, and above them how many such terms there are.
                both, common = np.minimum(counts, 1) << _COUNT_BIT | counts, np.flatnonzero(counts >= max(least, 1))
                nested = tally(first, both, len(words) + 1) + tally(second, both, len(words) + 1)
                found.append((nested[:-1], keys[common], counts[common]))
            return found

        nested = np.zeros((len(groups), len(words)), dtype=np.int64)
        doubles: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in groups]
        runs = thread_map(lambda part: (part.pairs, classes.take(part.pair_users)), self.parts)
        for found in by_range(count_pairs, runs):
            for total, kept, (sums, pairs, sizes) in zip(nested, doubles, found, strict=True):
                total += sums
                kept.append((pairs, sizes))

        tables = []
        for name, users, longer, kept in zip(groups, singles[words].T, nested, doubles, strict=True):
            pairs, sizes = map(np.concatenate, zip(*kept, strict=True))
            means = (longer & (1 << _COUNT_BIT) - 1) / (longer >> _COUNT_BIT).clip(1)
            columns: dict[str, Any] = {"key": (words, pairs), "users": (users, sizes)}
            columns["c_value"] = users - means, np.log2(3) * sizes
            table = pd.DataFrame({column: np.concatenate(parts) for column, parts in columns.items()})
            table = table[(table["users"] >= least) & (table["c_value"] > 0)]
            tables.append(table.nlargest(top, "c_value", keep="all").assign(sentiment=name))
        return pd.concat(tables, ignore_index=True)

    def _word_users(self, classes: np.ndarray, tallies: Callable[..., list[np.ndarray]], groups: int) -> np.ndarray:
        """A lemma's counts lie side by side, since reaching a rare one costs a trip to memory."""

        def count(part: Uses) -> tuple[np.ndarray, np.ndarray]:
            places = np.repeat(np.arange(len(part.words)), np.diff(part.word_bounds))
            counts = np.stack(tallies(places, classes.take(part.word_users), len(part.words)), axis=1, dtype=np.int32)
            return (part.words[:, None] * np.intp(groups) + np.arange(groups)).ravel(), counts.ravel()

        users = np.zeros((len(self.tags.lemmas), groups), dtype=np.int32)
        for cells, counts in thread_stream(count, self.parts):
            np.add.at(users.ravel(), cells, counts)
        return users

    def users_of(self, keys: np.ndarray) -> list[np.ndarray]:
        """The ascending users of each of these ascending terms."""
        words, pairs = np.split(keys, [keys.searchsorted(PAIR)])

        def locate(part: Uses) -> np.ndarray:
            sides = [
                np.concatenate(
                    [part.word_bounds[part.words.searchsorted(words, side)], part.pairs.searchsorted(pairs, side)]
                )
                for side in ("left", "right")
            ]
            return np.stack([sides[0], sides[1] - sides[0]])

        starts, sizes = np.stack(thread_map(locate, self.parts), axis=1)
        bounds = offsets_of(sizes.sum(axis=0))
        users, targets = np.empty(bounds[-1], dtype=np.int32), bounds[:-1] + np.cumsum(sizes, axis=0) - sizes

        def copy(k: int) -> None:
            part = self.parts[k]
            for source, terms in ((part.word_users, slice(len(words))), (part.pair_users, slice(len(words), None))):
                found, placed = (span_positions(first[k, terms], sizes[k, terms])[0] for first in (starts, targets))
                users[placed] = source.take(found)

        thread_map(copy, range(len(self.parts)))
        return np.split(users, bounds[1:-1]) if len(keys) else []

    def written_forms(self, keys: np.ndarray) -> dict[int, str]:
        """The commonest spelling of each term; of equally common ones, the first in the alphabet."""
        lemmas, pairs = self.tags.lemmas, pd.Index(keys[keys >= PAIR])
        # One byte for each word: its class in two bits, and then whether it is wanted alone, first and second.
        wanted = np.zeros(len(lemmas), dtype=np.int8)
        for flag, chosen in zip((4, 8, 16), (keys[keys < PAIR], *halves(pairs.to_numpy())), strict=True):
            wanted[chosen] |= flag
        wanted = wanted.take(lemmas) | self.tags.classes
        pairs.get_indexer(pairs[:1])  # builds the hash table before threads share it

        def count(part: tuple[int, Tokens]) -> pd.Series:
            ids, flags = part[1].ids, wanted.take(part[1].ids)
            single, double = find_candidates(part[1], flags & 3)
            ends = np.flatnonzero(double[1:] & (flags[:-1] & 8 > 0) & (flags[1:] & 16 > 0)) + 1
            ends = ends[pairs.get_indexer(paired(lemmas.take(ids[ends - 1]), lemmas.take(ids[ends]))) >= 0]
            words = ids.take(np.flatnonzero(single & (flags & 4 > 0)))
            found = [np.unique(forms, return_counts=True) for forms in (words, paired(ids[ends - 1], ids[ends]))]
            forms, counts = map(np.concatenate, zip(*found, strict=True))
            return pd.Series(counts, forms)

        uses = pd.concat(thread_map(count, self.tokens.parts())).groupby(level=0).sum()
        forms = uses.index.to_numpy()
        (before, last), double = halves(forms), forms >= PAIR
        texts = [pd.Series(self.tokens.vocabulary.take(ids.clip(0)), dtype="str") for ids in (before, last)]
        table = pd.DataFrame(
            {
                "key": np.where(double, paired(lemmas[before], lemmas[last]), lemmas[last]),
                "text": (texts[0] + " " + texts[1]).where(double, texts[1]),
                "uses": uses.to_numpy(),
            }
        )
        return table.sort_values(["uses", "text"], ascending=[False, True]).groupby("key")["text"].first().to_dict()


def count_terms(tokens: Tokens) -> TermCounts:
    """The part of the work that needs no sentiment."""
    tags = tag(tokens)
    both = tags.lemmas.astype(np.uint32) << 2 | tags.classes.view(np.uint8)  # one look-up a token
    return TermCounts(tokens, tags, thread_map(lambda part: _uses(*part, both), tokens.parts()))


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype(np.int64) + 1) << 32 | second


def halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 32) - 1, keys & PAIR - 1


def _by_group(groups: list[list[int]], places: np.ndarray, classes: np.ndarray, size: int) -> list[np.ndarray]:
    width = max(map(max, groups)) + 1
    counts = np.bincount(classes * np.intp(size) + places, minlength=width * size).reshape(width, size)
    return [reduce(np.add, [counts[k] for k in members]) for members in groups]


def _least_users(users: np.ndarray, least: int, top: int) -> float:
    """No word with fewer users than this is among the `top` terms.

    A word of n users has a C-value of 0.6 n, or else is in a pair of 0.4 n users, whose C-value is more. A pair
    serves two words at most, so the 2 x `top` commonest words ensure `top` terms that good.
    """
    common = np.sort(users[users >= 2.5 * least])
    return max(least, 1, 0.6 * common[-2 * top] if 0 < 2 * top <= len(common) else 0)


def _uses(first_user: int, tokens: Tokens, lemmas_and_classes: np.ndarray) -> Uses:
    both = lemmas_and_classes.take(tokens.ids)
    single, double = map(np.flatnonzero, find_candidates(tokens, both.astype(np.uint8) & 3))
    lemmas = (both >> 2).view(np.int32)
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
