"""Debates: their reading, the nulls, the measures against NetworkX, and the tests between debates."""

import json
import shutil
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import polargpu
from benchmarks import debates as benchmark
from benchmarks.placebo_studies import camps
from polargpu import InputError
from polargpu.numerics import division
from polargpu.numerics.swaps import swapped
from tests.helpers import append, assert_same_tables, edit, read_text_table


def two_camps(seed=0, crossing=0.08, accounts=400, edges=1600):
    return camps(np.random.default_rng(seed), accounts, edges, crossing)


def run(folder, edges, follows="undirected = true", more="", report=False):
    edges.to_csv(folder / "edges.csv", index=False)
    (folder / "study.toml").write_text(f'[follows]\npath = "edges.csv"\n{follows}\n{more}\n')
    return polargpu.run(folder / "study.toml", out=folder / "out", device="cpu", report=report)


@pytest.mark.parametrize("two_kinds", [False, True])
def test_swaps_keep_degrees_and_repeat_no_tie(two_kinds):
    graph = nx.bipartite.random_graph(60, 40, 0.3, seed=0) if two_kinds else nx.barabasi_albert_graph(300, 3, seed=0)
    ties = np.array(graph.edges)
    drawn = swapped(ties, two_kinds, np.random.default_rng(0))
    null = nx.Graph(drawn.tolist())
    assert dict(null.degree) == dict(graph.degree)
    assert not nx.number_of_selfloops(null)
    assert len(nx.intersection(graph, null).edges) < 0.4 * len(ties)
    assert not two_kinds or (drawn[:, 0] < 60).all()


def test_swaps_reach_every_graph_about_equally():
    """Six nodes of degree two form 70 graphs. Only those that a swap leaves less easily are a little rarer."""
    ring = np.array(nx.cycle_graph(6).edges)
    rng = np.random.default_rng(0)
    counts = Counter(frozenset(map(frozenset, swapped(ring, False, rng).tolist())) for _ in range(7000))
    assert len(counts) == 70
    assert 60 < min(counts.values()) < max(counts.values()) < 170


def test_eigenvalues_and_measures_equal_networkx_and_dense_algebra(device):
    edges = two_camps()
    found = polargpu.divisions(edges, undirected=True, device=device)
    row = found.table.iloc[0]
    graph = nx.from_pandas_edgelist(edges[edges["source"] != edges["target"]].astype(str))
    assert (row["users"], row["edges"]) == (len(graph), len(graph.edges))
    degrees = np.array([degree for _, degree in graph.degree])
    scales = (degrees + degrees.mean() / 4) ** -0.5
    values = np.linalg.eigvalsh(nx.modularity_matrix(graph) * np.outer(scales, scales))
    assert (row["strength"], row["strength_second"]) == pytest.approx((values[-1], values[-2]), abs=2e-3)

    sides = found.sides.set_index("id")["side"]
    parts = [set(sides.index[sides == side]) for side in (-1, 1)]
    graph = graph.subgraph(parts[0] | parts[1])
    assert row["modularity"] == pytest.approx(nx.community.modularity(graph, parts))
    within = sum(nx.density(graph.subgraph(part)) for part in parts)
    between = 2 * nx.cut_size(graph, *parts) / (len(parts[0]) * len(parts[1]))
    assert row["ei"] == pytest.approx((within - between) / (within + between))

    steps = nx.to_pandas_adjacency(graph).pipe(lambda ties: ties.div(ties.sum(axis=1), axis=0))
    hubs = [sorted(part, key=lambda node: (-graph.degree(node), int(node)))[:10] for part in parts]
    rest = steps.index.difference(hubs[0] + hubs[1])
    ends_left = np.linalg.solve(np.eye(len(rest)) - steps.loc[rest, rest], steps.loc[rest, hubs[0]].sum(axis=1))
    assert row["random_walk"] == pytest.approx(
        ends_left[rest.isin(parts[0])].mean() - ends_left[rest.isin(parts[1])].mean(), abs=0.06
    )
    pd.testing.assert_frame_equal(
        found.table, polargpu.divisions(edges, undirected=True, device="cpu").table, atol=1e-5
    )


def test_planted_sides_are_found_and_anchors_set_the_sign(tmp_path):
    edges = two_camps()
    edges = edges.map(lambda number: f"User{number}")
    hub = edges["target"].mode()[0]
    pd.DataFrame({"id": [hub.lower()], "name": ["A Public Figure"]}).to_csv(tmp_path / "members.csv", index=False)
    more = f'[members]\npath = "members.csv"\n[debates]\npositive = ["@{hub.upper()}"]'
    results = run(tmp_path, edges, more=more, report=True)
    users = results.users.set_index("id")
    assert set(users.index) == set(edges[edges["source"] != edges["target"]].stack())
    with_hub = users.index.str[4:].astype(int) % 2 == int(hub[4:]) % 2
    assert ((users["dim1"] > 0) == with_hub).mean() > 0.93
    assert results.sides.query("influencer")["ties"].min() > results.sides.query("not influencer")["ties"].max()
    page = (results.folder / "report.html").read_text("utf-8")
    assert "A Public Figure" in page
    assert not [name for name in users.index.drop(hub) if f">{name}<" in page or f'"{name}"' in page]
    assert results.record["private"] == ["tables/sides.parquet", "tables/users.parquet"]
    assert not [note for note in results.record["notes"] if "could not" in note]
    with pytest.raises(InputError, match="anchor 'nobody'"):
        run(tmp_path, edges, more='[debates]\nnegative = ["nobody"]')


def test_order_direction_and_repeats_of_rows_change_nothing(tmp_path):
    edges = two_camps()
    expected = run(tmp_path, edges)
    turned = edges.sample(frac=0.7, random_state=0).set_axis(["target", "source"], axis=1)
    assert_same_tables(run(tmp_path, pd.concat([turned, edges[::-1]])), expected, 0)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("edges", [80, 1500])
def test_graphs_without_camps_rarely_pass(undirected, edges):
    graphs = pd.concat([two_camps(seed, 0.5, edges // 2, edges).assign(graph=seed) for seed in range(30)])
    table = polargpu.divisions(graphs, undirected=undirected, by="graph", device="cpu").table
    assert (table["p"] < 0.05).sum() <= 2
    assert not table["divided"].any()


def test_intervals_cover_and_debates_are_told_apart():
    alike = [two_camps(seed, 0.15, 600, 2000).assign(graph=f"alike {seed}") for seed in range(25)]
    found = polargpu.divisions(
        pd.concat([*alike, two_camps(0, 0.02, 600, 2000).assign(graph="sharp")]), undirected=True, by="graph"
    )
    table = found.table.drop("sharp")
    assert ((table["low"] < table["score"].mean()) & (table["score"].mean() < table["high"])).mean() >= 0.88
    differ = found.pairs.groupby(found.pairs["other"] == "sharp")["differ"].mean()
    assert differ[False] < 0.02
    assert differ[True] > 0.9


def test_the_same_accounts_on_the_same_sides():
    names = np.random.default_rng(0).permutation(400)
    debates = {"tax": two_camps(0), "guns": two_camps(1), "football": two_camps(2).map(names.__getitem__)}
    found = polargpu.divisions(pd.concat(debates, names=["topic", None]).reset_index(), undirected=True, by="topic")
    pairs = found.pairs.set_index(["debate", "other"])
    assert pairs["aligned"].to_dict() == {
        ("football", "guns"): False,
        ("football", "tax"): False,
        ("guns", "tax"): True,
    }
    sides = found.sides.query("side != 0").pivot(index="id", columns="debate", values="side")[["guns", "tax"]].dropna()
    assert pairs.loc[("guns", "tax"), ["shared", "alignment"]].tolist() == pytest.approx(
        [len(sides), stats.pearsonr(*sides.to_numpy().T)[0]]
    )


def test_by_splits_a_file_into_periods_and_passes_over_tiny_ones(tmp_path):
    months = [two_camps(0).assign(when="2020-01-15 10:00"), two_camps(1, 0.5).assign(when="2020-02-03")]
    edges = pd.concat([*months, two_camps(2).head(5).assign(when="2020-03-01")])
    results = run(tmp_path, edges, 'undirected = true\nby = "when"', '[debates]\nperiod = "month"', report=True)
    assert results.divisions.set_index("debate")["divided"].to_dict() == {"2020-01": True, "2020-02": False}
    said = polargpu.summary(results)
    assert "were not measured, such as 2020-03" in said
    assert "could not" not in said


def as_twitter(number, source, target):
    original = {"id": 1, "user": {"id_str": target}, "text": "a"}
    return {"id": number, "created_at": "", "user": {"id_str": source}, "text": "RT", "retweeted_status": original}


def as_twarc_page(number, source, target):
    tweet = {
        "id": str(number),
        "author_id": source,
        "text": "RT",
        "referenced_tweets": [{"type": "retweeted", "id": "9"}],
    }
    return {"data": [tweet], "includes": {"tweets": [{"id": "9", "author_id": target, "text": "a"}]}}


def as_bluesky(number, source, target):
    return {"feed": [{"post": {"author": {"did": target}}, "reason": {"by": {"did": source}}}]}


def as_text(number, source, target):
    return {"screen_name": source, "text": f"RT @{target}: hello @other"}


@pytest.mark.parametrize("shape", [as_twitter, as_twarc_page, as_bluesky, as_text])
def test_reposts_come_straight_from_posts(tmp_path, shape):
    edges = two_camps().astype(str)
    expected = run(tmp_path, edges)
    posts = [shape(number, *row) for number, row in enumerate(edges.itertuples(index=False))]
    posts.append({"id": 0, "screen_name": "1", "text": "my own RT @2"})
    (tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, posts)))
    edit(tmp_path / "study.toml", '"edges.csv"', '"posts.jsonl"\nreposts = true')
    assert_same_tables(polargpu.run(tmp_path / "study.toml", out=tmp_path / "out", report=False), expected, 0)


def test_plain_edges_without_members_get_a_division_in_their_own_words(tmp_path):
    edges = two_camps(edges=4000).assign(target=lambda rows: rows["target"] % 60)
    results = run(tmp_path, edges, "", '[debates]\ntargets = "posts"')
    assert results.divisions["divided"].all()
    assert "60 posts are placed" in polargpu.summary(results)


@pytest.mark.parametrize("mutual", [False, True])
def test_reversed_rows_are_turned_round_unless_members_really_follow(study, clean, mutual):
    edges = read_text_table(study.with_name("follows.csv"))
    back = edges[::3].set_axis(edges.columns[::-1], axis=1)
    pd.concat([edges if mutual else edges.drop(back.index), back]).to_csv(study.with_name("follows.csv"), index=False)
    append(study, "[sample]\nlisted_members_only = true\n" if mutual else "")
    results = polargpu.run(study, out=study.parent / "out", device="cpu", report=False)
    assert ("taken as they are" if mutual else "were turned round") in polargpu.summary(results)
    pd.testing.assert_frame_equal(results.users, clean.users)


def test_a_split_graph_is_fully_divided_and_specks_take_no_side():
    edges = pd.concat([two_camps(crossing=0), pd.DataFrame({"source": [900], "target": [901]})])
    found = polargpu.divisions(edges, undirected=True)
    assert found.table["modularity"].iloc[0] > 0.49
    assert found.sides.set_index("id").loc[["900", "901"], "side"].tolist() == [0, 0]


@pytest.mark.parametrize("graph", [nx.star_graph(80), nx.complete_graph(15), nx.path_graph(70)])
def test_graphs_with_no_room_to_shuffle_give_numbers(graph):
    table = polargpu.divisions(nx.to_pandas_edgelist(graph), undirected=True).table
    assert np.isfinite(table[["score", "p", *division.MEASURES]]).all(axis=None)
    assert not table["divided"].any()


def test_voterfraud_and_the_reported_case(shared, tmp_path):
    found = benchmark.voterfraud(shared)
    assert found["auc"] > 0.98
    assert np.abs(found["r_with_popularity"]).max() < 0.15
    study = shutil.copytree(shared.parent / "cases/networkx_undirected", tmp_path / "case") / "study.toml"
    assert polargpu.run(study, out=tmp_path / "out", report=False).inertia["singular_value"][0] == pytest.approx(
        0.886, abs=1e-3
    )
