"""A run's figures. Each is handed to the painters once its tables exist, unless an earlier run drew the same."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

import pandas as pd

from polargpu.drawing.contents import plain
from polargpu.errors import first_line
from polargpu.report.painter import Files, Painter, Painting
from polargpu.results.store import Folder, Results
from polargpu.runtime.fingerprints import code_fingerprint, key_of
from polargpu.sections.base import Exhibit, Section
from polargpu.sections.scene import Scene
from polargpu.study.job import UserGroups

_CACHED_UNDER = "figures"
Maker = Callable[[Scene], Exhibit | None]


@dataclass(frozen=True)
class Picture:
    """A drawn exhibit, as the page shows it."""

    heading: str
    name: str
    exhibit: Exhibit
    files: Files


class _NotYetError(Exception):
    """Names the table that a maker must wait for."""


@dataclass(frozen=True, eq=False)
class _TablesSoFar(Mapping[str, pd.DataFrame]):
    """Even asking whether there is a table that may still come is an error, so no maker acts on its absence."""

    finished: Mapping[str, pd.DataFrame]
    to_come: Collection[str]

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name in self.to_come:
            raise _NotYetError(name)
        return self.finished[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.finished)

    def __len__(self) -> int:
        return len(self.finished)


class Gallery:
    def __init__(self, sections: Sequence[Section], folder: Folder, painter: Painter) -> None:
        self._folder = folder
        self._painter = painter
        self._sections = {make: section for section in sections for make in section.exhibits}
        self._awaited: dict[Maker, str] = dict.fromkeys(self._sections, "")  # those not begun, and the table they lack
        self._begun: dict[Maker, tuple[Exhibit, Future[Files]]] = {}
        self._faults: dict[Maker, Exception] = {}
        if not folder.cache.has(_CACHED_UNDER):  # so all must be drawn
            painter.hire_all()

    def begin(self, results: Results, groups: UserGroups, unfinished: Sequence[Section] = ()) -> None:
        """Starts every figure that needs nothing from the `unfinished` sections."""
        to_come = {table.name for section in unfinished for table in section.tables}
        scene = Scene(replace(results, tables=_TablesSoFar(results.tables, to_come)), groups)
        for make, table in list(self._awaited.items()):
            section = self._sections[make]
            if table in to_come or section in unfinished:
                continue
            del self._awaited[make]
            try:
                if section.speaks_of(scene.results) and (exhibit := make(scene)):
                    self._begun[make] = exhibit, self._paint(make, exhibit)
            except _NotYetError as lack:
                self._awaited[make] = lack.args[0]
            except Exception as error:
                self._faults[make] = error

    def finish(self, results: Results) -> list[Picture]:
        """Waits until the draft holds the figures. Each that could not be drawn becomes a note in the record."""
        pictures = []
        for make, section in self._sections.items():
            with excused(results, f"The figure {make.__name__} could not be drawn"):
                if make in self._faults:
                    raise self._faults[make]
                if make in self._begun:
                    exhibit, files = self._begun[make]
                    pictures.append(Picture(section.heading, make.__name__, exhibit, files.result()))
        return pictures

    def _paint(self, make: Maker, exhibit: Exhibit) -> Future[Files]:
        """A future of the figure's files, by which time they are in the draft."""
        name = make.__name__
        cache, stage = self._folder.cache, f"{_CACHED_UNDER}/{name}"
        key = key_of(_tools(), plain(exhibit.data))

        def keep(painting: Painting) -> Files:
            files, portable = painting
            if portable:  # or a font that the user adds would never show
                with suppress(OSError):
                    cache.put(stage, key, files)
            return self._write(name, files)

        if files := cache.get(stage, key):
            done: Future[Files] = Future()
            done.set_result(self._write(name, files))
            return done
        return self._painter.submit(drawer_of(make), exhibit.data, then=keep)

    def _write(self, name: str, files: Files) -> Files:
        """Puts all of a figure's files in the draft, or none. The preview is only for the page."""
        paths = {suffix: self._folder.draft / "figures" / f"{name}.{suffix}" for suffix in ("png", "pdf", "csv")}
        try:
            for suffix, path in paths.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(files[suffix])
        except OSError:
            for path in paths.values():
                path.unlink(missing_ok=True)
            raise
        return files


@cache
def _tools() -> list[str]:
    return [code_fingerprint(), *map(metadata.version, ("matplotlib", "pillow", "fonttools"))]


def drawer_of(make: Maker) -> str:
    """The name of the function that draws an exhibit. Importing that would load matplotlib."""
    return f"{package_of(make)}.figures:{make.__name__}"


def package_of(function: Callable[..., Any]) -> str:
    return function.__module__.rpartition(".")[0]


@contextmanager
def excused(results: Results, what: str) -> Iterator[None]:
    """A fault in the report must not cost hours of results."""
    try:
        yield
    except Exception as error:
        results.record["notes"].append(f"{what}: {type(error).__name__}: {first_line(error)}.")
