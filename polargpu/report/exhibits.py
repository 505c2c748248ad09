"""A figure before it is drawn. The *_exhibits modules reduce a run's tables to the little that each one needs.

Nothing in an exhibit names a follower, or a term that only a few of them wrote. Each is made by a function of
its own, which returns None where the run has nothing clear to show, so that a fault costs one figure only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from polargpu.io.profiles import party_key
from polargpu.store import Results


@dataclass(frozen=True)
class Exhibit:
    """`data` holds the arguments of the function that draws it, which has its maker's name."""

    section: str
    title: str
    caption: str
    data: dict[str, Any]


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
