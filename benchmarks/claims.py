"""The kinds of claim that results can make, and whether they print, flag or plot each."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.report.summary import findings, headlines
from polargpu.results.store import Results
from polargpu.sections.registry import SECTIONS
from polargpu.sections.scene import Scene


@dataclass(frozen=True)
class Kind:
    printed: str  # a pattern for "Heading: sentence"
    flagged: Callable[[Results], bool] = lambda results: False
    plotted: tuple[str, ...] = ()


def flag(table: str, column: str) -> Callable[[Results], bool]:
    return lambda results: table in results.tables and bool(results.tables[table][column].any())


def wide_gap(results: Results) -> bool:
    """Half a standard deviation, over the whole span or on the average day."""
    gaps = pd.concat([results.party_gaps.assign(window="whole"), results.tables.get("gaps_over_time")])
    return bool((gaps[gaps["chamber"] == "all"].groupby("window")["standardized_gap"].mean() > 0.5).any())


KINDS = {
    "an axis": Kind("Space: Stronger than", flag("chance", "beyond_chance"), ("space", "member_intervals")),
    "a second axis": Kind("Space: Stronger than.*dim2", lambda results: results.chance["beyond_chance"].iloc[1]),
    "party positions": Kind("Space: .*the parties stand at"),
    "terms": Kind(
        "Terms: At the", lambda results: len(results.tables.get("extreme_terms", ())) > 0, ("term_skewness",)
    ),
    "issue directions": Kind("Issues: .* degrees from", flag("directions", "kept"), ("angles", "polarization")),
    "eccentric labels": Kind(
        "main axis: (Labels farthest|Nearest)", flag("eccentricity", "stands_out"), ("eccentric_labels", "label_places")
    ),
    "DER above normal": Kind("Polarization: Clearly above", flag("polarization", "above_normal")),
    "most polarized": Kind("most polarized", flag("polarization", "most_polarized")),
    "positions against a benchmark": Kind("Validation: Members' dim1 against"),
    "regions": Kind("Validation: .* regions against", plotted=("regions",)),
    "popularity in an axis": Kind("Cautions: .*popularity"),
    "an axis of one party": Kind("Cautions: .*against everyone else"),
    "a survey scale": Kind(
        "Survey scales: .* is predicted", flag("survey_map", "usable"), ("survey_fit", "survey_distributions")
    ),
    "a misleading keyword": Kind("Labels: .*may mislead", flag("keywords", "misleading")),
    "a subgroup differs": Kind("Subgroups: By ", flag("subgroups", "differs"), ("subgroup_positions",)),
    "a divided debate": Kind("Debates: (The debate is divided|[1-9])", flag("divisions", "divided"), ("debate_sides",)),
    "one debate more divided": Kind("Debates: .* is clearly more divided than \\d", flag("debate_pairs", "differ")),
    "the same sides in two debates": Kind("Debates: The same accounts", flag("debate_pairs", "aligned")),
    "partisan tags": Kind("Hashtags: Most ", flag("hashtags", "partisan"), ("over_time", "author_scores")),
    "a gap between parties": Kind("Hashtags: .*deviations apart", wide_gap),
    "tags predict party": Kind("Hashtags: .*predict party"),
    "tag scores against a benchmark": Kind("Validation: The .* against", plotted=("against_benchmark",)),
    "members moved": Kind("Who moved: [1-9]", flag("moves", "moved")),
    "parties moved": Kind("Party positions: .* on (dim|survey_)", flag("party_changes", "changed")),
    "DER changed": Kind(r"Polarization \(DER\): .*\d", flag("polarization_changes", "changed")),
    "angles changed": Kind("Issue angles: .*degrees", flag("angle_changes", "changed")),
}
HEADLINES = {
    "an axis": "Users differ in whom",
    "party positions": "separates the parties",
    "issue directions": "tells apart",
    "DER above normal": "Users are polarized",
    "a survey scale": "predicts where experts",
    "a divided debate": "two sides",
    "partisan tags": "led by",
    "members moved": r"^[1-9].* moved",
    "DER changed": "polarization (rose|fell)",
}


def claims(results: Results, kinds: tuple[str, ...]) -> dict[str, bool]:
    text = "\n".join(f"{heading}: {line}" for heading, lines in findings(results).items() for line in lines)
    lead = " ".join(headlines(results))
    # Whether a figure is made does not depend on who is in each group, which only the run itself knew.
    some = np.arange(20)
    scene = Scene(results, defaultdict(lambda: some))
    makers = {make.__name__: make for section in SECTIONS if section.speaks_of(results) for make in section.exhibits}
    return {
        name: bool(
            re.search(KINDS[name].printed, text)
            or (name in HEADLINES and re.search(HEADLINES[name], lead))
            or KINDS[name].flagged(results)
            or any(makers[figure](scene) for figure in KINDS[name].plotted if figure in makers)
        )
        for name in kinds
    }
