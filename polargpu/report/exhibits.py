"""Chooses the figures that a run allows, and reduces its tables to the little that each one draws.

Nothing that leaves this module names a follower, or a term that only a few of them wrote.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.analysis.space import axes_in
from polargpu.analysis.terms import MIN_USERS
from polargpu.io.ids import lookup
from polargpu.io.profiles import party_key
from polargpu.store import Results

_PANELS = 24
_DENSITY_USERS = 300_000
_VIEW_USERS = 4000
_VIEW_MEMBERS = 3000


@dataclass(frozen=True)
class Exhibit:
    """`draw` names a function in one of the *_figures modules, and `data` holds its arguments."""

    section: str
    draw: str
    title: str
    caption: str
    data: dict[str, Any]

    @property
    def name(self) -> str:
        return self.draw.split(".")[1]


@dataclass(frozen=True)
class Groupings:
    """Rows of the users table, which the stored tables do not hold."""

    issues: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)


def parties_in_order(results: Results, party: pd.Series) -> list[str]:
    """The negative and the positive party, then the others by size. The order sets the colours."""
    sizes = party[party != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelled = {party_key(name): name for name in sizes.index}
    first = [spelled.get(party_key(name), name) for name in results.record["settings"]["parties"].values()]
    return list(dict.fromkeys([*first * any(name in sizes for name in first), *sizes.index, ""]))


def axes_of(results: Results) -> list[str]:
    return axes_in(results.members)


def described_members(results: Results) -> pd.DataFrame:
    """With a name and a party for each. An account that the study does not list may be a private person."""
    members = results.members
    if "listed" in members:
        public = members["listed"]
    else:
        public = ~np.isin(
            np.arange(len(members)), lookup(pa.array(results.users["id"]), pa.array(members["id"]), False)
        )
    names = members["name"].where(members["name"] != "", members["id"]) if "name" in members else members["id"]
    return members.assign(name=names.where(public, "an unlisted account"), affiliation=members.get("affiliation", ""))


def shareable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["users"] >= MIN_USERS]


def _sample(users: pd.DataFrame, count: int) -> pd.DataFrame:
    rows = np.random.default_rng(0).choice(len(users), min(count, len(users)), replace=False)
    return users.drop(columns="id").take(np.sort(rows) if count > _VIEW_USERS else rows)


def _span(*samples: Any) -> tuple[float, float]:
    low, high = (pick(np.quantile(x, q) for x in samples) for pick, q in ((min, 0.002), (max, 0.998)))
    margin = 0.06 * (high - low) or 1
    return low - margin, high + margin


def _bins(count: int, most: int) -> int:
    return int(np.clip(1.5 * count ** (1 / 3), 8, most))


def _plane(users: pd.DataFrame, members: pd.DataFrame, x: str, y: str) -> dict[str, Any]:
    spans, bins = [_span(users[name], members[name]) for name in (x, y)], _bins(len(users), 100)
    cells = [
        np.floor((users[name].to_numpy() - a) / (b - a) * bins) for name, (a, b) in zip((x, y), spans, strict=True)
    ]
    inside = (np.minimum(*cells) >= 0) & (np.maximum(*cells) < bins)
    counts = np.bincount((cells[0] * bins + cells[1])[inside].astype(np.intp), minlength=bins**2)
    return {"x": x, "y": y, "extent": [*spans[0], *spans[1]], "counts": counts.reshape(bins, bins)}


def _histogram(values: Any, span: tuple[float, float], bins: int) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = np.histogram(values, bins, span)
    return counts / (len(values) * (edges[1] - edges[0])), edges


def network_exhibits(results: Results, groupings: Groupings) -> Iterator[Exhibit]:
    def exhibit(section: str, name: str, title: str, caption: str, **data: Any) -> Exhibit:
        return Exhibit(section, f"network_figures.{name}", title, caption, data)

    axes, members, users = axes_of(results), described_members(results), _sample(results.users, _DENSITY_USERS)
    shown = {
        "members": members.drop(columns=["id", "name"]),
        "parties": parties_in_order(results, members["affiliation"]),
    }
    caption = "The dimensions in blue are the ones kept."
    yield exhibit("Space", "spectrum", "Spectrum", caption, inertia=results.inertia, kept=len(axes))
    yield exhibit(
        "Space",
        "space",
        "Users and members",
        "Users are in grey and members in colour. A black cross is a party's mean.",
        marginals={name: _histogram(users[name], _span(users[name]), _bins(len(users), 90)) for name in axes[:3]},
        planes=[_plane(users, members, *pair) for pair in combinations(axes[:3], 2)],
        **shown,
    )
    ranked = members.join(results.member_intervals.set_index("id"), on="id").sort_values("dim1")
    ranked = ranked[:: 1 + len(ranked) // 1000][["dim1", "low_dim1", "high_dim1", "affiliation"]]
    caption = f"95% intervals, {'from the bootstrap' if 'bootstrap' in results.record else 'to first order'}."
    yield exhibit("Space", "member_intervals", "Members on dim1", caption, members=ranked, parties=shown["parties"])
    if "terms" in results.tables and len(terms := shareable(results.terms).query("sentiment == 'any'")):
        caption = "A point is a term of the bios. Along a real scale of opinion, skewness falls as the mean rises."
        yield exhibit("Terms", "term_skewness", "Position and skewness", caption, terms=terms, axes_names=axes[:3])

    directions = results.directions.sort_values(["kept", "auc"], ascending=False, kind="stable").head(_PANELS)
    positions = results.users[axes].to_numpy()
    issues = [_issue(row, axes, positions, groupings.issues[row["issue"]]) for row in directions.to_dict("records")]
    if issues:
        caption = "Each issue's two groups, with their sizes. The vertical line is the fitted boundary."
        yield exhibit("Issues", "issue_groups", "Groups along their direction", caption, issues=issues)
        auc = results.axis_fits.pivot(index="issue", columns="axis", values="auc").loc[directions["issue"], axes[:3]]
        auc["all axes"] = directions["auc"].to_numpy()
        caption = "How well each axis alone, and all together, separate an issue's groups. Chance is 0.5."
        yield exhibit("Issues", "axis_fits", "Single axes", caption, auc=auc)
    if len(kept := directions[directions["kept"]]):
        clusters = pd.concat([pd.Series(range(1, len(axes) + 1), axes), kept.set_index("issue")["cluster"]])
        clusters = clusters.sort_values(kind="stable")
        degrees = results.angles.set_index("direction").loc[clusters.index, clusters.index]
        caption = "Angles between directions. Boxes, and the numbers in brackets, mark the clusters."
        yield exhibit("Issues", "angles", "Alignment", caption, degrees=degrees, clusters=clusters.tolist())
        listed = results.directions["issue"][results.directions["kept"]].tolist()
        others = listed[1:2] + degrees.loc[listed[0]].reindex(listed[2:]).dropna().nlargest(2).index.tolist()
        if planes := [_plane(users, members, listed[0], other) for other in others]:
            caption = "The spread of members within a party shows how far it is divided on each issue."
            yield exhibit("Issues", "members_on_directions", "Members on the issues", caption, planes=planes, **shown)

        example = next((issue for issue in issues if issue["issue"] == listed[0]), issues[0])
        everyone, _ = _histogram(users[example["issue"]], example["edges"][[0, -1]], len(example["edges"]) - 1)
        yield exhibit(
            "Polarization",
            "polarization",
            "DER and label spread",
            "Left: all users along one direction, beside its two groups. Right: the polarization of all users along "
            "each direction, with its 95% interval, against the distance between its two groups.",
            table=results.polarization.dropna(subset="label_spread"),
            example=example | {"everyone": everyone},
        )

    if "eccentricity" in results.tables and len(labels := shareable(results.eccentricity)) > 1:
        caption = "Mean distance from dim1, with 95% intervals. The grey line is the median label."
        yield exhibit("Off the main axis", "eccentric_labels", "Eccentric labels", caption, table=labels)
        surest = labels.assign(low=labels["eccentricity"] - 2 * labels["eccentricity_se"]).nlargest(3, "low")["label"]
        caption = "How much more often than on average a label is used in each place. Blank cells have few users."
        places = _label_places(positions[:, :3], {label: groupings.labels[label] for label in surest})
        yield exhibit("Off the main axis", "label_places", "Where they lie", caption, labels=places)
    if "regions" in results.tables and "validation" in results.tables and len(shareable(results.regions.dropna())):
        for fit in results.validation.query("group == 'regions' and score == 'dim1'").itertuples():
            fitted = results.regions.dropna()
            line = np.polyfit(fitted["dim1"], fitted["value"], 1)
            data = {"table": shareable(fitted), "line": line, "outcome": fit.against, "adjusted_r2": fit.adjusted_r2}
            caption = "Each region's outcome against its users' mean. Those with under ten users are fitted, not shown."
            yield exhibit("Validation", "regions", "Regions", caption, **data)


def _issue(
    row: dict[str, Any], axes: list[str], positions: np.ndarray, sides: tuple[np.ndarray, ...]
) -> dict[str, Any]:
    along = [positions[rows] @ [row[axis] for axis in axes] for rows in sides]
    span, sizes = _span(*along), list(map(len, sides))
    densities, edges = zip(*(_histogram(values, span, 2 * _bins(min(sizes), 30)) for values in along), strict=True)
    described = {name: row[name] for name in ("issue", "auc", "kept", "threshold")}
    return described | {
        "names": [row["negative"], row["positive"]],
        "sizes": sizes,
        "densities": densities,
        "edges": edges[0],
    }


def _label_places(positions: np.ndarray, labels: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    stride = 1 + len(positions) // _DENSITY_USERS

    def flattened(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[:, 0], np.linalg.norm(points[:, 1:], axis=1)

    everyone = flattened(positions[::stride])
    spans, places = [_span(everyone[0]), (0, _span(everyone[1])[1])], {}
    for label, rows in labels.items():
        bins = int(np.clip(np.sqrt(len(rows) / 6), 4, 30))
        totals, users = (np.histogram2d(*points, bins, spans)[0] for points in (everyone, flattened(positions[rows])))
        expected = totals * len(rows) / len(everyone[0])
        ratio = users / np.where((totals * stride >= MIN_USERS) & (expected >= 1), expected, np.nan)
        places[label] = {"ratio": ratio, "extent": [*spans[0], *spans[1]]}
    return places


def view_data(results: Results) -> dict[str, Any]:
    """For the view that turns. Its users are a shuffled sample, with coarse positions and no ids."""
    axes, members = axes_of(results)[:3], described_members(results).head(_VIEW_MEMBERS)
    kept, parties = results.directions[results.directions["kept"]], parties_in_order(results, members["affiliation"])

    def points(table: pd.DataFrame) -> list[list[float]]:
        return np.pad(table[axes].to_numpy(float).round(2), [(0, 0), (0, 3 - len(axes))]).tolist()

    return {
        "axes": axes,
        "users": points(_sample(results.users, _VIEW_USERS)),
        "members": points(members),
        "names": members["name"].tolist(),
        "parties": parties,
        "party": pd.Index(parties).get_indexer(members["affiliation"]).tolist(),
        "issues": kept["issue"].tolist(),
        "directions": points(kept),
    }


def change_exhibits(results: Results) -> Iterator[Exhibit]:
    moves, parties = results.moves, parties_in_order(results, results.moves["affiliation"])
    caption = (
        "Each shared member's change on dim1, with its 95% interval. Grey bars mark those who did not clearly move."
    )
    yield Exhibit("Change", "network_figures.moves", "Who moved", caption, {"moves": moves, "parties": parties})


def chosen_window(results: Results) -> str | None:
    windows = results.hashtags_over_time["window"].unique() if "hashtags_over_time" in results.tables else []
    return "7d" if "7d" in windows else next(iter(windows), None)


def tag_series(results: Results, tags: pd.Series) -> pd.DataFrame:
    """The tags' scores by the end of each window; missing where a tag is unused or not listed."""
    rows = results.hashtags_over_time[results.hashtags_over_time["window"] == chosen_window(results)]
    series = rows[rows["tag"].isin(tags)].pivot(index="end", columns="tag", values="score")
    return series.reindex(index=sorted(rows["end"].unique()), columns=tags[tags.isin(series.columns)])


def post_exhibits(results: Results) -> Iterator[Exhibit]:
    def exhibit(name: str, title: str, caption: str, **data: Any) -> Exhibit:
        return Exhibit("Hashtags", f"post_figures.{name}", title, caption, data)

    settings, tags = results.record["settings"], results.hashtags
    signed, mark = len(results.record["posts"]["parties"]) == 2, "#" * (settings["hashtags"]["features"] == "hashtags")
    # Authors without a party may be private people.
    authors = results.authors[(results.authors["party"] != "") & results.authors["score"].notna()]
    authors = authors.assign(name=authors["name"].where(authors["name"] != "", authors["id"]))
    parties = list(dict.fromkeys([*results.record["posts"]["parties"], *sorted(set(authors["party"]))]))
    if "classifiers" in results.tables:
        caption = "Accuracy in predicting party, with standard errors over ten folds, for three ways of choosing tags."
        yield exhibit("classifiers", "Tags predict party", caption, table=results.classifiers)
    points = tags.drop_duplicates(["score", "users"])[["score", "users", "tag"]]
    caption = f"Tags of {parties[0]} lie to the left and those of {parties[1]} to the right." if signed else "Unsigned."
    yield exhibit("tag_scores", "Tag scores", caption, tags=points.assign(tag=mark + points["tag"]), signed=signed)
    if window := chosen_window(results):
        leaders = pd.concat([tags.head(3 * signed), tags.tail(3)[::-1]])["tag"].drop_duplicates()
        gaps = results.gaps_over_time[results.gaps_over_time["window"] == window]
        series, gaps = (
            table.set_axis(pd.to_datetime(table.index))
            for table in (
                tag_series(results, leaders),
                gaps.pivot(index="end", columns="chamber", values="standardized_gap"),
            )
        )
        if len(series) > 1 and series.shape[1]:
            caption = (
                "The most partisan tags, fitted afresh in each window." + " Below, the gap in members' scores." * signed
            )
            yield exhibit(
                "over_time", "Scores over time", caption, series=series.add_prefix(mark), gaps=gaps, window=window
            )
    caption = "A member's score is a sum, so it grows with the number of tags."
    yield exhibit("author_scores", "Members' scores", caption, authors=authors, parties=parties)
    if signed and "benchmark" in authors and len(rated := authors.dropna(subset="benchmark")):
        yield exhibit(
            "against_benchmark",
            "Against the benchmark",
            "Above, the paper's sum. Below, the lean of each member's tags with that member left out.",
            authors=rated,
            scores={"score": "Sum of tag scores", "lean": "Held-out lean"},
            benchmark=settings["members"]["benchmark"],
            parties=parties,
        )
