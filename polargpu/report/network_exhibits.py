"""The data for each figure of network_figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.analysis.terms import MIN_USERS
from polargpu.analysis.validation import REGIONS
from polargpu.findings import evidence
from polargpu.numerics.significance import LEVEL
from polargpu.privacy import described_members
from polargpu.report.exhibits import Exhibit, Groupings, parties_in_order
from polargpu.store import Results

_PANELS = 24
_DENSITY_USERS = 300_000


@dataclass(frozen=True)
class NetworkExhibits:
    results: Results
    groupings: Groupings

    def makers(self) -> list[Callable[[], Exhibit | None]]:
        if evidence.is_noise(self.results):
            return [self.spectrum]
        return [
            *(self.spectrum, self.space, self.member_intervals, self.term_skewness, self.issue_groups, self.axis_fits),
            *(self.angles, self.members_on_directions, self.polarization, self.eccentric_labels, self.label_places),
            self.regions,
        ]

    @cached_property
    def _axes(self) -> list[str]:
        return axes_in(self.results.members)

    @cached_property
    def _real_axes(self) -> list[str]:
        return evidence.real_axes(self.results)

    @cached_property
    def _users(self) -> pd.DataFrame:
        users = self.results.users.drop(columns="id")
        return users.sample(_DENSITY_USERS, random_state=0).sort_index() if len(users) > _DENSITY_USERS else users

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.results.users[self._axes].to_numpy()

    @cached_property
    def _members(self) -> pd.DataFrame:
        return described_members(self.results).query("is_public")

    @cached_property
    def _by_party(self) -> dict[str, Any]:
        members = self._members.drop(columns=["id", "name"])
        return {"members": members, "parties": parties_in_order(self.results, members["affiliation"])}

    @cached_property
    def _directions(self) -> pd.DataFrame:
        """The best, as many as a figure has room for."""
        return self.results.directions.sort_values(["kept", "auc"], ascending=False, kind="stable").head(_PANELS)

    @cached_property
    def _kept(self) -> pd.DataFrame:
        """Those of them that were kept, in the study's order."""
        return self._directions[self._directions["kept"]].sort_index()

    def spectrum(self) -> Exhibit:
        caption = (
            "Blue dimensions are kept and beyond chance. The dashed line is the strongest axis of shuffled graphs "
            "with the same degrees."
        )
        chance = self.results.chance.iloc[0]
        if chance.users < len(self.results.users):
            caption += f" Those had {chance.users:,} users, and fewer users give a higher line."
        share = chance.null_mean**2 / self.results.record["space"]["total_inertia"]
        data = {"inertia": self.results.inertia, "kept": len(self._real_axes), "by_chance": share}
        return Exhibit("Space", "Spectrum", caption, data)

    def space(self) -> Exhibit:
        users, axes = self._users, self._real_axes[:3]
        caption = "Users are in grey and members in colour. A black cross is a party's mean."
        if hidden := len(self.results.members) - len(self._members):
            caption += f" {hidden:,} accounts that may be private are not shown."
        data = {
            "marginals": {name: _histogram(users[name], _span(users[name]), _bins(len(users), 90)) for name in axes},
            "planes": [_plane(users, self._members, *pair) for pair in combinations(axes, 2)],
        }
        return Exhibit("Space", "Users and members", caption, data | self._by_party)

    def member_intervals(self) -> Exhibit | None:
        if self._members.empty:
            return None
        ranked = self._members.join(self.results.member_intervals.set_index("id"), on="id").sort_values("dim1")
        ranked = ranked[:: 1 + len(ranked) // 1000][["dim1", "low_dim1", "high_dim1", "affiliation"]]
        caption = f"95% intervals, {'from the bootstrap' if 'bootstrap' in self.results.record else 'to first order'}."
        return Exhibit("Space", "Members on dim1", caption, {"members": ranked, "parties": self._by_party["parties"]})

    def term_skewness(self) -> Exhibit | None:
        terms = {axis: evidence.clear_terms(self.results, axis) for axis in self._real_axes[:3]}
        if not (terms := {axis: table for axis, table in terms.items() if len(table)}):
            return None
        caption = (
            "A point is a term whose users clearly lie off the average. Along a real scale of opinion, skewness "
            "falls as the mean rises."
        )
        return Exhibit("Terms", "Position and skewness", caption, {"terms": terms})

    def _issue(self, row: Mapping[str, Any]) -> dict[str, Any]:
        normal = [row[axis] for axis in self._axes]
        along = [self._positions[rows] @ normal for rows in self.groupings.issues[row["issue"]]]
        span, sizes = _span(*along), list(map(len, along))
        densities, edges = zip(*(_histogram(values, span, 2 * _bins(min(sizes), 30)) for values in along), strict=True)
        described = {name: row[name] for name in ("issue", "auc", "kept", "threshold")}
        return described | {
            "names": [row["negative"], row["positive"]],
            "sizes": sizes,
            "densities": densities,
            "edges": edges[0],
        }

    def issue_groups(self) -> Exhibit | None:
        if not (issues := list(map(self._issue, self._directions.to_dict("records")))):
            return None
        caption = "Each issue's two groups, with their sizes. The vertical line is the fitted boundary."
        if len(issues) < len(self.results.directions):
            caption += f" These are the best {len(issues)} of {len(self.results.directions)}."
        return Exhibit("Issues", "Groups along their direction", caption, {"issues": issues})

    def axis_fits(self) -> Exhibit | None:
        if self._directions.empty:
            return None
        auc = self.results.axis_fits.pivot(index="issue", columns="axis", values="auc")
        auc = auc.loc[self._directions["issue"], self._real_axes[:3]]
        auc["all axes"] = self._directions["auc"].to_numpy()
        caption = "How well each axis alone, and all together, separate an issue's groups. Chance is 0.5."
        return Exhibit("Issues", "Single axes", caption, {"auc": auc})

    def angles(self) -> Exhibit | None:
        if self._kept.empty:
            return None
        axes = pd.Series(range(1, len(self._real_axes) + 1), self._real_axes)
        clusters = pd.concat([axes, self._kept.set_index("issue")["cluster"]]).sort_values(kind="stable")
        degrees = self.results.angles.set_index("direction").loc[clusters.index, clusters.index]
        caption = "Angles between directions. Boxes, and the numbers in brackets, mark the clusters."
        return Exhibit("Issues", "Alignment", caption, {"degrees": degrees, "clusters": clusters.tolist()})

    def members_on_directions(self) -> Exhibit | None:
        if len(self._kept) < 2:
            return None
        first, second, *rest = self._kept["issue"]
        farthest = self.results.angles.set_index("direction").loc[rest, first].nlargest(2).index
        planes = [_plane(self._users, self._members, first, other) for other in (second, *farthest)]
        caption = "The spread of members within a party shows how far it is divided on each issue."
        return Exhibit("Issues", "Members on the issues", caption, {"planes": planes} | self._by_party)

    def polarization(self) -> Exhibit | None:
        if self._kept.empty:
            return None
        example = self._issue(self._kept.iloc[0])
        everyone, _ = _histogram(self._users[example["issue"]], example["edges"][[0, -1]], len(example["edges"]) - 1)
        caption = (
            "Left: all users along one direction, beside its two groups. Right: the polarization of all users along "
            "each direction, with its 95% interval, against the distance between its two groups. A grey dash is "
            "what a normal distribution of the same spread would have."
        )
        table = self.results.polarization.dropna(subset="label_spread")
        table = table.assign(normal=table["der"] * table["der_normal"] / table["der_standardized"])
        data = {"table": table, "example": example | {"everyone": everyone}}
        return Exhibit("Polarization", "DER and label spread", caption, data)

    @cached_property
    def _clear_labels(self) -> pd.DataFrame:
        if "eccentricity" not in self.results.tables:
            return pd.DataFrame({"stands_out": []})
        return evidence.shareable(self.results.eccentricity).query("stands_out != 0")

    def eccentric_labels(self) -> Exhibit | None:
        if self._clear_labels.empty:
            return None
        caption = (
            "Mean distance from dim1, with 95% intervals, of the labels that clearly differ from one of random "
            "users, which is the grey line."
        )
        data = {"table": self._clear_labels, "by_chance": self.results.record["eccentricity"]["by_chance"]}
        return Exhibit("Off the main axis", "Eccentric labels", caption, data)

    def label_places(self) -> Exhibit | None:
        if (far := self._clear_labels.query("stands_out > 0")).empty:
            return None
        surest = far.assign(low=far["eccentricity"] - 2 * far["eccentricity_se"]).nlargest(3, "low")["label"]
        positions = self._positions[:, : self.results.record["eccentricity"]["axes"]]
        places = _label_places(positions, {label: self.groupings.labels[label] for label in surest})
        caption = "How much more often than on average a label is used in each place. Blank cells have few users."
        return Exhibit("Off the main axis", "Where they lie", caption, {"labels": places})

    def regions(self) -> Exhibit | None:
        if not self.results.tables.keys() >= {"regions", "validation"}:
            return None
        checks, fitted = evidence.headline_checks(self.results), self.results.regions.dropna()
        checks = checks[(checks["group"] == REGIONS) & checks["clear"]]
        if checks.empty or evidence.shareable(fitted).empty:
            return None
        data = {
            "table": evidence.shareable(fitted).drop(columns=evidence.noise_axes(self.results)),
            "line": np.polyfit(fitted["dim1"], fitted["value"], 1),
            "outcome": checks["against"].iloc[0],
            "adjusted_r2": checks["adjusted_r2"].iloc[0],
        }
        caption = "Each region's outcome against its users' mean. Those with under ten users are fitted, not shown."
        return Exhibit("Validation", "Regions", caption, data)


@dataclass(frozen=True)
class ChangeExhibits:
    results: Results

    def makers(self) -> list[Callable[[], Exhibit | None]]:
        return [self.moves]

    def moves(self) -> Exhibit | None:
        moves = self.results.moves.query("is_public").dropna(subset="p_value")
        if moves.empty:
            return None
        caption = (
            "Each shared member's change on dim1, with its 95% interval. Black bars mark those who clearly moved on "
            f"some axis, at a false discovery rate of {LEVEL:.0%}."
        )
        data = {"moves": moves, "parties": parties_in_order(self.results, moves["affiliation"])}
        return Exhibit("Change", "Who moved", caption, data)


def _span(*samples: Any) -> tuple[float, float]:
    low, high = (pick(np.quantile(x, q) for x in samples if len(x)) for pick, q in ((min, 0.002), (max, 0.998)))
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
