"""Puts the sections' findings, figures, tables and methods together in report.html."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from polargpu.errors import first_line
from polargpu.report.painter import Painter
from polargpu.report.summary import findings, methods
from polargpu.results.store import Results
from polargpu.sections.base import Exhibit, Listing, Section
from polargpu.sections.registry import SECTIONS
from polargpu.sections.scene import Scene
from polargpu.study.job import UserGroups

TABLE_ROWS = 120
_LAST_PART = "Diagnostics"


@dataclass
class _Part:
    """What stands under one heading."""

    figures: list[tuple[str, Exhibit, str]] = field(default_factory=list)  # name, exhibit, image
    widgets: list[str] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)


def write_report(results: Results, groups: UserGroups, folder: Path, painter: Painter) -> None:
    """Writes report.html and figures/ in `folder`. What cannot be made becomes a note in the record."""
    figures = folder / "figures"
    figures.mkdir(parents=True, exist_ok=True)
    scene = Scene(results, groups)
    sections = [section for section in SECTIONS if section.speaks_of(results)]
    parts = {section.heading: _Part() for section in SECTIONS} | {_LAST_PART: _Part()}

    painting = []
    for section in sections:
        for make in section.exhibits:
            with _excused(results, f"The figure {make.__name__} could not be drawn"):
                if exhibit := make(scene):
                    draw = f"{_package(make)}.figures:{make.__name__}"
                    image = painter.submit(draw, exhibit.data, figures / make.__name__)
                    painting.append((section.heading, make.__name__, exhibit, image))
    for heading, name, exhibit, image in painting:
        with _excused(results, f"The figure {name} could not be drawn"):
            if image.exception():
                for path in figures.glob(f"{name}.*"):
                    path.unlink()
            parts[heading].figures.append((name, exhibit, base64.b64encode(image.result()).decode()))

    page = None
    with _excused(results, "report.html could not be made"):
        page = _page(results, sections, parts)
    if page:
        (folder / "report.html").write_text(page, "utf-8")


def _package(function: Callable[..., Any]) -> str:
    return function.__module__.rpartition(".")[0]


@contextmanager
def _excused(results: Results, what: str) -> Iterator[None]:
    """A fault in the report must not cost hours of results."""
    try:
        yield
    except Exception as error:
        results.record["notes"].append(f"{what}: {type(error).__name__}: {first_line(error)}.")


def _page(results: Results, sections: list[Section], parts: dict[str, _Part]) -> str:
    assets = files("polargpu.report")
    scripts = [assets.joinpath("page.js").read_text("utf-8")]
    data = {}
    for section in sections:
        if section.widget and (widget := section.widget(results)):
            folder = files(_package(section.widget))
            parts[section.heading].widgets.append(folder.joinpath(f"{widget.name}.html").read_text("utf-8"))
            scripts.append(folder.joinpath(f"{widget.name}.js").read_text("utf-8"))
            data[widget.name] = widget.data
        for listing in section.listings(results):
            if len(listing.frame):
                parts[listing.under or section.heading].listings.append(listing)
    if skipped := results.record["skipped"]:
        parts[_LAST_PART].listings.append(Listing("Skipped", pd.DataFrame(skipped.items(), columns=["part", "reason"])))

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["cell"] = _cell
    return environment.from_string(assets.joinpath("page.html").read_text("utf-8")).render(
        record=results.record,
        findings=findings(results),
        parts={heading: part for heading, part in parts.items() if part.figures or part.listings},
        methods=methods(results),
        data=data,
        script="\n".join(scripts),
        most_rows=TABLE_ROWS,
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    return value if isinstance(value, str) else f"{value:,}"
