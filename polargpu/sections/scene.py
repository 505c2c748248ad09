"""What the makers of several figures share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.core.parties import party_key
from polargpu.results.privacy import described_members
from polargpu.results.store import Results
from polargpu.study.job import UserGroups

DENSITY_USERS = 300_000


@dataclass(frozen=True)
class Scene:
    results: Results
    groups: UserGroups

    @cached_property
    def axes(self) -> list[str]:
        return axes_in(self.results.members)

    @cached_property
    def users(self) -> pd.DataFrame:
        """Enough users for a density."""
        users = self.results.users.drop(columns="id")
        return users.sample(DENSITY_USERS, random_state=0).sort_index() if len(users) > DENSITY_USERS else users

    @cached_property
    def positions(self) -> np.ndarray:
        return self.results.users[self.axes].to_numpy()

    @cached_property
    def members(self) -> pd.DataFrame:
        """The members who may be shown."""
        return described_members(self.results).query("is_public")

    @cached_property
    def by_party(self) -> dict[str, Any]:
        members = self.members.drop(columns=["id", "name"])
        return {"members": members, "parties": parties_in_order(self.results, members["affiliation"])}

    def plane(self, x: str, y: str) -> dict[str, Any]:
        """The users' density over two columns."""
        size = bins(len(self.users), 100)
        extent: list[float] = []
        cells = []
        for name in (x, y):
            low, high = span(self.users[name], self.members[name])
            extent += low, high
            cells.append(np.floor((self.users[name].to_numpy() - low) / (high - low) * size))
        inside = (np.minimum(*cells) >= 0) & (np.maximum(*cells) < size)
        counts = np.bincount((cells[0] * size + cells[1])[inside].astype(np.intp), minlength=size**2)
        return {"x": x, "y": y, "extent": extent, "counts": counts.reshape(size, size)}


def parties_in_order(results: Results, party: pd.Series) -> list[str]:
    """The negative and the positive party, then the others by size. The order sets the colours."""
    sizes = party[party != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelled = {party_key(name): name for name in sizes.index}
    sides = [spelled.get(party_key(name), name) for name in results.record["settings"]["parties"].values()]
    if not any(name in sizes for name in sides):
        sides = []
    return list(dict.fromkeys([*sides, *sizes.index, ""]))


def span(*samples: Any) -> tuple[float, float]:
    low = min(np.quantile(x, 0.002) for x in samples if len(x))
    high = max(np.quantile(x, 0.998) for x in samples if len(x))
    margin = 0.06 * (high - low) or 1
    return low - margin, high + margin


def bins(count: int, most: int) -> int:
    return int(np.clip(1.5 * count ** (1 / 3), 8, most))


def histogram(values: Any, ends: tuple[float, float], size: int) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = np.histogram(values, size, ends)
    return counts / (len(values) * (edges[1] - edges[0])), edges
