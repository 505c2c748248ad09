"""Checks and times the CUDA path on a real GPU: python benchmarks/gpu_check.py --out FILE

It needs no network, and polargpu need not be installed. See docs/gpu.md.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.measure import ROOT, code_hash
from polargpu.runtime import device as backend
from polargpu.runtime.threads import cores

# The most seconds that each may take. Together they stay under ten minutes.
STEPS = {
    "tests": 130,
    "sanitizer": 50,
    "agreement": 80,
    "stages": 45,
    "bootstrap": 20,
    "chance": 10,
    "likelihood": 30,
    "debate": 20,
    "stance": 50,
    "sentiment": 70,
    "whole_run": 50,
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-W", "default", "-p", "no:cacheprovider", "-m", "gpu"]
# These have no test for the device, and import libraries that an offline machine lacks.
PYTEST += [f"--ignore=tests/{name}" for name in ("bluesky", "test_report.py", "test_statistics_files.py")]


def commands(step: str, scratch: Path, users: int) -> list[list[str]]:
    if step == "tests":
        return [PYTEST]
    if step == "sanitizer":
        sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        ours = [part for name in backend.kernel_table() for part in ("--kernel-name", f"kne={name}")]
        tests = [*PYTEST, "tests/test_kernels.py"]
        return [
            [sanitizer, "--tool", tool, "--error-exitcode", "1", *ours, *tests] for tool in ("memcheck", "racecheck")
        ]
    return [[sys.executable, "-m", "benchmarks.gpu_steps", step, str(scratch), str(users)]]


def run_step(step: str, scratch: Path, users: int, limit: float) -> dict[str, Any]:
    """Each step has its own process, so a crash or a stuck kernel costs only that step."""
    start, outcome = time.perf_counter(), {"passed": True}
    environment = os.environ | {"POLARGPU_REQUIRE_GPU": "1", "HF_HUB_OFFLINE": "1"}
    try:
        for command in commands(step, scratch, users):
            left = limit - (time.perf_counter() - start)
            subprocess.run(command, cwd=ROOT, env=environment, timeout=left, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"{step}: {error}", file=sys.stderr)
        outcome = {"passed": False, "error": type(error).__name__}
    rows = scratch / f"{step}.jsonl"
    if rows.exists():
        outcome["rows"] = list(map(json.loads, rows.read_text().splitlines()))
    return outcome | {"seconds": round(time.perf_counter() - start, 1)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/gpu.json")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--users", type=int, default=1_821_272)
    options = parser.parse_args()
    if problem := backend.cupy_problem():
        print(f"No record was written: {problem}.", file=sys.stderr)
        return 2

    record = {
        "gpu": backend.gpu_name(),
        "cores": cores(),
        "code": code_hash(),
        "date": datetime.now(UTC).date().isoformat(),
        "users": options.users,
        "steps": {},
    }
    options.out.parent.mkdir(parents=True, exist_ok=True)
    spare = sum(limit for step, limit in STEPS.items() if step not in options.steps)
    with tempfile.TemporaryDirectory() as scratch:
        for step in options.steps:
            print(f"== {step}", flush=True)
            record["steps"][step] = outcome = run_step(step, Path(scratch), options.users, STEPS[step] + spare)
            spare += STEPS[step] - outcome["seconds"]
            options.out.write_text(json.dumps(record, indent=2) + "\n")
    print(json.dumps(record, indent=2))
    return 0 if all(outcome["passed"] for outcome in record["steps"].values()) else 1


if __name__ == "__main__":
    sys.exit(main())
