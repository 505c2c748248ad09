"""The data of the page's view that turns."""

from typing import Any

import numpy as np
import pandas as pd

from polargpu.results.privacy import described_members
from polargpu.results.store import Results
from polargpu.sections.base import MOST_FINDABLE, Widget
from polargpu.sections.colours import styles_of
from polargpu.sections.space.evidence import real_axes

_DOTS = 4000
_MEMBERS = 3000
_SOURCE_USERS = 100_000
LEAST_CROWD = 20


def view(results: Results) -> Widget | None:
    if not (axes := real_axes(results)[:3]):
        return None
    members = described_members(results).query("is_public").head(MOST_FINDABLE)
    kept = results.directions[results.directions["kept"]]
    parties = styles_of(results)

    def points(values: Any) -> list[list[float]]:
        return np.pad(np.asarray(values, dtype=float).round(2), [(0, 0), (0, 3 - len(axes))]).tolist()

    data = {
        "axes": axes,
        "users": points(made_up_dots(results.users[axes].to_numpy())),
        "members": points(members[axes]),
        "drawn": _MEMBERS,  # and any other who is looked up
        "ids": members["id"].tolist(),
        "names": members["name"].tolist(),
        "affiliations": members["affiliation"].tolist(),
        "parties": [*parties, "no party" if set(members["affiliation"]) <= {*parties, ""} else "other"],
        "colours": [*(style["color"] for style in parties.values()), "#909090"],
        "party": (pd.Index(list(parties)).get_indexer(members["affiliation"]) % (len(parties) + 1)).tolist(),
        "first_axis": [f"{value:+.2f}" for value in members["dim1"]],
        "issues": kept["issue"].tolist(),
        "directions": points(kept[axes]),
    }
    return Widget("view", data)


def made_up_dots(positions: np.ndarray) -> np.ndarray:
    """A cloud with the shape of the users', in which no dot is a user.

    The users are split into crowds of neighbours, and dots are drawn from each crowd's mean and covariance alone.
    """
    positions = positions[:: 1 + len(positions) // _SOURCE_USERS]
    rng = np.random.default_rng(0)
    least = max(LEAST_CROWD, len(positions) // 500)
    if len(positions) < least:
        return positions[:0]
    share = min(1, _DOTS / len(positions))
    waiting = [np.ascontiguousarray(positions.T)]  # a row for each axis
    dots = []
    while waiting:
        crowd = waiting.pop()
        size = crowd.shape[1]
        if size >= 2 * least:
            half = (size + 1) // 2
            order = crowd[crowd.var(axis=1).argmax()].argpartition(half)
            waiting += crowd.take(order[:half], axis=1), crowd.take(order[half:], axis=1)
        else:
            covariance = np.atleast_2d(np.cov(crowd))
            dots.append(rng.multivariate_normal(crowd.mean(axis=1), covariance, int(share * size), method="eigh"))
    return np.concatenate(dots)
