"""The tables that the page shows."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from polargpu.findings import evidence
from polargpu.store import Results

TABLE_ROWS = 120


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
        return [list(map(_cell, row)) for row in self.table.head(TABLE_ROWS).itertuples(index=False)]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    return value if isinstance(value, str) else f"{value:,}"


def listings(results: Results) -> list[Listing]:
    tables, found = results.tables, []
    if "users" in tables:
        found += _of_network(results)
    if "moves" in tables:
        found += _of_change(results)
    if "hashtags" in tables:
        found += _of_posts(results)
    if "validation" in tables:
        found.append(_correlations(results))
    skipped = pd.DataFrame(results.record["skipped"].items(), columns=["part", "reason"])
    return [listing for listing in (*found, Listing("Diagnostics", "Skipped", "", skipped)) if len(listing.table)]


def _without(table: pd.DataFrame | None, axes: list[str]) -> pd.DataFrame:
    """Less its rows on these axes."""
    if table is None:
        return pd.DataFrame()
    return table[~table.filter(["axis", "direction", "score", "against"]).isin(axes).any(axis=1)]


def _of_network(results: Results) -> list[Listing]:
    tables, noise = results.tables, evidence.noise_axes(results)
    caption = "null_mean is the strongest axis of shuffled graphs with the same degrees, among these users."
    found = [
        Listing("Space", "Against chance", caption, results.chance),
        Listing("Diagnostics", "Attrition", "What is left after each step.", results.attrition),
    ]
    if evidence.is_noise(results):
        return found
    columns = ["issue", "negative", "positive", "n_negative", "n_positive", "f1", "auc", "auc_low", "cone_degrees"]
    directions = results.directions[[*columns, "kept", "cluster"]]
    columns = ["direction", "der", "der_low", "der_high", "der_standardized", "der_normal", "above_normal"]
    indices = evidence.judged_directions(results)[[*columns, "label_spread", "sd"]]
    diagnostics = (
        "gap: the relative lead over the next singular value. arch_r2: the variance that a parabola in dim1 explains. "
        "activity_r: the correlation with the logarithm of users' follows. popularity_r: the clearest with the "
        "logarithm of members' followers within one side, positive where the popular lie farther out. "
        "effective_members: how many members the axis rests on. rare_share: the part of it made by extreme members "
        "with 1% of the mass. tied_users: the share of users who have another's position."
    )
    return [
        *found,
        *_extreme_terms(results),
        Listing("Issues", "Directions", "cone_degrees is the 95% cone of the direction.", directions),
        Listing(
            "Issues",
            "Intervals",
            "95% bootstrap intervals. same_cluster is the share of the draws.",
            _without(tables.get("angle_intervals"), noise),
        ),
        Listing(
            "Polarization",
            "Index by direction",
            "With 95% intervals. der_standardized does not grow with spread, and der_normal is a normal "
            "distribution's.",
            indices,
        ),
        Listing(
            "Validation",
            "Survey scales",
            "Each scale as an affine function of the axes.",
            tables.get("survey_map", pd.DataFrame()),
        ),
        Listing(
            "Diagnostics", "Axes", diagnostics, _without(results.diagnostics, noise).drop(columns="popularity_members")
        ),
    ]


def _extreme_terms(results: Results) -> list[Listing]:
    if not len(results.tables.get("extreme_terms", ())):
        return []
    extremes, found = evidence.shareable(results.extreme_terms), []
    marks = extremes["sentiment"].map({"any": "", "negative": " (−)", "neutral": " (n)", "positive": " (+)"})
    extremes = extremes.assign(term=extremes["term"] + marks, column=extremes["axis"] + " " + extremes["end"])
    extremes = extremes[extremes["axis"].isin(evidence.real_axes(results)[:3])]
    for (signed, measure), rows in extremes.groupby(["signed", "measure"]):
        ends = {name: part["term"].reset_index(drop=True) for name, part in rows.groupby("column", sort=False)}
        title = "Most extreme terms" if measure == "mean" else "Most skewed terms"
        caption = "Of those whose users clearly lie off the average."
        if signed:
            title += ", signed by sentiment"
            caption += " Signs are those of the whole bio."
        elif reason := results.record["skipped"].get("signed terms"):
            caption += f" Signed terms: {reason}."
        found.append(Listing("Terms", title, caption, pd.DataFrame(ends)))
    return found


def _of_change(results: Results) -> list[Listing]:
    if not (tested := results.record["alignment"].get("axes")):
        return []
    axes = [name.removeprefix("before_") for name in results.moves.filter(regex="^before_")]
    untested = [axis for axis in axes if axis not in tested]
    columns = ["name", "affiliation", "change_dim1", "low_dim1", "high_dim1", "distance", "moved"]
    found = [Listing("Change", "Members", "Those who moved come first.", results.moves.query("is_public")[columns])]
    for name, title, caption in (
        ("party_changes", "Party means", "Movement is among those who stayed; turnover is the rest."),
        ("polarization_changes", "Polarization", "DER. Movement is among the users in both waves."),
        ("angle_changes", "Issue angles", "In degrees."),
    ):
        caption += " One 95% interval in twenty misses 0 by chance; p and changed allow for that."
        found.append(Listing("Change", title, caption, _without(results.tables.get(name), untested)))
    return found


def _of_posts(results: Results) -> list[Listing]:
    found = [Listing("Hashtags", "Use of tags", "Members, and uses, per tag.", results.tag_usage)]
    if "talk_and_vote" in results.tables and "validation" in results.tables:
        checks = evidence.headline_checks(results)
        if (checks["clear"] & (checks["score"] == "score") & (checks["against"] != "dim1")).any():
            named = results.talk_and_vote[results.talk_and_vote["party"] != ""].head(15)
            caption = "Members whose score and benchmark fall on different sides."
            found.append(Listing("Hashtags", "Talk and vote", caption, named))
    return found


def _correlations(results: Results) -> Listing:
    table = results.validation
    if "users" in results.tables:
        table = _without(table, evidence.noise_axes(results))
    if "hashtags" in results.tables and not evidence.parties_talk_differently(results):
        table = table[~table["score"].isin(results.authors.columns.drop("wordfish", errors="ignore"))]
    wide = table.pivot_table("r", ["against", "score"], "group", sort=False).iloc[:, :12].reset_index()
    caption = "Pearson's r, pooled and within each group. validation.csv has each one's n and p."
    return Listing("Validation", "Correlations", caption, wide)
