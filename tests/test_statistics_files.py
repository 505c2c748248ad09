"""Files from statistics and network programs give the plain file's result."""

import csv

import networkx as nx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from polargpu import InputError
from polargpu.io.posts import Reading, read_posts
from tests.helpers import assert_same_tables, edit, read_text_table
from tests.test_formats import graph_in, run, source_of


def write_table(table, path):
    """As R does by default: spaces, quotes, row names without a heading, and a backslash before a quote."""
    quoted = table.map(lambda cell: '"' + cell.replace('"', '\\"') + '"')
    rows = [f'"{number}" ' + " ".join(row) for number, row in enumerate(quoted.to_numpy(), 1)]
    path.write_text("\n".join([" ".join(f'"{name}"' for name in table), *rows, ""]), "utf-8")


WRITERS = {
    "dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "sav": lambda table, path: pyreadstat.write_sav(table.astype(object), path),
    "rds": lambda table, path: rdata.write_rds(path, table.astype(object)),
    "feather": lambda table, path: table.to_feather(path),
    "txt": write_table,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_table(study, clean, suffix):
    for name in ("members", "users", "follows"):
        WRITERS[suffix](read_text_table(study.parent / f"{name}.csv"), study.parent / f"{name}.{suffix}")
        edit(study, f"{name}.csv", f"{name}.{suffix}")
    assert_same_tables(run(study), clean)


def edges_in(path):
    graph = graph_in(path)
    pairs = graph.matrix.tocoo()
    return sorted(zip(graph.users[pairs.row], graph.members[pairs.col], strict=True))


EDGES = sorted(
    (f"u{user}", f"m{member}") for user, member in np.argwhere(np.random.default_rng(0).random((9, 5)) < 0.5)
)
MATRIX = pd.crosstab(*map(list, zip(*EDGES, strict=True)))
GRAPHS = {
    "g.graphml": lambda path: nx.write_graphml(nx.DiGraph(EDGES), path),
    "g.gexf": lambda path: nx.write_gexf(nx.DiGraph(EDGES), path),
    "matrix.csv": lambda path: MATRIX.to_csv(path, index_label=""),
    "named.csv": lambda path: MATRIX.to_csv(path, sep=";", index_label="user"),
    "titled.csv": lambda path: path.write_text(f"Who follows whom,,,,,\n,,,,,\n{MATRIX.to_csv()},,,,,\n"),
    "totals.csv": lambda path: (
        MATRIX.assign(Total=MATRIX.sum(axis=1)).T.assign(Sum=lambda t: t.sum(axis=1)).T.to_csv(path)
    ),
    "r.txt": lambda path: MATRIX.to_csv(path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_and_matrices(tmp_path, name):
    GRAPHS[name](tmp_path / name)
    assert edges_in(tmp_path / name) == EDGES


def test_igraphs_nodes_are_known_by_name(tmp_path):
    graph = nx.convert_node_labels_to_integers(nx.DiGraph(EDGES), label_attribute="name")
    nx.write_graphml(nx.relabel_nodes(graph, "n{}".format), tmp_path / "g.graphml")
    assert edges_in(tmp_path / "g.graphml") == EDGES


def test_an_undirected_graph_is_not_read_as_directed(tmp_path):
    nx.write_graphml(nx.Graph(EDGES), tmp_path / "g.graphml")
    with pytest.raises(InputError, match="Set undirected = true"):
        source_of(tmp_path, "follows", "g.graphml")


def test_statas_numbers_labels_and_times(tmp_path):
    moment = pd.Timestamp("2020-03-01 12:30")
    posts = pd.DataFrame({"author": [7.0, 123456789012.0], "text": pd.Categorical(["#a", "#b"]), "time": moment})
    posts.to_stata(tmp_path / "p.dta", convert_dates={"time": "tc"}, write_index=False)
    read = read_posts(source_of(tmp_path, "posts", "p.dta"), Reading())
    assert read.authors.names.to_pylist() == ["7", "123456789012"]
    assert sorted(read.found.names.to_pylist()) == ["a", "b"]
    assert read.seconds.tolist() == [moment.timestamp()] * 2

    posts.assign(author=1.234567890123456789e18).to_stata(tmp_path / "p.dta", write_index=False)
    with pytest.raises(InputError, match="float"):
        read_posts(source_of(tmp_path, "posts", "p.dta"), Reading())


@pytest.mark.parametrize("suffix", ["dta", "sav", "rds", "feather", "graphml", "gexf", "accdb"])
def test_a_damaged_or_unknown_file_gets_no_advice_on_encodings(tmp_path, suffix):
    (tmp_path / f"f.{suffix}").write_bytes(b"\x00\xff\x13" * 50)
    with pytest.raises(InputError, match=r"Check that the file is whole|no format that polargpu reads"):
        graph_in(tmp_path / f"f.{suffix}")


def test_a_bad_cell_of_a_matrix_is_named(tmp_path):
    matrix = MATRIX.astype(str)
    matrix.loc["u3", "m2"] = "#REF!"
    matrix.to_csv(tmp_path / "matrix.csv")
    with pytest.raises(InputError, match="row 'u3' has '#REF!' under 'm2'"):
        graph_in(tmp_path / "matrix.csv")
