import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import polargpu
from polargpu import InputError, embed
from polargpu.numerics import components, svd
from polargpu.runtime import blocks
from polargpu.runtime.device import choose
from tests.helpers import degrees, dense_ca, random_follows

SOLVERS = pytest.mark.parametrize("solver", ["gram", "randomized"])


def edges_of(table):
    users, members = np.nonzero(table)
    return pd.DataFrame({"source": [f"u{i:04d}" for i in users], "target": [f"m{j:03d}" for j in members]})


@SOLVERS
@pytest.mark.parametrize("regularization", [0, 0.25])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(500, 60), (30, 200)])
def test_equals_a_dense_svd(device, solver, regularization, weighted, shape, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BLOCK", (300, 300))
    monkeypatch.setattr(blocks, "_ENTRIES_PER_COLUMN", 1)
    monkeypatch.setattr(blocks, "GPU_BLOCK", 1000)
    table = random_follows(0, *shape, density=0.08) * 1.0
    if weighted:
        table *= np.random.default_rng(1).uniform(0.1, 9, shape)
    space = embed(sparse.coo_array(table), solver=solver, regularization=regularization, spectrum=10, device=device)
    values, users, members = dense_ca(table, regularization)
    signs = np.sign((space.members.to_numpy() * members[:, :3]).sum(axis=0))
    np.testing.assert_allclose(space.singular_values, values[:3], rtol=1e-10)
    np.testing.assert_allclose(space.inertia["share"], values[:10] ** 2 / (values**2).sum(), rtol=1e-9)
    for side, full in (("users", users), ("members", members)):
        np.testing.assert_allclose(getattr(space, side), full[:, :3] * signs, atol=1e-7)
        np.testing.assert_allclose(space.cos2(side), full[:, :3] ** 2 / (full**2).sum(axis=1)[:, None], atol=1e-8)
        np.testing.assert_allclose(space.contributions(side).sum(), 1)
    np.testing.assert_allclose(space.project(table), space.users, atol=1e-7)


@SOLVERS
def test_flat_spectrum_within_a_hundredth_of_a_degree(device, solver):
    table = random_follows(2, 12_000, 550, density=0.015)
    values, users, members = dense_ca(table)
    assert values[9] / values[0] > 0.97
    space = embed(table, solver=solver, device=device)
    for k in range(3):
        assert degrees(space.members.iloc[:, k], members[:, k]) < 1e-4
        assert degrees(space.users.iloc[:, k], users[:, k]) < 1e-4


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize("size", [12, 30, 550])
@pytest.mark.parametrize("head", [[], [0.5] * 3, [0.5] * 4, [0.6, 0.3, 0.2, 0.2 - 1e-7]], ids=str)
def test_iterating_finds_repeated_and_close_values(head, size, count):
    diagonal = np.append(head, np.sort(np.random.default_rng(size).uniform(0, 0.1, size - len(head)))[::-1])
    values, vectors = svd.randomized_eigenpairs(lambda rows: rows * diagonal, size, count, 0, choose("cpu"))
    np.testing.assert_allclose(values, diagonal[:count], rtol=0, atol=1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-12)
    np.testing.assert_allclose(diagonal[:, None] * vectors, vectors * values, atol=1e-8)


def test_randomized_solver_raises_rather_than_stop_early(monkeypatch):
    monkeypatch.setattr(svd, "MAX_PASSES", 3)
    with pytest.raises(ArithmeticError, match="did not converge"):
        embed(random_follows(0, 2000, 300), solver="randomized")


@SOLVERS
@pytest.mark.parametrize("name", ["smoke", "author"])
def test_reproduces_r_ca(shared, solver, name):
    table, inertias, points = (
        pd.read_csv(shared / f"reference/ca/{name}{part}.csv", index_col=0)
        for part in ("", "_inertias", "_standard_coords")
    )
    space = embed(table.to_numpy(), solver=solver, spectrum=20)
    np.testing.assert_allclose(space.inertia["singular_value"], inertias["singular_value"], rtol=1e-9)
    standard = pd.concat([space.users, space.members]).to_numpy() / space.singular_values
    expected = points[["Dim1", "Dim2", "Dim3"]].to_numpy()
    np.testing.assert_allclose(standard * np.sign(standard[0] * expected[0]), expected, atol=1e-8)
    np.testing.assert_allclose(pd.concat(space.masses), points["mass"])
    np.testing.assert_allclose(pd.concat(space.squared_distances) ** 0.5, points["chi_dist"])


@pytest.mark.parametrize("seed", range(4))
def test_order_repeats_solver_and_device_change_nothing(device, seed):
    edges = edges_of(random_follows(seed))
    shuffled = pd.concat([edges, edges[::3]]).sample(frac=1, random_state=seed)
    expected, actual = embed(edges, device="cpu"), embed(shuffled, solver="randomized", seed=seed, device=device)
    pd.testing.assert_frame_equal(actual.users, expected.users, atol=1e-8)
    pd.testing.assert_frame_equal(actual.members, expected.members, atol=1e-8)


def test_symmetric_axes_have_one_sign_on_every_solver(device):
    band = np.abs(np.arange(90)[:, None] // 3 - np.arange(30)) <= 3
    exact, randomized = embed(band, device="cpu"), embed(band[::-1], solver="randomized", device=device)
    np.testing.assert_allclose(randomized.members, exact.members, atol=1e-7)


def test_weights_of_repeated_edges_add_up():
    table = random_follows(0) * np.random.default_rng(0).integers(1, 5, (400, 25))
    halves = edges_of(table).assign(weight=table[table > 0] / 2)
    np.testing.assert_allclose(embed(pd.concat([halves, halves])).users, embed(table).users, atol=1e-10)


@pytest.mark.parametrize("side", [-1, 1])
def test_dim1_points_to_the_positive_side(side):
    sides = pd.Series(side * np.repeat([-1, 1], 10))
    dim1 = embed(random_follows(3), sides=sides).members["dim1"][:20]
    assert dim1[sides == 1].mean() > dim1[sides == -1].mean()


def test_empty_rows_and_small_components_are_dropped_and_counted():
    table = random_follows(0)
    space = embed(sparse.block_diag([np.zeros((2, 1)), np.ones((3, 2)), table]))
    assert (space.dropped_users, space.dropped_members) == (5, 3)
    assert space.components["edges"].tolist() == [table.sum(), 6]
    assert space.users.index[0] == 5
    np.testing.assert_allclose(space.users, embed(table).users, atol=1e-12)


def test_two_substantial_components_are_named():
    edges = pd.DataFrame({"source": list("aabbccdd"), "target": list("wxwxyzyz")})
    with pytest.raises(InputError, match=r"2 components.*\(w, x\).*\(y, z\)"):
        embed(edges, dimensions=1)


@pytest.mark.parametrize("seed", range(10))
def test_components_equal_scipys(seed, monkeypatch):
    monkeypatch.setattr(components, "_SPAN", 20)
    matrix = sparse.csr_array(np.random.default_rng(seed).random((150, 80)) < 0.006 * (1 + seed))
    expected = connected_components(sparse.block_array([[None, matrix.T], [matrix, None]]))[1][:80]
    np.testing.assert_array_equal(components.column_components(matrix), expected)


def test_auto_regularizes_only_a_thin_graph():
    healthy = random_follows(0, 1500, 30, 0.1)
    thin = np.block([[healthy, np.zeros((1500, 2))], [np.eye(4, 30), np.ones((4, 2))]])
    assert embed(healthy).regularization == 0
    assert embed(thin).regularization == 0.25
    np.testing.assert_allclose(embed(thin).singular_values, dense_ca(thin, 0.25)[0][:3])


def test_projection_ignores_unknown_members():
    edges = edges_of(random_follows(0))
    space = embed(edges)
    strangers = pd.DataFrame({"source": ["u0000", "new"], "target": "nobody"})
    placed = space.project(pd.concat([edges, strangers]))
    assert placed.loc["new"].isna().all()
    pd.testing.assert_frame_equal(placed.drop("new"), space.users)
    with pytest.raises(InputError, match="nobody"):
        space.project(strangers)


def test_the_callers_matrix_is_left_alone():
    matrix = sparse.csr_array(random_follows(0) * 2.0)
    matrix.data[0] = 0
    before = matrix.data.copy()
    embed(matrix)
    np.testing.assert_array_equal(matrix.data, before)


@pytest.mark.parametrize(
    ("follows", "options", "message"),
    [
        (np.zeros((4, 4)), {}, "no edges"),
        (np.ones((9, 9)), {}, "too few dimensions: 0"),
        (np.ones((9, 9)), {"solver": "randomized"}, "too few dimensions: 0"),
        (np.tile(np.eye(3) + 1, (4, 4)), {"solver": "randomized"}, "too few dimensions: 2"),
        (np.eye(3) + 1, {}, "Set dimensions to 2"),
        (-np.ones((5, 5)), {}, "negative"),
        (np.full((5, 5), np.nan), {}, "missing"),
        (np.ones(5), {}, "2-D array"),
        (pd.DataFrame({"source": [1.0], "target": ["a"]}), {}, "floating-point"),
        (pd.DataFrame({"source": ["a", None], "target": "b"}), {}, "no id in row 1"),
        (pd.DataFrame(np.ones((5, 5))), {}, "source and target"),
        (np.eye(5) + 1, {"dimensions": 0}, "dimensions must"),
        (np.eye(5) + 1, {"solver": "svd"}, "solver must"),
        (np.eye(5) + 1, {"regularization": -1}, "regularization must"),
    ],
)
def test_bad_input(follows, options, message):
    with pytest.raises(InputError, match=message):
        embed(follows, **options)


def test_sample_filters_and_attrition():
    table = np.ones((7, 4))
    table[0, 2:] = table[1:, 3] = 0
    table[1, 3] = 1
    profiles = pd.DataFrame({"followers": [99, 25, 26, 26, np.nan, 99], "posts": [100, 100, 99, 100, 100, 100]})
    sample = polargpu.select_sample(table, profiles=profiles)
    assert sample.graph.users.tolist() == [3, 4, 5, 6]
    assert sample.unknown == {"min_followers": 2, "min_posts": 1}
    assert sample.attrition.to_numpy().tolist() == [
        ["distinct edges", 7, 4, 21],
        ["min_follows", 6, 4, 19],
        ["min_followers", 5, 3, 15],
        ["min_posts", 4, 3, 12],
        ["largest component", 4, 3, 12],
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda ids: pd.Series([str(id_) if row % 2 else id_ for row, id_ in enumerate(ids)], dtype=object),
        lambda ids: pd.Series([b"\xff%d" % id_ for id_ in ids], dtype=object),
        lambda ids: pd.Series([f"\ud83d{id_}" for id_ in ids], dtype=object),
        lambda ids: pd.Series(pd.arrays.SparseArray(ids)),
    ],
    ids=["numbers and their text", "bytes", "half an emoji", "sparse"],
)
def test_any_kind_of_label_can_be_an_id(respell):
    users, members = np.nonzero(random_follows(0))
    edges = pd.DataFrame({"source": respell(users), "target": members})
    space, expected = embed(edges), embed(edges.assign(source=users))
    assert len(space.users) == len(expected.users)
    assert set(space.users.index) <= set(edges["source"])
    pd.testing.assert_frame_equal(space.members, expected.members, atol=1e-9)


def test_a_graph_stands_in_for_its_edges_and_a_sample_is_left_alone():
    edges = edges_of(random_follows(0, users=2000, density=0.12))
    pd.testing.assert_frame_equal(embed(polargpu.as_graph(edges)).users, embed(edges).users)
    assert len(embed(edges).users) < len(embed(polargpu.select_sample(edges, min_follows=1).graph).users) == 2000
