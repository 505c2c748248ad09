"""Puts the findings, figures, tables and methods together in report.html."""

import base64
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from polargpu.findings import findings
from polargpu.report import exhibits
from polargpu.report.exhibits import Groupings
from polargpu.report.methods import methods
from polargpu.report.painter import Painter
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
_TABLE_ROWS = 120
_SEARCHABLE_TAGS = 20_000
_TAGS_OVER_TIME = 300
_TIME_POINTS = 400


@dataclass(frozen=True)
class Listing:
    section: str
    title: str
    caption: str
    table: pd.DataFrame

    @property
    def numeric(self) -> list[bool]:
        return [kind.kind in "iuf" for kind in self.table.dtypes]

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(_cell, row)) for row in self.table.head(_TABLE_ROWS).itertuples(index=False)]


def write_report(results: Results, groupings: Groupings, folder: Path, painter: Painter) -> None:
    """Writes report.html and figures/ in `folder`."""
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    network, posts = "users" in results.tables, "hashtags" in results.tables
    sources = [exhibits.network_exhibits(results, groupings)] * network + [exhibits.post_exhibits(results)] * posts
    sources += [exhibits.change_exhibits(results)] * ("moves" in results.tables)
    painted = [
        (exhibit, painter.submit(exhibit.draw, exhibit.data, folder / "figures" / exhibit.name))
        for source in sources
        for exhibit in source
    ]
    listings = [listing for listing in _listings(results) if len(listing.table)]
    data = {"view": exhibits.view_data(results) if network else None, "tags": _tags(results) if posts else None}
    figures = []
    for exhibit, future in painted:
        image = future.result()
        if isinstance(image, OSError):
            raise image
        if isinstance(image, Exception):  # one figure that will not draw must not cost hours of results
            results.record["notes"].append(f"The figure {exhibit.name} could not be drawn: {image}.")
        else:
            figures.append((exhibit, base64.b64encode(image).decode()))
    filled = {listing.section for listing in listings} | {exhibit.section for exhibit, _ in figures}
    assets = files("polargpu.report")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.from_string(assets.joinpath("page.html").read_text("utf-8")).render(
        record=results.record,
        findings=findings(results),
        sections=[name for name in SECTIONS if name in filled],
        listings=listings,
        methods=methods(results),
        data=data,
        script=assets.joinpath("page.js").read_text("utf-8"),
        most_rows=_TABLE_ROWS,
        figures=figures,
    )
    (folder / "report.html").write_text(page, "utf-8")


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    return value if isinstance(value, str) else f"{value:,}"


def _listings(results: Results) -> list[Listing]:
    tables, listings = results.tables, []

    def add(section: str, name: str, title: str, caption: str, columns: str = "") -> None:
        if name in tables:
            listings.append(
                Listing(section, title, caption, tables[name].filter(columns.split() or tables[name].columns))
            )

    if len(tables.get("extreme_terms", ())):
        extremes = exhibits.shareable(results.extreme_terms)
        marks = extremes["sentiment"].map({"any": "", "negative": " (−)", "neutral": " (n)", "positive": " (+)"})
        extremes = extremes.assign(term=extremes["term"] + marks, column=extremes["axis"] + " " + extremes["end"])
        extremes = extremes[extremes["axis"].isin(exhibits.axes_of(results)[:3])]
        for (signed, measure), rows in extremes.groupby(["signed", "measure"]):
            table = pd.DataFrame(
                {name: part["term"].reset_index(drop=True) for name, part in rows.groupby("column", sort=False)}
            )
            title = f"Most {'extreme' if measure == 'mean' else 'skewed'} terms" + ", signed by sentiment" * signed
            caption = (
                "Signs are those of the whole bio." if signed else results.record["skipped"].get("signed terms", "")
            )
            listings.append(Listing("Terms", title, caption and f"Signed terms: {caption}", table))
    columns = "issue negative positive n_negative n_positive f1 auc auc_low cone_degrees kept cluster"
    add("Issues", "directions", "Directions", "cone_degrees is the 95% cone of the direction.", columns)
    add("Polarization", "polarization", "Index by direction", "der_standardized does not grow with spread.")
    add("Issues", "angle_intervals", "Intervals", "95% bootstrap intervals. same_cluster is the share of the draws.")
    add("Validation", "survey_map", "Survey scales", "Each scale as an affine function of the axes.")
    add(
        "Change",
        "moves",
        "Members",
        "Those who moved come first.",
        "name affiliation change_dim1 low_dim1 high_dim1 distance moved",
    )
    add("Change", "party_changes", "Party means", "Movement is among those who stayed; turnover is the rest.")
    add("Change", "polarization_changes", "Polarization", "DER. Movement is among the users in both waves.")
    add("Change", "angle_changes", "Issue angles", "In degrees.")
    add("Hashtags", "tag_usage", "Use of tags", "Members, and uses, per tag.")
    caption = "Members whose score and benchmark fall on different sides."
    if "talk_and_vote" in tables:
        named = results.talk_and_vote[results.talk_and_vote["party"] != ""].head(15)
        listings.append(Listing("Hashtags", "Talk and vote", caption, named))
    if "validation" in tables:
        wide = results.validation.pivot_table("r", ["against", "score"], "group", sort=False).iloc[:, :12].reset_index()
        listings.append(Listing("Validation", "Correlations", "Pearson's r, pooled and within each group.", wide))
    add("Diagnostics", "attrition", "Attrition", "What is left after each step.")
    caption = (
        "gap: the relative lead over the next singular value. arch_r2: the variance that a parabola in dim1 explains. "
        "activity_r and popularity_r: correlations with the logarithm of users' follows and members' followers. "
        "effective_members: how many members the axis rests on. rare_share: the part of it made by extreme members "
        "with 1% of the mass. tied_users: the share of users who have another's position."
    )
    add("Diagnostics", "diagnostics", "Axes", caption)
    skipped = pd.DataFrame(results.record["skipped"].items(), columns=["part", "reason"])
    return [*listings, Listing("Diagnostics", "Skipped", "", skipped)]


def _tags(results: Results) -> dict[str, Any]:
    tags = results.hashtags.sort_values("score", key=abs, ascending=False, kind="stable").head(_SEARCHABLE_TAGS)
    window, series = exhibits.chosen_window(results), pd.DataFrame()
    if window:
        series = exhibits.tag_series(results, tags["tag"].head(_TAGS_OVER_TIME)).round(1)
        series = series[:: 1 + len(series) // _TIME_POINTS]
    return {
        "total": len(results.hashtags),
        "rows": tags[["tag", "score", "users", "uses"]].round(2).to_numpy().tolist(),
        "window": window,
        "ends": list(series.index),
        "series": [[tag, [None if pd.isna(score) else score for score in scores]] for tag, scores in series.items()],
    }
