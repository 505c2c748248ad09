"""The data for the figures of the survey's scales."""

import pandas as pd

from polargpu.io.layout import SCALE
from polargpu.results.store import Results
from polargpu.sections.base import Exhibit
from polargpu.sections.scene import LEAST_SHOWN_PARTY, Scene, bins, histogram

_PANELS = 6
_PARTIES = 20


def shown_parties(results: Results) -> pd.DataFrame:
    """The largest. The mean of one or two members says little of a party, unless the experts rated it."""
    table = results.survey_parties
    table = table[(table["members"] >= LEAST_SHOWN_PARTY) | table["expert"].notna()]
    return table[table["party"].isin(table.drop_duplicates("party").nlargest(_PARTIES, "members")["party"])]


def _usable(scene: Scene) -> pd.DataFrame:
    return scene.results.survey_map.query("usable").set_index("scale").head(_PANELS)


def survey_plane(scene: Scene) -> Exhibit | None:
    if len(scales := _usable(scene)) < 2:
        return None
    first, *others = SCALE + scales.index
    # Two scales that nearly coincide would show a line.
    second = scene.members[others].corrwith(scene.members[first]).abs().fillna(1).idxmin()
    ends = {SCALE + scale: (row.minimum, row.maximum) for scale, row in scales.iterrows()}
    (plane,) = scene.planes([(first, second)], ends)
    caption = (
        "Users are in grey and members in colour, and a large mark is a party's mean. A user stands at about the "
        "average of the members they follow, so users lie nearer the middle than parties do."
    )
    return Exhibit("Two scales", caption, {"plane": plane} | scene.by_party(first, second))


def survey_fit(scene: Scene) -> Exhibit | None:
    if (scales := _usable(scene)).empty:
        return None
    caption = (
        "Each party where the experts put it, against its place in the map. A line runs to its place in a map that "
        "never saw its value, on which R² is taken."
    )
    table = scene.results.survey_parties.dropna(subset="expert")
    return Exhibit(
        "Fitted against expert positions", caption, {"scales": scales, "table": table, "parties": scene.parties}
    )


def survey_distributions(scene: Scene) -> Exhibit | None:
    if (scales := _usable(scene)).empty:
        return None
    size = bins(len(scene.users), 60)
    users = {
        scale: histogram(scene.users[SCALE + scale], (row.minimum, row.maximum), size)
        for scale, row in scales.iterrows()
    }
    caption = "Above, the users. Below, each party's mean, with the 95% interval for where experts would put it."
    data = {"users": users, "table": shown_parties(scene.results), "parties": scene.parties}
    return Exhibit("Users and parties on each scale", caption, data)
