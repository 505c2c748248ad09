"""Where the parties stand, and how much they differ within (the paper's Fig. 7)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from polargpu.backend import choose
from polargpu.io.frames import looked_up
from polargpu.io.graph import as_graph
from polargpu.numerics.blocks import RowBlocks


def party_positions(members: pd.DataFrame, party: pd.Series) -> pd.DataFrame:
    """The mean position of each party's members. Both arguments are indexed by member id."""
    grouped = members.groupby(_known(party, members.index, "members").rename("party"))
    return pd.concat([grouped.size().rename("members"), grouped.mean()], axis=1)


def party_difference_p(positions: pd.Series, party: pd.Series) -> float:
    """Kruskal and Wallis's test that the parties' members lie alike along one direction. 1 with a single party."""
    party = _known(party, positions.index, "members").dropna()
    ranks = positions[party.index].rank()
    if party.nunique() < 2 or not ranks.var() > 0:
        return 1.0
    between = ((ranks.groupby(party).transform("mean") - ranks.mean()) ** 2).sum()
    return float(chdtrc(party.nunique() - 1, between / ranks.var()))


def follower_parties(follows: Any, party: pd.Series) -> pd.Series:
    """The party that each user follows most. It is missing where two are level."""
    graph = as_graph(follows)
    codes, names = pd.factorize(_known(party, graph.members, "the members of follows"), sort=True)
    counts = RowBlocks(graph.matrix, choose("cpu")).times((codes[:, None] == np.arange(len(names))) * 1.0)
    leader, most = np.full(len(counts), -1), np.zeros(len(counts))
    for code, count in enumerate(counts.T):
        leader = np.where(count > most, code, np.where(count == most, -1, leader))
        most = np.maximum(most, count)
    return pd.Series(pd.Categorical.from_codes(leader, names), graph.users, name="party")


def party_spread(scores: pd.DataFrame, party: pd.Series) -> pd.DataFrame:
    """The count, mean and standard deviation of every column within each party."""
    codes, names = pd.factorize(_known(party, scores.index, "scores"), sort=True)
    rows = []
    for code, name in enumerate(names):
        people = np.flatnonzero(codes == code)
        for direction, column in scores.items():
            values = column.to_numpy().take(people)
            sd = values.std(ddof=1) if len(values) > 1 else np.nan
            rows.append((direction, name, len(values), values.mean(), sd))
    return pd.DataFrame(rows, columns=["direction", "party", "n", "mean", "sd"])


def _known(party: pd.Series, ids: pd.Index, owner_name: str) -> pd.Series:
    party = looked_up(party, ids, "party", owner_name)
    return party.where(party != "")
