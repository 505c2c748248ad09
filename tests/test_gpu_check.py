"""gpu_check.py must work the first time it meets a GPU, so as much of it as possible runs here."""

import json
import os
import subprocess
import sys

from benchmarks import gpu_peers, gpu_steps
from benchmarks.workload import Workload
from tests.helpers import ROOT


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


def test_measuring_steps_on_the_stand_in(stand_in, tmp_path, monkeypatch):
    work = Workload(tmp_path, users=1500, members=30)
    monkeypatch.setattr(gpu_steps, "best_time", lambda function, repeats=1: (1.0, function()))
    for solver in ("ca_svds", "ca_lowrank"):  # these two need the real cuSPARSE
        monkeypatch.setattr(gpu_peers, solver, lambda *_: (work.positions, None))
    rows = json.loads(json.dumps([*gpu_steps.agreement(work), *gpu_steps.stages(work)]))
    assert all(row.get("passed", True) for row in rows)
    assert max(row["peer_error"] for row in rows if "peer" in row) < 1e-3
