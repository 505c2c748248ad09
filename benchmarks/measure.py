"""Timing, and a fingerprint of the code that was timed."""

import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def best_time(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The shortest of several calls, and the last result. GPU work must end in a copy to the host."""
    times = []
    for _ in range(repeats):
        result = None
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_process(*arguments: Any) -> tuple[float, float]:
    """Seconds and peak gigabytes of a fresh Python process, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def code_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted([*ROOT.glob("polargpu/**/*.py"), *ROOT.glob("kernels/*.cu")]):
        digest.update(path.relative_to(ROOT).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()
