import functools
import os
import shutil
import subprocess
import sys

import pytest

import polargpu
from polargpu.cli import main
from polargpu.runtime import device as backend
from polargpu.sections.registry import load_study
from polargpu.text.dictionary import builtin_issues
from tests.helpers import ROOT, append, cli, edit, snapshot


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line in this process, and returns its exit code, stdout and stderr."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["polargpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return call


def test_demo(tmp_path):
    run = cli("run", "--demo", "--out", tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert run.returncode == 0, run.stderr
    assert "party (democrat to republican)" in run.stdout
    assert run.stderr.startswith("Device: ")
    assert len(polargpu.load(tmp_path).users) == 20_000


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "polargpu", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "torch"}


def test_quiet_prints_only_the_findings(command, study):
    code, out, err = command("run", study, "--out", study.parent / "out", "--quiet", "--no-report")
    assert (code, err) == (0, "")
    assert out.startswith("Space")


def test_init_writes_the_defaults_once(command, tmp_path):
    assert command("init", tmp_path / "new")[0] == 0
    study = load_study(tmp_path / "new/study.toml")
    assert study.issues.by_name == builtin_issues("en")
    assert study.sample == type(study.sample)()
    code, _, err = command("init", tmp_path / "new")
    assert code == 2
    assert "exists" in err


def test_check_describes_the_study_and_writes_nothing(command, study, tiny_bert):
    edit(study, 'sentiment = "stars"', "")
    append(study, f"[sentiment]\nmodel = '{tiny_bert}'\n")
    before = snapshot(study.parent)
    code, out, _ = command("check", study)
    assert code == 0
    for part in ("source = 'follower'", "40 of the 40 members", "min_posts", "party: ", "distinct bios", "estimate"):
        assert part in out
    assert snapshot(study.parent) == before


def test_doctor(command, stand_in):
    code, out, _ = command("doctor")
    assert code == 0
    assert "eccentricity): ok" in out
    assert "pip install '.[rapids]'" in out
    assert "auto uses cuda (stand-in)" in out


MISTAKES = [
    ("follows.csv", "folows.csv", "no file matches"),
    ("[follows]", '[follows]\nsource = "fan"', "no column 'fan'"),
    ("[users]", '[users]\nbio = "about"', "no column 'about'"),
    ("[follows]", "[sample]\nmin_folows = 2\n[follows]", "'min_folows' in [sample]. Did you mean 'min_follows'?"),
    ("[members]", "[membres]", "Did you mean 'members'?"),
    ("{ terms", "{ term", "'term' in [issues.party.negative]. Did you mean 'terms'?"),
    ('["democrat"]', '"democrat"', "terms in [issues.party.negative] should be a valid list"),
    ('["democrat"]', '["!"]', "no letter, digit or emoji"),
    ("[issues.party]", "[issues.dim1]", "rename that issue"),
    ('path = "vote.csv"', "", "'path' is missing in [regions]"),
    ("[follows]", "[follows", "line 4"),
    ("[follows]", "space = 3\n[follows]", "space must be a table"),
    ("[follows]", '[space]\nregularization = "some"\n[follows]', "should be 'auto' or a valid number"),
    ("[follows]", "[space]\ndimensions = 0\n[follows]", "dimensions in [space] should be greater"),
    ("[follows]", "[space]\ndimensions = 40\n[follows]", "too few dimensions"),
    ("[follows]", "[sample]\nmin_follows = 99\n[follows]", "No user is left after min_follows"),
    ("[follows]", '[parties]\npositive = "Whig"\n[follows]', "no member has the party 'Whig'"),
    ('sentiment = "stars"', 'sentiment = "posts"', "whole number from 1 to 5"),
    ('sentiment = "stars"', '[sentiment]\nmodel = "./no/such/folder"', "cannot be reached"),
    ("[follows]", '[hashtags]\nwindows = ["fortnight"]\n[follows]', "A window is"),
    ('[follows]\npath = "follows.csv"', "", "nothing to analyse"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[mistake[2] for mistake in MISTAKES])
def test_a_mistake_gets_one_message_and_leaves_earlier_results(command, study, clean, old, new, message):
    out = shutil.copytree(clean.folder, study.parent / "out")
    edit(study, old, new)
    for arguments in (["run", study, "--out", out, "--quiet", "--no-report"], ["check", study]):
        code, stdout, stderr = command(*arguments)
        assert (code, stdout, stderr.count("\n")) == (2, "", 1)
        assert message in stderr
    assert snapshot(out) == snapshot(clean.folder)


def test_an_unreachable_hub_fails_before_the_edges_are_read(study):
    edit(study, 'sentiment = "stars"', "")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(study.parent / "hub")}
    run = cli("run", study, "--out", study.parent / "out", env=offline)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "cannot be reached" in run.stderr
    assert not (study.parent / "out").exists()


def test_cuda_never_falls_back_and_auto_says_why(command, study, monkeypatch):
    monkeypatch.setattr(backend, "cupy_problem", lambda: "no driver")
    out = study.parent / "out"
    code, _, err = command("run", study, "--out", out, "--device", "cuda")
    assert (code, err) == (2, "polargpu: Device cuda is unusable: no driver. Or run with --device cpu.\n")
    assert not out.exists()
    monkeypatch.setattr(backend, "_GPU_START_SECONDS", 0)
    monkeypatch.setattr(backend, "_trusted", functools.cache(backend._trusted.__wrapped__))
    assert command("run", study, "--out", out, "--no-report")[0] == 0
    assert polargpu.load(out).record["device"] == {"requested": "auto", "chosen": "cpu", "reason": "no driver"}


def test_cuda_needs_torch_on_the_gpu_when_the_model_runs(command, study, stand_in, monkeypatch):
    monkeypatch.setattr(backend, "torch_problem", lambda: "a CPU build")
    edit(study, 'sentiment = "stars"', "")
    code, _, err = command("run", study, "--out", study.parent / "out", "--device", "cuda")
    assert code == 2
    assert "a CPU build" in err


@pytest.mark.parametrize("arguments", [["run"], ["run", "a.toml", "--demo"], ["run", "absent.toml"], ["check", "."]])
def test_wrong_arguments(command, arguments):
    code, _, err = command(*arguments)
    assert (code, err.count("\n")) == (2, 1)


def test_out_must_be_a_folder(command, study):
    code, _, err = command("run", study, "--out", study, "--quiet", "--no-report")
    assert code == 2
    assert "cannot hold results" in err


@pytest.mark.parametrize(("error", "traceback"), [("ZeroDivisionError", True), ("polargpu.ConvergenceError", False)])
def test_only_our_own_errors_lose_their_traceback(study, error, traceback):
    code = f"""
import polargpu.cli
def fail(*arguments, **options): raise {error}("reason")
polargpu.check = fail
polargpu.cli.main()
"""
    done = subprocess.run([sys.executable, "-c", code, "check", study], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, "Traceback" in done.stderr) == (1, traceback)


def test_the_generator_comes_with_the_package():
    subprocess.run([sys.executable, "-c", "import polargpu; polargpu.synthetic.generate"], cwd=ROOT, check=True)
