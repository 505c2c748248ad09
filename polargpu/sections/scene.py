"""What the makers of several figures share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.space import axes_in
from polargpu.results.privacy import described_members
from polargpu.results.store import Results
from polargpu.sections.colours import Styles, styles_of
from polargpu.study.job import UserGroups

DENSITY_USERS = 300_000
MANY_PARTIES = 4  # figures make room for more than these
LEAST_SHOWN_PARTY = 3  # members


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
        return users.take(np.linspace(0, len(users), min(len(users), DENSITY_USERS), endpoint=False, dtype=int))

    @cached_property
    def positions(self) -> np.ndarray:
        return self.results.users[self.axes].to_numpy()

    @cached_property
    def members(self) -> pd.DataFrame:
        """The members who may be shown."""
        return described_members(self.results).query("is_public")

    @cached_property
    def parties(self) -> Styles:
        return styles_of(self.results)

    def by_party(self, *columns: str) -> dict[str, Any]:
        """With no other column, so that a change to one does not have the figure drawn again."""
        return {"members": self.members[[*columns, "affiliation"]], "parties": self.parties}

    def _span(self, name: str) -> tuple[float, float]:
        """The names of many parties need the room that the outermost users would take."""
        if len(self.parties) > MANY_PARTIES:
            return span(self.users[name].quantile([0.1, 0.9]), self.members[name])
        return span(self.users[name], self.members[name])

    def planes(self, pairs: Sequence[tuple[str, str]], spans: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """The users' density over each pair of columns, and the parties' means there."""
        size = bins(len(self.users), 100)
        spans = spans or {name: self._span(name) for name in set(chain(*pairs))}
        cell = {name: cells(self.users[name].to_numpy(), ends, size) for name, ends in spans.items()}
        by_party = self.members[self.members["affiliation"].isin(list(self.parties))].groupby("affiliation")
        means = by_party[list(spans)].mean()[by_party.size() >= LEAST_SHOWN_PARTY]
        return [
            {
                "x": x,
                "y": y,
                "extent": [*spans[x], *spans[y]],
                "counts": cell_counts(cell[x], cell[y], size),
                "means": means[[x, y]],
            }
            for x, y in pairs
        ]


def span(*samples: Any) -> tuple[float, float]:
    quantiles = np.array([np.quantile(x, [0.002, 0.998]) for x in samples if len(x)])
    low, high = quantiles.min(), quantiles.max()
    margin = 0.06 * (high - low) or 1
    return low - margin, high + margin


def bins(count: int, most: int) -> int:
    return int(np.clip(1.5 * count ** (1 / 3), 8, most))


def cells(values: np.ndarray, ends: tuple[float, float], size: int) -> np.ndarray:
    """Which of `size` equal parts of the span each value is in. It is -1 or `size` for one outside."""
    return np.floor((values - ends[0]) / (ends[1] - ends[0]) * size).clip(-1, size).astype(np.intp)


def cell_counts(x: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    """The points in each square, from their `cells`. NumPy's histogram2d takes several times as long."""
    bordered = size + 2
    return np.bincount((x + 1) * bordered + y + 1, minlength=bordered**2).reshape(bordered, bordered)[1:-1, 1:-1]


def histogram(values: Any, ends: tuple[float, float], size: int) -> tuple[np.ndarray, np.ndarray]:
    counts, edges = np.histogram(values, size, ends)
    return counts / (len(values) * (edges[1] - edges[0])), edges
