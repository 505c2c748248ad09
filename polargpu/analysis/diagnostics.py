"""Signs that an axis is an artefact of the method and not a line of opinion."""

import numpy as np
import pandas as pd

from polargpu.analysis.embedding import rare_member_shares
from polargpu.analysis.popularity import popularity_bias
from polargpu.analysis.space import Space
from polargpu.core.frames import looked_up
from polargpu.core.parties import are_many


def diagnose(space: Space, *, party: pd.Series | None = None) -> pd.DataFrame:
    """Signs that an axis is an artefact, with a row for each axis.

    gap: how far the next singular value lies below its own, as a share. Axes with small gaps may mix.
    arch_r2: the share of the members' variance on it that a parabola in dim1 explains.
    activity_r: its correlation with the logarithm of how many members a user follows.
    popularity_r: the clearest correlation with the logarithm of a member's followers within one side, positive
        where the popular lie farther out. popularity_side names that side and popularity_members counts it.
        The sides are the parties, or else the two that the axis separates best.
    effective_members: 1 over the sum of squared contributions; how many members it rests on.
    rare_share: the contribution of its most extreme members that hold 1% of the mass.
    tied_users: the share of users whose position on it equals another's.
    lone_party, lone_share: the party, of five members to a quarter of them, whose distance from all the rest makes
        most of the members' variance on it, and that share. Over a half, the party has captured the axis.

    Args:
        space: From `embed`.
        party: Each member's, by id. The parties are then the sides for popularity_r.

    >>> follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    >>> diagnose(polargpu.embed(follows))["effective_members"].round().tolist()[0]
    19.0
    """
    values = space.inertia["singular_value"].to_numpy()
    members = space.members.to_numpy()
    masses = space.masses["members"].to_numpy()
    contributions = space.contributions().to_numpy()
    axes = members.shape[1]
    roots = np.sqrt(masses)[:, None]
    parabola = np.vander(members[:, 0], 3) * roots
    explained = parabola @ np.linalg.lstsq(parabola, members * roots)[0]
    activity = np.log(space.shares("users"))
    parties = None
    if party is not None:
        parties = looked_up(party, space.members.index, "party", "the members").astype("str").fillna("").to_numpy()
    biases = [popularity_bias(column, space.followers(), parties) for column in members.T]
    lone = [_lone_party(column, parties) for column in members.T]
    users = space.users.to_numpy().T
    return pd.DataFrame(
        {
            "gap": (1 - np.append(values[1:], np.nan) / values)[:axes],
            "arch_r2": np.where(np.arange(axes), (explained**2).sum(axis=0) / (masses @ members**2), np.nan),
            "activity_r": [_correlation(column, activity) for column in users],
            "popularity_r": [bias.r for bias in biases],
            "effective_members": 1 / (contributions**2).sum(axis=0),
            "rare_share": rare_member_shares(contributions, masses),
            "tied_users": list(map(_tied_share, users)),
            "popularity_side": [bias.side for bias in biases],
            "popularity_members": [bias.members for bias in biases],
            "lone_party": [name for name, _ in lone],
            "lone_share": [share for _, share in lone],
        },
        space.users.columns.rename("axis"),
    )


def _lone_party(x: np.ndarray, party: np.ndarray | None) -> tuple[str, float]:
    """A large party against the rest is the main division, and no artefact."""
    if party is None:
        return "", np.nan
    groups = pd.Series(x - x.mean()).groupby(party)
    sizes = groups.size().drop("", errors="ignore")
    sizes = sizes[sizes.between(5, len(x) / 4)]
    if sizes.empty or not are_many(pd.Series(party)):
        return "", np.nan
    shares = groups.mean()[sizes.index] ** 2 * sizes / (len(x) - sizes) / x.var()
    return str(shares.idxmax()), float(shares.max())


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    x = x - x.mean()
    y = y - y.mean()
    xy, xx, yy = (np.einsum("i,i", *pair) for pair in ((x, y), (x, x), (y, y)))  # BLAS rounds by its thread count
    return float(xy / np.sqrt(xx * yy)) if np.ptp(y) > 1e-9 else np.nan


def _tied_share(x: np.ndarray) -> float:
    first = np.diff(np.sort(x), prepend=-np.inf) > 1e-13  # equal edges may round differently
    return 1 - np.count_nonzero(first & np.append(first[1:], True)) / len(x)
