"""Draws figures in other processes, since matplotlib keeps one process to one core."""

import os
import signal
import threading
import time
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from loky import ProcessPoolExecutor

from polargpu.runtime.threads import cores

_MOST_WORKERS = 8


class Painter:
    """The workers start, and import matplotlib, while the run is still reading its files.

    Unlike the standard library's, loky's workers do not run the user's script again.
    """

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(
            min(cores(), _MOST_WORKERS), initializer=_start, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        )
        self._pool.submit(int)  # the first task starts them all

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(kill_workers=True)

    def submit(self, draw: str, data: dict[str, Any], stem: Path) -> Future[bytes]:
        """A future of the small image from the function that `draw` names."""
        return self._pool.submit(_paint, draw, data, stem.absolute())


def _start(parent: int) -> None:
    def leave_with_a_killed_run() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_a_killed_run, daemon=True).start()
    for module in ("polargpu.drawing.parties", "matplotlib.backends.backend_pdf", "fontTools.subset"):
        import_module(module)


def _paint(draw: str, data: dict[str, Any], stem: Path) -> bytes:
    from polargpu.drawing.canvas import render

    return render(resolve_name(draw), data, stem)
