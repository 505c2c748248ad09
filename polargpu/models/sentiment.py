"""Sentiment from 1 (very negative) to 5 (very positive)."""

import re

import numpy as np
import pyarrow as pa

from polargpu.errors import InputError
from polargpu.models.running import Model
from polargpu.models.snapshots import Snapshot

DEFAULT_MODEL = "nlptown/bert-base-multilingual-uncased-sentiment"
PORTION_TEXTS = {"cpu": 1000, "cuda": 150_000}


class Scorer:
    """The model, loaded on a device."""

    def __init__(self, model: Snapshot, device: str) -> None:
        self._stars = class_stars(model)
        from polargpu.models.classifier import Classifier

        self._logits = Classifier(model, device)

    def __call__(self, texts: pa.Array) -> np.ndarray:
        return self._stars[self._logits(texts).argmax(axis=1)].astype(np.int8)


class SentimentModel(Model):
    purpose = "sentiment"
    scorer = Scorer
    portion_sizes = PORTION_TEXTS


def class_stars(model: Snapshot) -> np.ndarray:
    """The score that each of a model's classes stands for."""
    labels = model.config.get("id2label", {0: "", 1: ""})
    if len(labels) != 5:
        raise InputError(
            f"The sentiment model {model.name!r} has {len(labels)} classes. Set model in [sentiment] to one with "
            "five, from very negative to very positive."
        )
    names = [re.sub(r"[\s_]+", " ", labels[key].lower()) for key in sorted(labels, key=int)]
    words = ["very negative", "negative", "neutral", "positive", "very positive"]
    if sorted(names) == sorted(words):
        return np.array([words.index(name) + 1 for name in names])
    digits = ["".join(re.findall(r"\d", name)) for name in names]
    return np.array(list(map(int, digits))) if sorted(digits) == list("12345") else np.arange(1, 6)
