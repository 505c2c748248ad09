"""Draws figures in other processes, since matplotlib keeps one process to one core."""

import os
import signal
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from polargpu.backend import cores

_MOST_WORKERS = 8


class Painter:
    """The workers start, and import matplotlib, while the run is still reading its files."""

    def __init__(self) -> None:
        workers = min(cores(), _MOST_WORKERS)
        # Unlike multiprocessing, loky needs no `if __name__ == "__main__"` in the user's script.
        self._pool = ProcessPoolExecutor(workers, initializer=_warm_up, env={"OPENBLAS_NUM_THREADS": "1"})
        self._pool.submit(int)  # the first task starts all the workers

    def __enter__(self) -> "Painter":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(kill_workers=True)

    def submit(self, draw: str, data: dict[str, Any], stem: Path) -> Any:
        """A future of the figure's small image."""
        return self._pool.submit(paint, draw, data, stem)


def _warm_up() -> None:
    def leave_with(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # The run handles Ctrl-C. If it is killed, nothing else would stop the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with, args=(os.getppid(),), daemon=True).start()
    for module in ("polargpu.report.network_figures", "matplotlib.backends.backend_pdf", "fontTools.subset"):
        import_module(module)


def paint(draw: str, data: dict[str, Any], stem: Path) -> bytes:
    from polargpu.report.canvas import render

    module, function = draw.split(".")
    return render(getattr(import_module(f"polargpu.report.{module}"), function), data, stem)
