"""Projection, uncertainty, two waves, and other countries."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import polargpu
from polargpu import InputError
from tests.helpers import append, assert_same_tables, cli, edit, random_follows, read_text_table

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


def turned(results, rotation):
    tables = {name: table.copy() for name, table in results.tables.items()}
    for name in ("users", "members", "directions"):
        tables[name][AXES] = tables[name][AXES].to_numpy() @ rotation
    return dataclasses.replace(results, tables=tables)


def test_a_rotated_copy_shows_no_change(clean, tmp_path):
    results = polargpu.compare(clean, turned(clean, ortho_group.rvs(3, random_state=0)), out=tmp_path, report=False)
    assert not results.moves["moved"].any()
    assert results.moves["distance"].max() < 1e-9
    for name in ("party_changes", "angle_changes", "polarization_changes"):
        assert results.tables[name]["change"].abs().max() < 1e-6
    assert polargpu.summary(results).count("No clear change") == 3
    assert_same_tables(polargpu.load(tmp_path), results, 0)


def test_a_planted_shift_is_found(study, clean):
    """Two members of opposite parties swap their followers."""
    edges = read_text_table(study.parent / "follows.csv")
    swap = {"member_000000": "member_000001", "member_000001": "member_000000"}
    edges.replace(swap).to_csv(study.parent / "follows.csv", index=False)
    done = cli("compare", clean.folder, run(study).folder, "--out", study.parent / "change")
    assert "2 of 40 members moved" in done.stdout, done.stderr
    results = polargpu.load(study.parent / "change")
    assert set(results.moves["id"][:2]) == set(swap)
    assert results.moves["distance"][2:].max() < 0.01
    assert (results.folder / "figures/moves.pdf").exists()


def test_turnover_is_told_from_movement(clean, tmp_path):
    later = turned(clean, np.eye(3))
    members, users = later.tables["members"], later.tables["users"]
    members.loc[1, ["id", "dim1"]] = ["newcomer", members["dim1"][1] + 2]
    leaving = users["dim1"].abs() < 0.3
    users.loc[leaving, "id"] += "new"
    users.loc[leaving, "dim1"] = np.sign(users["dim1"][leaving]) + users["dim1"][leaving] / 3
    results = polargpu.compare(clean, later, out=tmp_path, report=False)
    party = results.party_changes.query("party == 'R' and axis == 'dim1'")["change"]
    assert party.tolist() == pytest.approx([2 / 20, 0, 2 / 20], abs=1e-9)
    total, movement, turnover = results.polarization_changes.query("direction == 'dim1'")["change"]
    assert (movement, turnover) == pytest.approx((0, total), abs=1e-6)
    assert total > 0.02


def test_mismatched_waves_are_refused(study, clean, tmp_path):
    renamed = turned(clean, np.eye(3))
    renamed.tables["members"]["id"] += "x"
    with pytest.raises(InputError, match="share 0 members"):
        polargpu.compare(clean, renamed, out=tmp_path / "a")
    with pytest.raises(InputError, match="would replace"):
        polargpu.compare(clean, clean, out=clean.folder)
    append(study, "[space]\ndimensions = 2\n")
    with pytest.raises(InputError, match="differ in dimensions"):
        polargpu.compare(clean, run(study), out=tmp_path / "a")


def test_two_senates(shared, tmp_path):
    votes = pd.read_parquet(shared / "voteview/senate_votes_114_117.parquet").astype(
        {"congress": int, "cast_code": int}
    )
    for congress, cast in votes[votes["cast_code"].between(1, 6)].groupby("congress"):
        side = f"{congress}-" + cast["rollnumber"].astype(str) + np.where(cast["cast_code"] <= 3, "-yea", "-nay")
        pd.DataFrame({"follower": side, "target": cast["icpsr"]}).to_csv(tmp_path / f"{congress}.csv", index=False)
        members = shared / "voteview/members_114_117.csv"
        text = f"follows.path = '{congress}.csv'\nmembers.path = '{members}'\nspace.dimensions = 2\n"
        (tmp_path / f"{congress}.toml").write_text(text)
    results = polargpu.compare(*(run(tmp_path / f"{n}.toml", str(n)) for n in (115, 116)), out=tmp_path / "change")
    assert 85 <= len(results.moves) <= 100
    assert results.moves["before_dim1"].corr(results.moves["before_dim1"] + results.moves["change_dim1"]) > 0.97


def test_survey_map_recovers_an_affine_map():
    parties = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3)), list("abcdef"), AXES)
    survey = pd.DataFrame({"left_right": 5 + parties @ [2, 0, -1], "eu": [1, 2, 4, 3, np.nan, np.nan]})
    fitted = polargpu.survey_map(parties, survey[::-1])
    assert fitted.table.loc["left_right"].tolist() == pytest.approx([5, 2, 0, -1, 6, 1, 1])
    assert np.isnan(fitted.table.loc["eu", "r2_held_out"])
    np.testing.assert_allclose(fitted.apply(parties)[:4], survey[:4])
    with pytest.raises(InputError, match="needs 4 parties, and 3"):
        polargpu.survey_map(parties[:3], survey)
    with pytest.raises(InputError, match="do not spread"):
        polargpu.survey_map(parties.assign(dim3=parties["dim1"]), survey)


def test_a_study_with_five_parties_and_a_survey(study, clean):
    names = ["Sinistra", "Democratic Party", "Centro", "Forza", "Lega"]
    members = read_text_table(study.parent / "members.csv")
    members["party"] = pd.qcut(members["planted_dim1"].astype(float), 5, names)
    members.to_csv(study.parent / "members.csv", index=False)
    (study.parent / "survey.csv").write_text(
        "Party;lrgen\nsinistra;1,5\nDemocratic Party;3\nCentro;5\nForza;7\nLega;8,5\n"
    )
    append(
        study,
        '[parties]\nnegative = "Sinistra"\npositive = "Lega"\n'
        '[survey]\npath = "survey.csv"\nscales = ["lrgen"]\ndimensions = 1\n',
    )
    results = run(study)
    assert set(results.parties["affiliation"]) == set(names)
    assert results.members.groupby("affiliation")["survey_lrgen"].mean().mean() == pytest.approx(5)
    assert results.users["survey_lrgen"].corr(clean.users["dim1"]) == pytest.approx(1)
    assert "survey_lrgen" in polargpu.project(results, study.parent / "follows.csv")
    edit(study.parent / "survey.csv", "Centro;5\nForza;7\n", "")
    edit(study, "dimensions = 1", "")
    with pytest.raises(InputError, match=r"survey\.csv.*needs 4 parties"):
        polargpu.check(study)


def test_changed_settings_are_not_passed_off_as_change(study, clean, tmp_path):
    edit(study, '["democrat"]', '["local"]')
    append(study, "[sample]\nmin_follows = 5\n")
    results = polargpu.compare(clean, run(study), out=tmp_path / "change", report=False)
    assert "party" not in set(results.polarization_changes["direction"])
    assert ["party is defined differently" in results.record["notes"][0], "sample" in results.record["notes"][1]] == [
        True
    ] * 2
