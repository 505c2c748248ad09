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
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any, TypeVar

from polargpu.errors import first_line
from polargpu.runtime.threads import cores

T = TypeVar("T")
Files = dict[str, bytes]  # by suffix
Painting = tuple[Files, bool]  # what drawing.render.render returns
_MOST_WORKERS = 8
_FIGURES_IN_A_START = 6  # about as many are drawn in the time that a worker takes to start


class Painter:
    """Starts with one worker, which imports matplotlib while the run is still reading its files."""

    def __init__(self) -> None:
        self._most = min(cores(), _MOST_WORKERS)
        self._workers: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._threads = ThreadPoolExecutor(self._most)
        self._asked: list[Future[Any]] = []
        self._hire(1)

    def hire_all(self) -> None:
        self._hire(self._most)

    def submit(self, draw: str, data: dict[str, Any], then: Callable[[Painting], T]) -> Future[T]:
        """Calls the function that `draw` names on `data`, and gives the files to `then`."""
        request = pickle.dumps((draw, data))
        future = self._threads.submit(lambda: then(self._ask(request)))
        self._asked.append(future)
        self._hire(1 + sum(not asked.done() for asked in self._asked) // _FIGURES_IN_A_START)
        return future

    def close(self) -> None:
        """No `then` is running once this returns."""
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(OSError), worker:
                pass

    def _hire(self, count: int) -> None:
        while len(self._workers) < min(count, self._most):
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            worker = subprocess.Popen([sys.executable, "-P", "-m", __name__], env=environment, **pipes)
            self._workers.append(worker)
            self._idle.put(worker)

    def _ask(self, request: bytes) -> Painting:
        worker = self._idle.get()
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            answer = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise RuntimeError("its process ended") from None
        finally:
            self._idle.put(worker)
        if isinstance(answer, Exception):
            raise answer
        return answer


_started: ContextVar[Painter | None] = ContextVar("painter", default=None)


@contextmanager
def painting() -> Iterator[Painter]:
    """Inside another such block it is that block's painter, so that a caller can give it a head start.

    It serves one run: the inner block closes it, as its figures must stop before the draft is cleared.
    """
    started = _started.get() or Painter()
    token = _started.set(started)
    try:
        yield started
    finally:
        _started.reset(token)
        started.close()


def _serve() -> None:
    gc.set_threshold(200_000)  # as in cli.main
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr
    from polargpu.drawing.fonts import bundled_fonts
    from polargpu.drawing.render import render

    bundled_fonts()  # made while there is nothing to draw yet
    gc.freeze()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        draw, data = pickle.load(sys.stdin.buffer)
        answer: Painting | Exception
        try:
            answer = render(resolve_name(draw), data)
        except Exception as error:
            answer = RuntimeError(first_line(error))
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
