"""Timing, and a fingerprint of the code that was timed."""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from polargpu.runtime.threads import cores, thread_map

ROOT = Path(__file__).resolve().parents[1]


def best_time(function: Callable[[], Any], repeats: int = 3, within: float = 60) -> tuple[float, Any]:
    """The shortest of several calls, and the last result. GPU work must end in a copy to the host."""
    times = []
    for _ in range(repeats):
        result = None
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if sum(times) > within:
            break
    return min(times), result


def cost_of(function: Callable[[], Any]) -> dict[str, float]:
    """Of one call. The system's share of the CPU time is mostly that of handing out fresh memory."""
    before, seconds, after = os.times(), best_time(function, 1)[0], os.times()
    shares = {"own_cpu_seconds": after.user - before.user, "system_cpu_seconds": after.system - before.system}
    return {"seconds": seconds, **shares, "gigabytes": peak_gigabytes()}


def read_ahead(paths: list[Path]) -> None:
    """Brings files into the system's cache, so that no reading includes the disk's speed."""
    for path in paths:
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def time_process(*arguments: Any) -> tuple[float, float]:
    """Seconds and peak gigabytes of a fresh Python process, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def peak_gigabytes() -> float:
    """Of this process, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def memory_speed() -> float:
    """Bytes read and written per second when every core copies a large array."""
    pairs = [(np.ones(1 << 25), np.ones(1 << 25)) for _ in range(cores())]
    return 2 * 8 * (1 << 25) * len(pairs) / best_time(lambda: thread_map(lambda pair: np.copyto(*pair), pairs))[0]


def worst_degrees(a: np.ndarray, b: np.ndarray) -> float:
    """The largest angle between matching columns."""
    from polargpu.analysis.alignment import line_angles

    pairs = (np.stack(pair) for pair in zip(np.asarray(a).T, np.asarray(b).T, strict=True))
    return max(float(line_angles(pair / np.linalg.norm(pair, axis=1, keepdims=True))[0, 1]) for pair in pairs)


def code_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted([*ROOT.glob("polargpu/**/*.py"), *ROOT.glob("kernels/*.cu")]):
        digest.update(path.relative_to(ROOT).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def record_parts(description: str, parts: dict[str, Callable[[Path], dict[str, Any]]], data: Path) -> None:
    """The command line of a benchmark whose parts each take the real studies' folder, and give one row."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=data, help="the real studies' folder")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--out", type=Path, required=True, help="a JSON record; other parts stay in it")
    options = parser.parse_args()
    for name in options.parts:
        row = parts[name](options.data) | {"code": code_hash()[:12]}
        print(name, row, flush=True)
        record = json.loads(options.out.read_text()) if options.out.exists() else {}
        options.out.write_text(json.dumps(record | {name: row}, indent=1) + "\n")
