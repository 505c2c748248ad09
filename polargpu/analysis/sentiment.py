"""How negative or positive each text is."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from polargpu.analysis.bios import Bios
from polargpu.models.running import SavedScores
from polargpu.models.sentiment import DEFAULT_MODEL, SentimentModel
from polargpu.text.tokens import tokenize

NEUTRAL = 3


def score_sentiment(
    texts: Any,
    *,
    model: str | Path | SentimentModel = DEFAULT_MODEL,
    device: str = "auto",
    saved: SavedScores | None = None,
    report: Callable[[float, float], None] = lambda done, total: None,
) -> np.ndarray:
    """A score from 1 (very negative) to 5 for each text, after the paper's cleaning. An empty or missing text is 3.

    Args:
        texts: A sequence of strings. Equal ones are scored once.
        model: The hub name or folder of a classifier with five classes.
        device: "auto", "cpu" or "cuda".
        saved: Where to find earlier scores, and to keep new ones as they come.
        report: Called with the number of texts that are done, and of those to do.

    >>> score_sentiment(["Love this wonderful town!", "Worst. Government. Ever.", ""])  # doctest: +SKIP
    array([5, 1, 3])
    """
    if not isinstance(model, SentimentModel):
        model = SentimentModel(str(model), device)
    tokens = texts.tokens if isinstance(texts, Bios) else tokenize(texts)
    written = np.flatnonzero(tokens.lengths)
    stars = model.score_distinct(
        tokens.fingerprints()[written], lambda rows: tokens.take(written[rows]).texts(), saved, report
    )
    model.unload()
    everyone = np.full(len(tokens), NEUTRAL)
    everyone[written] = stars
    return everyone
