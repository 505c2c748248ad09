"""Whole studies: planted answers, real data, settings, and the two devices."""

import doctest
import hashlib
import importlib
import pkgutil
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import polargpu
from polargpu.commands.run import expected_files, prepared
from polargpu.sections.registry import load_study
from polargpu.synthetic import bios
from tests.helpers import append, assert_same_tables, degrees, edit, read_text_table

AXES = ["dim1", "dim2", "dim3"]


def run(study, device="cpu", **options):
    return polargpu.run(study, out=study.parent / "out", device=device, report=False, **options)


def test_planted_positions_and_directions_are_recovered(demo):
    planted, results = demo
    members, users = (table.set_index("id") for table in (results.members, results.users))
    assert set(users.index) == set(planted.users.index)
    assert (members[AXES].corrwith(planted.members).abs() > 0.9).all()
    assert members["dim1"].corr(planted.members["dim1"]) > 0.98

    directions = results.directions.set_index("issue")
    assert directions.index[~directions["kept"]].tolist() == ["pets"]
    # CA stretches the axes, so the planted direction is the best linear reading of the planted score.
    positions = users.loc[planted.users.index, AXES].assign(intercept=1)
    for name, truth in planted.directions.drop("pets").iterrows():
        expected = np.linalg.lstsq(positions, planted.users @ truth)[0][:3]
        assert degrees(directions.loc[name, AXES], expected) < 15
        assert users[name].corr(planted.users @ truth) > 0.6
        np.testing.assert_allclose(users[name], users[AXES] @ directions.loc[name, AXES].astype(float), atol=1e-12)
    assert directions["cluster"][["party", "ideology", "local_global", "welfare"]].tolist() == [1, 1, 2, 3]


def test_planted_polarization_and_eccentric_labels_are_recovered(demo):
    _, results = demo
    index = results.polarization.set_index("direction")["der_standardized"]
    assert index["party"] > 1.2 * index["local_global"]
    common = results.eccentricity.query("users >= 300")["label"].tolist()
    assert set(common[:3]) == set(bios.ECCENTRIC_LABELS)
    assert set(common[-3:]) == set(bios.CENTRAL_LABELS)
    assert results.attrition["users"].tolist() == [21_200, 21_200, 20_800, 20_400, 20_000, 20_000]


def test_record(demo):
    planted, results = demo
    record = results.record
    with prepared(load_study(planted.study), "cpu", None, False) as job:
        assert {file for file in record["files"] if file.startswith("tables/")} == set(expected_files(job))
    assert record["settings"]["sample"]["min_follows"] == 3
    digest = hashlib.sha256((planted.study.parent / "members.csv").read_bytes()).hexdigest()
    assert record["inputs"]["members"][0]["sha256"] == digest
    assert {(stage["stage"], stage["library"]) for stage in record["stages"]} >= {("directions", "numpy")}


def test_stages_called_one_by_one_give_the_runs_answer(study, clean):
    edges, profiles = (pd.read_csv(study.parent / name, dtype={"follower": str, "id": str}) for name in
                       ("follows.csv", "users.csv"))  # fmt: skip
    profiles = profiles.set_index("id")
    sides = clean.members.set_index("id")["affiliation"].map({"D": -1, "R": 1})
    space = polargpu.embed(polargpu.select_sample(edges, profiles=profiles).graph, sides=sides)
    profiles = profiles.loc[space.users.index]
    side = polargpu.issue_groups(profiles["bio"], sentiment=profiles["stars"])["party"]
    direction = polargpu.find_direction(space.users[side != 0], side > 0)
    np.testing.assert_allclose(space.users @ direction.normal, clean.users["party"], atol=1e-8)
    assert polargpu.der(space.users @ direction.normal) == pytest.approx(clean.polarization["der"][3])
    eccentricity = polargpu.eccentricity(space.users, polargpu.match_labels(profiles["bio"]), min_bin_users=3)
    pd.testing.assert_frame_equal(eccentricity.table, clean.eccentricity)


def test_cuda_gives_the_cpus_tables(cuda, study, clean):
    results = run(study, cuda)
    assert_same_tables(results, clean, 1e-7)
    assert results.record["space"]["solver"] == "gram"
    on_cuda = {stage["stage"] for stage in results.record["stages"] if stage["device"] == "cuda"}
    assert on_cuda >= {"space", "polarization", "eccentricity"}


def test_rapids_is_used_and_each_kernel_runs_once(rapids_stand_in, stand_in, study, clean):
    results = run(study, "cuda")
    assert_same_tables(results, clean, 1e-7)
    assert {stage["library"] for stage in results.record["stages"]} >= {"cudf", "cuml", "cupy"}
    launches = Counter(stand_in.launches)
    # One tile makes the space, and one more serves each batch of up to eight shuffles.
    assert 2 <= launches.pop("fill_tile") <= 3 + clean.chance["shuffles"].iloc[0] / 8
    assert launches == dict.fromkeys(["bin_labels", "bin_users", "deposit", "interpolate", "probe", "smooth"], 1)
    assert set(stand_in.allocators) == {"the pool"}


def test_the_graph_and_the_positions_go_to_the_device_once(stand_in, study, clean, monkeypatch):
    cupy, sizes = stand_in.MODULES["cupy"], []
    upload, (users, edges) = cupy.asarray, clean.attrition.iloc[-1][["users", "edges"]]

    def counted(values, **options):
        sizes.extend([values.size] * isinstance(values, np.ndarray))
        return upload(values, **options)

    monkeypatch.setattr(cupy, "asarray", counted)
    run(study, "cuda")
    assert sizes.count(edges) == 1
    assert [size // users for size in sizes if size and not size % users] == [3]


def test_scope_needed_gives_the_groups_of_scope_all(study, tiny_bert):
    edit(study, 'sentiment = "stars"', "")
    append(study, f"[sentiment]\nmodel = '{tiny_bert}'\n")
    needed, everything = run(study), run(study, sentiment="all")
    assert_same_tables(needed, everything, but=["users", "terms", "extreme_terms"])
    assert 0 < needed.record["sentiment"]["scored"] < everything.record["sentiment"]["bios"]
    assert everything.record["sentiment"]["scored"] == everything.record["sentiment"]["bios"]


def test_scope_none_ignores_not_negative_and_skips_signed_issues(study, clean):
    append(study, '[issues.signed]\nnegative = {terms = ["life"], sentiment = "negative"}\npositive.terms = ["love"]')
    results = run(study, sentiment="none")
    assert "needs a model" in results.record["skipped"]["issue signed"]
    assert (results.directions["n_positive"] >= clean.directions["n_positive"]).all()
    assert results.directions["auc"][0] < clean.directions["auc"][0]


def test_paper_method(study):
    edit(study, "min_bin_users = 3", "")
    edit(study, "[follows]", 'method = "paper"\n[follows]')
    append(study, '[issues.lopsided]\nnegative.terms = ["democrat"]\npositive.terms = ["the"]')
    results = run(study)
    directions = results.directions.set_index("issue")
    assert directions["balance"][["party", "lopsided"]].tolist() == ["none", "near_miss"]
    assert (directions["kept"] == (directions["f1"] >= 0.6)).all()
    assert "1,000 users" in results.record["skipped"]["eccentricity"]


def test_parties_table_sets_the_sign(study, clean):
    append(study, '[parties]\nnegative = "republican"\npositive = "Dem"\n')
    np.testing.assert_allclose(run(study).users[AXES], clean.users[AXES] * [-1, 1, 1], atol=1e-12)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_other_dimensions(study, dimensions):
    append(study, f"[space]\ndimensions = {dimensions}\n")
    results = run(study)
    assert len(results.inertia) == 10
    assert results.users.filter(regex="^dim").shape[1] == dimensions
    assert ("eccentricity" in results.tables) == (dimensions > 1)
    assert "party" in polargpu.summary(results)


def test_follows_alone_are_a_study(study):
    study.write_text('[follows]\npath = "follows.csv"\n')
    results = run(study)
    assert set(results.record["skipped"]) >= {"issues", "eccentricity", "parties", "regions"}
    assert results.directions.empty
    assert results.polarization["direction"].tolist() == AXES
    assert "says nothing about party" in polargpu.summary(results)
    assert_same_tables(polargpu.load(results.folder), results, 0)


def test_empty_optional_columns_are_reported(study):
    for name, columns in {"users.csv": ["bio", "location", "stars"], "members.csv": ["party", "planted_dim1"]}.items():
        table = read_text_table(study.parent / name)
        table.assign(**dict.fromkeys(columns, "")).to_csv(study.parent / name, index=False)
    summary = polargpu.summary(run(study))
    assert all(f"\n  {part}: " in summary for part in ("issue party", "parties", "regions", "benchmark"))


def test_examples_in_docstrings(study, clean, monkeypatch):
    shutil.copytree(clean.folder, study.parent / "results")
    monkeypatch.chdir(study.parent)
    modules = [importlib.import_module(module.name) for module in pkgutil.walk_packages(polargpu.__path__, "polargpu.")]
    names = {"polargpu": polargpu, "np": np, "pd": pd}
    outcomes = [doctest.testmod(module, extraglobs=names) for module in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 50
    assert not any(outcome.failed for outcome in outcomes)


def test_congress_2022(shared, tmp_path):
    results = polargpu.run(shared / "congress-2022/study.toml", out=tmp_path, sentiment="none", report=False)
    assert (len(results.users), len(results.members)) == (32_119, 428)
    assert results.inertia["singular_value"][:3].tolist() == pytest.approx([0.782236, 0.530887, 0.512785], abs=1e-6)
    r = results.validation.set_index(["score", "group"])["r"]
    assert r["dim1"][["all", "D", "R"]].tolist() == pytest.approx([0.957, 0.46, 0.50], abs=0.005)
    assert (r[:, "regions"][AXES] ** 2).tolist() == pytest.approx([0.62, 0, 0], abs=0.01)
    states = pd.read_parquet(shared / "congress-2022/users.parquet").set_index("account_id")["state"]
    outcome = results.regions.set_index("region")["value"]
    stated = polargpu.regional_means(results.users.set_index("id")[AXES], states, outcome)
    assert stated["dim1"].corr(stated["value"]) ** 2 == pytest.approx(0.63, abs=0.005)
    ends = results.extreme_terms.query("measure == 'mean' and axis == 'dim1'").groupby("end")["term"].agg(set)
    assert ends["low"] >= {"voteblue", "theresistance"}
    assert ends["high"] >= {"tea party", "conservative"}
    auc = results.directions.set_index("issue")["auc"]
    assert auc[["party", "local_global"]].tolist() == pytest.approx([0.96, 0.63], abs=0.015)
    assert len(results.eccentricity) > 100


def test_followers_2019(shared, tmp_path):
    results = polargpu.run(shared / "followers-2019/study.toml", out=tmp_path, report=False)
    assert (len(results.users), len(results.members), results.record["space"]["regularization"]) == (1503, 549, 0.25)
    assert results.validation["r"][0] == pytest.approx(0.752, abs=0.002)
