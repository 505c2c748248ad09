"""Posts whose hashtags lean as their authors do."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from polargpu.io.times import DAY
from polargpu.synthetic.bios import draw_filler

_BLOCK_POSTS = 100_000
_FIRST_SECOND = 1_577_836_800  # 2020-01-01


def draw_posts(
    rng: np.random.Generator, count: int, days: int, authors: pa.Array, places: np.ndarray, vocabulary: pa.Array
) -> Iterator[pa.Table]:
    """Tags are named for what is planted in them: left, right, topic (no lean) and seat (one author's)."""
    activity = rng.lognormal(0, 0.7, len(authors))
    for first in range(0, count, _BLOCK_POSTS):
        size = min(_BLOCK_POSTS, count - first)
        author = rng.choice(len(authors), size, p=activity / activity.sum())
        seconds = np.sort(rng.integers(first * days * DAY // count, (first + size) * days * DAY // count, size))
        parts = [draw_filler(rng, size, 18, vocabulary)]
        for chance in (0.4, 0.15, 0.05):
            kind = rng.choice(4, size, p=[0.25, 0.25, 0.35, 0.15])
            kind = np.where(kind < 2, rng.random(size) < expit(2 * places[author]), kind)
            rank = ((count / 100 + 10) ** rng.random(size)).astype(int)
            # Half of the tags belong to the fortnight in which they appear.
            number = np.where(kind == 3, author, np.where(rank % 2, rank, rank + 10**6 * (seconds // (14 * DAY))))
            stem = pa.array([" #Left", " #Right", " #topic", " #seat"]).take(kind)
            tag = pc.binary_join_element_wise(stem, pa.array(number).cast(pa.string()), "")
            parts.append(pc.if_else(rng.random(size) < chance, tag, ""))
        yield pa.table(
            {
                "author": authors.take(author),
                "time": pa.array(_FIRST_SECOND + seconds, pa.timestamp("s", "UTC")),
                "text": pc.binary_join_element_wise(*parts, ""),
            }
        )
