"""Times each stage beside its peers on the CPU: python -m benchmarks.run

Every side runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.cases import CASES, Case
from benchmarks.measure import ROOT, best_time, code_hash, cost_of, memory_speed, peak_gigabytes, read_ahead
from benchmarks.workload import Workload
from polargpu.runtime.threads import cores
from polargpu.synthetic import PAPER_USERS

SIZES = {"small": 20_000, "paper": PAPER_USERS, "tenfold": 10 * PAPER_USERS}
OURS, ONCE = "polargpu", "once"


def workload(case: Case, size: str, data: Path) -> Workload:
    shape = ({"users": SIZES[size]} if case.scales else {}) | case.shape
    return Workload(data / "-".join(f"{name}{value}" for name, value in shape.items()), **shape)


def time_side(name: str, size: str, side: str, data: Path) -> None:
    """In the child process. With side "prepare", only loads the inputs, which generates and saves them."""
    case = CASES[name]
    work = workload(case, size, data)
    files = [work.folder / name for name in case.files]
    if side == "prepare":
        for prepare in (case.ours, *case.peers.values()):
            prepare(work)
        print(json.dumps({"bytes": case.traffic(work) if case.traffic else sum(f.stat().st_size for f in files)}))
        return
    if side == ONCE:
        case.ours(workload(case, "small", data))()  # so that imports do not count as a cost of size
    call = case.peers.get(side, case.ours)(work)
    read_ahead(files)
    if side == ONCE:
        print(json.dumps(cost_of(call)))
        return
    seconds, answer = best_time(call, case.repeats, within=10 if case.scales else 120)
    memory = peak_gigabytes()
    if case.difference:
        np.save(data / "answer.npy", answer)
    print(json.dumps({"seconds": seconds, "gigabytes": memory}))


def in_child(name: str, size: str, data: Path, side: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.run", "--data", str(data), "--child", name, size, side]
    run = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    return {"failed": run.returncode} if run.returncode else json.loads(run.stdout.splitlines()[-1])


def measure_growth(name: str, data: Path, rounds: int) -> dict[str, Any]:
    """Single calls at the two sizes take turns, since a shared machine's speed drifts. Their medians count."""
    row = {"title": CASES[name].title, "size": "tenfold", "peers": {}}
    for size in SIZES:
        row |= in_child(name, size, data, "prepare")
    readings: dict[str, list[dict[str, Any]]] = {"paper": [], "tenfold": []}
    for size in ["paper", "tenfold"] * rounds + ["paper"]:
        readings[size].append(in_child(name, size, data, ONCE))
        if "failed" in readings[size][-1]:
            return row | readings[size][-1]
    usual, large = (
        {cost: median(reading[cost] for reading in found) for cost in found[0]} for found in readings.values()
    )
    growth = {cost: large[cost] / usual[cost] for cost in ("seconds", "own_cpu_seconds", "gigabytes")}
    return row | large | {"growth": growth, "readings": readings}


def measure(name: str, size: str, data: Path, with_peers: bool) -> dict[str, Any]:
    case, child = CASES[name], partial(in_child, name, size, data)
    row = {"title": case.title, "size": size if case.scales else "fixed"} | child("prepare") | child(OURS)
    row["peers"] = {}
    if with_peers and "failed" not in row:
        ours = np.load(data / "answer.npy") if case.difference else None
        for peer in case.peers:
            row["peers"][peer] = theirs = child(peer)
            if "failed" not in theirs:
                theirs["ratio"] = theirs["seconds"] / row["seconds"]
                if case.difference:
                    theirs["difference"] = case.difference(np.load(data / "answer.npy"), ours)
    return row


def markdown(row: dict[str, Any], bandwidth: float) -> str:
    def cost(side: dict[str, Any]) -> str:
        return "failed" if "failed" in side else f"{side['seconds']:.3g} s, {side['gigabytes']:.1f} GB"

    floor = f"{row['seconds'] * bandwidth / row['bytes']:.0f}x" if row.get("bytes") and "seconds" in row else ""
    lines = []
    for peer, theirs in row["peers"].items() or [("", {})]:
        ratio = f"{theirs['ratio']:.1f}x" if "ratio" in theirs else ""
        if "growth" in row:
            ratio = "{seconds:.1f}x the time, {gigabytes:.1f}x the memory".format(**row["growth"])
        difference = f"{theirs['difference']:.0e}" if "difference" in theirs else ""
        cells = [row["title"], row["size"], cost(row), peer and f"{peer}: {cost(theirs)}", ratio, difference, floor]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--rounds", type=int, default=3, help="readings at ten times the paper's size")
    parser.add_argument("--data", type=Path, help="a folder that keeps the generated studies, about 30 GB")
    parser.add_argument("--out", type=Path, help="a JSON record; rows of other cases in it are kept")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        time_side(*options.child, options.data)
        return 0

    record = json.loads(options.out.read_text()) if options.out and options.out.exists() else {"rows": {}}
    record |= {"machine": platform.machine(), "cores": cores(), "bytes_per_second": memory_speed()}
    print("| Stage | Size | polargpu | Peer | Ratio | Difference | Over memory time |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        data = (options.data or Path(scratch)).resolve()
        for name in options.cases:
            for size in options.sizes if CASES[name].scales else ["paper"]:
                # At ten times the size the question is growth, and some peers would not fit in memory.
                if size == "tenfold":
                    row = measure_growth(name, data, options.rounds)
                else:
                    row = measure(name, size, data, not options.no_peers)
                record["rows"][f"{name}, {row['size']}"] = row | {
                    "code": code_hash()[:12],
                    "date": f"{datetime.now(UTC):%F}",
                }
                print(markdown(row, record["bytes_per_second"]), flush=True)
                if options.out:
                    options.out.write_text(json.dumps(record, indent=1) + "\n")
    return int(any("failed" in row for row in record["rows"].values()))


if __name__ == "__main__":
    sys.exit(main())
