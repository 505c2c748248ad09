"""gpu_check.py must work the first time it meets a GPU, so as much of it as possible runs here."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks import gpu_peers, gpu_steps
from benchmarks.workload import Workload
from polargpu.numerics import correspondence
from tests.helpers import ROOT, dense_ca


def test_without_a_gpu_it_writes_no_record(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/gpu_check.py", "--out", tmp_path / "gpu.json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (run.returncode, list(tmp_path.iterdir())) == (2, [])


def test_one_failing_step_does_not_stop_the_others(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    from benchmarks import gpu_check

    scripts = {"tests": "raise SystemExit(1)", "stages": "pass"}
    monkeypatch.setattr(gpu_check, "commands", lambda step, *_: [[sys.executable, "-c", scripts[step]]])
    monkeypatch.setattr(sys, "argv", ["", "--out", str(tmp_path / "gpu.json"), "--steps", *scripts])
    assert gpu_check.main() == 1
    record = json.loads((tmp_path / "gpu.json").read_text())
    assert (record["gpu"], len(record["code"])) == ("stand-in", 64)
    assert [step["passed"] for step in record["steps"].values()] == [False, True]


@pytest.fixture
def measure(stand_in, rapids_stand_in, tmp_path, monkeypatch):
    """Runs a step on the stand-ins, and returns its rows."""
    monkeypatch.setattr(gpu_steps, "best_time", lambda function, repeats=1: (1.0, function()))
    for solver in ("ca_svds", "ca_lowrank"):  # these two need the real cuSPARSE, so a dense SVD answers for them
        monkeypatch.setattr(gpu_peers, solver, lambda matrix, *_: (dense_ca(matrix.toarray())[1][:, :3], None))
    return lambda step: json.loads(json.dumps(list(step(Workload(tmp_path, users=1500, members=30)))))


def test_measuring_steps_on_the_stand_in(measure):
    rows = [row for step in ("agreement", "stages", "chance", "debate") for row in measure(getattr(gpu_steps, step))]
    assert all(row["passed"] is True for row in rows)
    assert max(row["peer_error"] for row in rows if "peer" in row) < 1e-3
    assert "cuML's logistic regression" in {row.get("stage") for row in rows}


def test_a_space_that_is_wrong_on_both_devices_fails_the_check(measure, monkeypatch):
    table = correspondence.Table.__init__
    monkeypatch.setattr(correspondence.Table, "__init__", lambda self, blocks, strength: table(self, blocks, 0.1))
    assert [row["passed"] for row in measure(gpu_steps.stages)[:2]] == [False, False]


def test_a_rough_answer_from_cuml_fails_the_check(measure, monkeypatch):
    monkeypatch.setattr(sys.modules["cuml"].LogisticRegression, "most_iterations", 2)
    assert [row["passed"] for row in measure(gpu_steps.logistic_fit)] == [False]
