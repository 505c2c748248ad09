"""Where the parties stand, and how much they differ within."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from polargpu.core.frames import looked_up
from polargpu.io.graphs import as_graph
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import choose


def party_positions(members: pd.DataFrame, party: pd.Series) -> pd.DataFrame:
    """The mean position of each party's members.

    Args:
        members: Their positions, by id.
        party: Each member's, by id.

    >>> party_positions(pd.DataFrame({"dim1": [-1, -2, 3]}), pd.Series(["D", "D", "R"]))["dim1"].to_dict()
    {'D': -1.5, 'R': 3.0}
    """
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
    """The party that each user follows most. It is missing where two are level.

    Args:
        follows: Anything that `embed` takes.
        party: Each member's, by id.

    >>> follower_parties([[1, 1, 1], [0, 0, 1]], pd.Series(["D", "D", "R"])).tolist()
    ['D', 'R']
    """
    graph = as_graph(follows)
    codes, names = pd.factorize(_known(party, graph.members, "the members of follows"), sort=True)
    counts = RowBlocks(graph.matrix, choose("cpu")).times((codes[:, None] == np.arange(len(names))) * 1.0)
    leader = np.full(len(counts), -1)
    most = np.zeros(len(counts))
    for code, count in enumerate(counts.T):
        leader = np.where(count > most, code, np.where(count == most, -1, leader))
        most = np.maximum(most, count)
    return pd.Series(pd.Categorical.from_codes(leader, names), graph.users, name="party")


def party_spread(scores: pd.DataFrame, party: pd.Series) -> pd.DataFrame:
    """The count, mean and standard deviation of every column within each party.

    Args:
        scores: Of users or members, by id.
        party: Each one's, by id.

    >>> party_spread(pd.DataFrame({"dim1": [1, 2, 3]}), pd.Series(["D", "D", "D"]))["sd"].tolist()
    [1.0]
    """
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
    blank = party == ""
    return party.mask(blank) if blank.any() else party
