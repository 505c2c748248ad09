"""The most telling terms of the bios, and where in the space their users are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.groups import stars_for
from polargpu.analysis.space import axis_names
from polargpu.backend import thread_map
from polargpu.errors import InputError
from polargpu.io.frames import as_pandas
from polargpu.numerics.factorize import factorize
from polargpu.numerics.ragged import offsets_of, without_repeats
from polargpu.text.phrases import find_candidates
from polargpu.text.tokens import Tokens, tokenize

MIN_USERS = 10
_SIGNS = {"negative": (1, 2), "neutral": (3,), "positive": (4, 5)}


@dataclass(frozen=True)
class Terms:
    table: pd.DataFrame  # term, sentiment, users, c_value, mean_dim1.., skew_dim1..
    rows: list[np.ndarray]  # for each row of the table, the row numbers of its users

    def extremes(self, count: int = 15) -> pd.DataFrame:
        """The terms at both ends of each axis by mean and by skewness (the paper's Tables 3 and 4)."""
        parts = []
        for signed, table in self.table.groupby(self.table["sentiment"] != "any"):
            for column in table.filter(regex="^(mean|skew)_"):
                measure, axis = column.split("_")
                for end, best in (("low", table.nsmallest(count, column)), ("high", table.nlargest(count, column))):
                    place = {"signed": signed, "measure": measure, "axis": axis, "end": end}
                    described = best[["term", "sentiment", "users"]].assign(value=best[column])
                    parts.append(pd.concat([pd.DataFrame(place, best.index), described], axis=1).dropna())
        return pd.concat(parts, ignore_index=True) if parts else self.table


@dataclass(frozen=True)
class TermUses:
    """The distinct (term, user) pairs of terms of one length, sorted."""

    words: int
    ends: np.ndarray  # of every use, among the tokens
    term_of_use: np.ndarray
    terms: np.ndarray
    users: np.ndarray
    parts: np.ndarray  # for each term, the lemmas of its words
    bounds: np.ndarray


def terms(bios: Any, positions: Any, *, sentiment: Any = None, top: int = 2000, min_users: int = MIN_USERS) -> Terms:
    """The `top` terms by C-value, log2(words + 1) x (users - the mean users of the longer terms that hold it).

    With a `sentiment` from 1 to 5 for every bio, as many signed terms follow: "liberal" in negative bios
    (1, 2), neutral ones (3) and positive ones (4, 5) are then three terms.
    """
    bios = pd.Series(as_pandas(bios))
    stars = None if sentiment is None else stars_for(bios, sentiment)
    if isinstance(positions, pd.DataFrame) and not isinstance(bios.index, pd.RangeIndex):
        positions = positions.reindex(bios.index)
    if len(positions) != len(bios):
        raise InputError(f"There are {len(bios):,} bios and {len(positions):,} positions. Give one of each per user.")
    tokens = tokenize(bios)
    return rank_terms(tokens, count_terms(tokens), finite_columns(positions, "positions"), stars, top, min_users)


def count_terms(tokens: Tokens) -> list[TermUses]:
    """The part of the work that needs no sentiment."""
    found = find_candidates(tokens)
    user_of_token = np.repeat(np.arange(len(tokens), dtype=np.int32), tokens.lengths)
    return thread_map(
        lambda kind: _uses(tokens, found.lemmas, user_of_token, *kind), [(1, found.single), (2, found.double)]
    )


def rank_terms(
    tokens: Tokens, kinds: list[TermUses], positions: np.ndarray, stars: np.ndarray | None, top: int, least: int
) -> Terms:
    lists = [{"any": None}]
    if stars is not None and stars[tokens.lengths > 0].all():
        lists.append({sign: np.isin(stars, values) for sign, values in _SIGNS.items()})  # type: ignore[misc]
    ranked = []
    for signs in lists:
        table = pd.concat(thread_map(lambda item: _candidates(kinds, *item, least), signs.items()))
        ranked.append(table.nlargest(top, "c_value", keep="all"))
    names = _written_forms(tokens, kinds, pd.concat(ranked))
    ranked = [
        table.assign(term=[names[key] for key in zip(table["words"], table["number"], strict=True)]) for table in ranked
    ]
    order = {"by": ["c_value", "term", "sentiment"], "ascending": [False, True, True]}
    table = pd.concat([table.sort_values(**order).head(top) for table in ranked], ignore_index=True)

    writers_of, rows = {sign: writers for signs in lists for sign, writers in signs.items()}, []
    for words, number, sign in table[["words", "number", "sentiment"]].itertuples(index=False):
        uses = kinds[words - 1]
        users, writers = uses.users[uses.bounds[number] : uses.bounds[number + 1]], writers_of[sign]
        rows.append(users if writers is None else users[writers[users]])
    axes, points = axis_names(positions.shape[1]), np.ascontiguousarray(positions)
    moments = np.reshape([_mean_and_skew(points.take(users, axis=0)) for users in rows], (len(rows), 2 * len(axes)))
    columns = [f"{measure}_{axis}" for measure in ("mean", "skew") for axis in axes]
    table = table[["term", "sentiment", "users", "c_value"]].astype({"term": "str", "sentiment": "str"})
    return Terms(table.join(pd.DataFrame(moments, columns=columns)), rows)


def _uses(tokens: Tokens, lemmas: np.ndarray, user_of_token: np.ndarray, words: int, ends: np.ndarray) -> TermUses:
    if words == 1:
        term, parts = lemmas[tokens.ids[ends]], np.arange(len(lemmas))[None]
    else:
        term, pairs = factorize(lemmas[tokens.ids[ends - 1]] << 32 | lemmas[tokens.ids[ends]])
        parts = np.stack([pairs >> 32, pairs & 0xFFFFFFFF])
    keys = term.astype(np.int64) << 32 | user_of_token[ends]
    keys.sort()
    keys = without_repeats(keys)
    terms = (keys >> 32).astype(np.int32)
    bounds = offsets_of(np.bincount(terms, minlength=parts.shape[1]))
    return TermUses(words, ends, term.astype(np.int32), terms, keys.astype(np.int32), parts, bounds)


def _candidates(kinds: list[TermUses], sign: str, writers: np.ndarray | None, least: int) -> pd.DataFrame:
    singles, doubles = (
        np.diff(uses.bounds)
        if writers is None
        else np.bincount(uses.terms[writers[uses.users]], minlength=len(uses.bounds) - 1)
        for uses in kinds
    )
    present = np.flatnonzero(doubles)
    (first, second), sizes = kinds[1].parts.take(present, axis=1), doubles[present]
    apart = first != second  # a doubled word, as in "bora bora", is one longer term and not two

    def per_word(values: np.ndarray) -> np.ndarray:
        return np.bincount(first, values, len(singles)) + np.bincount(second, values * apart, len(singles))

    nested = per_word(sizes) / per_word(np.ones(len(sizes))).clip(1)
    parts = []
    for words, users, value in ((1, singles, singles - nested), (2, doubles, np.log2(3) * doubles)):
        common = np.flatnonzero((users >= least) & (value > 0))
        columns = {"words": words, "number": common, "sentiment": sign, "users": users[common]}
        parts.append(pd.DataFrame(columns | {"c_value": value[common]}))
    return pd.concat(parts)


def _written_forms(tokens: Tokens, kinds: list[TermUses], chosen: pd.DataFrame) -> dict[tuple[int, int], str]:
    """The commonest spelling of each chosen term; of equally common ones, the first in the alphabet."""

    def spellings(uses: TermUses) -> pd.DataFrame:
        wanted = np.zeros(len(uses.bounds), dtype=bool)
        wanted[chosen["number"][chosen["words"] == uses.words]] = True
        picked = np.flatnonzero(wanted[uses.term_of_use])
        ends = uses.ends[picked]
        codes, forms = pd.factorize(tokens.ids[ends - (uses.words - 1)].astype(np.int64) << 32 | tokens.ids[ends])
        numbers = np.empty(len(forms), dtype=np.int64)
        numbers[codes] = uses.term_of_use[picked]
        words = [tokens.vocabulary.take(half).to_pylist() for half in (forms >> 32, forms & 0xFFFFFFFF)]
        texts = list(map(" ".join, zip(*words[: uses.words], strict=True)))
        return pd.DataFrame({"words": uses.words, "number": numbers, "text": texts, "uses": np.bincount(codes)})

    table = pd.concat(thread_map(spellings, kinds)).sort_values(["uses", "text"], ascending=[False, True])
    return table.groupby(["words", "number"])["text"].first().to_dict()


def _mean_and_skew(points: np.ndarray) -> np.ndarray:
    centred = np.ascontiguousarray(points.T)
    mean = centred.mean(axis=1)
    centred -= mean[:, None]
    squares = centred**2
    variance = squares.mean(axis=1)
    third = np.einsum("ij,ij->i", squares, centred) / len(points)
    return np.concatenate([mean, third / np.where(variance > 1e-20, variance, np.nan) ** 1.5])
