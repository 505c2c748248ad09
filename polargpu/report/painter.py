"""Draws figures in other processes, since matplotlib keeps one process to one core.

They are plain child processes that end when their input does. So they leave with a killed run, and a
user's script needs no `if __name__ == "__main__"`.
"""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from polargpu.backend import cores
from polargpu.errors import first_line

_MOST_WORKERS = 8


class Painter:
    """The workers start, and import matplotlib, while the run is still reading its files."""

    def __init__(self) -> None:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [sys.executable, "-P", "-m", __name__]
        self._workers = [
            subprocess.Popen(command, env=environment, **pipes) for _ in range(min(cores(), _MOST_WORKERS))
        ]
        self._threads = ThreadPoolExecutor(len(self._workers))
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def __enter__(self) -> "Painter":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(OSError), worker:
                pass

    def submit(self, draw: str, data: dict[str, Any], stem: Path) -> Future[bytes | Exception]:
        """A future of the figure's small image, or of what went wrong."""
        return self._threads.submit(self._ask, pickle.dumps((draw, data, stem.absolute())))

    def _ask(self, request: bytes) -> bytes | Exception:
        worker = self._idle.get()
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except (OSError, EOFError):
            return RuntimeError("its process ended")
        finally:
            self._idle.put(worker)


def _serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    from polargpu.report.canvas import render

    for module in ("polargpu.report.network_figures", "matplotlib.backends.backend_pdf", "fontTools.subset"):
        import_module(module)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        draw, data, stem = pickle.load(sys.stdin.buffer)
        module, function = draw.split(".")
        answer: bytes | Exception
        try:
            answer = render(getattr(import_module(f"polargpu.report.{module}"), function), data, stem)
        except Exception as error:
            answer = error if isinstance(error, OSError) else RuntimeError(first_line(error))
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
