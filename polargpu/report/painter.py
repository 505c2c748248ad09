"""Draws figures in other processes, since matplotlib keeps one process to one core.

They are plain child processes that end when their input does. So they leave quietly with a killed run, one that
crashes costs only its figures, and a user's script needs no `if __name__ == "__main__"`. The pools of the standard
library and of loky each lose some of that.
"""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any

from polargpu.errors import first_line
from polargpu.runtime.threads import cores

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

    def submit(self, draw: str, data: dict[str, Any], stem: Path) -> Future[bytes]:
        """A future of the small image from the function that `draw` names."""
        return self._threads.submit(self._ask, pickle.dumps((draw, data, stem.absolute())))

    def _ask(self, request: bytes) -> bytes:
        worker = self._idle.get()
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
        except (OSError, EOFError):
            raise RuntimeError("its process ended") from None
        finally:
            self._idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve() -> None:
    gc.set_threshold(200_000)  # as in cli.main
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr
    from polargpu.drawing.canvas import render

    for module in ("polargpu.drawing.parties", "matplotlib.backends.backend_pdf", "fontTools.subset"):
        import_module(module)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        draw, data, stem = pickle.load(sys.stdin.buffer)
        answer: bytes | Exception
        try:
            answer = render(resolve_name(draw), data, stem)
        except Exception as error:
            answer = error if isinstance(error, OSError) else RuntimeError(first_line(error))
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
