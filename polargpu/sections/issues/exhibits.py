"""The data for the issues' figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from polargpu.sections.base import Exhibit
from polargpu.sections.scene import Scene, bins, histogram, span
from polargpu.sections.space.evidence import real_axes

_PANELS = 24


def _best(scene: Scene) -> pd.DataFrame:
    """As many directions as a figure has room for."""
    return scene.results.directions.sort_values(["kept", "auc"], ascending=False, kind="stable").head(_PANELS)


def best_kept(scene: Scene) -> pd.DataFrame:
    """In the study's order."""
    return _best(scene).query("kept").sort_index()


def issue_densities(scene: Scene, row: Mapping[str, Any]) -> dict[str, Any]:
    """The two groups of one row of the directions, along it."""
    normal = [row[axis] for axis in scene.axes]
    sides = [scene.positions[scene.groups["issue", row["issue"], side]] @ normal for side in ("negative", "positive")]
    sizes = list(map(len, sides))
    ends = span(*sides)
    densities, edges = zip(*(histogram(values, ends, 2 * bins(min(sizes), 30)) for values in sides), strict=True)
    described = {name: row[name] for name in ("issue", "auc", "kept", "threshold")}
    names = [row["negative"], row["positive"]]
    return described | {"names": names, "sizes": sizes, "densities": densities, "edges": edges[0]}


def issue_groups(scene: Scene) -> Exhibit | None:
    if not (issues := [issue_densities(scene, row) for row in _best(scene).to_dict("records")]):
        return None
    caption = "Each issue's two groups, with their sizes. The vertical line is the fitted boundary."
    if len(issues) < len(scene.results.directions):
        caption += f" These are the best {len(issues)} of {len(scene.results.directions)}."
    return Exhibit("Groups along their direction", caption, {"issues": issues})


def axis_fits(scene: Scene) -> Exhibit | None:
    if (best := _best(scene)).empty:
        return None
    auc = scene.results.axis_fits.pivot(index="issue", columns="axis", values="auc")
    auc = auc.loc[best["issue"], real_axes(scene.results)[:3]]
    auc["all axes"] = best["auc"].to_numpy()
    caption = "How well each axis alone, and all together, separate an issue's groups. Chance is 0.5."
    return Exhibit("Which axis separates each issue", caption, {"auc": auc})


def angles(scene: Scene) -> Exhibit | None:
    if (kept := best_kept(scene)).empty:
        return None
    real = real_axes(scene.results)
    axes = pd.Series(range(1, len(real) + 1), real)
    clusters = pd.concat([axes, kept.set_index("issue")["cluster"]]).sort_values(kind="stable")
    degrees = scene.results.angles.set_index("direction").loc[clusters.index, clusters.index]
    caption = "Angles between directions. Boxes, and the numbers in brackets, mark the clusters."
    return Exhibit("Alignment", caption, {"degrees": degrees, "clusters": clusters.tolist()})


def members_on_directions(scene: Scene) -> Exhibit | None:
    if len(kept := best_kept(scene)) < 2:
        return None
    first, second, *rest = kept["issue"]
    farthest = scene.results.angles.set_index("direction").loc[rest, first].nlargest(2).index
    planes = scene.planes([(first, other) for other in (second, *farthest)])
    caption = "The spread of members within a party shows how far it is divided on each issue."
    return Exhibit("Members on the issues", caption, {"planes": planes} | scene.by_party(first, second, *farthest))
