"""Bios that are cleaned once and then serve several analyses."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.core.frames import as_pandas, index_of, looked_up, row_for_row
from polargpu.errors import InputError
from polargpu.models.running import UNSCORED
from polargpu.text.tokens import Tokens, tokenize


class Bios:
    """Texts split into words. Every function that takes bios also takes this, and then skips that work.

    Args:
        texts: One for each user, as a Series by id or any sequence.

    >>> Bios(["Proud mom!", None]).written.tolist()
    [True, False]
    """

    def __init__(self, texts: Any, _tokens: Tokens | None = None) -> None:
        series = pd.Series(as_pandas(texts))
        self.given = texts
        self._series = series
        self.index = series.index
        self.tokens = tokenize(series) if _tokens is None else _tokens

    @cached_property
    def texts(self) -> pa.Array:
        """As they were written."""
        texts = pa.array(self._series, from_pandas=True).cast(pa.large_string())
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        return texts.fill_null("") if texts.null_count else texts

    @property
    def written(self) -> np.ndarray:
        """Whether each bio has a word."""
        return self.tokens.lengths > 0

    def stars(self, sentiment: Any) -> np.ndarray:
        """A caller's scores in the order of the bios, UNSCORED where missing. A Series may score only some."""
        ids = index_of(self.given)
        scored = index_of(sentiment)
        if ids is not None and scored is not None and len(scored) < len(ids) and -1 not in ids.get_indexer_for(scored):
            sentiment = looked_up(sentiment, ids, "sentiment", "bios")
        scores = pd.Series(row_for_row(sentiment, self.given, "sentiment", "bios"))
        if len(scores) != len(self.index) or not set(scores.dropna().unique()) <= {1, 2, 3, 4, 5}:
            raise InputError("sentiment must hold a whole number from 1 to 5, or nothing, for each bio.")
        return scores.fillna(UNSCORED).to_numpy(np.int8)


def as_bios(bios: Any) -> Bios:
    return bios if isinstance(bios, Bios) else Bios(bios)
