"""Whether a debate is divided in two, beyond what its degrees alone would give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.debate_pairs import debate_pairs
from polargpu.core.ragged import without_repeats
from polargpu.errors import InputError
from polargpu.io.debates import DebateEdges, debates_from_frame
from polargpu.numerics.division import MEASURES, ROUGH, Ties, sides_of
from polargpu.numerics.significance import LEVEL, Z, among_draws, benjamini_hochberg
from polargpu.numerics.swaps import swapped
from polargpu.runtime.device import Backend, choose
from polargpu.runtime.threads import one_blas_thread, thread_map

LEAST_TIES = 50
MOST_TIES = 500_000_000
_DRAWS = {2_000_000: 4, 100_000: 8, 0: 20}  # by the ties: the larger a graph, the less its nulls vary
_LEAST_LEAD = 1.02  # ways of shuffling differ among themselves by about this
_LEAST_FREEDOM = 0.3
_INFLUENCER_SHARE = 0.05
_MOST_INFLUENCERS = 20_000
_LEAST_INFLUENCER_TIES = 5
_SECONDS_PER_TIE = 3e-7  # of one draw's products, on one core


@dataclass(frozen=True)
class Divisions:
    table: pd.DataFrame  # by debate: users, edges, score, low, high, p, divided, the sides' sizes and the measures
    sides: pd.DataFrame  # debate, id, role, ties, position, side, influencer
    pairs: pd.DataFrame  # of debates: the difference in score, and how far the same accounts take the same sides
    too_small: list[str]  # debates with under 50 ties, which are not measured


def divisions(
    edges: Any,
    *,
    undirected: bool = False,
    by: str | None = None,
    negative: Sequence[Any] = (),
    positive: Sequence[Any] = (),
    seed: int = 0,
    device: str | Backend = "auto",
) -> Divisions:
    """Splits each debate in two, and sets that against graphs in which every account keeps its number of ties.

    With e1 and e2 the first two eigenvalues of the regularized graph, e0 the mean first one of those graphs, and
    b = (e0 + max(e0, e2)) / 2, the score is (e1 - b) / (1 - b). It is near 0 by chance, and is highest where one
    division stands out from all others.

    Args:
        edges: A DataFrame with source and target. Repeats count once. Ids come back as text.
        undirected: True makes each row a tie both ways. Otherwise sources and targets are two kinds of node.
        by: A column that splits the rows into debates.
        negative: Accounts known to be on the negative side. Without any anchors, that is the larger side.
        positive: Those on the positive side.
        seed: Of the random draws.
        device: "auto", "cpu" or "cuda".

    >>> source, target = np.random.default_rng(0).integers(100, size=(2, 900))
    >>> camps = pd.DataFrame({"source": source, "target": target - target % 2 + source % 2})
    >>> divisions(camps, undirected=True).table[["divided", "n_negative", "n_positive"]].values.tolist()
    [[True, 50, 50]]
    """
    coded = edges if isinstance(edges, DebateEdges) else debates_from_frame(edges, by)
    backend = choose(device)
    anchors = np.zeros(len(coded.accounts), dtype=np.int8)
    for sign, accounts in ((-1, negative), (1, positive)):
        anchors[coded.accounts.isin(list(map(str, accounts)))] += sign
    order = np.argsort(coded.debates, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(coded.debates, minlength=len(coded.names)))[:-1])
    graphs = {
        name: _Debate.of(coded.sources[rows], coded.targets[rows], undirected)
        for name, rows in zip(coded.names, parts, strict=True)
    }
    measured = {name: graph for name, graph in graphs.items() if len(graph.ends) >= LEAST_TIES}
    if not measured:
        largest = max(len(graph.ends) for graph in graphs.values())
        raise InputError(f"A debate needs {LEAST_TIES} distinct ties, and the largest has {largest}.")

    rows = {}
    sides = []
    for (name, graph), (observed, *null) in zip(
        measured.items(), _draws(list(measured.values()), seed, backend), strict=True
    ):
        placed = graph.placed(observed, anchors).assign(debate=name)
        counts = {"n_negative": (placed["side"] < 0).sum(), "n_positive": (placed["side"] > 0).sum()}
        rows[name] = {"users": len(graph.accounts), "edges": len(graph.ends), **_scores(observed, null), **counts}
        rows[name] |= _measures(observed, null)
        sides.append(placed)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("debate")
    table.insert(table.columns.tolist().index("p") + 1, "divided", benjamini_hochberg(table["p"].to_numpy()) <= LEVEL)
    everyone = pd.concat(sides, ignore_index=True)
    pairs = debate_pairs(table, everyone, coded.accounts)
    everyone = everyone.assign(id=coded.accounts[everyone["account"]])
    columns = ["debate", "id", "role", "ties", "position", "side", "influencer"]
    return Divisions(table, everyone[columns], pairs, [name for name in graphs if name not in measured])


@dataclass(frozen=True)
class _Draw:
    """What one graph gave. Only the real one has the last three."""

    strength: float
    measures: np.ndarray
    second: float = np.nan
    covariance: Any = None  # of the two eigenvalues
    positions: Any = None


@dataclass(frozen=True)
class _Debate:
    ends: np.ndarray  # a row for each distinct tie
    accounts: np.ndarray  # of each node
    first_target: int  # the nodes from here on are targets; 0 if the graph is undirected

    @classmethod
    def of(cls, sources: np.ndarray, targets: np.ndarray, undirected: bool) -> "_Debate":
        """Nodes and ties are put in order, so that the order of the rows cannot matter."""
        if len(sources) > MOST_TIES:
            raise InputError(f"A debate has {len(sources):,} edges, and {MOST_TIES:,} is the most. Split it with by.")
        kept = sources != targets if undirected else slice(None)
        sources, targets = sources[kept], targets[kept]
        if undirected:
            nodes, accounts = pd.factorize(np.concatenate([sources, targets]), sort=True)
            first, second = np.sort(nodes.reshape(2, -1), axis=0)
            first_target = 0
        else:
            (first, users), (second, others) = (pd.factorize(end, sort=True) for end in (sources, targets))
            first_target = len(users)
            second += first_target
            accounts = np.concatenate([users, others])
        keys = without_repeats(np.sort(first << 32 | second))
        return cls(np.column_stack([(keys >> 32).astype(np.uint32), keys.astype(np.uint32)]), accounts, first_target)

    def placed(self, draw: _Draw, anchors: np.ndarray) -> pd.DataFrame:
        """Influencers are the twentieth with most ties. In a graph of two kinds they are among the targets."""
        nodes = np.arange(len(self.accounts))
        ties = np.bincount(self.ends.ravel(), minlength=len(nodes))
        is_target = nodes >= self.first_target
        sides = sides_of(draw.positions)
        sign = np.sign(anchors[self.accounts] @ np.nan_to_num(draw.positions)) or -np.sign(sides.sum())
        sign = int(sign or -sides[np.abs(sides).argmax()])
        count = min(max(1, round(_INFLUENCER_SHARE * len(nodes))), _MOST_INFLUENCERS, is_target.sum() - 1)
        fewer = max(np.sort(ties[is_target])[-count - 1], _LEAST_INFLUENCER_TIES - 1)
        roles = pd.array(["source", "target" if self.first_target else "account"], dtype="str").take(is_target * 1)
        columns = {"account": self.accounts, "role": roles, "ties": ties, "position": sign * draw.positions}
        return pd.DataFrame(columns | {"side": sign * sides, "influencer": is_target & (ties > fewer)})


def _draws(debates: list[_Debate], seed: int, backend: Backend) -> list[list[_Draw]]:
    """For each debate, the real graph and then its nulls. They share the cores, the GPU or the cluster."""
    counts = [1 + next(draws for least, draws in _DRAWS.items() if len(debate.ends) >= least) for debate in debates]
    if cluster := backend.cluster:
        held = [cluster.hold(debate) for debate in debates]
        calls = [
            (debate, number, seed, cluster.device)
            for debate, count in zip(held, counts, strict=True)
            for number in range(count)
        ]
        draws = iter(list(cluster.map(_draw, calls)))
    else:
        # Many small graphs would only make a GPU wait.
        chosen = backend.for_work(
            max(count * len(debate.ends) for debate, count in zip(debates, counts, strict=True)) * _SECONDS_PER_TIE
        )
        calls = [
            (debate, number, seed, chosen.name)
            for debate, count in zip(debates, counts, strict=True)
            for number in range(count)
        ]
        with one_blas_thread():
            draws = iter(thread_map(lambda call: _draw(*call), calls))
    return [[next(draws) for _ in range(count)] for count in counts]


def _draw(debate: _Debate, number: int, seed: int, device: str) -> _Draw:
    """Number 0 is the real graph."""
    rng = np.random.default_rng([seed, number])
    ends = swapped(debate.ends, bool(debate.first_target), rng) if number else debate.ends
    ties = Ties(ends, len(debate.accounts), device)
    strength, vector = ties.strongest(ROUGH if number else ROUGH / 50, rng)
    positions = ties.positions(vector)
    measures = ties.measures(positions, rng)
    if number:
        return _Draw(strength, measures)
    second, other = ties.strongest(ROUGH, rng, besides=vector)
    pulls = np.array([ties.influences(vector), ties.influences(other)])
    free = max(1 - ties.nodes / len(ends), _LEAST_FREEDOM)  # each node's degree takes up one tie's worth
    return _Draw(strength, measures, second, pulls @ pulls.T / free, positions)


def _scores(observed: _Draw, null: list[_Draw]) -> dict[str, float]:
    strengths = np.array([draw.strength for draw in null])
    by_chance = strengths.mean()
    rival = float(observed.second > by_chance) / 2  # the second eigenvalue's share of the baseline
    baseline = rival * observed.second + (1 - rival) * by_chance
    score = (observed.strength - baseline) / (1 - baseline)
    # The delta method, with the ties as the sample. Where there is no division, the nulls show the error better.
    slopes = np.array([1, -rival * (1 - score)])
    variance = max(slopes @ observed.covariance @ slopes, strengths.var(ddof=1)) + strengths.var(ddof=1) / len(null)
    error = np.sqrt(variance) / (1 - baseline)
    return {
        "score": score,
        "low": score - Z * error,
        "high": min(score + Z * error, 1),
        "p": float(among_draws(observed.strength / _LEAST_LEAD, strengths)),
        "se": error,
        "strength": observed.strength,
        "strength_second": observed.second,
        "strength_null": by_chance,
        "shuffles": len(null),
    }


def _measures(observed: _Draw, null: list[_Draw]) -> dict[str, float]:
    columns: dict[str, float] = {}
    for name, raw, by_chance in zip(
        MEASURES, observed.measures, np.mean([draw.measures for draw in null], axis=0), strict=True
    ):
        columns |= {name: raw, f"{name}_null": by_chance, f"{name}_excess": raw - by_chance}
    return columns
