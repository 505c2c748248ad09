"""Random simple graphs with given degrees, by swapping the ends of pairs of ties."""

import numpy as np

from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array

_MOST_SWEEPS = 12
_LARGE = 1_000_000  # ties; what one sweep leaves of such a graph's structure is far too little to show
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = np.uint64(0)  # the key of a tie from node 0 to itself, which there never is


def swapped(ties: np.ndarray, two_kinds: bool, rng: np.random.Generator) -> np.ndarray:
    """`ties` has a row for each pair of nodes. With `two_kinds`, each node stays in its column."""
    ties = ties.astype(np.uint32)
    bits = (5 * len(ties) // 2).bit_length()
    table = np.zeros(1 << bits, dtype=np.uint64)
    shift = np.uint64(64 - bits)
    _fill(ties, table, shift)
    wanted = (0.8 if len(ties) > _LARGE else 2.5) * len(ties)
    for _ in range(_MOST_SWEEPS):
        partners = rng.integers(2 * len(ties), size=len(ties))
        wanted -= _sweep(ties, partners & -2 if two_kinds else partners, table, shift)
        if wanted <= 0:
            break
    return ties


# The ties that exist are keys in `table`, a hash table with linear probing.


@compiled
def _key(first: int, second: int) -> np.uint64:
    return np.uint64(min(first, second)) << np.uint64(32) | np.uint64(max(first, second))


@compiled
def _slot(table: Array, shift: np.uint64, key: np.uint64) -> np.uint64:
    """Where the key is, or else would go."""
    slot = (key * _MIXER) >> shift
    while table[slot] != _EMPTY and table[slot] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@compiled
def _remove(table: Array, shift: np.uint64, key: np.uint64) -> None:
    """Later keys of the same run move back, if that takes them no farther than their own first slot."""
    last = np.uint64(len(table) - 1)
    gap = _slot(table, shift, key)
    slot = (gap + np.uint64(1)) & last
    while table[slot] != _EMPTY:
        if (slot - ((table[slot] * _MIXER) >> shift)) & last >= (slot - gap) & last:
            table[gap] = table[slot]
            gap = slot
        slot = (slot + np.uint64(1)) & last
    table[gap] = _EMPTY


@compiled
def _fill(ties: Array, table: Array, shift: np.uint64) -> None:
    for tie in range(len(ties)):
        key = _key(ties[tie, 0], ties[tie, 1])
        table[_slot(table, shift, key)] = key


@compiled
def _sweep(ties: Array, partners: Array, table: Array, shift: np.uint64) -> int:
    """Tries a-b and c-d as a-d and c-b, for each tie in turn. An odd partner is taken the other way round."""
    done = 0
    for tie in range(len(ties)):
        other, turned = divmod(partners[tie], 2)
        a, b = ties[tie, 0], ties[tie, 1]
        c, d = ties[other, turned], ties[other, 1 - turned]
        first, second = _key(a, d), _key(c, b)
        if a == d or c == b or table[_slot(table, shift, first)] or table[_slot(table, shift, second)]:
            continue
        _remove(table, shift, _key(a, b))
        _remove(table, shift, _key(c, d))
        table[_slot(table, shift, first)] = first
        table[_slot(table, shift, second)] = second
        ties[tie, 1] = d
        ties[other, 1 - turned] = b
        done += 1
    return done
