"""Where a study's sentiment comes from, which bios need it, and saving it as it goes."""

from collections.abc import Iterator
from concurrent.futures import Future
from functools import cached_property

import numpy as np
import pandas as pd

from polargpu.backend import choose_for_torch, in_background
from polargpu.cache import key_of
from polargpu.text.groups import UNSCORED, Mentions, rows_to_score, uses_sentiment
from polargpu.text.sentiment import Scorer, class_stars, model_fingerprint, score_on_worker, slabs
from polargpu.text.tokens import Tokens
from polargpu.workflow.job import Job


class Sentiment:
    """Fails at once if the model or its device will be needed and cannot be had."""

    def __init__(self, job: Job, device: str) -> None:
        study, users = job.study, job.sources.get("users")
        self.study, self.device, self.reason = study, "cpu", ""
        self.source, self.scope = "model", str(study.sentiment.scope)
        if self.scope == "none" or "follows" not in job.sources or users is None or not users.has("bio"):
            self.source = self.scope = "none"
        elif users.has("sentiment"):
            self.source, self.scope = "column", "all"
        else:
            cluster = job.backend.cluster
            self.device, self.reason = (cluster.torch_device, "the cluster") if cluster else choose_for_torch(device)
            if self.scope == "auto":
                self.scope = "all" if self.device == "cuda" or study.method == "paper" else "needed"
            if self.scope == "all" or any(map(uses_sentiment, study.issues.values())):
                class_stars(study.sentiment_model)

    @cached_property
    def _loading(self) -> Future[Scorer]:
        return in_background(Scorer, self.study.sentiment_model, self.device)

    def warm_up(self, job: Job) -> None:
        """On a GPU, loading the model takes as long as reading the files, so the two go together."""
        resuming = job.cache and (job.cache.folder / "sentiment").exists()
        if self.source == "model" and self.device == "cuda" and not (job.backend.cluster or resuming):
            _ = self._loading

    def rows(self, bios: Tokens, mentions: Mentions) -> np.ndarray:
        """The users whose bios the model must read."""
        return np.flatnonzero(bios.lengths) if self.scope == "all" else rows_to_score(self.study.issues, mentions)

    def stars(self, job: Job, users: pd.DataFrame, bios: Tokens, mentions: Mentions) -> np.ndarray | None:
        """Each user's stars, UNSCORED where there are none; None when the study goes without sentiment."""
        facts = {name: getattr(self, name) for name in ("source", "scope", "device", "reason")}
        stars = np.full(len(bios), UNSCORED, dtype=np.int8)
        if self.source == "column":
            stars = users["sentiment"].fillna(UNSCORED).to_numpy(np.int8)
            if lacking := int((stars[rows_to_score(self.study.issues, mentions)] == UNSCORED).sum()):
                job.journal.notes.append(
                    f"{lacking:,} users who use an issue's keyword have no value in the sentiment column, "
                    "and are in no group that has a sentiment rule."
                )
        elif self.source == "model" and len(rows := self.rows(bios, mentions)):
            stars[rows], facts["from_cache"] = self._score(job, bios.take(rows))
        written = bios.lengths > 0
        job.journal.facts["sentiment"] = facts | {"bios": int(written.sum()), "scored": int((stars[written] > 0).sum())}
        return None if self.source == "none" else stars

    def _score(self, job: Job, texts: Tokens) -> tuple[np.ndarray, int]:
        """The stars, and how many distinct texts an earlier run had scored."""
        assert job.cache
        fingerprint, cluster = model_fingerprint(self.study.sentiment_model), job.backend.cluster
        stage = f"sentiment/{fingerprint}"
        keys, first, where = np.unique(texts.fingerprints(), return_index=True, return_inverse=True)
        stars = np.full(len(keys), UNSCORED, dtype=np.int8)
        for saved_keys, saved_stars in job.cache.entries(stage):
            places = np.searchsorted(keys, saved_keys).clip(max=len(keys) - 1)
            wanted = keys[places] == saved_keys
            stars[places[wanted]] = saved_stars[wanted]
        pending = np.flatnonzero(stars == UNSCORED)
        job.journal.say(
            f"Sentiment (scope {self.scope}): {len(pending):,} of {len(keys):,} distinct bios are still to score, "
            f"on {self.device} ({self.reason})."
        )
        with job.journal.stage(
            "sentiment", self.device, ("dask" if cluster else "torch") if len(pending) else "cache"
        ) as progress:
            job.backend.free_memory()
            portions, done = slabs(pending, self.device, 8 * cluster.threads if cluster else 1), 0
            progress.report(0, len(pending))
            for number, scored in self._each(job, fingerprint, [first[rows] for rows in portions], texts):
                rows = portions[number]
                stars[rows], done = scored, done + len(rows)
                job.cache.put(stage, key_of(keys[rows]), (keys[rows], scored), alone=False)
                progress.report(done, len(pending))
        self._release()
        return stars[where], len(keys) - len(pending)

    def _each(
        self, job: Job, fingerprint: str, portions: list[np.ndarray], texts: Tokens
    ) -> Iterator[tuple[int, np.ndarray]]:
        if cluster := job.backend.cluster:
            model = self.study.sentiment_model, fingerprint, cluster.device
            yield from cluster.each(score_on_worker, ((*model, texts.take(rows).compact()) for rows in portions))
        elif portions:
            yield from enumerate(self._loading.result().each(map(texts.take, portions)))

    def _release(self) -> None:
        if vars(self).pop("_loading", None) and self.device == "cuda":
            import torch

            torch.cuda.empty_cache()
