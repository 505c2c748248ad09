"""What a section is made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.scene import Scene
from polargpu.study.job import Job
from polargpu.study.settings import Settings

Written = Iterator[tuple[Table, pd.DataFrame | None]]  # None for a file that the section put in the draft itself
Finding = str | tuple[str, str]  # a sentence, alone or after another heading than the section's


@dataclass(frozen=True)
class Exhibit:
    """A figure before it is drawn. It names no follower, and no term that only a few of them wrote.

    Its maker's name is that of its files, and of the function in the section's figures.py that takes `data`.
    """

    title: str
    caption: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """A table on the page. Its caption is `note`, and what `source` says of the columns that are shown."""

    title: str
    frame: pd.DataFrame
    source: Table | None = None
    note: str = ""
    under: str = ""  # another heading than the section's

    @property
    def caption(self) -> str:
        if self.source is None:
            return self.note
        shown: dict[str, list[str]] = {}
        for column in self.frame.columns:
            shown.setdefault(self.source.columns.get(self.source.entry(column), ""), []).append(column)
        meanings = [f"{listed(columns)}: {meaning}." for meaning, columns in shown.items() if meaning]
        return " ".join([self.note, *meanings]).strip()


@dataclass(frozen=True)
class Widget:
    """Part of the page that readers can work. It is NAME.html and NAME.js in the section's folder."""

    name: str
    data: dict[str, Any]  # the script finds it as data.NAME


def _nothing(_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Section:
    """One question that a run answers. Each part may be left out."""

    heading: str = ""  # in the summary and on the page
    needs: tuple[str, ...] = ()  # the input tables without which it does not run
    skipped_as: str = ""  # its name among the skipped parts when it does not
    settings: tuple[type[Settings], ...] = ()
    tables: tuple[Table, ...] = ()

    # While the study runs, in this order:
    prepare: Callable[[Job], object] = _nothing  # all that can fail before the large files are read
    unwritten: Callable[[Job], Iterable[Table]] = _nothing  # tables that these settings rule out
    warm_up: Callable[[Job], object] = _nothing  # starts slow loading
    meanwhile: Callable[[Job], object] = _nothing  # runs on a thread, beside the first section that `uses_model`
    uses_model: bool = False
    analyse: Callable[[Job], Iterable[tuple[Table, pd.DataFrame | None]]] = _nothing

    # From results that hold any of its tables:
    silent: Callable[[Results], object] = _nothing  # true where nothing but its methods may be said
    findings: Callable[[Results], Iterable[Finding]] = _nothing
    exhibits: tuple[Callable[[Scene], Exhibit | None], ...] = ()  # each gives None where it has nothing clear to show
    widget: Callable[[Results], Widget | None] | None = None
    listings: Callable[[Results], Iterable[Listing]] = _nothing
    methods: Callable[[Results], Iterable[str]] = _nothing
    departures: Callable[[Results], Iterable[str]] = _nothing  # from the source papers

    def is_in(self, results: Results) -> bool:
        return any(table.name in results.tables for table in self.tables)

    def speaks_of(self, results: Results) -> bool:
        return self.is_in(results) and not self.silent(results)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def without_axes(table: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """The table without its rows on these axes."""
    return table[~table.filter(["axis", "direction", "score", "against"]).isin(axes).any(axis=1)]
