"""What every part of a run needs: the study, its files, the device, the journal and the cache."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from polargpu.errors import InputError
from polargpu.io.tables import Source
from polargpu.results.store import Folder
from polargpu.runtime.device import Backend
from polargpu.runtime.fingerprints import code_fingerprint, key_of
from polargpu.study.inputs import InputFiles
from polargpu.study.journal import Journal, Stage
from polargpu.study.settings import Settings, Study

T = TypeVar("T")
S = TypeVar("S", bound=Settings)
UserGroups = dict[tuple[str, ...], np.ndarray]  # rows of the users table that figures need and no table holds


@dataclass
class Job:
    study: Study
    sources: dict[str, Source]
    device: str  # as asked for
    backend: Backend
    journal: Journal
    folder: Folder | None = None  # these two only while a run holds a results folder
    files: InputFiles | None = None
    groups: UserGroups = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)  # of the stages that went through the cache
    steps: dict[object, Future[Any]] = field(default_factory=dict)

    def settings(self, kind: type[S]) -> S:
        return getattr(self.study, kind.key).under(self.study.method)

    @contextmanager
    def stage(self, name: str, *, over_blocks: bool = False) -> Iterator[Stage]:
        """A stage that uses the backend, noted with where it really ran. A cluster takes the passes `over_blocks`."""
        backend = self.backend
        earlier = len(backend.considered or ())
        with self.journal.stage(name, backend.name, backend.library) as stage:
            yield stage
            if over_blocks and backend.cluster:
                stage.device = "+".join(sorted(set(backend.cluster.devices)))
                stage.library = "dask"
            elif any(chosen.cuda for chosen in (backend.considered or [])[earlier:]):
                stage.device = "cuda"
                stage.library = "cupy"

    @contextmanager
    def blaming(self, table: str) -> Iterator[None]:
        """Puts the file of an input table at the start of any message about bad input."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.sources[table].where}: {error}") from None

    def cached(self, stage: str, compute: Callable[[], T], *rests_on: Any, tables: tuple[str, ...] = ()) -> T:
        """`compute`'s value, from the cache unless the input `tables`, or anything else it rests on, have changed."""
        if self.folder is None or self.files is None:
            return compute()
        cache = self.folder.cache
        files = self.files

        def key() -> str:
            inputs = [(files.describe(name), getattr(self.study, name)) for name in tables]
            self.keys[stage] = key_of(code_fingerprint(), self.study.exact_ids, inputs, rests_on)
            return self.keys[stage]

        # With no entry to find, the work starts while the files are still being hashed.
        if cache.has(stage) and (value := cache.get(stage, key())) is not None:
            with self.journal.stage(stage, library="cache"):
                return value
        value = compute()
        name = key()
        files.require_unchanged(*tables)
        if not getattr(value, "on_disk", False):  # it could not be read back into memory
            cache.put(stage, name, value)
        return value


def step(function: Callable[[Job], T]) -> Callable[[Job], T]:
    """Makes a function of the job run once. Later calls, from any section or thread, get the same value."""

    @wraps(function)
    def once(job: Job) -> T:
        mine: Future[T] = Future()
        first = job.steps.setdefault(once, mine)
        if first is mine:
            try:
                mine.set_result(function(job))
            except BaseException as error:
                mine.set_exception(error)
        return first.result()

    return once
