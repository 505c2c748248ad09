"""Work on this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores this process may use, which under a job scheduler is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> Any:
    """A context for work that has its own threads, which idle BLAS threads would spin against."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_background(function: Callable[..., R], *arguments: Any) -> Future[R]:
    """Starts the call on a thread of its own."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order, using every core."""
    items = list(items)
    return list(map(function, items) if len(items) < 2 else thread_stream(function, items))


def thread_stream(function: Callable[[T], R], items: Iterable[T], threads: int = 0) -> Iterator[R]:
    """As `thread_map`, but holds only a few items at a time, and works while the next are produced."""
    pending: deque[Future[R]] = deque()
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) > 2 * threads or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
