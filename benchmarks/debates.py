"""Debates: accuracy on real graphs, and speed beside NetworkX with METIS: python -m benchmarks.debates --out FILE"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import polargpu
from benchmarks.measure import best_time, record_parts, time_process
from benchmarks.placebo_studies import DATA, camps

Row = dict[str, Any]


def finnish_edges(data: Path) -> pd.DataFrame:
    return pd.read_parquet(data / "finland-2019/retweets.parquet").rename(columns={"a": "source", "b": "target"})


def finland(data: Path) -> Row:
    table = polargpu.divisions(finnish_edges(data), undirected=True, by="graph", device="cpu").table
    truth = pd.read_csv(data / "finland-2019/graphs.csv", index_col="graph")["controversial"][table.index]
    names = ["score", "strength", *table.filter(regex="^(random_walk|ei|modularity|dip)(_excess)?$")]
    return {"auc": {name: roc_auc_score(truth, table[name]) for name in names}, "divided": int(table["divided"].sum())}


def voterfraud(data: Path) -> Row:
    edges = pd.read_parquet(data / "voterfraud-2020/retweets.parquet").set_axis(["source", "target"], axis=1)
    posts = polargpu.divisions(edges, device="cpu").sides.query("role == 'target'").set_index("id")
    community = pd.read_parquet(data / "voterfraud-2020/posts.parquet").astype("str").set_index("post")["community"]
    posts = posts.assign(promotes=community != "0").dropna().astype({"promotes": bool})
    auc = roc_auc_score(posts["promotes"], posts["position"])
    popularity = [camp["position"].corr(np.log(camp["ties"])) for _, camp in posts.groupby("promotes")]
    return {"posts": len(posts), "auc": max(auc, 1 - auc), "r_with_popularity": popularity}


def _with_networkx(graph: Any, rng: np.random.Generator) -> list[float]:
    """A METIS split of the largest component, and the four measures."""
    import networkx as nx
    import pymetis
    from diptest import dipstat

    graph = nx.convert_node_labels_to_integers(graph.subgraph(max(nx.connected_components(graph), key=len)))
    neighbours = [list(graph[node]) for node in range(len(graph))]
    sides = np.array(pymetis.part_graph(2, adjacency=neighbours)[1])
    parts = [np.flatnonzero(sides == side).tolist() for side in (0, 1)]
    hubs = {node for part in parts for node in sorted(part, key=graph.degree)[-10:]}
    stays = 0
    for node in (start for part in parts for start in rng.choice(part, 1000).tolist()):
        side = sides[node]
        while node not in hubs:
            node = neighbours[node][int(rng.random() * len(neighbours[node]))]
        stays += sides[node] == side
    within = sum(nx.density(graph.subgraph(part)) for part in parts)
    between = 2 * nx.cut_size(graph, *parts) / (len(parts[0]) * len(parts[1]))
    leans = np.array([sides[others].mean() for others in neighbours])
    return [
        stays / 1000 - 1,
        (within - between) / (within + between),
        nx.community.modularity(graph, parts),
        dipstat(leans),
    ]


def beside_networkx(data: Path) -> Row:
    """The peer makes as many random graphs for each debate as we do."""
    import networkx as nx

    edges = finnish_edges(data)
    rng = np.random.default_rng(0)

    seconds, found = best_time(lambda: polargpu.divisions(edges, undirected=True, by="graph", device="cpu"), 2)

    def peer() -> None:
        for name, rows in edges.groupby("graph"):
            graph = nx.from_pandas_edgelist(rows)
            _with_networkx(graph, rng)
            for seed in range(found.table["shuffles"][name]):
                null = nx.double_edge_swap(graph.copy(), int(2.5 * len(rows)), 1000 * len(rows), seed=seed)
                _with_networkx(null, rng)

    theirs = best_time(peer, 1)[0]
    return {"seconds": seconds, "peer_seconds": theirs, "ratio": theirs / seconds}


def shuffled(data: Path) -> Row:
    """Each graph alone, with its second column shuffled."""
    rng = np.random.default_rng(0)
    graphs = [rows.assign(target=rng.permutation(rows["target"])) for _, rows in finnish_edges(data).groupby("graph")]
    divided = [polargpu.divisions(graph, undirected=True, device="cpu").table["divided"].item() for graph in graphs]
    return {"graphs": len(graphs), "divided": sum(divided)}


def large(_: Path) -> Row:
    """From a CSV file to the report, in a fresh process."""
    row = {}
    for edges in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            camps(np.random.default_rng(0), edges // 5, edges, 0.1).to_csv(Path(scratch, "edges.csv"), index=False)
            study = Path(scratch, "study.toml")
            study.write_text('[follows]\npath = "edges.csv"\nundirected = true\n')
            seconds, gigabytes = time_process("-m", "polargpu", "run", study, "--out", Path(scratch, "out"))
            row[f"{edges} edges"] = {"seconds": seconds, "gigabytes": gigabytes}
    return row


PARTS: dict[str, Callable[[Path], Row]] = {
    part.__name__: part for part in (finland, voterfraud, shuffled, beside_networkx, large)
}


if __name__ == "__main__":
    record_parts(__doc__, PARTS, DATA)
