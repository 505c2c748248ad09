"""Sentiment from 1 (very negative) to 5 (very positive)."""

import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from polargpu.errors import InputError
from polargpu.models.snapshots import Snapshot, model_fingerprint, resolve
from polargpu.runtime.cluster import Cluster
from polargpu.runtime.device import choose_for_torch
from polargpu.runtime.threads import in_background, thread_stream

DEFAULT_MODEL = "nlptown/bert-base-multilingual-uncased-sentiment"
PORTION_TEXTS = {"cpu": 1000, "cuda": 150_000}
_SMALLEST_PORTION = 100
_LOADING = threading.Lock()


class SentimentModel:
    """A model and where it will run: on this machine or on a cluster's workers. It is loaded when first needed."""

    def __init__(self, name: str, device: str, cluster: Cluster | None = None) -> None:
        self.name = name
        self.cluster = cluster
        self.device, self.reason = (cluster.torch_device, "the cluster") if cluster else choose_for_torch(device)
        self._loading: Future[Scorer] | None = None

    @cached_property
    def snapshot(self) -> Snapshot:
        return resolve(self.name)

    @cached_property
    def fingerprint(self) -> str:
        return model_fingerprint(self.snapshot)

    def load(self) -> "Future[Scorer]":
        self._loading = self._loading or in_background(lambda: Scorer(self.snapshot, self.device))
        return self._loading

    def unload(self) -> None:
        loaded = self._loading is not None
        self._loading = None
        if loaded and self.device == "cuda":
            import torch

            torch.cuda.empty_cache()

    def portions(self, rows: np.ndarray) -> list[np.ndarray]:
        """Parts of a few seconds' work, which are scored, saved and sent to workers as one."""
        for_workers = min(8 * self.cluster.threads, -(-len(rows) // _SMALLEST_PORTION)) if self.cluster else 1
        count = max(-(-len(rows) // PORTION_TEXTS[self.device]), for_workers)
        return np.array_split(rows, count) if len(rows) else []

    def score(self, portions: Iterable[pa.Array]) -> Iterator[tuple[int, np.ndarray]]:
        """The number of each portion of texts and their scores, as they finish."""
        if self.cluster:
            model = self.name, self.snapshot.revision, self.fingerprint, self.cluster.device
            return self.cluster.each(_score_on_worker, ((*model, texts) for texts in portions))
        scorer = self.load().result()
        # On a GPU, the next portion is tokenised while this one is scored.
        return enumerate(thread_stream(scorer, portions, threads=2) if self.device == "cuda" else map(scorer, portions))


class Scorer:
    """The model, loaded on a device."""

    def __init__(self, model: Snapshot, device: str) -> None:
        self._stars = class_stars(model)
        from polargpu.models.classifier import Classifier

        self._logits = Classifier(model, device)

    def __call__(self, texts: pa.Array) -> np.ndarray:
        return self._stars[self._logits(texts).argmax(axis=1)].astype(np.int8)


def _score_on_worker(model: str, revision: str | None, fingerprint: str, device: str, texts: pa.Array) -> np.ndarray:
    """A cluster's worker loads the model once, whatever its number of threads."""
    with _LOADING:
        scorer = _worker_scorer(model, revision, fingerprint, device)
    return scorer(texts)


@lru_cache(maxsize=1)
def _worker_scorer(model: str, revision: str | None, fingerprint: str, device: str) -> Scorer:
    snapshot = resolve(model, revision)
    if model_fingerprint(snapshot) != fingerprint:
        raise InputError(f"A worker has another version of the sentiment model {model!r}. Give all the same.")
    return Scorer(snapshot, choose_for_torch(device)[0])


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
