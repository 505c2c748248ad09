"""Sentiment from 1 (very negative) to 5 (very positive)."""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from polargpu.backend import choose_for_torch, thread_stream
from polargpu.cache import file_digest, key_of
from polargpu.errors import InputError, first_line
from polargpu.text.tokens import Tokens, tokenize

DEFAULT_MODEL = "nlptown/bert-base-multilingual-uncased-sentiment"
NEUTRAL = 3
SLAB_TEXTS = {"cpu": 1000, "cuda": 150_000}
_SMALLEST_SLAB = 100
_LOADING = threading.Lock()


def score_sentiment(texts: Iterable[Any], *, model: str | Path = DEFAULT_MODEL, device: str = "auto") -> np.ndarray:
    """A score from 1 to 5 for each text, after the paper's cleaning. An empty or missing text is 3.

    `model` is the hub name or folder of a classifier with five classes.

    >>> score_sentiment(["Love this wonderful town!", "Worst. Government. Ever.", ""])  # doctest: +SKIP
    array([5, 1, 3])
    """
    tokens, device = tokenize(texts), choose_for_torch(device)[0]
    stars = np.full(len(tokens), NEUTRAL)
    if len(written := np.flatnonzero(tokens.lengths)):
        distinct, where = tokens.take(written).distinct()
        scorer = Scorer(str(model), device)
        parts = (distinct.take(rows) for rows in slabs(np.arange(len(distinct)), device))
        stars[written] = np.concatenate(list(scorer.each(parts)))[where]
    return stars


def slabs(rows: np.ndarray, device: str, at_least: int = 1) -> list[np.ndarray]:
    """Portions of a few seconds' work, which are scored, saved and sent to workers as one."""
    count = max(-(-len(rows) // SLAB_TEXTS[device]), min(at_least, -(-len(rows) // _SMALLEST_SLAB)))
    return np.array_split(rows, count) if len(rows) else []


class Scorer:
    """The model, loaded on a device."""

    def __init__(self, model: str, device: str) -> None:
        self.device, self._stars = device, class_stars(model)
        from polargpu.text.classifier import Classifier

        self._classify = Classifier(model, device)

    def __call__(self, texts: Tokens) -> np.ndarray:
        return self._stars[self._classify(texts)].astype(np.int8)

    def each(self, parts: Iterable[Tokens]) -> Iterator[np.ndarray]:
        """On a GPU, the next part is tokenised while this one is scored."""
        return thread_stream(self, parts, threads=2) if self.device == "cuda" else map(self, parts)


def score_on_worker(model: str, fingerprint: str, device: str, texts: Tokens) -> np.ndarray:
    """A cluster's worker loads the model once, whatever its number of threads."""
    with _LOADING:
        scorer = _worker_scorer(model, fingerprint, device)
    return scorer(texts)


@lru_cache(maxsize=1)
def _worker_scorer(model: str, fingerprint: str, device: str) -> Scorer:
    if model_fingerprint(model) != fingerprint:
        raise InputError(f"A worker has another version of the sentiment model {model!r}. Give all the same.")
    return Scorer(model, choose_for_torch(device)[0])


def model_fingerprint(model: str) -> str:
    """Changes with the weights: a hub model's commit, or the content of a folder's files."""
    if not Path(model).is_dir():
        return key_of(model, _config(model)[0].parent.name)
    return key_of([(path.name, file_digest(path)) for path in sorted(Path(model).iterdir()) if path.is_file()])


def _config(model: str) -> tuple[Path, dict[str, Any]]:
    try:
        path = Path(model, "config.json")
        if not Path(model).is_dir():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(model, "config.json"))
        return path, dict(json.loads(path.read_text("utf-8")))
    except Exception as error:  # the hub's client has its own types, which change between versions
        raise InputError(
            f"The sentiment model {model!r} cannot be reached: {first_line(error)}. Set model in [sentiment] "
            "to a hub name or a folder, supply a sentiment column in [users], or run with --sentiment none."
        ) from None


def class_stars(model: str) -> np.ndarray:
    """The score that each of a model's classes stands for. Fetches only its small config file."""
    labels = _config(model)[1].get("id2label", {0: "", 1: ""})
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
