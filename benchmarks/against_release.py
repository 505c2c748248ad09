"""Times this code beside an earlier release, in turns: python -m benchmarks.against_release --data DIR"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.measure import ROOT, code_hash
from benchmarks.workload import Workload
from polargpu.synthetic import PAPER_USERS

_LOAD = """
import sys, time, numpy as np, polargpu, scipy.sparse
matrix = scipy.sparse.load_npz(sys.argv[1])
space = polargpu.embed(matrix, regularization=0, device="cpu")
"""
_CA = """
times = []
for _ in range(3):
    start = time.perf_counter()
    polargpu.embed(matrix, regularization=0, device="cpu")
    times.append(time.perf_counter() - start)
print(min(times), space.singular_values[0])
"""
_LIKELIHOOD = """
polargpu.embed(matrix[:3000], regularization=0, model="likelihood", device="cpu")
start = time.perf_counter()
model = polargpu.embed(matrix, regularization=0, model="likelihood", device="cpu").spatial
print(time.perf_counter() - start, model.objective)
"""
_BOOTSTRAP = """
rng, x, groups = np.random.default_rng(0), space.users.to_numpy(), {}
for direction, share in (((1, 0.1, 0), 0.05), ((0.6, 0.8, 0), 0.02), ((0, 0.3, 1), 0.01)):
    labelled, positive = rng.random(len(x)) < share, 3 * x @ direction > rng.logistic(size=len(x))
    groups[str(share)] = labelled & ~positive, labelled & positive
start = time.perf_counter()
drawn = polargpu.bootstrap(matrix, space, groups=groups, draws=200, device="cpu")
print(time.perf_counter() - start, drawn.members["se_dim1"].mean())
"""
Timing = Callable[[Path], tuple[float, float | None]]  # from a checkout to seconds, and a figure of the answer


def python(code: Path, *arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=code, env=os.environ | environment | {"PYTHONPATH": str(code)}, text=True
    )


def cases(work: Workload, scratch: Path) -> dict[str, tuple[Timing, int]]:
    """Each with its number of turns."""
    out = scratch / "out"

    def function(script: str) -> Timing:
        def timing(code: Path) -> tuple[float, float]:
            seconds, answer = map(float, python(code, "-c", _LOAD + script, work.folder / "matrix.npz").split())
            return seconds, answer

        return timing

    def run(code: Path, study: object, *, fresh: bool = True, **environment: str) -> tuple[float, None]:
        if fresh:
            shutil.rmtree(out, ignore_errors=True)
        start = time.perf_counter()
        python(code, "-m", "polargpu", "run", study, "--out", out, "--device", "cpu", "--quiet", **environment)
        return time.perf_counter() - start, None

    def rerun(code: Path) -> tuple[float, None]:
        edited = work.study.with_name("edited.toml")
        edited.write_text(work.study.read_text().replace('["democrat"]', '["democrat", "atheist"]'))
        run(code, work.study)
        return run(code, edited, fresh=False)

    return {
        "CA": (function(_CA), 3),
        "Likelihood fit": (function(_LIKELIHOOD), 1),
        "200 bootstrap draws": (function(_BOOTSTRAP), 1),
        "Whole run": (lambda code: run(code, work.study), 3),
        "A rerun after editing one issue": (rerun, 1),
        "The demo": (lambda code: run(code, "--demo"), 3),
        "The demo, compiling": (lambda code: run(code, "--demo", NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=scratch)), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="5067200", help="a git commit; the default is 0.2.0")
    parser.add_argument("--data", type=Path, required=True, help="as for benchmarks.run")
    parser.add_argument("--out", type=Path, help="a JSON record")
    parser.add_argument("--cases", nargs="+", help="their names, if not all; other rows stay in the record")
    options = parser.parse_args()
    work = Workload(options.data.resolve() / f"users{PAPER_USERS}", PAPER_USERS)
    _ = work.matrix
    # The release knows neither key.
    work.study.write_text(re.sub(r"(?m)^(title|description) = .*\n", "", work.study.read_text()))
    rows = json.loads(options.out.read_text())["rows"] if options.out and options.out.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        release = Path(scratch, "release")
        subprocess.run(["git", "clone", "-q", ROOT, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "-q", options.release], check=True)
        for name, (timing, turns) in cases(work, Path(scratch)).items():
            if options.cases and name not in options.cases:
                continue
            theirs, ours = zip(*((timing(release), timing(ROOT)) for _ in range(turns)), strict=True)
            before, now = (median(seconds for seconds, _ in side) for side in (theirs, ours))
            rows[name] = {"release": before, "now": now, "ratio": before / now, "answers": [theirs[0][1], ours[0][1]]}
            print(name, rows[name], flush=True)
    if options.out:
        record = {"release": options.release, "code": code_hash()[:12], "rows": rows}
        options.out.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
