"""A language model in a run: where it is, and the scores that earlier runs left."""

from pathlib import Path

import numpy as np

from polargpu.models.running import UNSCORED, Model
from polargpu.runtime.fingerprints import key_of
from polargpu.study.job import Job
from polargpu.study.journal import Stage


def model_place(job: Job, name: str) -> str:
    """A folder is relative to the study file."""
    folder = job.study.file.parent / Path(name).expanduser()
    return str(folder.absolute()) if folder.is_dir() else name


class CachedScores:
    """In the run's cache, by model and input. `rule` names anything else that a score rests on."""

    def __init__(self, job: Job, model: Model, stage: Stage, rule: str = "") -> None:
        assert job.folder
        self._job = job
        self._model = model
        self._stage = stage
        self._library = stage.library
        self._cache = job.folder.cache
        self._name = f"{model.purpose}/{model.fingerprint}{rule}"
        self._asked = 0
        self.found = 0

    def load(self, keys: np.ndarray) -> np.ndarray:
        scores = np.full(len(keys), UNSCORED, dtype=np.float32)
        for saved_keys, saved_scores in self._cache.portions(self._name):
            places = np.searchsorted(keys, saved_keys).clip(max=len(keys) - 1)
            wanted = keys[places] == saved_keys
            scores[places[wanted]] = saved_scores[wanted]
        missing = int((scores == UNSCORED).sum())
        self._asked += len(keys)
        self.found += len(keys) - missing
        self._stage.library = "cache" if self.found == self._asked else self._library
        model = self._model
        self._job.journal.say(
            f"{model.purpose.title()}: {missing:,} of {len(keys):,} distinct bios are still to score, "
            f"on {model.device} ({model.reason})."
        )
        return scores

    def save(self, keys: np.ndarray, scores: np.ndarray) -> None:
        self._cache.add_portion(self._name, key_of(keys), keys, scores)
