"""How often findings appear where there are none, and where they are planted: python -m benchmarks.placebo

Each trial changes a study at random, runs it, and notes for each kind of claim whether any is printed, flagged or
plotted. The exit code is 1 if some kind is false in more than 5% of its trials, or clearly more on one study.
"""

import argparse
import json
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import binom

import polargpu
from benchmarks import placebo_studies as studies
from benchmarks.claims import claims
from benchmarks.measure import code_hash
from benchmarks.placebo_studies import Data, shuffled, split_users

STATED_RATE = 0.05
OF_BIOS = ("terms", "issue directions", "eccentric labels", "regions")
OF_POSTS = ("partisan tags", "a gap between parties", "tags predict party", "tag scores against a benchmark")
OF_GRAPH = ("an axis", "party positions", "DER above normal", "most polarized", "popularity in an axis")
OF_CHANGE = ("members moved", "parties moved", "DER changed", "angles changed")
BENCHMARK = "positions against a benchmark"
SCALE = "a survey scale"
LONE_PARTY = "an axis of one party"
Found = dict[str, float]


@dataclass(frozen=True)
class Trial:
    data: Data
    rng: np.random.Generator
    folder: Path

    def kinds(self, *names: str) -> tuple[str, ...]:
        """Those that this study's tables allow."""
        absent = [] if "users" in self.data.tables else [*OF_BIOS, "angles changed"]
        absent += [] if "benchmark" in self.data.members else [BENCHMARK]
        absent += [] if "survey" in self.data.tables else [SCALE]
        return tuple(name for name in names if name not in absent)

    def run(self, kinds: tuple[str, ...], **tables: pd.DataFrame) -> Found:
        return dict(claims(self.data.changed(**tables).run(self.folder), self.kinds(*kinds)))

    def compare(self, first: pd.DataFrame, second: pd.DataFrame, **later: pd.DataFrame) -> polargpu.Results:
        """Of two lists of edges. A comparison fits its own space, so the runs are spared the slower model."""
        data = replace(self.data, settings=self.data.settings | {"space": {"model": "ca"}, "terms": {"top": 0}})
        before = data.changed(follows=first).run(self.folder / "before")
        after = data.changed(follows=second, **later).run(self.folder / "after")
        return polargpu.compare(before, after, out=self.folder / "change", device="cpu", report=False)

    def changes(self, first: pd.DataFrame, second: pd.DataFrame) -> Found:
        return dict(claims(self.compare(first, second), self.kinds(*OF_CHANGE)))

    def halves(self) -> list[pd.DataFrame]:
        return split_users(self.data.follows, self.rng)


def graph_shuffled(trial: Trial) -> Found:
    return trial.run(
        (*OF_GRAPH, *OF_BIOS, BENCHMARK, LONE_PARTY), follows=studies.rewired(trial.data.follows, trial.rng)
    )


def bios_shuffled(trial: Trial) -> Found:
    users = shuffled(trial.data.users, ["bio", "sentiment"], trial.rng)
    return trial.run(OF_BIOS, users=users.assign(location=trial.rng.permutation(users["location"].to_numpy())))


def members_shuffled(trial: Trial) -> Found:
    members = shuffled(trial.data.members, ["party", "benchmark"], trial.rng)
    return trial.run(("party positions", BENCHMARK, LONE_PARTY, SCALE), members=members)


def survey_shuffled(trial: Trial) -> Found:
    return trial.run((SCALE,), survey=shuffled(trial.data.survey, ["party"], trial.rng))


def scales_halved(trial: Trial) -> Found:
    """Only the changes on the survey's scales count."""
    changes = trial.compare(*trial.halves())
    return {
        f"{kind} on a scale": rows["changed"][rows[key].str.startswith("survey_")].max()
        for kind, rows, key in (
            ("parties moved", changes.party_changes, "axis"),
            ("DER changed", changes.polarization_changes, "direction"),
        )
    }


def half_with_survey(trial: Trial) -> Found:
    return trial.run((SCALE, LONE_PARTY), follows=trial.halves()[0])


def scales_hardened(trial: Trial) -> Found:
    changes = _hardened(trial).party_changes
    return {"parties moved on a scale": changes["changed"][changes["axis"].str.startswith("survey_")].any()}


def parties_shuffled(trial: Trial) -> Found:
    """Each person's accounts keep one party."""
    members = trial.data.members
    person = members.get("person", members["id"]).fillna(members["id"])
    party = shuffled(members.groupby(person)[["party"]].first(), ["party"], trial.rng)["party"]
    return trial.run(OF_POSTS, members=members.assign(party=person.map(party)))


def weights_of_noise(trial: Trial) -> Found:
    study = studies.weighted_noise(trial.rng, trial.rng.choice(list(studies.NOISY_WEIGHTS)), 3000, 200, 0.05)
    return dict(claims(study.run(trial.folder), ("an axis",)))


def one_division(trial: Trial) -> Found:
    return dict(claims(studies.blocks(trial.rng, 4000, 80, (0.7,)).run(trial.folder), ("a second axis",)))


def equal_divisions(trial: Trial) -> Found:
    return dict(claims(studies.blocks(trial.rng, 4000, 80, (0.8, 0.8)).run(trial.folder), ("most polarized",)))


def users_halved(trial: Trial) -> Found:
    return trial.changes(*trial.halves())


def users_split_unevenly(trial: Trial) -> Found:
    return trial.changes(*split_users(trial.data.follows, trial.rng, 0.2))


def edges_halved(trial: Trial) -> Found:
    first = trial.rng.random(len(trial.data.follows)) < 0.5
    return trial.changes(trial.data.follows[first], trial.data.follows[~first])


def members_halved(trial: Trial) -> Found:
    edges, ids = trial.data.follows, trial.data.members["id"]
    return trial.changes(edges, edges[edges["target"].isin(ids.sample(frac=0.5, random_state=trial.rng))])


def edges_thinned(trial: Trial) -> Found:
    return trial.changes(trial.data.follows, trial.data.follows.sample(frac=0.6, random_state=trial.rng))


def one_half_thinned(trial: Trial) -> Found:
    """Other people, of whom fewer follows were collected. Different ones then pass the sample's filter."""
    first, second = trial.halves()
    return trial.changes(first, second.sample(frac=0.6, random_state=trial.rng))


def popularity_changed(trial: Trial) -> Found:
    """In one half, a tenth of the members lose two followers in three."""
    first, second = trial.halves()
    losing = second["target"].isin(trial.data.members["id"].sample(frac=0.1, random_state=trial.rng))
    return trial.changes(first, second[~losing | (trial.rng.random(len(second)) < 1 / 3)])


def ids_shuffled(trial: Trial) -> Found:
    first, second = trial.halves()
    codes, ids = pd.factorize(second["target"])
    try:
        trial.compare(first, second.assign(target=trial.rng.permutation(ids.to_numpy())[codes]))
    except polargpu.InputError as error:
        if "no structure" not in str(error):
            raise
        return {"unrelated runs compared": False}
    return {"unrelated runs compared": True}


def random_half(trial: Trial) -> Found:
    """What the whole study shows should show in half of it."""
    if "posts" in trial.data.tables:
        return trial.run(OF_POSTS, posts=trial.data.posts.sample(frac=0.5, random_state=trial.rng))
    return trial.run(("an axis", "party positions", *OF_BIOS, BENCHMARK), follows=trial.halves()[0])


def word_planted(trial: Trial) -> Found:
    """Among shuffled bios, 200 users write one word. They lie to one side on dim1, and far from it."""
    placed = trial.data.run(trial.folder).users.set_index("id")
    chances = (placed["dim1"].rank() * np.hypot(placed["dim2"], placed["dim3"]).rank()) ** 2
    writers = trial.rng.choice(placed.index, 200, replace=False, p=chances / chances.sum())
    users = shuffled(trial.data.users, ["bio", "sentiment"], trial.rng)
    users = users.assign(bio=users["bio"].mask(users["id"].astype("str").isin(writers), "quokka"))
    data = replace(trial.data, settings=trial.data.settings | {"eccentricity": {"labels": ["quokka", "love", "fan"]}})
    results = data.changed(users=users).run(trial.folder)
    return {
        "terms": "quokka" in set(results.extreme_terms["term"]),
        "eccentric labels": results.eccentricity.set_index("label")["stands_out"].get("quokka", 0) > 0,
    }


def _with_phrase(trial: Trial, anyone: bool) -> Found:
    """The ends of dim1 write "union" and "owner". 150 write "credit union": anyone, or some of the first."""
    x = trial.data.run(trial.folder).users.set_index("id")["dim1"].rank(pct=True)
    noisy = x + trial.rng.normal(0, 0.2, len(x))
    writes = trial.rng.random(len(x)) < 0.3
    bios = pd.Series(np.select([writes & (noisy < 0.3), writes & (noisy > 0.7)], ["union", "owner"], ""), x.index)
    bios[trial.rng.choice(x.index if anyone else x.index[bios == "union"], 150, replace=False)] = "credit union"
    issue = {"negative": {"terms": ["union"]}, "positive": {"terms": ["owner"]}}
    data = replace(trial.data, settings=trial.data.settings | {"issues": {"work": issue}})
    users = data.users.assign(bio=data.users["id"].astype("str").map(bios))
    return dict(claims(data.changed(users=users).run(trial.folder), ("a misleading keyword",)))


def harmless_phrase(trial: Trial) -> Found:
    return _with_phrase(trial, anyone=False)


def phrase_planted(trial: Trial) -> Found:
    return _with_phrase(trial, anyone=True)


def _by_location(trial: Trial, users: pd.DataFrame) -> Found:
    data = replace(trial.data, settings=trial.data.settings | {"subgroups": {"columns": ["location"]}})
    return dict(claims(data.changed(users=users).run(trial.folder), ("a subgroup differs",)))


def subgroups_shuffled(trial: Trial) -> Found:
    return _by_location(trial, shuffled(trial.data.users, ["location"], trial.rng))


def subgroups_halved(trial: Trial) -> Found:
    return _by_location(trial, trial.data.users.sample(frac=0.5, random_state=trial.rng))


def _a_debate(trial: Trial) -> pd.DataFrame:
    """One of the real graphs, or a generated one of 300 to 30,000 edges."""
    if "graph" in trial.data.tables.get("follows", ()):
        edges = trial.data.follows
        return edges[edges["graph"] == trial.rng.choice(edges["graph"].unique())][["source", "target"]]
    size = int(10 ** trial.rng.uniform(2.5, 4.5))
    return studies.camps(trial.rng, size // 4, size, 0.08)


def _debates(trial: Trial, kind: str, *graphs: pd.DataFrame) -> Found:
    edges = pd.concat([graph.assign(by=number) for number, graph in enumerate(graphs)])
    study = Data({"follows": edges}, {"follows": {"undirected": True, "by": "by"}})
    return dict(claims(study.run(trial.folder), (kind,)))


def debate_shuffled(trial: Trial) -> Found:
    """By NetworkX, which shares no code with the product's swaps."""
    graph = nx.from_pandas_edgelist(_a_debate(trial).query("source != target"))
    nx.double_edge_swap(graph, 4 * len(graph.edges), 10**8, seed=int(trial.rng.integers(1 << 30)))
    return _debates(trial, "a divided debate", nx.to_pandas_edgelist(graph))


def debate_targets_shuffled(trial: Trial) -> Found:
    edges = _a_debate(trial)
    return _debates(trial, "a divided debate", edges.assign(target=trial.rng.permutation(edges["target"])))


def debate_halved(trial: Trial) -> Found:
    edges = _a_debate(trial)
    first = trial.rng.random(len(edges)) < 0.5
    return _debates(trial, "one debate more divided", edges[first], edges[~first])


def accounts_shuffled(trial: Trial) -> Found:
    edges = _a_debate(trial)
    names = trial.rng.permutation(edges.max(axis=None) + 1)
    return _debates(trial, "the same sides in two debates", edges, edges.map(names.__getitem__))


def debates_planted(trial: Trial) -> Found:
    """The same two camps, once sharp and once blurred."""
    graphs = [studies.camps(trial.rng, 1000, 5000, crossing) for crossing in (0.05, 0.15)]
    kinds = ("a divided debate", "one debate more divided", "the same sides in two debates")
    return {kind: _debates(trial, kind, *graphs)[kind] for kind in kinds}


def unequal_divisions(trial: Trial) -> Found:
    results = studies.blocks(trial.rng, 4000, 80, (0.8, 0.5)).run(trial.folder)
    return dict(claims(results, ("a second axis", "DER above normal", "most polarized")))


def members_swapped(trial: Trial) -> Found:
    """In one half, five members of each of the two largest parties swap followers. Counts the share found."""
    first, second = trial.halves()
    left, right = (list(trial.rng.choice(ids, 5, replace=False)) for ids in studies.two_largest_parties(trial.data))
    swapped = second["target"].replace(left + right, right + left)
    moves = trial.compare(first, second.assign(target=swapped)).moves
    moved, planted = moves["moved"], moves["id"].isin(left + right)
    return {
        "members moved": moved[planted].mean(),
        "false among the movers": moved[~planted].sum() / max(moved.sum(), 1),
    }


def camps_hardened(trial: Trial) -> Found:
    return dict(claims(_hardened(trial), ("parties moved", "DER changed")))


def _hardened(trial: Trial) -> polargpu.Results:
    """In one half, users drop half of their follows outside the party that they follow most."""
    first, second = trial.halves()
    party = trial.data.members.set_index("id")["party"]
    own = polargpu.follower_parties(second, party).astype("str")
    across = second["target"].map(party) != second["source"].map(own)
    return trial.compare(first, second[~across | (trial.rng.random(len(second)) < 0.5)])


def issue_turned(trial: Trial) -> Found:
    """In one half, "democrat" and "republican" change places with "local" and "global"."""
    words = {"democrat": "local", "republican": "global"}
    words |= {other: word for word, other in words.items()}
    bios = trial.data.users["bio"].str.replace(
        rf"(?i)\b({'|'.join(words)})\b", lambda match: words[match[0].lower()], regex=True
    )
    return dict(claims(trial.compare(*trial.halves(), users=trial.data.users.assign(bio=bios)), ("angles changed",)))


Change = Callable[[Trial], Found]
_GRAPHS = ("generated", "congress-2022", "followers-2019", "france-2019", "germany-2019")
_WITH_BIOS = ("generated", "congress-2022")
_DEBATES = ("generated", "finland-2019")
_POSTS = ("generated posts", "tweets-2020")
PLACEBOS: dict[Change, tuple[str, ...]] = {
    graph_shuffled: _GRAPHS,
    bios_shuffled: _WITH_BIOS,
    members_shuffled: ("generated", "congress-2022", "followers-2019", "germany-2019 with CHES"),
    survey_shuffled: ("france-2019 with CHES", "germany-2019 with CHES"),
    scales_halved: ("france-2019 with CHES",),
    harmless_phrase: _WITH_BIOS,
    subgroups_shuffled: _WITH_BIOS,
    **dict.fromkeys((debate_shuffled, debate_targets_shuffled, debate_halved, accounts_shuffled), _DEBATES),
    parties_shuffled: _POSTS,
    weights_of_noise: ("generated",),
    one_division: ("generated",),
    equal_divisions: ("generated",),
    users_halved: _GRAPHS,
    users_split_unevenly: ("generated", "congress-2022", "germany-2019"),
    edges_halved: ("congress-2022", "france-2019"),
    members_halved: ("congress-2022", "france-2015"),
    edges_thinned: ("congress-2022", "france-2019"),
    popularity_changed: ("congress-2022", "france-2019"),
    ids_shuffled: ("generated", "congress-2022", "germany-2019"),
}
PLANTED: dict[Change, tuple[str, ...]] = {
    random_half: (*_WITH_BIOS, *_POSTS),
    half_with_survey: ("germany-2019 with CHES",),
    scales_hardened: ("france-2019 with CHES",),
    phrase_planted: _WITH_BIOS,
    subgroups_halved: _WITH_BIOS,
    debates_planted: ("generated",),
    word_planted: _WITH_BIOS,
    unequal_divisions: ("generated",),
    members_swapped: ("generated", "congress-2022", "france-2019"),
    camps_hardened: ("generated", "congress-2022"),
    issue_turned: ("generated",),
}
# Nobody's opinion changes here, but the sample does, in a way that the edges cannot tell from real change.
CONFOUNDED: dict[Change, tuple[str, ...]] = {one_half_thinned: ("congress-2022", "france-2019")}
GROUPS = {"False claims": PLACEBOS, "Found where planted": PLANTED, "Claims after a change of sampling": CONFOUNDED}


def trials(available: dict[str, Data], changes: list[Change], rounds: int, folder: Path) -> Iterator[dict[str, Any]]:
    for change in changes:
        group = next(name for name, members in GROUPS.items() if change in members)
        for study in (name for name in GROUPS[group][change] if name in available):
            rng = np.random.default_rng(zlib.crc32(f"{change.__name__} {study}".encode()))
            found = pd.DataFrame([change(Trial(available[study], rng, folder)) for _ in range(rounds)], dtype=float)
            for kind, total in found.sum().items():
                described = {"change": change.__name__, "group": group, "study": study, "kind": kind}
                yield described | {"trials": rounds, "found": total}


def rates(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """By kind of claim, over all studies and changes."""
    totals = pd.DataFrame(rows).groupby(["group", "kind"], sort=False)[["found", "trials"]].sum()
    return totals.assign(rate=totals["found"] / totals["trials"]).reset_index()


def main() -> int:
    changes = {change.__name__: change for group in GROUPS.values() for change in group}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=studies.DATA, help="the real studies' folder")
    parser.add_argument("--rounds", type=int, default=20, help="trials of each change on each study")
    parser.add_argument("--changes", nargs="+", choices=changes, default=list(changes))
    parser.add_argument("--out", type=Path, help="a JSON record; the rows of other changes stay in it")
    options = parser.parse_args()
    available = {
        name: studies.read(path) for name, file in studies.REAL.items() if (path := options.data / file).exists()
    }
    for name in available.keys() & studies.SURVEYED.keys():
        ches = options.data / "ches/CHES2019V3.csv"
        available[f"{name} with CHES"] = studies.with_survey(available[name], ches, *studies.SURVEYED[name])
    if (path := options.data / "finland-2019/retweets.parquet").exists():
        available["finland-2019"] = Data(
            {"follows": pd.read_parquet(path).set_axis(["graph", "source", "target"], axis=1)}
        )
    if not available:
        print(f"{options.data} holds no real study, so only generated ones are tried.")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        available["generated"], available["generated posts"] = studies.generated(Path(scratch, "source"), 10_000, 100)
        for row in trials(available, [changes[name] for name in options.changes], options.rounds, Path(scratch)):
            print("{change}, {study}, {kind}: {found:g} of {trials}".format(**row), flush=True)
            rows.append(row)
    table = rates(rows)
    for group, part in table.groupby("group", sort=False):
        print(f"\n{group}\n" + part.drop(columns="group").to_string(index=False, formatters={"rate": "{:.1%}".format}))
    if options.out:
        earlier = json.loads(options.out.read_text())["rows"] if options.out.exists() else []
        kept = [row for row in earlier if row["change"] not in options.changes]
        lines = ",\n".join(map(json.dumps, [*kept, *(row | {"code": code_hash()[:12]} for row in rows)]))
        options.out.write_text(f'{{"rows": [\n{lines}\n]}}\n')
    false = pd.DataFrame(rows).query("group == 'False claims'")
    on_one_study = binom.sf(false["found"] - 1, false["trials"], STATED_RATE) < 0.02
    return int(on_one_study.any() or (table["rate"][table["group"] == "False claims"] > STATED_RATE).any())


if __name__ == "__main__":
    sys.exit(main())
