"""How many users wrote each candidate term.

A term is a number: its lemma, or for two words `paired(first, second)`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array
from polargpu.runtime.threads import cores, thread_map
from polargpu.text.phrases import Candidates
from polargpu.text.tokens import Tokens

PAIR = 2**30  # terms of two words start here
CLASSES = 3  # of users
Groups = Mapping[str, list[int]]  # the classes that each group is made of
_MOST_PARTS = 4  # each has counts for the whole vocabulary
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.astype(np.int64) + 1) * PAIR + second


def halves(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.divmod(keys, PAIR)
    return first - 1, second


def large_parts(tokens: Tokens) -> list[tuple[int, Tokens]]:
    return tokens.parts(most=min(cores(), _MOST_PARTS))


def c_values(candidates: Candidates, classes: np.ndarray, groups: Groups, least: int, top: int) -> pd.DataFrame:
    """key, sentiment, users and c_value of the best terms in each group. `classes` has one for each user."""
    in_group = np.array([[k in members for members in groups.values()] for k in range(CLASSES)], dtype=np.int64)
    by_class, pair_uses = _uses(candidates, classes)
    words = np.flatnonzero(sum(by_class.T) >= max(least, 1))
    word_users = by_class[words] @ in_group

    place_of = np.full(len(by_class), len(words), dtype=np.int32)  # all the rarer words share a last place
    place_of[words] = np.arange(len(words))
    longer = np.zeros((len(words) + 1, len(groups), 2), dtype=np.int64)
    pairs = np.empty(len(pair_uses) // max(least, 1), dtype=np.int64)
    pair_users = np.empty((len(pairs), len(groups)), dtype=np.int64)
    common = _count_pairs(pair_uses, in_group, least, place_of, longer, pairs, pair_users)

    keys = np.append(words, pairs[:common])
    users = np.vstack([word_users, pair_users[:common]])
    values = np.vstack([word_users - longer[:-1, :, 1] / longer[:-1, :, 0].clip(1), np.log2(3) * pair_users[:common]])
    tables = []
    for k, name in enumerate(groups):
        table = pd.DataFrame({"key": keys, "users": users[:, k], "c_value": values[:, k]})
        table = table[(table["users"] >= least) & (table["c_value"] > 0)]
        tables.append(table.nlargest(top, "c_value", keep="all").assign(sentiment=name))
    return pd.concat(tables, ignore_index=True)


def _uses(candidates: Candidates, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each lemma's users by class. Also, ascending, CLASSES x pair + class for each user of each pair."""

    def count(first_user: int, part: Tokens) -> tuple[np.ndarray, np.ndarray]:
        counts = np.zeros((len(candidates.lemmas), CLASSES + 1), dtype=np.int32)
        pair_uses = np.empty(len(part.ids), dtype=np.int64)
        slots = np.full(1 << (32 * int(part.lengths.max(initial=1))).bit_length(), -1, dtype=np.int64)
        text = part.offsets, part.ids, candidates.lengths_in(first_user, part), candidates.lemmas
        size = _list_uses(*text, classes[first_user:], slots, counts, pair_uses)
        return counts[:, :CLASSES], pair_uses[:size]

    counts, pair_uses = zip(*thread_map(lambda part: count(*part), large_parts(candidates.tokens)), strict=True)
    ascending = np.concatenate(pair_uses)
    ascending.sort()
    return sum(counts[1:], counts[0]), ascending


@compiled
def _list_uses(
    offsets: Array,
    ids: Array,
    lengths: Array,
    lemmas: Array,
    classes: Array,
    slots: Array,
    counts: Array,
    pair_uses: Array,
) -> int:
    """A user counts once for a term.

    The last column of `counts` says who used a lemma last. `slots` is a hash table of places in `pair_uses`, in
    which those of earlier users count as free.
    """
    size = 0
    for user in range(len(offsets) - 1):
        own = size
        lemma = 0
        for at in range(offsets[user], offsets[user + 1]):
            if not lengths[at]:
                continue
            before = lemma
            lemma = lemmas[ids[at]]
            if counts[lemma, CLASSES] != user + 1:
                counts[lemma, CLASSES] = user + 1
                counts[lemma, classes[user]] += 1
            if lengths[at] == 2:
                use = ((before + 1) * PAIR + lemma) * CLASSES + classes[user]
                slot = np.int64(np.uint64(use) * _MIXER >> np.uint64(32)) & (len(slots) - 1)
                while slots[slot] >= own and pair_uses[slots[slot]] != use:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot] < own:
                    slots[slot] = size
                    pair_uses[size] = use
                    size += 1
    return size


@compiled
def _count_pairs(
    uses: Array, in_group: Array, least: int, place_of: Array, longer: Array, pairs: Array, pair_users: Array
) -> int:
    """Lists the pairs of `least` users or more. `longer` gets each word's number of pairs, and their users."""
    common = 0
    end = 0
    while end < len(uses):
        start = end
        pair = uses[start] // CLASSES
        while end < len(uses) and uses[end] // CLASSES == pair:
            end += 1
        first = place_of[pair // PAIR - 1]
        second = place_of[pair % PAIR]
        is_common = end - start >= least
        for group in range(in_group.shape[1]):
            users = 0
            for at in range(start, end):
                users += in_group[uses[at] - pair * CLASSES, group]
            longer[first, group, 0] += users > 0
            longer[first, group, 1] += users
            if second != first:  # a doubled word, as in "bora bora", is one longer term and not two
                longer[second, group, 0] += users > 0
                longer[second, group, 1] += users
            if is_common:
                pair_users[common, group] = users
        if is_common:
            pairs[common] = pair
            common += 1
    return common
