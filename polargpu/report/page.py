"""Puts the sections' findings, figures, tables and methods together in report.html."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from polargpu.report.gallery import Gallery, Picture, excused, package_of
from polargpu.report.summary import findings, in_own_words, methods
from polargpu.results.store import Results
from polargpu.sections.base import Exhibit, Listing
from polargpu.sections.registry import SECTIONS

TABLE_ROWS = 120
_LAST_PART = "Diagnostics"


@dataclass
class _Part:
    """What stands under one heading."""

    figures: list[Picture] = field(default_factory=list)
    widgets: list[str] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)


def write_report(results: Results, gallery: Gallery, folder: Path) -> None:
    """Writes report.html in `folder`, and waits for the figures. What cannot be made becomes a note in the record."""
    failure = "report.html could not be made"
    fill_in = None
    page = None
    with excused(results, failure):
        fill_in = _page_without_figures(results)
    pictures = gallery.finish(results)
    if fill_in is not None:
        with excused(results, failure):
            page = fill_in(pictures)
    if page:
        folder.mkdir(exist_ok=True)
        (folder / "report.html").write_text(page, "utf-8")


def _page_without_figures(results: Results) -> Callable[[list[Picture]], str]:
    """Does all that it can while the painters draw."""
    parts = {section.heading: _Part() for section in SECTIONS} | {_LAST_PART: _Part()}
    assets = files("polargpu.report")
    scripts = [assets.joinpath("page.js").read_text("utf-8")]
    data = {}
    for section in [section for section in SECTIONS if section.speaks_of(results)]:
        if section.widget and (widget := section.widget(results)):
            folder = files(package_of(section.widget))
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
    environment.filters["own_words"] = partial(in_own_words, results)
    environment.filters["cell"] = _cell
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(assets.joinpath("page.html").read_text("utf-8"))
    found, paragraphs, notes = findings(results), methods(results), list(results.record["notes"])

    def fill_in(pictures: list[Picture]) -> str:
        for picture in pictures:
            words = (in_own_words(results, text) for text in (picture.exhibit.title, picture.exhibit.caption))
            parts[picture.heading].figures.append(replace(picture, exhibit=Exhibit(next(words), next(words), {})))
        return template.render(
            record=results.record,
            findings=found if results.record["notes"] == notes else findings(results),  # a figure has failed
            parts={heading: part for heading, part in parts.items() if part.figures or part.listings},
            methods=paragraphs,
            data=data,
            script="\n".join(scripts),
            most_rows=TABLE_ROWS,
        )

    return fill_in


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    return value if isinstance(value, str) else f"{value:,}"
