"""Who wrote each of the chosen terms, and how they spelt it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.core.ragged import offsets_of
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.threads import thread_map
from polargpu.text.phrases import Candidates
from polargpu.text.term_counts import PAIR, halves, large_parts, paired
from polargpu.text.tokens import Tokens


@dataclass(frozen=True)
class TermUsers:
    uses: csr_array  # users x terms
    spellings: list[str]  # each term's commonest; of equally common ones, the first in the alphabet


def find_users(candidates: Candidates, keys: np.ndarray) -> TermUsers:
    """`keys` are the terms, ascending."""
    lemmas = candidates.lemmas
    words = int(keys.searchsorted(PAIR))
    term_of = np.full(len(lemmas), -1, dtype=np.int32)
    term_of[keys[:words]] = np.arange(words)
    # The pairs that start with lemma k are keys[pair_bounds[k]:pair_bounds[k + 1]].
    first, second = halves(keys[words:])
    pair_bounds = words + offsets_of(np.bincount(first, minlength=len(lemmas)))
    closes = np.isin(lemmas, second, kind="table")
    # By word, side by side, since reaching a rare word costs a trip to memory.
    columns = term_of[lemmas], pair_bounds[lemmas], pair_bounds[lemmas + 1], np.where(closes, lemmas, -1)
    by_word = np.stack(columns, axis=1, dtype=np.int32)
    seconds = (keys % PAIR).astype(np.int32)

    def search(first_user: int, part: Tokens) -> tuple[np.ndarray, np.ndarray, pd.Series]:
        terms = np.empty(2 * len(part.ids), dtype=np.int32)
        ends = np.zeros(len(part) + 1, dtype=np.int64)
        word_uses = np.zeros(len(lemmas), dtype=np.int64)
        pair_forms = np.empty(len(part.ids), dtype=np.int64)
        text = part.offsets, part.ids, candidates.lengths_in(first_user, part)
        pairs = _list_terms(*text, by_word, seconds, np.full(len(keys), -1), terms, ends, word_uses, pair_forms)
        used = np.flatnonzero(word_uses)
        forms, pair_uses = np.unique(pair_forms[:pairs], return_counts=True)
        uses = pd.Series(np.append(word_uses[used], pair_uses), np.append(used, forms))
        return terms[: ends[-1]], np.diff(ends), uses

    terms, sizes, forms = zip(*thread_map(lambda part: search(*part), large_parts(candidates.tokens)), strict=True)
    indices = np.concatenate(terms)
    indptr = offsets_of(np.concatenate(sizes)).astype(np.int32 if len(indices) < 2**31 else np.int64)
    uses = csr_array((np.ones(len(indices), dtype=bool), indices, indptr), (len(candidates.tokens), len(keys)))
    return TermUsers(uses, _commonest(candidates, pd.concat(forms).groupby(level=0).sum()))


@compiled
def _list_terms(
    offsets: Array,
    ids: Array,
    lengths: Array,
    by_word: Array,
    seconds: Array,
    last_user: Array,
    terms: Array,
    ends: Array,
    word_uses: Array,
    pair_forms: Array,
) -> int:
    """Lists each user's distinct terms, and the forms in which they were written. Returns how many are pairs."""
    size = 0
    pairs = 0
    for user in range(len(offsets) - 1):
        for at in range(offsets[user], offsets[user + 1]):
            word = ids[at]
            for length in range(lengths[at]):
                if length == 0:
                    term = by_word[word, 0]
                    if term < 0:
                        continue
                    word_uses[word] += 1
                else:
                    lemma = by_word[word, 3]
                    if lemma < 0:
                        continue
                    term = by_word[ids[at - 1], 1]
                    high = stop = by_word[ids[at - 1], 2]
                    while term < high:  # a binary search
                        middle = (term + high) // 2
                        if seconds[middle] < lemma:
                            term = middle + 1
                        else:
                            high = middle
                    if term == stop or seconds[term] != lemma:
                        continue
                    pair_forms[pairs] = (ids[at - 1] + 1) * PAIR + word
                    pairs += 1
                if last_user[term] != user:
                    last_user[term] = user
                    terms[size] = term
                    size += 1
        ends[user + 1] = size
    return pairs


def _commonest(candidates: Candidates, uses: pd.Series) -> list[str]:
    """`uses` is indexed like the terms, but by words in place of lemmas."""
    lemmas = candidates.lemmas
    is_pair = uses.index >= PAIR
    before, last = halves(uses.index.to_numpy())
    texts = [pd.Series(candidates.tokens.vocabulary.take(ids.clip(0)), dtype="str") for ids in (before, last)]
    table = pd.DataFrame(
        {
            "key": np.where(is_pair, paired(lemmas[before], lemmas[last]), lemmas[last]),
            "text": (texts[0] + " " + texts[1]).where(is_pair, texts[1]),
            "uses": uses.to_numpy(),
        }
    )
    return table.sort_values(["uses", "text"], ascending=[False, True]).groupby("key")["text"].first().tolist()
