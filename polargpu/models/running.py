"""Runs a model over many texts, in portions that are saved as they finish: here, or on a cluster's workers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from polargpu.errors import InputError
from polargpu.models.snapshots import Snapshot, model_fingerprint, resolve
from polargpu.runtime.cluster import Cluster
from polargpu.runtime.device import choose_for_torch
from polargpu.runtime.threads import in_background, thread_stream

UNSCORED = 0  # no model gives this
_SMALLEST_PORTION = 100
_LOADING = threading.Lock()
Scorer = Callable[[pa.Array], np.ndarray]
Progress = Callable[[float, float], None]  # inputs done, and inputs to do


class SavedScores(Protocol):
    """Scores kept between calls, under each input's fingerprint."""

    def load(self, keys: np.ndarray) -> np.ndarray:
        """The scores for these ascending keys; UNSCORED where there is none."""

    def save(self, keys: np.ndarray, scores: np.ndarray) -> None: ...


class Model:
    """A model and where it will run: on this machine or on a cluster's workers. It is loaded when first needed."""

    purpose: ClassVar[str]  # its table in a study file
    scorer: ClassVar[Any]  # the class that loads a snapshot on a device, and is then a Scorer
    portion_sizes: ClassVar[dict[str, int]]  # by device

    def __init__(self, name: str, device: str, cluster: Cluster | None = None) -> None:
        self.name = name
        self.cluster = cluster
        self.device, self.reason = (cluster.torch_device, "the cluster") if cluster else choose_for_torch(device)
        self._loading: Future[Scorer] | None = None

    @cached_property
    def snapshot(self) -> Snapshot:
        return resolve(self.name, purpose=self.purpose)

    @cached_property
    def fingerprint(self) -> str:
        return model_fingerprint(self.snapshot)

    def load(self) -> "Future[Scorer]":
        self._loading = self._loading or in_background(lambda: type(self).scorer(self.snapshot, self.device))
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
        count = max(-(-len(rows) // self.portion_sizes[self.device]), for_workers)
        return np.array_split(rows, count) if len(rows) else []

    def score(self, portions: Iterable[pa.Array]) -> Iterator[tuple[int, np.ndarray]]:
        """The number of each portion of texts and their scores, as they finish."""
        if self.cluster:
            model = type(self), self.name, self.snapshot.revision, self.fingerprint, self.cluster.device
            return self.cluster.each(_score_on_worker, ((*model, texts) for texts in portions))
        scorer = self.load().result()
        # On a GPU, the next portion is tokenised while this one is scored.
        return enumerate(thread_stream(scorer, portions, threads=2) if self.device == "cuda" else map(scorer, portions))

    def score_distinct(
        self,
        fingerprints: np.ndarray,
        inputs: Callable[[np.ndarray], pa.Array],
        saved: SavedScores | None,
        report: Progress,
    ) -> np.ndarray:
        """A score for each fingerprint. `inputs` gives the texts of some of them, by number."""
        keys, examples, places = np.unique(fingerprints, return_index=True, return_inverse=True)
        scores = saved.load(keys) if saved else np.full(len(keys), UNSCORED, dtype=np.float32)
        pending = np.flatnonzero(scores == UNSCORED)
        if portions := self.portions(pending):
            done = 0
            report(done, len(pending))
            for number, part in self.score(inputs(examples[rows]) for rows in portions):
                scores[portions[number]] = part
                if saved:
                    saved.save(keys[portions[number]], part)
                done += len(part)
                report(done, len(pending))
        return scores[places]


def _score_on_worker(
    kind: Any, model: str, revision: str | None, fingerprint: str, device: str, texts: pa.Array
) -> np.ndarray:
    """A cluster's worker loads the model once, whatever its number of threads."""
    with _LOADING:
        scorer = _worker_scorer(kind, model, revision, fingerprint, device)
    return scorer(texts)


@lru_cache(maxsize=1)
def _worker_scorer(kind: Any, model: str, revision: str | None, fingerprint: str, device: str) -> Scorer:
    snapshot = resolve(model, revision, kind.purpose)
    if model_fingerprint(snapshot) != fingerprint:
        raise InputError(f"A worker has another version of the {kind.purpose} model {model!r}. Give all the same.")
    return kind.scorer(snapshot, choose_for_torch(device)[0])
