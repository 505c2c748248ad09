"""Splits texts at ASCII white space, and numbers the distinct runs of characters between."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from polargpu.core.spellings import text_buffers
from polargpu.runtime.compiled import compiled
from polargpu.runtime.device import Array

_BYTES = np.frombuffer(bytes(range(256)).lower().translate(bytes.maketrans(b"\t\v\f\r", b"    ")), np.uint8).copy()
_SPACE = ord(" ")
_LINE_BREAK = ord("\n")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BYTES_PER_SLOT = 24  # of text, on a first try; real texts repeat their words far more than that


@dataclass(frozen=True)
class Runs:
    """Text i is the runs distinct[codes[offsets[i]:offsets[i + 1]]]. A line break is a run of its own."""

    distinct: pa.Array  # with A to Z in lower case
    codes: np.ndarray
    offsets: np.ndarray


def split_runs(texts: pa.Array) -> Runs:
    starts, characters = text_buffers(texts)
    size = int(starts[-1] - starts[0])
    starts = starts.astype(np.uint64)
    characters.flags.writeable = False  # always, or Numba would compile twice
    codes = np.empty(size, dtype=np.int32)  # only the pages that get used take memory
    offsets = np.zeros(len(texts) + 1, dtype=np.int64)
    spelled = np.empty(size, dtype=np.uint8)
    bits = (size // _BYTES_PER_SLOT + 16).bit_length()
    while True:
        slots = np.zeros(1 << bits, dtype=np.uint32)
        ends = np.zeros(len(slots) // 2, dtype=np.uint64)
        count = _number_runs(starts, characters, _BYTES, np.uint64(64 - bits), slots, spelled, ends, codes, offsets)
        if count >= 0:
            distinct = pa.LargeStringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(spelled))
            return Runs(distinct, codes[: offsets[-1]], offsets)
        bits += 2


@compiled
def _number_runs(
    starts: Array,
    characters: Array,
    folded: Array,
    shift: Array,
    slots: Array,
    spelled: Array,
    ends: Array,
    codes: Array,
    offsets: Array,
) -> int:
    """The number of distinct runs, or -1 if the hash table `slots` is too small for them.

    Distinct run k, from 1, is spelled[ends[k - 1]:ends[k]]. Each run is copied after those, and stays if it is new.
    """
    one = np.uint64(1)  # unsigned indices spare the loop a test for negative ones
    last_slot = np.uint64(len(slots) - 1)
    count = 0
    runs = 0
    for text in range(len(starts) - 1):
        at = starts[text]
        stop = starts[text + 1]
        while at < stop:
            byte = folded[characters[at]]
            at += one
            if byte == _SPACE:
                continue
            first = ends[count]
            spelled[first] = byte
            end = first + one
            mixed = byte * _MIXER
            while byte != _LINE_BREAK and at < stop:
                byte = folded[characters[at]]
                if byte in (_SPACE, _LINE_BREAK):
                    break
                spelled[end] = byte
                mixed = (mixed ^ byte) * _MIXER
                end += one
                at += one

            slot = mixed >> shift
            while slots[slot]:
                known = ends[slots[slot] - one]
                if ends[slots[slot]] - known == end - first:
                    difference = 0
                    for k in range(end - first):
                        difference |= spelled[known + k] ^ spelled[first + k]
                    if not difference:
                        break
                slot = (slot + one) & last_slot
            if not slots[slot]:
                count += 1
                if count == len(ends):
                    return -1
                slots[slot] = count
                ends[count] = end
            codes[runs] = slots[slot] - one
            runs += 1
        offsets[text + 1] = runs
    return count
