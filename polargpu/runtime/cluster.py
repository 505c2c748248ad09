"""A Dask cluster that runs the same per-block functions as a local run."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from queue import Empty, SimpleQueue
from typing import Any

import polargpu
from polargpu.errors import DeviceError, first_line, require_choice
from polargpu.runtime.device import DEVICES, Backend, choose, choose_for_torch
from polargpu.runtime.fingerprints import code_fingerprint

CONNECT_SECONDS = 5
SILENT_SECONDS = 15  # a scheduler that is connected but does not answer
WORKERLESS_SECONDS = 120
_TLS_SETTINGS = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE and DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT (docs/scaling.md)"


@contextmanager
def connect(scheduler: str | None, device: str) -> Iterator[Backend]:
    """The backend for this machine, with the cluster if there is one. `device` is then the workers'."""
    if scheduler is None:
        yield choose(device)
        return
    require_choice("device", device, DEVICES)
    try:
        import dask
        import distributed
    except ImportError:
        raise DeviceError("--scheduler needs Dask: pip install '.[cluster]'") from None
    log = logging.getLogger("distributed.client")
    level = log.level
    log.setLevel(logging.CRITICAL + 1)  # its tracebacks would bury our one message
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            client = _client(distributed, scheduler)
            try:
                yield replace(choose("cpu"), cluster=Cluster(client, scheduler, device))
            finally:
                with suppress(OSError):
                    client.close(timeout=2)
    finally:
        log.setLevel(level)


def _client(distributed: Any, scheduler: str) -> Any:
    """Certificates come from Dask's own settings, as they do for the scheduler and the workers."""
    try:
        settings = distributed.Security().get_connection_args("client")
    except (OSError, ValueError) as error:
        raise DeviceError(f"Dask's TLS settings do not load: {first_line(error)}. Check {_TLS_SETTINGS}.") from None
    scheme, _ = distributed.comm.parse_address(scheduler)
    # Dask would refuse these two as well, but leave a half-made client that hangs and prints a traceback at exit.
    if scheme == "tls" and not settings["ssl_context"]:
        raise DeviceError(f"The scheduler at {scheduler} needs a certificate. Set {_TLS_SETTINGS}.")
    if scheme == "tcp" and settings["require_encryption"]:
        raise DeviceError(f"Dask's settings require encryption. Give an address with tls://, not {scheduler}.")
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        also = "that all machines have the same certificate" if scheme == "tls" else "whether it needs tls://"
        raise DeviceError(
            f"The scheduler at {scheduler} cannot be reached: {first_line(error)}. Check the address, and {also}."
        ) from None


def release() -> str:
    return f"{polargpu.__version__} (code {code_fingerprint()[:8]})"


def _call(expected: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function after checking the version again, since a worker may join at any time."""
    if release() != expected:
        raise DeviceError(f"A worker has polargpu {release()}, and this machine {expected}. Install the same on all.")
    return function(*arguments)


def _same(value: Any) -> Any:
    return value


class Cluster:
    def __init__(self, client: Any, address: str, device: str) -> None:
        self._client = client
        self.address = address
        self.device = device
        self._last_worker = time.monotonic()
        while not (threads := self._threads()):
            time.sleep(0.2)
        self.threads = threads

        def probe() -> tuple[str, str]:
            """Nested, so that it travels as code and runs where polargpu is another version, or absent."""
            try:
                from polargpu.runtime.cluster import release
                from polargpu.runtime.device import choose_best
            except ImportError:
                return "of another version, or none", ""
            return release(), choose_best(device).name

        answers = self._ask(probe)
        for worker, (theirs, _) in answers.items():
            if theirs != release():
                raise DeviceError(
                    f"The worker at {worker} has polargpu {theirs}, and this machine {release()}. "
                    "Install the same on all."
                )
        self.devices = sorted(name for _, name in answers.values())

    @cached_property
    def torch_device(self) -> str:
        """cuda if every worker's torch has a GPU."""
        found = self._ask(partial(choose_for_torch, self.device))
        return "cuda" if all(name == "cuda" for name, _ in found.values()) else "cpu"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.client import CancelledError, ClosedClientError

        try:
            yield
        except KilledWorker:
            raise DeviceError("One task killed several workers in turn. Give the workers more memory.") from None
        except (OSError, CancelledError, ClosedClientError):
            raise DeviceError(
                f"The scheduler at {self.address} was lost. Finished work is kept: start it and run the same command."
            ) from None

    def _ask(self, function: Callable[[], Any]) -> dict[str, Any]:
        with self._explained():
            return self._client.run(function)

    def _threads(self) -> int:
        """The number of threads of all workers. Raises if the scheduler is gone, or has long had no worker."""
        with self._explained():
            if self._client.status != "running":
                raise OSError
            threads = sum(self._client.sync(self._client.scheduler.ncores, callback_timeout=SILENT_SECONDS).values())
        if threads:
            self._last_worker = time.monotonic()
        elif time.monotonic() - self._last_worker > WORKERLESS_SECONDS:
            raise DeviceError(f"The scheduler at {self.address} has no worker. Start some with `dask worker`.")
        return threads

    def hold(self, value: Any) -> Any:
        """A handle to data that stays on a worker. Unlike scattered data, it outlives that worker."""
        with self._explained():
            return self._client.submit(_same, value, pure=False)

    def each(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Each call's number and result, as they finish."""
        finished: SimpleQueue[Any] = SimpleQueue()
        numbers = {}
        self._last_worker = time.monotonic()
        with self._explained():
            for number, arguments in enumerate(calls):
                future = self._client.submit(_call, release(), function, *arguments, pure=False, priority=-number)
                numbers[future] = number
                future.add_done_callback(finished.put)
            while numbers:
                try:
                    future = finished.get(timeout=1)
                except Empty:
                    self._threads()
                else:
                    yield numbers.pop(future), self._result(future)

    def _result(self, future: Any) -> Any:
        while True:  # a worker may die with the result, which is then made again
            with suppress(TimeoutError):
                return future.result(timeout=5)
            self._threads()

    def map(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results in order, so that their sum does not depend on which worker was quicker."""
        waiting = {}
        due = 0
        for number, result in self.each(function, calls):
            waiting[number] = result
            while due in waiting:
                yield waiting.pop(due)
                due += 1
