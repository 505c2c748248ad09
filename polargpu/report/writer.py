"""Puts the findings, figures, tables and methods together in report.html."""

import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from polargpu.errors import first_line
from polargpu.findings import findings
from polargpu.report.exhibits import Exhibit, Groupings
from polargpu.report.listings import TABLE_ROWS, listings
from polargpu.report.methods import methods
from polargpu.report.network_exhibits import ChangeExhibits, NetworkExhibits
from polargpu.report.painter import Painter
from polargpu.report.post_exhibits import PostExhibits, search_data
from polargpu.report.view import view_data
from polargpu.store import Results

SECTIONS = (
    "Change",
    "Space",
    "Terms",
    "Issues",
    "Polarization",
    "Off the main axis",
    "Hashtags",
    "Validation",
    "Diagnostics",
)


def write_report(results: Results, groupings: Groupings, folder: Path, painter: Painter) -> None:
    """Writes report.html and figures/ in `folder`. What cannot be made becomes a note in the record."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    painted, figures = [], []
    for module, make in exhibit_makers(results, groupings):
        name = make.__name__
        with _excused(results, f"The figure {name} could not be drawn"):
            if exhibit := make():
                painted.append(
                    (name, exhibit, painter.submit(f"{module}.{name}", exhibit.data, folder / "figures" / name))
                )
    for name, exhibit, future in painted:
        with _excused(results, f"The figure {name} could not be drawn"):
            image = future.result()
            if isinstance(image, Exception):
                for path in (folder / "figures").glob(f"{name}.*"):
                    path.unlink()
                raise image
            figures.append((name, exhibit, base64.b64encode(image).decode()))
    page = None
    with _excused(results, "report.html could not be made"):
        page = _page(results, figures)
    if page:
        (folder / "report.html").write_text(page, "utf-8")


def exhibit_makers(results: Results, groupings: Groupings) -> list[tuple[str, Callable[[], Exhibit | None]]]:
    """Each with the module that draws it."""
    makers = []
    if "users" in results.tables:
        makers += [("network_figures", make) for make in NetworkExhibits(results, groupings).makers()]
    if "hashtags" in results.tables:
        makers += [("post_figures", make) for make in PostExhibits(results).makers()]
    if "moves" in results.tables:
        makers += [("network_figures", make) for make in ChangeExhibits(results).makers()]
    return makers


@contextmanager
def _excused(results: Results, what: str) -> Iterator[None]:
    """A fault in the report must not cost hours of results."""
    try:
        yield
    except Exception as error:
        results.record["notes"].append(f"{what}: {type(error).__name__}: {first_line(error)}.")


def _page(results: Results, figures: list[tuple[str, Exhibit, str]]) -> str:
    tables = listings(results)
    data: dict[str, Any] = {
        "view": view_data(results) if "users" in results.tables else None,
        "tags": search_data(results) if "hashtags" in results.tables else None,
    }
    filled = {listing.section for listing in tables} | {exhibit.section for _, exhibit, _ in figures}
    assets = files("polargpu.report")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(assets.joinpath("page.html").read_text("utf-8")).render(
        record=results.record,
        findings=findings(results),
        sections=[name for name in SECTIONS if name in filled],
        listings=tables,
        methods=methods(results),
        data=data,
        script=assets.joinpath("page.js").read_text("utf-8"),
        most_rows=TABLE_ROWS,
        figures=figures,
    )
