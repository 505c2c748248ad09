"""The defaults on graphs that mislead plain correspondence analysis."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import polargpu
from benchmarks.coverage import draw_seats
from benchmarks.positions import famous_few, recovery
from polargpu import InputError, embed
from polargpu.synthetic.follows import draw_follows
from tests.helpers import append, dense_ca, edit, random_follows, read_text_table


@pytest.fixture(scope="module")
def two_sides():
    """A graph of 55,000 edges or so, and its members' true dim1."""
    rng = np.random.default_rng(0)
    seats = draw_seats(rng, 100)
    return draw_follows(rng, 5000, seats, 9.6)[1].T.tocsr().astype(float), pd.Series(seats[:, 0])


@pytest.mark.parametrize("users", [1500, 6000, 20_000])
def test_dim1_within_a_side_is_not_popularity(users):
    matrix, truth = famous_few(users, 0)
    default, plain, shrunk = (embed(matrix, regularization=strength) for strength in ("auto", 0, 0.25))
    found = recovery(default.members["dim1"], truth)
    assert default.unshrunk
    assert found["truth"] > recovery(plain.members["dim1"], truth)["truth"] - 0.01
    assert abs(found["popularity"]) < 0.2
    # Pooled over the sides, the signs would cancel.
    assert polargpu.diagnose(shrunk)["popularity_r"]["dim1"] > (0.3 if users < 2000 else 0.6)
    assert abs(polargpu.diagnose(default, party=truth["side"])["popularity_r"]["dim1"]) < 0.3


@pytest.mark.parametrize("shape", [(1500, 30), (20, 300)])
def test_unshrunk_positions_equal_dense_reciprocal_averaging(device, shape):
    healthy = random_follows(0, *shape, 0.2)
    table = np.block([[healthy, np.zeros((shape[0], 2))], [np.eye(4, shape[1]), np.ones((4, 2))]])
    space = embed(table, dimensions=2, min_follows=0, device=device)
    profiles, audiences = table / table.sum(axis=1, keepdims=True), (table / table.sum(axis=0)).T
    expected = audiences @ profiles @ audiences @ profiles @ dense_ca(table, 0.25)[2][:, 0]
    assert space.unshrunk
    assert abs(np.corrcoef(space.members["dim1"], expected)[0, 1]) == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(table.sum(axis=1) @ space.users, 0, atol=1e-8)
    pd.testing.assert_frame_equal(space.project(table, device=device), space.users, atol=1e-9)
    pd.testing.assert_frame_equal(space.place(table, device=device), space.members, atol=1e-9)
    np.testing.assert_allclose(space.contributions().sum(), 1)


def test_a_member_with_one_follower_has_a_wide_interval():
    matrix, _ = famous_few(1500, 0)
    space = embed(matrix)
    errors, followers = polargpu.member_errors(matrix, space)["dim1"], space.followers()
    assert errors[followers == 1].min() > 3 * errors[followers > 50].max()


@pytest.mark.parametrize("exponent", [None, 1.3, 2.0])
def test_heavy_weights_do_not_capture_an_axis(two_sides, exponent):
    matrix, truth = two_sides[0].copy(), two_sides[1]
    if exponent:
        matrix.data = np.random.default_rng(0).zipf(exponent, matrix.nnz).astype(float)
    else:
        matrix.data[0] = 5000
    space = embed(matrix)
    assert abs(embed(matrix, weights="raw", regularization=0).members["dim1"].corr(truth)) < 0.6
    assert abs(space.members["dim1"].corr(truth)) > 0.98
    pd.testing.assert_frame_equal(space.project(matrix), space.users, atol=1e-9)
    pd.testing.assert_frame_equal(embed(matrix * 0.01).members, space.members, atol=1e-9)


def test_a_table_of_very_uneven_counts_keeps_the_textbook_answer():
    table = np.random.default_rng(0).lognormal(2, 2, (12, 6)).round() + 1
    np.testing.assert_allclose(embed(table).singular_values, dense_ca(table)[0][:3])


def test_a_weighted_study_is_damped_unless_it_follows_the_paper(study):
    edges = read_text_table(study.parent / "follows.csv")
    edges.assign(n=np.where(edges.index == 0, 5000, 1)).to_csv(study.parent / "follows.csv", index=False)
    edit(study, 'path = "follows.csv"', 'path = "follows.csv"\nweight = "n"')
    results = polargpu.run(study, out=study.parent / "out", report=False)
    assert results.validation["r"][0] > 0.97
    again = polargpu.project(study.parent / "out", study.parent / "follows.csv").loc[results.users["id"]]
    np.testing.assert_allclose(again["dim1"], results.users["dim1"], atol=1e-9)
    edit(study, "[follows]", 'method = "paper"\n[follows]')
    assert polargpu.run(study, out=study.parent / "out", report=False).inertia["singular_value"][0] > 0.8


def test_python_and_the_command_agree_on_an_edge_list(study):
    study.write_text('[follows]\npath = "follows.csv"\n')
    append(study.parent / "follows.csv", "".join(f"{k},member_00000{k % 2}\n" for k in range(1, 9000)))
    results = polargpu.run(study, out=study.parent / "out", report=False)
    edges = read_text_table(study.parent / "follows.csv")
    space = embed(edges)
    np.testing.assert_allclose(space.members, results.members[space.members.columns], atol=1e-9)
    assert set(space.users.index) == set(results.users["id"])
    assert len(embed(edges, min_follows=0).users) == len(space.users) + space.dropped_users
    with pytest.raises(InputError, match="No user follows 99"):
        embed(edges, min_follows=99)


@pytest.mark.parametrize("settings", ["", "regularization = 0.25", 'model = "likelihood"', "thin", "weighted"])
def test_a_stored_space_answers_as_the_fitted_one(study, settings):
    edges, options = read_text_table(study.parent / "follows.csv"), {}
    text = '[follows]\npath = "follows.csv"\n'
    if settings == "thin":
        rare = pd.DataFrame([(str(user), target) for user in range(1, 5) for target in ("x", "y", "member_000000")])
        edges = pd.concat([edges, rare.set_axis(edges.columns, axis=1)])
    elif settings == "weighted":
        edges["weight"], text = np.random.default_rng(0).zipf(2, len(edges)), text + 'weight = "weight"'
    elif settings:
        options, text = tomllib.loads(settings), f"{text}[space]\n{settings}"
    edges.to_csv(study.parent / "follows.csv", index=False)
    study.write_text(text)
    polargpu.run(study, out=study.parent / "out", report=False)
    stored, fitted = polargpu.stored_space(study.parent / "out"), embed(edges, spectrum=10, **options)
    assert bool(stored.unshrunk) == (settings == "thin")
    for side in ("users", "members"):
        for name in ("cos2", "contributions"):
            expected = getattr(fitted, name)(side)
            np.testing.assert_allclose(getattr(stored, name)(side).loc[expected.index], expected, atol=1e-7)
    pd.testing.assert_frame_equal(polargpu.diagnose(stored), polargpu.diagnose(fitted), atol=1e-3)
    np.testing.assert_allclose(stored.project(edges).loc[stored.users.index], stored.users, atol=1e-5)


def test_the_manuals_example_on_congress(shared):
    members = pd.read_csv(shared / "congress-2022/members.csv", index_col="handle")
    space = embed(pd.read_parquet(shared / "congress-2022/follows.parquet"))
    assert abs(space.members["dim1"].corr(members["dw_nominate_dim1"])) == pytest.approx(0.957, abs=0.001)


def test_famous_members_of_the_french_far_right_are_not_its_moderates(shared):
    edges = pd.read_parquet(shared / "france/follows2019.parquet")
    party = pd.read_csv(shared / "france/members2019.csv", index_col="id")["party"]
    plain = polargpu.diagnose(embed(edges, model="ca"), party=party).loc["dim1"]
    assert (plain["popularity_side"], plain["popularity_r"]) == ("FN", pytest.approx(-0.84, abs=0.01))
    dim1 = embed(edges).members["dim1"]
    assert abs(dim1[party[dim1.index] == "FN"].corr(np.log(edges["target"].value_counts()))) < 0.2
