"""Whether a GPU gives the CPU's answers. It is checked once for each code, driver and card."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from polargpu.runtime.fingerprints import code_fingerprint, key_of

_MOST_SECONDS = 600


def self_check_problem() -> str | None:
    """What differs, or None. A pass is noted beside CuPy's compiled kernels; a failure is tried again next time."""
    import cupy

    runtime = cupy.cuda.runtime
    card = runtime.getDeviceProperties(runtime.getDevice())
    versions = cupy.__version__, runtime.driverGetVersion(), runtime.runtimeGetVersion()
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    passed = folder / f"polargpu-{key_of(code_fingerprint(), versions, card['name'], card.get('uuid'))}.passed"
    if passed.exists():
        return None
    if problem := run_self_check():
        return f"the GPU failed the self-check ({problem})"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return None


def run_self_check() -> str | None:
    """In a process of its own, since one bad kernel spoils CUDA for the rest of a process."""
    command = [sys.executable, "-P", "-m", "polargpu.analysis.self_check"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        return "it did not finish"
    return (run.stderr.strip().splitlines() or ["it crashed"])[-1] if run.returncode else None
