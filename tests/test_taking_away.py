"""`share`, `export`, and a study given as a dict."""

import json
import re
import shutil
import tomllib
import zipfile

import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from polargpu.results.store import Results
from tests.helpers import ROOT, append, assert_same_tables, cli, edit, read_text_table


def unpacked(results, folder):
    polargpu.share(results, out=folder.with_suffix(".zip"))
    with zipfile.ZipFile(folder.with_suffix(".zip")) as bundle:
        bundle.extractall(folder)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_bundle_tells_of_no_private_person_and_repeats_the_run(study, clean, tmp_path):
    users = read_text_table(study.parent / "users.csv")
    users.loc[:2, ["bio", "location"]] = ["zyzzyva", "Hamlet"]
    users.to_csv(study.parent / "users.csv", index=False)
    append(study.parent / "vote.csv", "Hamlet,0.5\n")
    edit(study, '"follows.csv"', json.dumps(str(study.parent / "follows.csv")))
    append(study, f'[terms]\nmin_users = 1\n[debates]\nnegative = ["{clean.users["id"][0]}"]\n')
    results = polargpu.run(study, out=tmp_path / "results", device="cpu")
    assert "zyzzyva" in set(results.terms["term"])
    assert "Hamlet" in set(results.regions["region"])
    (results.folder / "tables/mine.csv").write_text("zyzzyva")

    files = unpacked(results, tmp_path / "bundle")
    assert {"report.html", "figures/space.pdf", "tables/members.csv", "requirements.txt"} <= files.keys()
    assert not files.keys() & set(results.record["private"])
    text = re.sub(rb'base64,[^"]+', b"", b"".join(content for name, content in files.items() if name[-3:] != "png"))
    assert not re.search(b"zyzzyva|Hamlet|" + re.escape(bytes(tmp_path)), text)
    assert not set(re.findall(rb"\d{18}", text)) & {user.encode() for user in results.users["id"]}
    pd.testing.assert_frame_equal(polargpu.load(tmp_path / "bundle").members, results.members)

    for path in study.parent.glob("*.csv"):
        shutil.copy(path, tmp_path / "bundle")
    again = polargpu.run(tmp_path / "bundle/study.toml", out=tmp_path / "again", device="cpu", report=False)
    assert_same_tables(again, results, 0, but=["sides", "divisions"])  # whose sign the anchor set


def test_a_comparison_is_shared_too(clean, tmp_path):
    change = polargpu.compare(clean, clean, out=tmp_path / "change", report=False)
    assert "tables/moves.csv" in unpacked(change, tmp_path / "bundle")


def test_nothing_is_replaced_and_old_results_are_not_shared(clean, tmp_path):
    for name in ("mine.zip", "mine.csv"):
        (tmp_path / name).write_text("mine")
    for arguments in (
        ["share", clean.folder, "--out", "mine.zip"],
        ["export", clean.folder, "users", "--out", "mine.csv"],
    ):
        done = cli(*arguments, cwd=tmp_path)
        assert (done.returncode, "File exists" in done.stderr) == (2, True)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"mine"}
    with pytest.raises(InputError, match="may place private people"):
        polargpu.share(ROOT / "tests/stored/format1", out=tmp_path / "old.zip")


def test_users_reach_stata_and_csv_whole(clean, tmp_path):
    assert polargpu.export(clean, "users", out=tmp_path / "users.dta")
    assert polargpu.export(clean.folder, "users.parquet", out=tmp_path / "users.csv")
    assert (tmp_path / "users.dta").stat().st_mode & 0o077 == 0
    for table in (pd.read_stata(tmp_path / "users.dta"), pd.read_csv(tmp_path / "users.csv", dtype={"id": str})):
        pd.testing.assert_frame_equal(table, clean.users, check_dtype=False, rtol=1e-12)


@pytest.mark.parametrize("suffix", ["dta", "tex"])
def test_every_table_exports(clean, tmp_path, suffix):
    for name, table in clean.tables.items():
        polargpu.export(clean, name, out=(path := tmp_path / f"{name}.{suffix}"))
        assert len(table) == (len(pd.read_stata(path)) if suffix == "dta" else path.read_text().count("\\\\\n") - 1)


def test_text_stays_text_in_latex(clean, tmp_path):
    table = pd.DataFrame({"a_b": ["[x] 5% & \\input{y}\n#z"], "n": [-1234], "r": [-0.12345]})
    polargpu.export(Results(tmp_path, clean.record, {"parties": table}), "parties", out=tmp_path / "t.tex")
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert lines[1:4] == [r"\begin{tabular}{lrr}", r"\toprule", r"a\_b & n & r \\"]
    assert lines[5] == r"{[}x] 5\% \& \textbackslash{}input\{y\} \#z & $-$1,234 & $-$0.123 \\"


@pytest.mark.parametrize(
    ("table", "name", "columns"), [("user", "a.csv", []), ("users", "a.xlsx", []), ("users", "a.csv", ["dim9"])]
)
def test_a_mistake_names_the_choices_and_writes_nothing(clean, tmp_path, table, name, columns):
    with pytest.raises(InputError, match=r"members|\.dta|dim1"):
        polargpu.export(clean, table, out=tmp_path / name, columns=columns)
    assert not list(tmp_path.iterdir())


def test_a_dict_is_a_study(study, clean, monkeypatch):
    monkeypatch.chdir(study.parent)
    given = tomllib.loads(study.read_text())
    given["follows"]["path"] = study.parent / "follows.csv"
    assert_same_tables(polargpu.run(given, out="out", device="cpu", report=False), clean, 0)
    with pytest.raises(InputError, match="The study: unknown key 'folows'"):
        polargpu.run({"folows": {}}, out="out")
