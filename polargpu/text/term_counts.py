"""How many users wrote each candidate term, and who they are.

A term is a number: its lemma, or for two words (first + 1) << 32 | second. Each pass takes the bios in parts
that stay in a core's cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.backend import thread_map, thread_stream
from polargpu.numerics.factorize import by_range, sorted_with_order
from polargpu.numerics.ragged import changes, offsets_of, span_positions
from polargpu.text.phrases import Tags, find_candidates, tag
from polargpu.text.tokens import Tokens

PAIR = 1 << 32  # terms of two words start here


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
        width, size = int(classes.max(initial=0)) + 1, len(self.tags.lemmas)
        chosen = {name: [k for k in members if k < width] for name, members in groups.items()}

        def by_group(places: np.ndarray, users: np.ndarray, count: int) -> list[np.ndarray]:
            counts = np.bincount(classes.take(users) * np.intp(count) + places, minlength=width * count)
            return [counts.reshape(width, count)[members].sum(axis=0) for members in chosen.values()]

        def count_words(part: Uses) -> list[np.ndarray]:
            places = np.repeat(np.arange(len(part.words)), np.diff(part.word_bounds))
            return by_group(places, part.word_users, len(part.words))

        def count_pairs(keys: np.ndarray, places: np.ndarray, users: np.ndarray) -> list[tuple[np.ndarray, ...]]:
            found: list[tuple[np.ndarray, ...]] = []
            for counts in by_group(places, users, len(keys)):
                present = np.flatnonzero(counts > 0)
                pairs, counts = keys.take(present), counts.take(present)
                first, second = halves(pairs)
                # Two sums in one: the users of the longer terms, and above them how many such terms there are.
                both, common = counts + (1 << 36), np.flatnonzero(counts >= least)
                # A doubled word, as in "bora bora", is one longer term and not two.
                found.append((first, both, second, both * (first != second), pairs[common], counts[common]))
            return found

        singles, nested = np.zeros((2, len(chosen), size), dtype=np.int64)
        for part, counts in zip(self.parts, thread_stream(count_words, self.parts), strict=True):
            for total, count in zip(singles, counts, strict=True):
                np.add.at(total, part.words, count)
        doubles: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in chosen]
        for found in by_range(count_pairs, [(part.pairs, part.pair_users) for part in self.parts]):
            for total, kept, (first, at_first, second, at_second, pairs, sizes) in zip(
                nested, doubles, found, strict=True
            ):
                np.add.at(total, first, at_first)
                np.add.at(total, second, at_second)
                kept.append((pairs, sizes))

        tables = []
        for name, users, longer, kept in zip(chosen, singles, nested, doubles, strict=True):
            words = np.flatnonzero(users >= least)
            pairs, sizes = map(np.concatenate, zip(*kept, strict=True))
            means = (longer[words] & (1 << 36) - 1) / (longer[words] >> 36).clip(1)
            columns = {"key": (words, pairs), "users": (users[words], sizes)}
            columns["c_value"] = users[words] - means, np.log2(3) * sizes
            table = pd.DataFrame({column: np.concatenate(parts) for column, parts in columns.items()})
            tables.append(table[table["c_value"] > 0].nlargest(top, "c_value", keep="all").assign(sentiment=name))
        return pd.concat(tables, ignore_index=True)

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
        wanted = np.zeros((3, len(lemmas)), dtype=bool)
        for flags, chosen in zip(wanted, (keys[keys < PAIR], *halves(pairs.to_numpy())), strict=True):
            flags[chosen] = True
        alone, first, second = wanted[:, lemmas]
        pairs.get_indexer(pairs[:1])  # builds the hash table before threads share it

        def count(part: tuple[int, Tokens]) -> pd.Series:
            ids, (single, double) = part[1].ids, find_candidates(part[1], self.tags)
            ends = np.flatnonzero(double[1:] & first.take(ids[:-1]) & second.take(ids[1:])) + 1
            ends = ends[pairs.get_indexer(paired(lemmas.take(ids[ends - 1]), lemmas.take(ids[ends]))) >= 0]
            words = ids.take(np.flatnonzero(single & alone.take(ids)))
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
    return TermCounts(tokens, tags, thread_map(lambda part: _uses(*part, tags), tokens.parts()))


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype(np.int64) + 1) << 32 | second


def halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 32) - 1, keys & PAIR - 1


def _uses(first_user: int, tokens: Tokens, tags: Tags) -> Uses:
    single, double = map(np.flatnonzero, find_candidates(tokens, tags))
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
