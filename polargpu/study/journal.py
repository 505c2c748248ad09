"""What a run did: progress while it works, and a record of stages, notes and skipped parts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from threading import current_thread, main_thread
from typing import Any, cast

from rich import progress
from rich.console import Console

from polargpu import __version__
from polargpu.errors import InputError
from polargpu.results.record import Facts, Record

_LOG_SECONDS = 30  # between lines, where there is no terminal to draw a bar on


@dataclass
class Stage:
    """The stage may correct `device` and `library` once it knows them."""

    device: str
    library: str
    report: Callable[[float, float], None]  # work done, work in all


@dataclass
class Journal:
    show: bool = False
    stages: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    facts: list[Facts] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._console = Console(stderr=True, quiet=not self.show, markup=False, highlight=False, soft_wrap=True)

    def record(self) -> Record:
        facts = {facts.key: facts.model_dump(exclude_unset=True) for facts in self.facts}
        record: Record = {
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"polargpu": __version__},
            "stages": self.stages,
            "notes": self.notes,
            "skipped": self.skipped,
        }
        return record | cast(Record, facts)

    def say(self, text: str) -> None:
        self._console.print(text, emoji=False)

    @contextmanager
    def optional_stage(self, name: str) -> Iterator[None]:
        """A side analysis, which is skipped if the data are too small for it."""
        try:
            with self.stage(name):
                yield
        except InputError as error:
            self.skipped[name] = str(error)

    @contextmanager
    def stage(self, name: str, device: str = "cpu", library: str = "numpy") -> Iterator[Stage]:
        started = logged = time.perf_counter()
        bar = progress.Progress(
            progress.TextColumn(f"{name:<14}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not (self.show and self._console.is_terminal and current_thread() is main_thread()),
        )
        task = bar.add_task(name, total=None)

        def report(done: float, total: float) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            left = bar.tasks[0].time_remaining
            if bar.disable and left and time.perf_counter() - logged > _LOG_SECONDS:
                logged = time.perf_counter()
                self.say(f"{name:<14} {done / total:.0%}, {timedelta(seconds=round(left))} left")

        stage = Stage(device, library, report)
        with bar:
            yield stage
        seconds = time.perf_counter() - started
        self.stages.append({"stage": name, "device": stage.device, "library": stage.library, "seconds": seconds})
        self.say(f"{name:<14}{seconds:7.1f} s  {stage.device}, {stage.library}")
