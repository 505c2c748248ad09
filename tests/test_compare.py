"""Two waves."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import polargpu
from benchmarks import placebo
from benchmarks import placebo_studies as studies
from benchmarks.coverage import change_coverage
from polargpu import InputError
from tests.helpers import ROOT, append, assert_same_tables, cli, edit, read_text_table
from tests.test_beyond import AXES, run

CHANGES = ("party_changes", "angle_changes", "polarization_changes")


def turned(results, rotation):
    tables = {name: table.copy() for name, table in results.tables.items()}
    for name in ("users", "members", "directions"):
        tables[name][AXES] = tables[name][AXES].to_numpy() @ rotation
    return dataclasses.replace(results, tables=tables)


def test_a_rotated_copy_shows_no_change(clean, tmp_path):
    results = polargpu.compare(clean, turned(clean, ortho_group.rvs(3, random_state=0)), out=tmp_path, report=False)
    assert not results.moves["moved"].any()
    assert results.moves["distance"].max() < 1e-9
    for name in CHANGES:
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


def test_turnover_is_told_from_movement(study, clean, tmp_path):
    """The most moderate Republicans retire, and the users who follow both parties leave."""
    edges = read_text_table(study.parent / "follows.csv")
    retiring = clean.members.query("affiliation == 'R'").nsmallest(8, "dim1")["id"]
    leaving = clean.users["id"][clean.users["dim1"].abs() < 0.3]
    edges[~edges["target"].isin(retiring)].to_csv(study.parent / "follows.csv", index=False)
    parties = polargpu.compare(clean, run(study), out=tmp_path / "a", report=False).party_changes
    total, movement, turnover = parties.query("party == 'R' and axis == 'dim1'")["change"]
    assert (movement, turnover) == pytest.approx((0, total), abs=1e-9)
    assert total > 0.03

    edges[~edges["follower"].isin(leaving)].to_csv(study.parent / "follows.csv", index=False)
    indices = polargpu.compare(clean, run(study), out=tmp_path / "b", report=False).polarization_changes
    dim1 = indices.query("direction == 'dim1'").set_index("part")
    assert dim1["change"]["movement"] == pytest.approx(0, abs=1e-9)
    assert dim1["change"]["total"] > 0.02
    assert dim1["changed"].to_dict() == {"total": True, "movement": False, "turnover": True}


def test_intervals_of_halves_hold_no_change(study, tmp_path):
    covered = change_coverage(studies.read(study), 40, tmp_path)
    assert len(covered) == 4
    assert all(share >= 0.9 for share in covered.values()), covered  # under 95%: few splits


def test_settings_of_the_space_do_not_change_a_comparison(study, clean, tmp_path):
    edges = read_text_table(study.parent / "follows.csv")
    edges[edges["follower"].str[-1] < "7"].to_csv(study.parent / "follows.csv", index=False)
    expected = polargpu.compare(clean, run(study), out=tmp_path / "a", report=False)
    append(study, '[space]\nregularization = 1.0\nmodel = "likelihood"\n')
    actual = polargpu.compare(clean, run(study), out=tmp_path / "b", report=False)
    pd.testing.assert_frame_equal(actual.moves, expected.moves)
    pd.testing.assert_frame_equal(actual.party_changes, expected.party_changes)


def test_cuda_gives_the_cpus_comparison(cuda, study, clean, tmp_path):
    edges = read_text_table(study.parent / "follows.csv")
    edges[edges["follower"].str[-1] < "7"].to_csv(study.parent / "follows.csv", index=False)
    later = run(study)
    both = [polargpu.compare(clean, later, out=tmp_path / name, device=name, report=False) for name in (cuda, "cpu")]
    assert_same_tables(*both, 1e-6)


def test_a_heavy_weight_in_one_wave_moves_nobody(study, tmp_path):
    edges = read_text_table(study.parent / "follows.csv")
    edges["n"] = 1 + edges.index % 3
    edit(study, 'path = "follows.csv"', 'path = "follows.csv"\nweight = "n"')
    runs = []
    for name, first in (("a", 1), ("b", 5000)):
        edges.loc[0, "n"] = first
        edges.to_csv(study.parent / "follows.csv", index=False)
        runs.append(run(study, name))
    assert polargpu.compare(*runs, out=tmp_path / "change", report=False).moves["distance"].max() < 0.1


def test_mismatched_waves_are_refused(study, clean, tmp_path):
    renamed = turned(clean, np.eye(3))
    renamed.tables["members"]["id"] += "x"
    with pytest.raises(InputError, match="share 0 members"):
        polargpu.compare(clean, renamed, out=tmp_path / "a")
    with pytest.raises(InputError, match="would replace"):
        polargpu.compare(clean, clean, out=clean.folder)
    append(study, "[polarization]\nalpha = 1\n")
    with pytest.raises(InputError, match="differ in alpha"):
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


def test_changed_settings_are_not_passed_off_as_change(study, clean, tmp_path):
    edit(study, '["democrat"]', '["local"]')
    append(study, "[sample]\nmin_follows = 5\n")
    results = polargpu.compare(clean, run(study), out=tmp_path / "change", report=False)
    assert "party" not in set(results.polarization_changes["direction"])
    assert ["party is defined differently" in results.record["notes"][0], "sample" in results.record["notes"][1]] == [
        True
    ] * 2


def test_runs_that_share_ids_but_no_structure_are_refused(study, clean, tmp_path):
    edges, rng = read_text_table(study.parent / "follows.csv"), np.random.default_rng(0)
    ids = edges["target"].unique()
    relabelled = edges.assign(target=edges["target"].map(dict(zip(ids, rng.permutation(ids), strict=True))))
    rewired = studies.rewired(edges.rename(columns={"follower": "source"}), rng).set_axis(edges.columns, axis=1)
    for wrong in (relabelled, rewired):
        wrong.to_csv(study.parent / "follows.csv", index=False)
        with pytest.raises(InputError, match="no structure"):
            polargpu.compare(clean, run(study), out=tmp_path / "change")


def test_edges_of_another_run_or_damaged_ones_are_named(study, clean, tmp_path):
    first = run(study)
    append(study, "[sample]\nmin_follows = 5\n")
    with pytest.raises(InputError, match=r"sample\.npz.*another run"):
        polargpu.compare(first, run(study), out=tmp_path / "change")
    damaged = shutil.copytree(clean.folder, tmp_path / "damaged")
    (damaged / "tables/sample.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"sample\.npz is missing or damaged"):
        polargpu.compare(clean, damaged, out=tmp_path / "change")


def test_runs_without_edges_get_differences_and_no_verdict(tmp_path):
    results = polargpu.compare(*[ROOT / "tests/stored/format1"] * 2, out=tmp_path)
    assert results.moves["p_value"].isna().all()
    assert results.moves["distance"].max() < 1e-9
    assert "no change could be tested" in (tmp_path / "report.html").read_text("utf-8")


def test_halves_of_congress_show_no_change_and_swapped_members_are_found(shared, tmp_path):
    trial = placebo.Trial(studies.read(shared / "congress-2022/study.toml"), np.random.default_rng(0), tmp_path)
    assert not any(placebo.users_halved(trial).values())
    assert placebo.members_swapped(trial) == {"members moved": 1, "false among the movers": 0}


def test_france_against_its_own_survivors_shows_no_move(shared, tmp_path):
    trial = placebo.Trial(studies.read(shared / "france/study2015.toml"), np.random.default_rng(0), tmp_path)
    edges, later = trial.data.follows, read_text_table(shared / "france/members2019.csv")["id"]
    assert trial.compare(edges, edges[edges["target"].isin(later)]).moves["distance"].max() < 1e-9


def test_party_intervals_hold_on_a_thin_graph_whose_rare_members_come_and_go(shared, tmp_path):
    trial = placebo.Trial(studies.read(shared / "followers-2019/study.toml"), np.random.default_rng(0), tmp_path)
    changes = pd.concat([trial.compare(*trial.halves()).party_changes for _ in range(15)]).query("party != 'I'")
    assert ((changes["change"] / changes["se"]) ** 2).groupby(changes["part"]).mean().max() < 1.5
