"""What every part of a run needs: the study, its files, the device, the journal and the cache."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from polargpu.backend import Backend, in_background, thread_map
from polargpu.cache import Cache, code_fingerprint, file_digest, key_of
from polargpu.errors import InputError
from polargpu.io.tables import Source
from polargpu.journal import Journal
from polargpu.study import Study

T = TypeVar("T")
Tables = dict[str, pd.DataFrame]


class InputFiles:
    """Hashes the input files in the background."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources
        self._stamps = {path: _stamp(path) for source in sources.values() for path in source.paths}
        self._digests: Future[list[str]] = in_background(thread_map, file_digest, self._stamps)

    def describe(self, name: str) -> list[dict[str, Any]]:
        digests = dict(zip(self._stamps, self._digests.result(), strict=True))
        paths = self._sources[name].paths if name in self._sources else ()
        return [{"file": path.name, "bytes": self._stamps[path][0], "sha256": digests[path]} for path in paths]

    def require_unchanged(self, *names: str) -> None:
        """What was hashed must be what was read."""
        for path in (path for name in names if name in self._sources for path in self._sources[name].paths):
            if _stamp(path) != self._stamps[path]:
                raise InputError(f"{path} changed while it was being read. Run again once it is complete.")


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Job:
    study: Study
    sources: dict[str, Source]
    backend: Backend
    journal: Journal
    small: Tables = field(default_factory=dict)  # the members, regions and survey
    files: InputFiles | None = None  # these two only while a run holds a results folder
    cache: Cache | None = None
    keys: dict[str, str] = field(default_factory=dict)  # of the stages that went through the cache

    @property
    def parties(self) -> tuple[str, str]:
        return self.study.parties.negative, self.study.parties.positive

    @property
    def place(self) -> tuple[str, str]:
        """The device and library that passes over blocks of users run on, for the journal."""
        cluster = self.backend.cluster
        return (
            ("+".join(sorted(set(cluster.devices))), "dask") if cluster else (self.backend.name, self.backend.library)
        )

    def cached(self, stage: str, compute: Callable[["Job"], T], *settings: Any, tables: tuple[str, ...] = ()) -> T:
        """`compute`'s value and what it notes in the journal, from the cache if nothing it rests on has changed."""
        cache, files = self.cache, self.files
        if cache is None or files is None:
            return compute(self)

        def key() -> str:
            inputs = [(files.describe(name), getattr(self.study, name)) for name in tables]
            self.keys[stage] = key_of(code_fingerprint(), self.study.exact_ids, inputs, settings)
            return self.keys[stage]

        # With no entry to find, the work starts while the files are still being hashed.
        entry = cache.get(stage, key()) if cache.has(stage) else None
        if entry is None:
            own = Journal(show=self.journal.show, stages=self.journal.stages)
            entry = compute(replace(self, journal=own)), own.notes, own.skipped, own.facts
            name = key()
            files.require_unchanged(*tables)
            if not getattr(entry[0], "on_disk", False):  # it could not be read back into memory
                cache.put(stage, name, entry)
        else:
            with self.journal.stage(stage, library="cache"):
                pass
        value, notes, skipped, facts = entry
        self.journal.notes += notes
        self.journal.skipped |= skipped
        self.journal.facts |= facts
        return value
