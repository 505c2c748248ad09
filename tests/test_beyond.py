"""Projection, uncertainty, and other countries."""

import shutil

import numpy as np
import pandas as pd
import pytest

import polargpu
from benchmarks.coverage import draw_seats
from polargpu import InputError
from polargpu.analysis import resampling
from polargpu.synthetic.follows import draw_follows
from tests.helpers import cli, random_follows, read_text_table

AXES = ["dim1", "dim2", "dim3"]


def run(study, out="out", **options):
    return polargpu.run(study, out=study.parent / out, **{"device": "cpu", "report": False} | options)


@pytest.mark.parametrize("regularization", [0, 0.25])
def test_fitted_users_and_members_come_back(device, regularization):
    table = random_follows(0) * np.random.default_rng(0).integers(1, 4, (400, 25))
    space = polargpu.embed(table, regularization=regularization, device="cpu")
    pd.testing.assert_frame_equal(space.project(table, device=device), space.users, atol=1e-7)
    pd.testing.assert_frame_equal(space.place(table, device=device), space.members, atol=1e-7)


def test_project_command(study, clean):
    edges, out = read_text_table(study.parent / "follows.csv"), study.parent / "placed.csv"
    first = clean.users["id"][0]
    extra = pd.DataFrame({"follower": [first, "stranger"], "target": "cnn"})
    new = pd.concat([edges.assign(target="@" + edges["target"].str.upper()), extra])
    new.set_axis(["fan", "idol"], axis=1).to_csv(study.parent / "new.csv", index=False)
    refused = cli("project", clean.folder, study.parent / "new.csv", "--out", out)
    assert (refused.returncode, "Set --source" in refused.stderr) == (2, True)
    assert (
        cli("project", clean.folder, study.parent / "new.csv", "--out", out, "--source=fan", "--target=idol").returncode
        == 0
    )
    placed, users = pd.read_csv(out, dtype={"id": str}, index_col="id"), clean.users.set_index("id")
    np.testing.assert_allclose(placed.loc[users.index, [*AXES, "party"]], users[[*AXES, "party"]], atol=1e-9)
    assert placed["coverage"][first] == pytest.approx(users["follows"][first] / (users["follows"][first] + 1))
    assert placed.loc["stranger"].fillna(0).eq(0).all()
    assert np.isnan(placed["dim1"]["stranger"])


def test_new_accounts_lie_among_their_followers(clean):
    users = clean.users.sort_values("dim1")["id"]
    edges = pd.DataFrame(
        {"source": [*users[:200], *users[-200:], "stranger"], "target": ["left"] * 200 + ["right"] * 201}
    )
    placed = polargpu.project(clean, edges, accounts=True)
    assert placed["party"]["left"] < -0.5 < 0.5 < placed["party"]["right"]
    assert placed["known"].tolist() == [200, 200]


def test_project_refuses_bad_results_and_keeps_its_inputs(study, clean):
    edges = study.parent / "follows.csv"
    for out in (edges, clean.folder / "tables/members.csv"):
        with pytest.raises(InputError, match="not an earlier projection"):
            polargpu.project(clean, edges, out=out)
    damaged = shutil.copytree(clean.folder, study.parent / "damaged")
    members = read_text_table(damaged / "tables/members.csv")
    members.assign(dim2="").to_csv(damaged / "tables/members.csv", index=False)
    with pytest.raises(InputError, match=r"members\.csv is missing or damaged"):
        polargpu.project(damaged, edges)


def test_bootstrap_through_the_study(study, clean):
    study.write_text(study.read_text().split("[issues.religion]")[0] + "[uncertainty]\nbootstrap = 20\n")
    results = run(study, report=True)
    assert "20 resamples" in (results.folder / "report.html").read_text("utf-8")
    ratio = results.member_intervals["se_dim1"] / clean.member_intervals["se_dim1"]
    assert 0.7 < ratio.median() < 1.4
    angles = results.angle_intervals.set_index(["direction", "other"])
    assert angles.loc[("dim1", "party"), "degrees"] == pytest.approx(results.angles["party"][0])
    assert angles.loc[("dim1", "party"), "same_cluster"] > 0.9
    assert results.polarization["der"].between(results.polarization["der_low"], results.polarization["der_high"]).all()


def test_bootstrap_is_the_same_on_cuda(cuda):
    table, options = random_follows(0, 150, 10), {"groups": {"a": (np.arange(40), np.arange(40, 80))}, "draws": 20}
    space = polargpu.embed(table, dimensions=2, device="cpu")
    expected, drawn = (polargpu.bootstrap(table, space, device=name, **options) for name in ("cpu", cuda))
    for name in ("members", "angles", "polarization"):
        pd.testing.assert_frame_equal(getattr(drawn, name), getattr(expected, name), atol=1e-6)


def test_intervals_cover_the_truth():
    from benchmarks.coverage import coverage

    covered = coverage(studies=12, users=1500, draws=40)
    assert all(0.88 <= share <= 0.99 for share in covered.values()), covered  # wider than 90-98%: few studies


@pytest.mark.parametrize("weighted", [False, True])
def test_resampling_groups_gives_the_errors_of_resampling_users(device, monkeypatch, weighted):
    rng = np.random.default_rng(0)
    places, followers = draw_follows(rng, 6000, draw_seats(rng, 30), 8)
    matrix = followers.T.tocsr().astype(float)
    matrix.data *= rng.integers(1, 4, matrix.nnz) if weighted else 1
    space = polargpu.embed(matrix, regularization=0.1 if weighted else 0, model="ca", device="cpu")
    noisy = places[space.users.index] @ [0.6, 0.8, 0] + rng.logistic(0, 0.4, len(space.users))
    groups = {"issue": (noisy < -1, noisy > 1)}
    exact = polargpu.bootstrap(matrix, space, groups=groups, draws=100, device="cpu")
    monkeypatch.setattr(resampling, "_LEAST_GROUPED_USERS", 0)
    monkeypatch.setattr(resampling, "refit", None)
    quick = polargpu.bootstrap(matrix, space, groups=groups, draws=100, device=device)
    assert (quick.members / exact.members).filter(like="se_").mean().tolist() == pytest.approx([1] * 3, abs=0.07)
    assert (quick.polarization["se"] / exact.polarization["se"]).tolist() == pytest.approx([1] * 4, abs=0.3)
    assert (quick.angles["se"] / exact.angles["se"]).tolist() == pytest.approx([1] * 3, abs=0.3)
