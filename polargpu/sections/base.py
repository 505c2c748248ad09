"""What a section is made of."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polargpu.io.layout import SCALE
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.scene import Scene
from polargpu.study.job import Job
from polargpu.study.settings import Settings

MOST_FINDABLE = 50_000  # people on the page, for each measure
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
    """A table on the page. With a `source`, the page puts its columns into words; without, they are words already."""

    title: str
    frame: pd.DataFrame
    source: Table | None = None
    note: str = ""
    under: str = ""  # another heading than the section's
    most_rows: int = 120


@dataclass(frozen=True)
class Ranking:
    """One measure of public people, whom readers can look up by name."""

    measure: str
    people: pd.DataFrame  # id, name, party and value; low and high if there is an interval; `absent` says why no value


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
    data: Callable[[Results], Iterable[str]] = _nothing  # what was analysed
    headlines: Callable[[Results], Iterable[str]] = _nothing  # for a lay reader; each rests on a finding's test
    prominence: int = 0  # the headlines of a higher one come first
    findings: Callable[[Results], Iterable[Finding]] = _nothing
    rankings: Callable[[Results], Iterable[Ranking]] = _nothing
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


def in_prose(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{listed(first)} and {last}" if first else last


def spoken(direction: str) -> str:
    """An axis or a scale as a lay reader would say it."""
    if re.fullmatch(r"dim\d+", direction):
        return "the main axis" if direction == "dim1" else f"axis {direction.removeprefix('dim')}"
    return f"the scale {direction.removeprefix(SCALE)}" if direction.startswith(SCALE) else direction


def without_axes(table: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """The table without its rows on these axes."""
    return table[~table.filter(["axis", "direction", "score", "against"]).isin(axes).any(axis=1)]
