"""The measuring steps of gpu_check.py. Each yields rows, which are saved as they come."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polargpu
from benchmarks import gpu_peers, peers
from benchmarks.measure import best_time, time_process, worst_degrees
from benchmarks.workload import Workload
from polargpu.analysis.eccentricity import eccentricity_of_rows
from polargpu.backend import choose
from polargpu.numerics.der import der_index
from polargpu.text.tokens import tokenize

Rows = Iterator[dict[str, Any]]


def agreement(work: Workload) -> Rows:
    gpu, cpu = (
        polargpu.run(work.study, out=work.folder / device, device=device, report=False) for device in ("cuda", "cpu")
    )
    for name, expected in cpu.tables.items():
        numbers = [table.select_dtypes("number").astype(float) for table in (gpu.tables[name], expected)]
        row = {"table": name, "largest_difference": float(np.nan_to_num((numbers[0] - numbers[1]).abs().max().max()))}
        try:
            pd.testing.assert_frame_equal(gpu.tables[name], expected, rtol=1e-6, atol=1e-6)
        except AssertionError:
            row["passed"] = False
        yield row
    yield {"stages": gpu.record["stages"], "versions": gpu.record["versions"]}


def beside(row: dict[str, Any], peer: str, recipe: Callable[[], Any], error: Callable[[Any], float]) -> dict[str, Any]:
    """A peer that fails costs only its own row."""
    try:
        seconds, result = best_time(recipe, 2)
    except Exception:
        traceback.print_exc()
        return row | {"peer": peer, "passed": False}
    return row | {"peer": peer, "peer_seconds": seconds, "ratio": seconds / row["seconds"], "peer_error": error(result)}


def stages(work: Workload) -> Rows:
    """Warm, host transfers included. Errors are degrees for CA, and relative differences elsewhere."""
    matrix, positions, projections, labels = work.matrix, work.positions, work.projections, work.labels
    for solver in ("gram", "randomized"):
        seconds, space = best_time(partial(polargpu.embed, matrix, solver=solver, device="cuda"))
        row = {"stage": f"CA, {solver}", "seconds": seconds, "error": worst_degrees(space.users, positions)}
        yield row | {"passed": row["error"] < 0.01}

    def degrees(result: tuple[np.ndarray, np.ndarray]) -> float:
        return worst_degrees(result[0], positions)

    yield beside(row, "cupyx svds", partial(gpu_peers.ca_svds, matrix), degrees)
    for iterations in (4, 8, 16, 32):
        recipe = partial(gpu_peers.ca_lowrank, matrix, iterations)
        tried = beside(row, f"torch.svd_lowrank, {iterations} iterations", recipe, degrees)
        if tried.get("peer_error", 0) < 0.01:
            break
    yield tried

    seconds, indices = best_time(lambda: polargpu.der(projections, device="cuda"))
    yield beside(
        {"stage": "DER, 16 directions", "seconds": seconds},
        "CuPy sort, histogram and convolve",
        partial(gpu_peers.der, projections),
        lambda theirs: float(np.abs(theirs / indices - 1).max()),
    )

    gpu = choose("cuda")
    seconds, _ = best_time(partial(der_index, work.directions, 0.5, gpu, with_error=False, points=positions))
    yield {"stage": "DER, 16 directions, projected on the device as in a run", "seconds": seconds}

    seconds, found = best_time(lambda: eccentricity_of_rows(positions, labels, "standard", None, 1, gpu))
    values = found.table.set_index("label")["eccentricity"].reindex(labels)
    yield beside(
        {"stage": "Eccentricity, 172 labels", "seconds": seconds},
        "cupy.histogramdd per label",
        partial(peers.eccentricity, positions, labels, found.min_bin_users, gpu.xp),
        lambda theirs: float((theirs / values - 1).abs().max()),
    )


def likelihood(work: Workload) -> Rows:
    sample = work.matrix[:20_000]
    gpu, cpu = (polargpu.embed(sample, model="likelihood", device=device).users for device in ("cuda", "cpu"))
    difference = float((gpu - cpu).abs().max(axis=None))
    yield {"largest_difference_from_the_cpu": difference, "passed": difference < 1e-3}
    seconds, _ = best_time(partial(polargpu.embed, work.matrix, model="likelihood", device="cuda"), 1)
    yield {"stage": "Likelihood fit", "seconds": seconds}


def sentiment(work: Workload) -> Rows:
    """Model loading and tokenising included."""
    (model, weights), bios = work.model, work.bios
    score = partial(polargpu.score_sentiment, model=model)
    same = float((score(bios[:500], device="cuda") == score(bios[:500], device="cpu")).mean())
    yield {"model": weights, "labels_equal_to_the_cpus": same, "passed": same >= 0.998}
    seconds, stars = best_time(lambda: score(bios, device="cuda"), 1)
    row = {"stage": f"Sentiment, {len(bios):,} bios", "seconds": seconds}
    yield row
    theirs, labels = best_time(partial(gpu_peers.sentiment, tokenize(bios).texts(), model), 1)
    peer = {"peer": "transformers, float16, sorted batches", "peer_seconds": theirs, "ratio": theirs / seconds}
    yield row | peer | {"peer_error": float((labels != stars).mean())}


def whole_run(work: Workload) -> Rows:
    """A fresh process, from CSV files to results, with the model scoring every bio."""
    (model, weights), study = work.model, work.study.with_name("with_model.toml")
    study.write_text(work.study.read_text().replace('sentiment = "stars"', f"\n[sentiment]\nmodel = '{model}'"))
    out = work.fresh("whole")
    seconds, memory = time_process("-m", "polargpu", "run", study, "--out", out, "--device", "cuda")
    stages = json.loads((out / "run.json").read_text())["stages"]
    yield {"stage": "Whole run", "seconds": seconds, "host_gigabytes": memory, "model": weights, "stages": stages}


def main(step: str, scratch: str, users: str) -> int:
    passed = True
    with Path(scratch, f"{step}.jsonl").open("w") as file:
        for row in globals()[step](Workload(Path(scratch, "study"), int(users))):
            print(json.dumps(row), file=file, flush=True)
            passed &= row.get("passed", True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
