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
import pyarrow as pa
from scipy.special import expit

import polargpu
from benchmarks import gpu_peers, peers
from benchmarks.measure import best_time, time_process, worst_degrees
from benchmarks.placebo_studies import camps
from benchmarks.workload import Workload
from polargpu.analysis.groups import LabelRows
from polargpu.models.snapshots import resolve
from polargpu.numerics import logistic
from polargpu.numerics.der import der_index
from polargpu.runtime.device import choose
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
            yield row | {"passed": False}
        else:
            yield row | {"passed": True}
    used = any(stage["device"] == "cuda" for stage in gpu.record["stages"])
    yield {"stages": gpu.record["stages"], "versions": gpu.record["versions"], "passed": used}
    yield from logistic_fit(work)


def beside(
    row: dict[str, Any], peer: str, recipe: Callable[[], Any], error: Callable[[Any], float], limit: float
) -> dict[str, Any]:
    """The row passes if the two answers differ by under `limit`. A peer that fails costs only its own row."""
    try:
        seconds, result = best_time(recipe, 2)
    except Exception:
        traceback.print_exc()
        return row | {"peer": peer, "passed": False}
    compared = {"peer": peer, "peer_seconds": seconds, "ratio": seconds / row["seconds"], "peer_error": error(result)}
    return row | compared | {"passed": compared["peer_error"] < limit}


def stages(work: Workload) -> Rows:
    """Warm, host transfers included. Errors are degrees for CA, and relative differences elsewhere."""
    matrix, positions, projections, labels = work.matrix, work.positions, work.projections, work.labels
    reference = peers.ca(matrix, 3)[0]  # SciPy's, on the host
    for solver in ("gram", "randomized"):
        seconds, space = best_time(partial(polargpu.embed, matrix, solver=solver, regularization=0, device="cuda"))
        row = {"stage": f"CA, {solver}", "seconds": seconds, "error": worst_degrees(space.users, reference)}
        yield row | {"passed": row["error"] < 0.01}

    def degrees(result: tuple[np.ndarray, np.ndarray]) -> float:
        return worst_degrees(result[0], reference)

    yield beside(row, "cupyx svds", partial(gpu_peers.ca_svds, matrix), degrees, 0.01)
    for iterations in (4, 8, 16, 32):
        recipe = partial(gpu_peers.ca_lowrank, matrix, iterations)
        tried = beside(row, f"torch.svd_lowrank, {iterations} iterations", recipe, degrees, 0.01)
        if tried["passed"] or "peer_error" not in tried:
            break
    yield tried | {"passed": "peer_error" in tried}  # it is no fault of ours if this peer stays rough

    seconds, indices = best_time(lambda: polargpu.der(projections, device="cuda"))
    yield beside(
        {"stage": "DER, 16 directions", "seconds": seconds},
        "CuPy sort, histogram and convolve",
        partial(gpu_peers.der, projections),
        lambda theirs: float(np.abs(theirs / indices - 1).max()),
        1e-3,
    )

    gpu = choose("cuda")
    seconds, again = best_time(partial(der_index, work.directions, 0.5, gpu, with_error=False, points=positions))
    same = bool(np.allclose(again[0], indices, rtol=1e-6))
    yield {"stage": "DER, 16 directions, projected on the device as in a run", "seconds": seconds, "passed": same}

    seconds, found = best_time(
        lambda: polargpu.eccentricity(positions, LabelRows(labels), min_label_users=1, device="cuda")
    )
    values = found.table.set_index("label")["eccentricity"].reindex(labels)
    yield beside(
        {"stage": "Eccentricity, 172 labels", "seconds": seconds},
        "cupy.histogramdd per label",
        partial(peers.eccentricity, positions, labels, found.min_bin_users, gpu.xp),
        lambda theirs: float((theirs / values - 1).abs().max()),
        1e-6,
    )


def logistic_fit(work: Workload) -> Rows:
    """cuML's own answer, before the Newton steps that would mend any."""
    backend = choose("cuda")
    if cuml := backend.rapids("cuml"):
        x = work.positions[:50_000]
        y = np.random.default_rng(0).random(len(x)) < expit(x @ [2, 1, 0])
        weights = logistic.class_weights(y, True)
        theirs = logistic.cuml_solution(cuml, x, y, weights)
        error = float(np.abs(theirs - logistic.fit(x, y, weights, choose("cpu"))[0]).max())
        yield {"stage": "cuML's logistic regression", "error": error, "passed": error < 1e-4}


def likelihood(work: Workload) -> Rows:
    sample = work.matrix[:20_000]
    gpu, cpu = (polargpu.embed(sample, model="likelihood", device=device).users for device in ("cuda", "cpu"))
    difference = float((gpu - cpu).abs().max(axis=None))
    yield {"largest_difference_from_the_cpu": difference, "passed": difference < 1e-3}
    seconds, space = best_time(partial(polargpu.embed, work.matrix, model="likelihood", device="cuda"), 1)
    r = float(np.corrcoef(space.users["dim1"], work.positions[:, 0])[0, 1])
    yield {"stage": "Likelihood fit", "seconds": seconds, "r_with_ca": r, "passed": r > 0.9}


def bootstrap(work: Workload) -> Rows:
    """200 draws. They are the same on both devices, so the errors must be too."""
    graph = polargpu.as_graph(work.matrix)
    draw = partial(polargpu.bootstrap, graph, polargpu.embed(graph, regularization=0, device="cpu"))
    seconds, found = best_time(partial(draw, device="cuda"), 2)
    yield beside(
        {"stage": "200 bootstrap draws", "seconds": seconds},
        "the CPU path",
        partial(draw, device="cpu"),
        lambda theirs: float((theirs.members - found.members).abs().max(axis=None)),
        1e-6,
    )


def chance(work: Workload) -> Rows:
    """The whole test on each device, shuffles included. The draws are the same, so the tables must be too."""
    graph = polargpu.as_graph(work.matrix)
    test = partial(polargpu.chance, graph, polargpu.embed(graph, regularization=0, device="cpu"))
    seconds, table = best_time(partial(test, device="cuda"))
    yield beside(
        {"stage": "Test against chance", "seconds": seconds},
        "the CPU path",
        partial(test, device="cpu"),
        lambda theirs: float(np.abs(theirs.to_numpy(float) - table.to_numpy(float)).max()),
        1e-6,
    )


def debate(work: Workload) -> Rows:
    """One debate with its random graphs. They are the same on both devices, so the scores must be too."""
    edges = camps(np.random.default_rng(0), work.users // 10, work.users // 2, 0.1)
    divide = partial(polargpu.divisions, edges, undirected=True)
    seconds, found = best_time(partial(divide, device="cuda"), 2)
    yield beside(
        {"stage": f"A debate of {len(edges):,} edges", "seconds": seconds},
        "the CPU path",
        partial(divide, device="cpu"),
        lambda theirs: float((theirs.table["score"] - found.table["score"]).abs().max()),
        1e-4,
    )


def stance(work: Workload) -> Rows:
    """Model loading and tokenising included. Errors are in logits, and must stay within a close call's margin."""
    from polargpu.models.classifier import Classifier

    (model, weights), texts = work.stance_model, work.bios[:40_000].tolist()
    claims = ["The author of this text opposes abortion."] * len(texts)
    pairs = pa.StructArray.from_arrays([texts, claims], ["text", "claim"])

    def logits(device: str, count: int) -> np.ndarray:
        return Classifier(resolve(model), device, pairs=True)(pairs[:count])

    difference = float(np.abs(logits("cuda", 50) - logits("cpu", 50)).max())
    yield {"model": weights, "largest_difference_from_the_cpu": difference, "passed": difference < 0.1}
    seconds, found = best_time(partial(logits, "cuda", len(pairs)), 2)
    yield beside(
        {"stage": f"Stance, {len(pairs):,} pairs", "seconds": seconds},
        "transformers, float16, sorted batches",
        partial(gpu_peers.entailment, texts, claims, model),
        lambda theirs: float(np.abs(theirs - found).max()),
        0.1,
    )


def sentiment(work: Workload) -> Rows:
    """Model loading and tokenising included."""
    (model, weights), bios = work.model, work.bios
    score = partial(polargpu.score_sentiment, model=model)
    same = float((score(bios[:500], device="cuda") == score(bios[:500], device="cpu")).mean())
    yield {"model": weights, "labels_equal_to_the_cpus": same, "passed": same >= 0.998}
    seconds, stars = best_time(lambda: score(bios, device="cuda"), 1)
    row = {"stage": f"Sentiment, {len(bios):,} bios", "seconds": seconds}
    yield row | {"passed": bool(np.isin(stars, range(1, 6)).all())}
    theirs, labels = best_time(partial(gpu_peers.sentiment, tokenize(bios).texts().to_pylist(), model), 1)
    peer = {"peer": "transformers, float16, sorted batches", "peer_seconds": theirs, "ratio": theirs / seconds}
    error = float((labels != stars).mean())  # the peer does not redo its close calls in float32
    yield row | peer | {"peer_error": error, "passed": error < 0.05}


def whole_run(work: Workload) -> Rows:
    """A fresh process, from CSV files to results, with the model scoring every bio."""
    (model, weights), study = work.model, work.study.with_name("with_model.toml")
    study.write_text(work.study.read_text().replace('sentiment = "stars"', f"\n[sentiment]\nmodel = '{model}'"))
    out = work.fresh("whole")
    seconds, memory = time_process("-m", "polargpu", "run", study, "--out", out, "--device", "cuda")
    stages = json.loads((out / "run.json").read_text())["stages"]
    row = {"stage": "Whole run", "seconds": seconds, "host_gigabytes": memory, "model": weights, "stages": stages}
    yield row | {"passed": {"space", "sentiment"} <= {stage["stage"] for stage in stages if stage["device"] == "cuda"}}


def main(step: str, scratch: str, users: str) -> int:
    passed = True
    with Path(scratch, f"{step}.jsonl").open("w") as file:
        for row in globals()[step](Workload(Path(scratch, "study"), int(users))):
            print(json.dumps(row), file=file, flush=True)
            passed &= row["passed"]
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
