"""Calls to a Bluesky AppView: at a polite rate, and again after a passing fault."""

import threading
import time
from contextlib import suppress
from typing import Any

import httpx
import tenacity

from polargpu import __version__
from polargpu.errors import InputError, first_line

PUBLIC_SERVICE = "https://public.api.bsky.app"
RATE = 8.0  # calls a second; the only published limit is ten
TIMEOUT_SECONDS = 20.0
FIRST_WAIT_SECONDS = 0.5
_ATTEMPTS = 8
_RATE_LIMITS = 30  # in a row, for one call
_LONGEST_PAUSE = 3600
_USUAL_PAUSE = 10


class RefusedError(Exception):
    """The service will not give this, as for an unknown or suspended account."""


class UnavailableError(OSError):
    """The service did not answer properly, even after several tries."""


class StoppedError(Exception):
    """The collection is being interrupted."""


class Service:
    """Threads share it, and with it the rate and any pause that the service asks for."""

    def __init__(self, address: str, rate: float) -> None:
        if not address.startswith(("https://", "http://")):
            raise InputError(f"service must be an address such as {PUBLIC_SERVICE}, not {address!r}.")
        if not rate > 0:
            raise InputError(f"rate must be above 0, not {rate}.")
        self.address = address.rstrip("/").removesuffix("/xrpc")
        self.rate = rate
        self.calls = 0
        self.stop = threading.Event()
        headers = {"User-Agent": f"polargpu/{__version__} (research on political polarization)"}
        self.client = httpx.Client(base_url=f"{self.address}/xrpc/", headers=headers, timeout=TIMEOUT_SECONDS)
        self._lock = threading.Lock()
        self._next_turn = 0.0

    def get(self, method: str, key: str, **parameters: Any) -> dict[str, Any]:
        """A reply that has `key`."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((httpx.HTTPError, ValueError)),
            wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS, max=30),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._once, method, key, {name: value for name, value in parameters.items() if value})
        except (httpx.HTTPError, ValueError) as error:
            raise UnavailableError(f"{self.address} did not answer {method}: {first_line(error)}") from None

    def _once(self, method: str, key: str, parameters: dict[str, Any]) -> dict[str, Any]:
        for _ in range(_RATE_LIMITS):
            self._wait_for_turn()
            response = self.client.get(method, params=parameters)
            if (
                response.status_code == httpx.codes.TOO_MANY_REQUESTS
                or response.headers.get("RateLimit-Remaining") == "0"
            ):
                with self._lock:
                    self._next_turn = max(self._next_turn, time.monotonic() + _pause(response.headers))
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                break
        if response.status_code == httpx.codes.BAD_REQUEST:
            reply = response.json()
            raise RefusedError(str(reply.get("message") or reply.get("error"))[:200])
        reply = response.raise_for_status().json()
        if not (isinstance(reply, dict) and key in reply):
            raise ValueError(f"its reply has no {key}")
        return reply

    def _wait_for_turn(self) -> None:
        """Looks again after each wait, since another thread may have been told to pause meanwhile."""
        while True:
            with self._lock:
                wait = self._next_turn - time.monotonic()
                if wait <= 0 and not self.stop.is_set():
                    self._next_turn = time.monotonic() + 1 / self.rate
                    self.calls += 1
                    return
            self._sleep(wait)

    def _sleep(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise StoppedError


def _pause(headers: httpx.Headers) -> float:
    """Seconds. Bluesky gives the time of the reset, and proxies the wait."""
    waits = []
    with suppress(KeyError, ValueError):
        reset = float(headers["RateLimit-Reset"])
        waits.append(reset - time.time() if reset > 1e9 else reset)
    with suppress(KeyError, ValueError):
        waits.append(float(headers["Retry-After"]))
    return min(max(1.0, *waits), _LONGEST_PAUSE) if waits else _USUAL_PAUSE
