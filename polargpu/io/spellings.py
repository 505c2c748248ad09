"""Codes for millions of texts, on every core.

One hash table of them all would miss the cache and keep to one core. So the texts are first dealt into
buckets by a few of their bytes, and each bucket is hashed on its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.backend import thread_map
from polargpu.numerics.ragged import offsets_of

NONE = pa.array([], pa.large_string())
_PART = 1 << 18  # texts


@dataclass(frozen=True)
class _Dealt:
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
    if count <= _PART:
        codes, distinct = _hash([known, *column.cast(NONE.type).chunks])
        return codes[len(known) :], distinct

    buckets = min(256, 1 << (2 * count // _PART).bit_length())
    starts = range(0, len(column), _PART)
    parts = [known] * bool(len(known)) + [column.slice(first, _PART) for first in starts]
    dealt = thread_map(lambda part: _deal(part, buckets), parts)
    hashed = thread_map(
        lambda k: _hash([part.texts[part.bounds[k] : part.bounds[k + 1]] for part in dealt]), range(buckets)
    )
    # Within a bucket the known texts come first, and so have its first codes.
    olds = np.split(dealt[0].order, dealt[0].bounds[1:-1]) if len(known) else [np.zeros(0, np.int32)] * buckets
    news = [distinct[len(old) :] for old, (_, distinct) in zip(olds, hashed, strict=True)]
    firsts = len(known) + offsets_of(np.array(list(map(len, news))))

    def renumber(k: int) -> None:
        numbers = np.concatenate([olds[k], np.arange(firsts[k], firsts[k + 1]), [-1]], dtype=np.int32)
        hashed[k][0][:] = numbers.take(hashed[k][0])

    thread_map(renumber, range(buckets))
    codes, cuts = np.empty(len(column), dtype=np.int32), np.cumsum([np.diff(part.bounds) for part in dealt], axis=0)

    def collect(number: int) -> None:
        row = number + bool(len(known))
        ends = zip(hashed, cuts[row].tolist(), np.diff(dealt[row].bounds).tolist(), strict=True)
        codes[starts[number] :][dealt[row].order] = np.concatenate([own[end - n : end] for (own, _), end, n in ends])

    thread_map(collect, range(len(starts)))
    return codes, pa.concat_arrays([known, *news])


def filled(integers: pa.ChunkedArray) -> np.ndarray:
    """A writable copy, with -1 for a null."""
    empty = np.zeros(0, integers.type.to_pandas_dtype())
    return np.concatenate([empty, *(chunk.to_numpy() for chunk in integers.fill_null(-1).chunks)])


def text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes, uncopied. There is always a byte, so that a clipped `take` works."""
    _, offsets, characters = texts.buffers()
    kind = np.int32 if texts.type == pa.string() else np.int64
    bounds = np.frombuffer(offsets or bytes(8), kind, texts.offset + len(texts) + 1)[texts.offset :]
    return bounds, np.frombuffer(characters or b" ", np.uint8)


def _hash(chunks: list[pa.Array]) -> tuple[np.ndarray, pa.Array]:
    coded = pc.dictionary_encode(pa.chunked_array(chunks, NONE.type))
    codes = filled(pa.chunked_array([chunk.indices for chunk in coded.chunks], pa.int32()))
    return codes, coded.chunks[-1].dictionary if coded.num_chunks else NONE


def _deal(part: Any, buckets: int) -> _Dealt:
    texts = part.cast(NONE.type)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    offsets, characters = text_buffers(texts)
    starts, lengths = offsets[:-1], np.diff(offsets)
    bucket = lengths.astype(np.uint8)
    for at in (starts, starts + (lengths >> 2), starts + (lengths >> 1), offsets[1:] - 1):
        bucket *= 37
        bucket += characters.take(at, mode="clip")
    bucket &= buckets - 1
    bucket[lengths == 0] = 0  # what was read there is a neighbour's
    order = np.argsort(bucket, kind="stable").astype(np.int32)
    return _Dealt(texts.take(order), order, offsets_of(np.bincount(bucket, minlength=buckets)).tolist())
