"""Real and generated studies in memory, and the ways of shuffling, halving and planting them."""

import json
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polargpu
from benchmarks.measure import ROOT
from polargpu.sections.registry import load_study
from polargpu.study.inputs import sources_of
from polargpu.synthetic import generate

DATA = ROOT.parent / "shared/data"  # where the real studies are looked for
REAL = {
    "congress-2022": "congress-2022/study.toml",
    "followers-2019": "followers-2019/study.toml",
    "france-2015": "france/study2015.toml",
    "france-2019": "france/study2019.toml",
    "germany-2019": "germany-2019/study.toml",
    "tweets-2020": "tweets-2020/study.toml",
}
SURVEYED = {
    "france-2019": (6, {"PCF": "FDG", "RN": "FN", "LREM": "LRM", "FI": "LFI", "DLF": "DVD-DLF", "MoDem": "MODEM"}),
    "germany-2019": (3, {"GRUNEN": "DIE GRÜNEN", "LINKE": "DIE LINKE"}),
}
_TABLES = ("follows", "members", "users", "posts", "regions")


@dataclass(frozen=True)
class Data:
    """A study's tables, with their columns named by role, and its other settings."""

    tables: dict[str, pd.DataFrame]
    settings: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def changed(self, **tables: pd.DataFrame) -> "Data":
        return replace(self, tables=self.tables | tables)

    def run(self, folder: Path) -> polargpu.Results:
        """With the defaults, except that no model scores the bios."""
        folder.mkdir(parents=True, exist_ok=True)
        settings = dict(self.settings)
        for name, table in self.tables.items():
            table.to_parquet(folder / f"{name}.parquet")
            settings[name] = {"path": f"{name}.parquet"} | (settings.get(name) or {role: role for role in table})
        (folder / "study.toml").write_text("".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()))
        scope = None if "sentiment" in self.tables.get("users", ()) else "none"
        return polargpu.run(folder / "study.toml", out=folder / "out", device="cpu", report=False, sentiment=scope)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value)


def read(study: Path) -> Data:
    tables = {}
    for name, source in sources_of(load_study(study)).items():
        path, names = source.paths[0], source.layouts[0].names
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, dtype=str)
        tables[name] = pd.DataFrame({role: table[column] for role, column in names.items()})
    if "follows" in tables:  # those whom no sample keeps only take time
        edges = tables["follows"].astype("str")
        tables["follows"] = edges[edges.groupby("source")["source"].transform("size") >= 3].reset_index(drop=True)
    settings = tomllib.loads(study.read_text())
    return Data(tables, {key: value for key, value in settings.items() if key not in _TABLES})


def with_survey(data: Data, ches: Path, country: int, parties: dict[str, str]) -> Data:
    """With four scales of the Chapel Hill survey. `parties` goes from the survey's names to the members'."""
    scales = ["lrgen", "galtan", "antielite_salience", "eu_position"]
    survey = pd.read_csv(ches).query("country == @country")[["party", *scales]].replace({"party": parties})
    survey = survey[survey["party"].isin(data.members["party"])].reset_index(drop=True)
    return Data(data.tables | {"survey": survey}, data.settings | {"survey": {"scales": scales}})


def generated(folder: Path, users: int, members: int) -> tuple[Data, Data]:
    """One study of follows and bios, and one of posts."""
    whole = read(generate(folder, users=users, members=members, posts=users, days=20, seed=7).study)
    network = replace(whole, tables={name: table for name, table in whole.tables.items() if name != "posts"})
    return network, Data({"members": whole.members, "posts": whole.posts}, {"hashtags": {"windows": [1, 7]}})


def blocks(rng: np.random.Generator, users: int, members: int, strengths: tuple[float, ...]) -> Data:
    """Everyone takes a side on each of these divisions, and follows their own side more by its strength."""
    sides = rng.choice([-1, 1], (users, len(strengths)))
    seats = np.arange(members)[:, None] >> np.arange(len(strengths)) & 1
    chances = 12 / members * (1 + sides[:, None] * (2 * seats - 1) * np.array(strengths)).prod(axis=2)
    source, target = np.nonzero(rng.random(chances.shape) < chances)
    return Data({"follows": pd.DataFrame({"source": source, "target": np.char.add("m", target.astype(str))})})


def camps(rng: np.random.Generator, accounts: int, edges: int, crossing: float) -> pd.DataFrame:
    """Reposts of accounts with uneven fame. The camps are the odd and the even; a `crossing` of 0.5 gives none."""
    fame = rng.pareto(1.5, accounts) + 1
    source, target = rng.integers(accounts, size=edges), rng.choice(accounts, edges, p=fame / fame.sum())
    pairs = rng.permutation(accounts // 2)
    side = (source + (rng.random(edges) < crossing)) % 2
    return pd.DataFrame({"source": source, "target": 2 * pairs[target // 2 % len(pairs)] + side})


NOISY_WEIGHTS = {
    "by member": lambda rng, user, member: np.ceil(3 * member),
    "by user": lambda rng, user, member: np.ceil(3 * user),
    "Poisson": lambda rng, user, member: 1 + rng.poisson(2 * user * member),
    "lognormal": lambda rng, user, member: user * member * rng.lognormal(0, 0.7, len(user)),
    "Zipf": lambda rng, user, member: rng.zipf(2, len(user)),
}


def weighted_noise(rng: np.random.Generator, weights: str, users: int, members: int, density: float) -> Data:
    """Users and members differ in their edges and their weights, and nobody prefers anybody."""
    activity, popularity = rng.lognormal(0, 0.7, users), rng.lognormal(0, 0.8, members)
    odds = density / (1 - density) * np.outer(activity, popularity)
    source, target = np.nonzero(rng.random(odds.shape) < odds / (1 + odds))
    weight = NOISY_WEIGHTS[weights](rng, activity[source], popularity[target])
    edges = pd.DataFrame({"source": source, "target": np.char.add("m", target.astype(str)), "weight": weight})
    return Data({"follows": edges})


def shuffled(table: pd.DataFrame, columns: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """These columns move together among the rows that have the first."""
    rows = np.flatnonzero(table[columns[0]].fillna("") != "")
    order = np.arange(len(table))
    order[rows] = rng.permutation(rows)
    return table.assign(**{name: table[name].array.take(order) for name in columns if name in table})


def rewired(edges: pd.DataFrame, rng: np.random.Generator, rounds: int = 25) -> pd.DataFrame:
    """Pairs of edges swap their targets unless that repeats an edge. This shares no code with the product's."""
    (source, users), (target, members) = pd.factorize(edges["source"]), pd.factorize(edges["target"])
    present = np.zeros((len(users), len(members)), dtype=bool)
    present[source, target] = True
    proposer = np.zeros(present.shape, dtype=np.int32)
    for batch in (part for _ in range(rounds) for part in np.array_split(rng.permutation(len(source)), 20)):
        pairs = batch[: len(batch) // 2 * 2].reshape(2, -1)
        new = source[pairs], target[pairs[::-1]]
        proposer[new] = pairs  # of two swaps that would make the same edge, one goes ahead
        pairs = pairs[:, (~present[new] & (proposer[new] == pairs)).all(axis=0)]
        present[source[pairs], target[pairs]] = False
        target[pairs] = target[pairs[::-1]]
        present[source[pairs], target[pairs]] = True
    return edges.assign(target=members[target])


def split_users(edges: pd.DataFrame, rng: np.random.Generator, share: float = 0.5) -> list[pd.DataFrame]:
    codes, users = pd.factorize(edges["source"])
    first = (rng.random(len(users)) < share)[codes]
    return [edges[first], edges[~first]]


def two_largest_parties(data: Data) -> list[np.ndarray]:
    """The ids of their members who have a hundred followers or more."""
    counts = data.follows["target"].value_counts()
    members = data.members[data.members["id"].isin(counts.index[counts >= 100])]
    return [members["id"][members["party"] == party].to_numpy() for party in members["party"].value_counts().index[:2]]
