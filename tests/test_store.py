import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from polargpu.results import store
from polargpu.results.tables import Table
from tests.helpers import assert_same_tables, read_text_table, snapshot


def publish(out, **tables):
    with store.claim(out) as folder:
        return folder.publish({Table(name, "", {}): pd.DataFrame({"id": ids}) for name, ids in tables.items()}, {})


def test_load_returns_what_run_returned(demo):
    _, results = demo
    reopened = polargpu.load(results.folder)
    assert_same_tables(reopened, results, 0)
    assert reopened.record == results.record
    assert "users.parquet" in (results.folder / ".gitignore").read_text()


def test_text_stays_text_in_spreadsheets_and_comes_back_whole(tmp_path):
    risky, safe = ["=1+1", "+a", "-a", "@SUM(A1)", "\t=1", "'=1"], ["007", "NA", "@handle", "-12", "'tis", "a\rb"]
    publish(tmp_path, members=risky + safe)
    assert read_text_table(tmp_path / "tables/members.csv")["id"].tolist() == [f"'{x}" for x in risky] + safe
    assert polargpu.load(tmp_path).members["id"].tolist() == risky + safe


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    publish(tmp_path, members=["a"], regions=["a"])
    (tmp_path / "tables/notes.csv").write_text("mine")
    publish(tmp_path, members=["b"])
    files = snapshot(tmp_path)
    assert set(files) == {".gitignore", "run.json", "tables/.gitignore", "tables/members.csv", "tables/notes.csv"}
    assert files[".gitignore"] == b"mine"
    with pytest.raises(InputError, match=r"notes\.csv is in the way"):
        publish(tmp_path, notes=["c"])
    assert snapshot(tmp_path) == files


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    (tmp_path / "precious").write_text("mine")
    publish(tmp_path / "out", members=["a"])
    (tmp_path / "out/run.json").write_text(json.dumps({"format_version": 1, "files": ["../precious"]}))
    publish(tmp_path / "out", regions=["a"])
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_an_interrupted_move_is_read_whole_and_finished(tmp_path, monkeypatch, moves):
    publish(tmp_path, members=["old"], regions=["old"], spread=["old"])
    replace, allowed = Path.replace, iter(range(moves))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *paths: (next(allowed), replace(*paths)))
        with pytest.raises(StopIteration):
            publish(tmp_path, members=["new"], regions=["new"])
    for _ in range(2):
        assert [table["id"][0] for table in polargpu.load(tmp_path).tables.values()] == ["new", "new"]
        with store.claim(tmp_path):
            pass
    assert set(snapshot(tmp_path)) == {".gitignore", "run.json", "tables/members.csv", "tables/regions.csv"}


def test_two_runs_cannot_write_one_folder(tmp_path):
    with store.claim(tmp_path), pytest.raises(InputError, match="Another run"):
        publish(tmp_path, members=["a"])


def test_damaged_or_newer_results_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no results"):
        polargpu.load(tmp_path)
    publish(tmp_path, members=["a", "b"])
    (tmp_path / "tables/members.csv").write_text("id\na\n")
    with pytest.raises(InputError, match=r"members\.csv is missing or damaged"):
        polargpu.load(tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer polargpu"):
        polargpu.load(tmp_path)


@pytest.mark.parametrize("folder", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_results_of_every_released_format_open_whole(folder, tmp_path):
    """These folders hold a tiny generated study as each release stored it. They are never written again."""
    results = polargpu.load(folder)
    assert set(results.tables) == {path.stem for path in (folder / "tables").iterdir()} - {"sample"}
    space = polargpu.stored_space(results)
    assert space.cos2().shape == (20, len(polargpu.diagnose(space)))
    assert (len(results.users), len(results.members), len(results.authors)) == (300, 20, 20)
    assert "party" in polargpu.summary(results)
    assert not polargpu.compare(folder, folder, out=tmp_path, report=False).moves["moved"].any()


def test_results_can_be_pickled(clean):
    copy = pickle.loads(pickle.dumps(clean))
    assert_same_tables(copy, clean, 0)
    assert (copy.folder, copy.record) == (clean.folder, clean.record)
