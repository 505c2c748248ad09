"""Puts the sections' findings, figures, tables and methods together in report.html."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from polargpu.report.gallery import Gallery, Picture, excused, package_of
from polargpu.report.glossary import Explainer
from polargpu.report.listings import Shown, shown
from polargpu.report.lookup import lookup_data
from polargpu.report.references import cited_in
from polargpu.report.summary import about_the_data, findings_by_part, headlines, in_own_words, methods, untested
from polargpu.results.store import Results
from polargpu.sections.registry import SECTIONS

_LAST_PART = "Diagnostics"


@dataclass
class _Part:
    """What stands under one heading."""

    findings: dict[str, list[str]] = field(default_factory=dict)  # by a lesser heading, or "" for none
    figures: list[Picture] = field(default_factory=list)
    widgets: list[str] = field(default_factory=list)
    listings: list[Shown] = field(default_factory=list)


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
    data: dict[str, Any] = {}
    speaking = [section for section in SECTIONS if section.speaks_of(results)]
    for section in speaking:
        if section.widget and (widget := section.widget(results)):
            folder = files(package_of(section.widget))
            parts[section.heading].widgets.append(folder.joinpath(f"{widget.name}.html").read_text("utf-8"))
            scripts.append(folder.joinpath(f"{widget.name}.js").read_text("utf-8"))
            data[widget.name] = widget.data
        for listing in section.listings(results):
            if len(listing.frame):
                parts[listing.under or section.heading].listings.append(shown(listing))
    if lookup := lookup_data(ranking for section in speaking for ranking in section.rankings(results)):
        data["lookup"] = lookup
        scripts.append(assets.joinpath("lookup.js").read_text("utf-8"))
    for part, heading, sentence in findings_by_part(results):
        parts[part].findings.setdefault("" if heading == part else heading, []).append(sentence)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["own_words"] = partial(in_own_words, results)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.from_string(assets.joinpath("page.html").read_text("utf-8"))
    paragraphs = methods(results)
    texts = {
        "title": results.record["settings"].get("title") or "Polarization report",
        "about": about_the_data(results),
        "headlines": headlines(results),
        "cautions": parts[_LAST_PART].findings.pop("Cautions", []),
        "untested": untested(results),
        "methods": paragraphs,
        "references": cited_in(paragraphs),
        "style": assets.joinpath("page.css").read_text("utf-8"),
        "script": "\n".join(scripts),
    }

    def fill_in(pictures: list[Picture]) -> str:
        for picture in pictures:
            parts[picture.heading].figures.append(picture)
        filled = {heading: part for heading, part in parts.items() if any(vars(part).values())}
        return template.render(record=results.record, parts=filled, data=data, explainer=Explainer, **texts)

    return fill_in
