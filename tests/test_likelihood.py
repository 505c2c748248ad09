import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import polargpu
from benchmarks.coverage import likelihood_coverage
from polargpu.numerics import likelihood
from polargpu.synthetic import generate
from tests.helpers import append


def planted_follows(seed, users=150, members=14):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(users, 2)), rng.uniform(-1.6, 1.6, (members, 2))
    table = rng.random((users, members)) < expit(
        rng.normal(0.5, 0.5, (users, 1)) - ((x[:, None] - z) ** 2).sum(axis=2) / 2
    )
    return table[table.any(axis=1)]


def posterior(table, activity, popularity, x, z):
    """Eq. 1 and the priors as the manual states them, with gamma = 1/2."""
    logits = activity[:, None] + popularity - ((x[:, None] - z) ** 2).sum(axis=2) / 2
    priors = activity @ activity / 25 + popularity @ popularity / 100 + (x**2).sum()
    return (np.logaddexp(0, logits) - table * logits).sum() + (
        priors + (1 / 4 + 0.1 * table.sum(axis=0)) @ (z**2).sum(axis=1)
    ) / 2


def test_reaches_the_mode_of_the_stated_posterior(device):
    table = planted_follows(0, users=60, members=10)
    space = polargpu.embed(table, dimensions=2, model="likelihood", device=device)
    model, (n, m) = space.spatial, table.shape
    x, z = ((side.to_numpy() - model.centre) / model.scale for side in (space.users, space.members))

    def objective(flat):
        activity, popularity, x, z = np.split(flat, np.cumsum([n, m, 2 * n]))
        return posterior(table, activity, popularity, x.reshape(n, 2), z.reshape(m, 2))

    found = np.concatenate([model.activity, model.popularity, x.ravel(), z.ravel()])
    assert objective(found) == pytest.approx(model.objective, abs=1e-3)
    assert objective(found) - minimize(objective, found, method="L-BFGS-B").fun < 0.02
    assert model.gamma * model.scale**2 == pytest.approx(0.5)


def test_devices_agree_and_fitted_points_come_back(cuda):
    table = planted_follows(1)
    expected, space = (polargpu.embed(table, dimensions=2, model="likelihood", device=name) for name in ("cpu", cuda))
    pd.testing.assert_frame_equal(space.users, expected.users, atol=1e-6)
    pd.testing.assert_frame_equal(space.spatial.member_errors, expected.spatial.member_errors, atol=1e-6)
    pd.testing.assert_frame_equal(space.project(table, device=cuda), space.users, atol=1e-6)
    pd.testing.assert_frame_equal(space.place(table, device=cuda), space.members, atol=0.01)


def test_starting_on_a_sample_changes_nothing(monkeypatch):
    table = planted_follows(2, users=2000)
    direct = polargpu.embed(table, dimensions=2, model="likelihood")
    monkeypatch.setattr(likelihood, "_FIRST_USERS", 200)
    pd.testing.assert_frame_equal(
        polargpu.embed(table, dimensions=2, model="likelihood").members, direct.members, atol=0.01
    )


def test_recovers_planted_positions_better_than_ca(tmp_path):
    planted = generate(tmp_path, users=8000, members=120, seed=3)
    append(planted.study, '[space]\nmodel = "likelihood"\n')
    results = polargpu.run(planted.study, out=tmp_path / "out", report=False)
    space = polargpu.embed(polargpu.select_sample(pd.read_parquet(tmp_path / "follows.parquet")).graph)
    axes = ["dim1", "dim2", "dim3"]

    def unexplained(found, truth):
        return np.linalg.lstsq(found.loc[truth.index, axes].assign(intercept=1), truth)[1].sum()

    assert unexplained(results.members.set_index("id"), planted.members) < 0.8 * unexplained(
        space.members, planted.members
    )
    assert unexplained(results.users.set_index("id"), planted.users) < unexplained(space.users, planted.users)
    assert results.directions["kept"].sum() >= 5
    assert results.users["se_dim1"].corr(results.users["follows"]) < -0.5
    np.testing.assert_allclose(results.contributions["contribution_dim2"].sum(), 1)
    again = polargpu.project(tmp_path / "out", tmp_path / "follows.parquet").loc[results.users["id"]]
    np.testing.assert_allclose(again[[*axes, "party"]], results.users[[*axes, "party"]], atol=1e-5)


def test_congress_2022(shared):
    graph = polargpu.select_sample(pd.read_parquet(shared / "congress-2022/follows.parquet")).graph
    members = pd.read_csv(shared / "congress-2022/members.csv", index_col="handle")
    space = polargpu.embed(graph, model="likelihood", sides=members["party"].map({"D": -1, "R": 1}))
    r = polargpu.validate(space.members[["dim1"]], members["dw_nominate_dim1"], groups=members[["party"]])["r"]
    assert r[0] > 0.945
    assert r[1:].mean() > 0.51


def test_intervals_cover_the_planted_positions():
    covered = likelihood_coverage(users=3000, members=60, studies=10)
    assert all(0.92 <= share <= 0.99 for share in covered.values()), covered
