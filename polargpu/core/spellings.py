"""Codes and order for millions of texts.

One hash table of them all would miss the cache and keep to one core. So the texts are first partitioned into
buckets by a few of their bytes, and each bucket is hashed on its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.factorize import sorted_with_order
from polargpu.core.ragged import changes, joined, offsets_of
from polargpu.runtime.threads import thread_map

NONE = pa.array([], pa.large_string())
PART = 1 << 18  # texts
_MOST_BUCKETS = 256
_WINDOW = 7  # bytes that fit in one integer beside their count
_KEEP_FIRST = np.array([256**_WINDOW - 256 ** (_WINDOW - count) for count in range(_WINDOW + 1)], dtype=np.uint64)


@dataclass(frozen=True)
class Partition:
    """Part of a column, sorted into buckets."""

    texts: pa.Array  # bucket after bucket
    rows: np.ndarray  # where each was in the part
    bounds: list[int]

    def bucket(self, number: int) -> slice:
        return slice(self.bounds[number], self.bounds[number + 1])


def encode_after(known: pa.Array, column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each text's place among the distinct ones, or -1 for a null, and those. `known` stays at their front."""
    if pa.types.is_dictionary(column.type):
        dictionaries = [chunk.dictionary for chunk in column.chunks]
        codes, distinct = encode_after(known, pa.chunked_array(dictionaries, column.type.value_type))
        recodes = np.split(codes, np.cumsum(list(map(len, dictionaries))))
        recoded = [pa.array(recode).take(chunk.indices) for chunk, recode in zip(column.chunks, recodes, strict=False)]
        return filled(pa.chunked_array(recoded, pa.int32())), distinct
    count = len(known) + len(column)
    if count <= PART:
        codes, distinct = _hash([known, *column.cast(NONE.type).chunks])
        return codes[len(known) :], distinct
    buckets = min(_MOST_BUCKETS, 1 << (2 * count // PART).bit_length())
    return encode_partitions(known, partition(column, buckets))


def partition(column: pa.ChunkedArray, buckets: int = _MOST_BUCKETS) -> list[Partition]:
    """Sorts each part of a column into buckets. There is always a part."""
    return thread_map(lambda first: _partition(column.slice(first, PART), buckets), range(0, len(column) or 1, PART))


def encode_partitions(known: pa.Array, parts: list[Partition]) -> tuple[np.ndarray, pa.Array]:
    """`encode_after` for the partitions of any number of columns."""
    buckets = range(len(parts[0].bounds) - 1)
    known_parts = partition(pa.chunked_array([known]), len(buckets))
    all_parts = known_parts + parts
    hashed = thread_map(lambda k: _hash([part.texts[part.bucket(k)] for part in all_parts]), buckets)
    bucket_codes = [codes for codes, _ in hashed]

    # Within a bucket the known texts come first, and so have its first codes. They keep their own.
    known_codes = [
        np.concatenate([part.rows[part.bucket(k)] + number * PART for number, part in enumerate(known_parts)])
        for k in buckets
    ]
    new_texts = [distinct[len(codes) :] for codes, (_, distinct) in zip(known_codes, hashed, strict=True)]
    first_new = len(known) + offsets_of(np.array(list(map(len, new_texts))))

    def renumber(k: int) -> None:
        final = np.concatenate([known_codes[k], np.arange(first_new[k], first_new[k + 1]), [-1]], dtype=np.int32)
        bucket_codes[k][:] = final.take(bucket_codes[k])

    thread_map(renumber, buckets)
    starts = offsets_of(np.array([len(part.rows) for part in parts]))
    ends = np.cumsum([np.diff(part.bounds) for part in all_parts], axis=0)[len(known_parts) - 1 :].tolist()
    codes = np.empty(starts[-1], dtype=np.int32)

    def restore_order(number: int) -> None:
        pieces = zip(bucket_codes, ends[number], ends[number + 1], strict=True)
        codes[starts[number] :][parts[number].rows] = joined(own[first:last] for own, first, last in pieces)

    thread_map(restore_order, range(len(parts)))
    return codes, pa.concat_arrays([known, *new_texts])


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index


def filled(integers: pa.ChunkedArray) -> np.ndarray:
    """Writable, with -1 for a null."""
    return np.require(integers.fill_null(-1).to_numpy(), requirements="W")


def text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes, uncopied. There is always a byte, so that a clipped `take` works."""
    _, offsets, characters = texts.buffers()
    kind = np.int32 if texts.type == pa.string() else np.int64
    bounds = np.frombuffer(offsets or bytes(8), kind, texts.offset + len(texts) + 1)[texts.offset :]
    return bounds, np.frombuffer(characters or b" ", np.uint8)


def text_order(texts: pa.Array, groups: np.ndarray) -> np.ndarray:
    """The stable order by group and then by bytes. Those still tied are sorted by their next few bytes, as integers.

    Arrow's sort follows a pointer for every comparison, and so misses the cache.
    """
    windows = _Windows(texts)
    groups, order = sorted_with_order(groups)
    places = np.arange(len(order))
    skipped = 0
    while len(places):
        rows = order[places]
        keys = windows.read(rows, skipped)
        if (keys != keys[0]).any():
            ranks = sorted_with_order(keys)[1]
            if groups[0] != groups[-1]:
                ranks = ranks[sorted_with_order(groups[ranks])[1]]
            keys, rows = keys[ranks], rows[ranks]
            order[places] = rows
        firsts = changes(groups) | changes(keys)
        tied = np.flatnonzero(~(firsts & np.append(firsts[1:], True)) & (windows.lengths[rows] >= skipped + _WINDOW))
        places = places[tied]
        groups = np.cumsum(firsts)[tied]
        skipped = skipped + _WINDOW
    return order


class _Windows:
    """Reads a few bytes of many texts at once, as integers that sort as the texts do."""

    def __init__(self, texts: pa.Array) -> None:
        offsets, characters = text_buffers(texts)
        padded = np.concatenate([characters[offsets[0] : offsets[-1]], np.zeros(8, dtype=np.uint8)])
        self._eight_bytes = np.ndarray(len(padded) - 7, ">u8", padded, strides=1)  # from each place on
        self._starts = offsets[:-1] - offsets[0]
        self.lengths = np.diff(offsets)

    def read(self, rows: Any, skipped: Any) -> np.ndarray:
        """The next seven bytes after those skipped. Their count breaks ties, so "a" sorts before "a\\0"."""
        counts = np.minimum(self.lengths[rows] - skipped, _WINDOW)
        window = (self._eight_bytes[self._starts[rows] + skipped] // 256) & _KEEP_FIRST.take(counts)
        return window.view(np.int64) * (_WINDOW + 1) + counts


def _hash(chunks: list[pa.Array]) -> tuple[np.ndarray, pa.Array]:
    coded = pc.dictionary_encode(pa.chunked_array(chunks, NONE.type))
    codes = filled(pa.chunked_array([chunk.indices for chunk in coded.chunks], pa.int32()))
    return codes, coded.chunks[-1].dictionary if coded.num_chunks else NONE


def _partition(part: pa.ChunkedArray, buckets: int) -> Partition:
    """By Fibonacci hashing of each text's start, middle and end."""
    texts = part.cast(NONE.type).combine_chunks()
    windows = _Windows(texts)
    last = (windows.lengths - _WINDOW).clip(0)
    hashes = np.zeros(len(texts), dtype=np.uint64)
    for skipped in (0, last // 2, last):
        hashes ^= windows.read(slice(None), skipped).view(np.uint64)
        hashes *= 0x9E3779B97F4A7C15
    bucket = (hashes // (2**64 // buckets)).astype(np.uint8)
    order = np.argsort(bucket, kind="stable").astype(np.int32)
    return Partition(texts.take(order), order, offsets_of(np.bincount(bucket, minlength=buckets)).tolist())
