"""Which members and parties moved between two waves in their common space."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.change import with_tests
from polargpu.analysis.common_space import Placed
from polargpu.analysis.uncertainty import BORROWED_FOLLOWERS
from polargpu.core.ragged import tally
from polargpu.numerics.procrustes import procrustes
from polargpu.numerics.significance import LEVEL, Z, benjamini_hochberg, two_sided

_FEW_MEMBERS = 20


@dataclass(frozen=True)
class Members:
    """One wave's, each at the mean of their followers."""

    placed: Placed
    positions: pd.DataFrame
    variances: pd.DataFrame  # of the positions
    followers: pd.Series  # as many of equal weight
    scale: np.ndarray  # of each axis, from a mean of followers to a position


def place_members(waves: list[Placed]) -> list[Members]:
    """Followers' positions have long tails, which a few of them rarely show.

    So a member's followers get the larger of two variances: their own, and that of both waves' together.
    """
    moments = [_moments(wave) for wave in waves]
    anchors = waves[0].wave.graph.members[waves[0].weights > 0]
    scale = waves[0].spreads / (moments[0][0] + moments[1][0]).loc[anchors].std(ddof=0).clip(1e-12).to_numpy() * 2
    means, variances, counts = (pd.concat(parts).dropna() for parts in zip(*moments, strict=True))
    totals = counts.groupby(level=0).sum()

    def pooled(values: pd.DataFrame) -> pd.DataFrame:
        return values.mul(counts, axis=0).groupby(level=0).sum().div(totals, axis=0)

    typical = variances.mul(counts, axis=0).sum() / (counts - 1).sum()
    squares = (pooled(variances + means**2) - pooled(means) ** 2).mul(totals, axis=0)
    together = (squares + BORROWED_FOLLOWERS * typical).div(totals - 1 + BORROWED_FOLLOWERS, axis=0)
    members = []
    for wave, (positions, own, followers) in zip(waves, moments, strict=True):
        ids = positions.dropna().index
        larger = np.maximum(own.loc[ids], together.loc[ids])
        members.append(
            Members(
                wave, positions.loc[ids] * scale, larger.div(followers[ids], axis=0) * scale**2, followers[ids], scale
            )
        )
    return members


def _moments(placed: Placed) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """The mean and the variance of each member's followers, and how many of equal weight they amount to."""
    members = placed.wave.graph.members
    axes = placed.users.columns

    def sums(block: csr_array, places: np.ndarray) -> np.ndarray:
        addends = [block.data, block.data**2, *(places * block.data), *(places**2 * block.data)]
        return np.column_stack([tally(block.indices, values, len(members)) for values in addends])

    totals, squared_weights, first, second = np.split(placed.sum_over_edges(sums), [1, 2, 2 + len(axes)], axis=1)
    totals = np.where(totals > 0, totals, np.nan)
    means = pd.DataFrame(first / totals, members, axes)
    return means, (second / totals - means**2).clip(0), pd.Series((totals**2 / squared_weights).ravel(), members)


def moves(before: Members, after: Members, real_axes: int) -> pd.DataFrame:
    """Each shared member's move. p_value is for their clearest real axis, allowing for the number of those."""
    shared = before.positions.index.intersection(after.positions.index)
    change = after.positions.loc[shared] - before.positions.loc[shared]
    errors = np.sqrt(before.variances.loc[shared] + after.variances.loc[shared])
    scores = (change / errors.clip(1e-9)).to_numpy()[:, :real_axes]
    p = (real_axes * two_sided(scores).min(axis=1)).clip(max=1)
    return _moves_table(before.positions.loc[shared], change, errors, p, real_axes)


def far_movers(moves: pd.DataFrame, real_axes: int) -> pd.Index:
    """Those who clearly moved by over half of the members' spread; at most the farthest third of all."""
    spread = np.sqrt(moves.filter(regex="^before_").iloc[:, :real_axes].var().sum())
    return moves.index[moves["moved"] & (moves["distance"] > spread / 2)][: len(moves) // 3]


def untested_moves(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """For runs that stored no edges: the later run's members, turned and shifted onto the earlier's."""
    shared = before.index.intersection(after.index)
    before = before.loc[shared]
    points = after.loc[shared].to_numpy()
    rotation, _, shift = procrustes(points, before.to_numpy(), np.ones(len(shared)))
    change = points @ rotation + shift - before
    return _moves_table(before, change, change * np.nan, np.full(len(shared), np.nan), before.shape[1])


def _moves_table(
    before: pd.DataFrame, change: pd.DataFrame, errors: pd.DataFrame, p: np.ndarray, real_axes: int
) -> pd.DataFrame:
    parts = {"before_": before, "change_": change, "low_": change - Z * errors, "high_": change + Z * errors}
    table = pd.concat([part.add_prefix(prefix) for prefix, part in parts.items()], axis=1)
    table = table.assign(
        distance=np.linalg.norm(change.iloc[:, :real_axes], axis=1), p_value=p, moved=benjamini_hochberg(p) <= LEVEL
    )
    return table.sort_values(["moved", "distance"], ascending=False, kind="stable").rename_axis("id")


def party_changes(before: Members, after: Members, real_axes: int) -> pd.DataFrame:
    """The change in each party's mean: `movement` of those who stayed in it, and the rest, `turnover`."""
    waves = (before, after)
    axes = before.positions.columns
    parties = [wave.placed.wave.party[wave.positions.index] for wave in waves]
    # Each part is a weighted sum of positions: the later wave's less the earlier's.
    shares: list[dict[tuple[str, str], pd.Series]] = [{}, {}]
    described = {}
    for party in sorted(set(parties[0]) & set(parties[1]) - {""}):
        seats = [of_wave.index[of_wave == party] for of_wave in parties]
        stayers = seats[0].intersection(seats[1])
        for own, ids in zip(shares, seats, strict=True):
            own[party, "total"] = pd.Series(1 / len(ids), ids)
            own[party, "movement"] = pd.Series(ids.isin(stayers) / max(len(stayers), 1), ids)
            own[party, "turnover"] = own[party, "total"] - own[party, "movement"]
        positions = [wave.positions.loc[ids] for wave, ids in zip(waves, seats, strict=True)]
        described[party] = len(stayers), positions
    if not described:
        return pd.DataFrame()

    weights = [pd.DataFrame(own, wave.positions.index).fillna(0) for own, wave in zip(shares, waves, strict=True)]
    changes = weights[1].T @ after.positions - weights[0].T @ before.positions
    first, second = _variances(before, after, weights[0]), _variances(after, before, weights[1])
    # A few users who follow everyone make much of this, and the smaller wave may lack them.
    users = [len(wave.placed.users) for wave in waves]
    per_user = (first * users[0] ** 2 + second * users[1] ** 2) / sum(users)
    variances = np.maximum(first + second, per_user / users[0] + per_user / users[1])
    # Who happens to leave or arrive is chance too.
    reweighting = (weights[1].sub(weights[0], fill_value=0) ** 2).sum()
    typical = pd.concat([(part - part.mean()) ** 2 for _, positions in described.values() for part in positions]).mean()
    rows = []
    for party, (stayers, positions) in described.items():
        # A handful of members cannot show how varied their party is.
        spread = np.maximum(pd.concat(positions).var(), typical * min(1, _FEW_MEMBERS / max(map(len, positions))))
        for axis in axes:
            levels = {"before": positions[0][axis].mean(), "after": positions[1][axis].mean()}
            for part in ("total", "movement", "turnover"):
                variance = variances.loc[(party, part), axis] + reweighting[party, part] * spread[axis]
                measured = {"change": changes.loc[(party, part), axis], "se": np.sqrt(variance)}
                rows.append({"party": party, "axis": axis, "part": part, "stayers": stayers, **levels, **measured})
    table = pd.DataFrame(rows)
    return with_tests(table, table["axis"].isin(axes[:real_axes]))


def _variances(members: Members, other: Members, weights: pd.DataFrame) -> pd.DataFrame:
    """Of weighted sums of members' positions. Members share followers, so each user's pulls add up first."""
    graph = members.placed.wave.graph
    # Around their own mean, a member's one or two followers would show no error at all.
    party = members.placed.wave.party[members.positions.index]
    elsewhere = other.positions.reindex(party.index).fillna(members.positions.groupby(party).transform("mean"))
    few = (BORROWED_FOLLOWERS / (BORROWED_FOLLOWERS + members.followers - 1)).to_numpy()[:, None]
    centres = few * elsewhere + (1 - few) * members.positions
    means = (centres / members.scale).reindex(graph.members, fill_value=0).to_numpy().T.copy()
    totals = graph.matrix.sum(axis=0, dtype=np.float64).clip(1e-300)
    shares = weights.reindex(graph.members, fill_value=0).to_numpy() / totals[:, None]

    def squared_pulls(block: csr_array, places: np.ndarray) -> np.ndarray:
        offsets = (places - means.take(block.indices, axis=1)) * block.data
        pulls = (csr_array((values, block.indices, block.indptr), block.shape) @ shares for values in offsets)
        return np.column_stack([(of_users**2).sum(axis=0) for of_users in pulls])

    variances = members.placed.sum_over_edges(squared_pulls) * members.scale**2
    # For a party of a few little-followed members, their own guarded variances are the larger.
    return np.maximum((weights**2).T @ members.variances, variances)
