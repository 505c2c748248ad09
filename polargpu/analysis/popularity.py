"""How far an axis reflects how many followers a member has, and not who they are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_LEAST_FOLLOWERS = 10  # with fewer, a member lies far out by noise alone
_LEAST_MEMBERS = 10


@dataclass(frozen=True)
class PopularityBias:
    """`r` is positive where a side's popular members lie farther from the centre than its others."""

    r: float = np.nan
    side: str = ""
    members: int = 0


def popularity_bias(positions: np.ndarray, followers: np.ndarray, party: np.ndarray | None = None) -> PopularityBias:
    """The clearest correlation of one axis with log followers within a side. Pooled, the sides' signs cancel.

    The sides are the parties, or else the two groups that the axis separates best.
    """
    placed = followers >= _LEAST_FOLLOWERS
    x = positions[placed]
    popularity = np.log(followers[placed])
    if len(x) < _LEAST_MEMBERS:
        return PopularityBias()
    sides = np.where(x > _best_cut(x), "the positive side", "the negative side")
    if (
        party is not None
        and (pd.Series(party[placed]).value_counts().drop("", errors="ignore") >= _LEAST_MEMBERS).sum() > 1
    ):
        sides = party[placed]
    found = []
    for side in sorted(set(sides) - {""}):
        own = sides == side
        if own.sum() >= _LEAST_MEMBERS and min(np.ptp(x[own]), np.ptp(popularity[own])) > 1e-9:
            outwards = -1 if x[own].mean() < 0 else 1
            r = outwards * np.corrcoef(x[own], popularity[own])[0, 1]
            found.append(PopularityBias(float(r), str(side), int(own.sum())))
    return max(found, key=_evidence, default=PopularityBias())


def _evidence(bias: PopularityBias) -> float:
    """Fisher's z."""
    return float(np.arctanh(min(abs(bias.r), 0.999)) * np.sqrt(bias.members - 3))


def _best_cut(x: np.ndarray) -> float:
    """The last value of the lower group, when two groups leave the least variance within them."""
    ascending = np.sort(x)
    lower = np.arange(1, len(x))
    between = np.cumsum(ascending - x.mean())[:-1] ** 2 / (lower * (len(x) - lower))
    return float(ascending[between.argmax()])


def fame_pulls_inwards(members: np.ndarray, followers: np.ndarray, users: int) -> bool:
    """Whether a few members are followed by all sides, and correspondence analysis takes them for moderates.

    It has no ceiling on the chance of following, so a side that already follows a member cannot pull harder.
    """
    famous = followers.max() > max(0.4 * users, 5 * np.median(followers))
    biases = (popularity_bias(axis, followers) for axis in members.T[:3])
    return bool(famous) and any(bias.r < -0.5 and bias.members >= 2 * _LEAST_MEMBERS for bias in biases)
