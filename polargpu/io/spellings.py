"""Codes and order for millions of texts.

One hash table of them all would miss the cache and keep to one core. So the texts are first dealt into
buckets by a few of their bytes, and each bucket is hashed on its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.backend import thread_map
from polargpu.numerics.factorize import sorted_with_order
from polargpu.numerics.ragged import changes, joined, offsets_of

NONE = pa.array([], pa.large_string())
PART = 1 << 18  # texts
_MOST_BUCKETS = 256
_WINDOW = 7  # bytes
_MASKS = np.array([(1 << 56) - (1 << 56 - 8 * count) for count in range(_WINDOW + 1)], dtype=np.uint64)


@dataclass(frozen=True)
class Dealt:
    texts: pa.Array  # bucket after bucket
    order: np.ndarray
    bounds: list[int]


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
    return encode_dealt(known, deal(column, buckets))


def deal(column: pa.ChunkedArray, buckets: int = _MOST_BUCKETS) -> list[Dealt]:
    """The half of `encode_after` that needs no other texts. There is always a part."""
    return thread_map(lambda first: _deal(column.slice(first, PART), buckets), range(0, len(column) or 1, PART))


def encode_dealt(known: pa.Array, parts: list[Dealt]) -> tuple[np.ndarray, pa.Array]:
    """The other half, for the parts of any number of columns."""
    buckets, starts = len(parts[0].bounds) - 1, offsets_of(np.array([len(part.order) for part in parts]))
    earlier = deal(pa.chunked_array([known]), buckets)
    dealt = earlier + parts
    hashed = thread_map(
        lambda k: _hash([part.texts[part.bounds[k] : part.bounds[k + 1]] for part in dealt]), range(buckets)
    )
    # Within a bucket the known texts come first, and so have its first codes.
    places = [np.split(part.order + number * PART, part.bounds[1:-1]) for number, part in enumerate(earlier)]
    olds = list(map(np.concatenate, zip(*places, strict=True)))
    news = [distinct[len(old) :] for old, (_, distinct) in zip(olds, hashed, strict=True)]
    firsts = len(known) + offsets_of(np.array(list(map(len, news))))

    def renumber(k: int) -> None:
        numbers = np.concatenate([olds[k], np.arange(firsts[k], firsts[k + 1]), [-1]], dtype=np.int32)
        hashed[k][0][:] = numbers.take(hashed[k][0])

    thread_map(renumber, range(buckets))
    codes, cuts = np.empty(starts[-1], dtype=np.int32), np.cumsum([np.diff(part.bounds) for part in dealt], axis=0)

    def collect(number: int) -> None:
        row = number + len(earlier)
        ends = zip(hashed, cuts[row].tolist(), np.diff(dealt[row].bounds).tolist(), strict=True)
        codes[starts[number] :][dealt[row].order] = joined(own[end - n : end] for (own, _), end, n in ends)

    thread_map(collect, range(len(parts)))
    return codes, pa.concat_arrays([known, *news])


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
    read, lengths = _reader(texts)
    groups, order = sorted_with_order(groups)
    places, skipped = np.arange(len(order)), 0
    while len(places):
        rows = order[places]
        keys = read(rows, skipped)
        if (keys != keys[0]).any():
            ranks = sorted_with_order(keys)[1]
            if groups[0] != groups[-1]:
                ranks = ranks[sorted_with_order(groups[ranks])[1]]
            keys, rows = keys[ranks], rows[ranks]
            order[places] = rows
        firsts = changes(groups) | changes(keys)
        tied = np.flatnonzero(~(firsts & np.append(firsts[1:], True)) & (lengths[rows] >= skipped + _WINDOW))
        places, groups, skipped = places[tied], np.cumsum(firsts)[tied], skipped + _WINDOW
    return order


def _reader(texts: pa.Array) -> tuple[Callable[[Any, Any], np.ndarray], np.ndarray]:
    """The texts' lengths, after a function of rows and of the bytes to skip in them.

    It gives their next bytes, and then how many those are, as an integer that sorts as they do.
    """
    offsets, characters = text_buffers(texts)
    padded = np.concatenate([characters[offsets[0] : offsets[-1]], np.zeros(8, dtype=np.uint8)])
    words = np.ndarray(len(padded) - 7, ">u8", padded, strides=1)
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)

    def read(rows: Any, skipped: Any) -> np.ndarray:
        counts = np.minimum(lengths[rows] - skipped, _WINDOW)
        return (words[starts[rows] + skipped] >> 8 & _MASKS.take(counts)).view(np.int64) << 3 | counts

    return read, lengths


def _hash(chunks: list[pa.Array]) -> tuple[np.ndarray, pa.Array]:
    coded = pc.dictionary_encode(pa.chunked_array(chunks, NONE.type))
    codes = filled(pa.chunked_array([chunk.indices for chunk in coded.chunks], pa.int32()))
    return codes, coded.chunks[-1].dictionary if coded.num_chunks else NONE


def _deal(part: pa.ChunkedArray, buckets: int) -> Dealt:
    texts = part.cast(NONE.type).combine_chunks()
    read, lengths = _reader(texts)
    mixed = np.zeros(len(texts), dtype=np.uint64)
    for skipped in (0, (lengths - _WINDOW).clip(0) >> 1, (lengths - _WINDOW).clip(0)):
        mixed ^= read(slice(None), skipped).view(np.uint64)
        mixed *= 0x9E3779B97F4A7C15  # Fibonacci hashing
    bucket = (mixed >> 65 - buckets.bit_length()).astype(np.uint8)
    order = np.argsort(bucket, kind="stable").astype(np.int32)
    return Dealt(texts.take(order), order, offsets_of(np.bincount(bucket, minlength=buckets)).tolist())
