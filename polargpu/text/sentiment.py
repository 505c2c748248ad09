"""Sentiment from 1 (very negative) to 5 (very positive)."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from polargpu.backend import choose_for_torch
from polargpu.errors import InputError, first_line
from polargpu.text.tokens import Tokens, tokenize

DEFAULT_MODEL = "nlptown/bert-base-multilingual-uncased-sentiment"
NEUTRAL = 3


def score_sentiment(texts: Iterable[Any], *, model: str | Path = DEFAULT_MODEL, device: str = "auto") -> np.ndarray:
    """A score from 1 to 5 for each text, after the paper's cleaning. An empty or missing text is 3.

    `model` is the hub name or folder of a classifier with five classes.

    >>> score_sentiment(["Love this wonderful town!", "Worst. Government. Ever.", ""])  # doctest: +SKIP
    array([5, 1, 3])
    """
    return score_tokens(tokenize(texts), str(model), choose_for_torch(device)[0]).astype(np.int64)


def score_tokens(
    tokens: Tokens, model: str, device: str, report: Callable[[float, float], None] = lambda done, total: None
) -> np.ndarray:
    """Each distinct text meets the model once."""
    stars = np.full(len(tokens), NEUTRAL, dtype=np.int8)
    written = np.flatnonzero(tokens.lengths)
    if len(written):
        stars_of_class = class_stars(model)
        from polargpu.text.classifier import classify

        distinct, where = tokens.take(written).distinct()
        stars[written] = stars_of_class[classify(distinct, model, device, report)][where]
    return stars


def class_stars(model: str) -> np.ndarray:
    """The score that each of a model's classes stands for. Fetches only its small config file."""
    try:
        path = Path(model, "config.json")
        if not Path(model).is_dir():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(model, "config.json"))
        labels = json.loads(path.read_text("utf-8")).get("id2label", {0: "", 1: ""})
    except Exception as error:  # the hub's client has its own types, which change between versions
        raise InputError(
            f"The sentiment model {model!r} cannot be reached: {first_line(error)}. Set model in [sentiment] "
            "to a hub name or a folder, supply a sentiment column in [users], or run with --sentiment none."
        ) from None
    if len(labels) != 5:
        raise InputError(
            f"The sentiment model {model!r} has {len(labels)} classes. Set model in [sentiment] to one with "
            "five, from very negative to very positive."
        )
    names = [re.sub(r"[\s_]+", " ", labels[key].lower()) for key in sorted(labels, key=int)]
    words = ["very negative", "negative", "neutral", "positive", "very positive"]
    if sorted(names) == sorted(words):
        return np.array([words.index(name) + 1 for name in names])
    digits = ["".join(re.findall(r"\d", name)) for name in names]
    return np.array(list(map(int, digits))) if sorted(digits) == list("12345") else np.arange(1, 6)
