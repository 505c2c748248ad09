"""Plain Python loops, compiled by Numba. They let other threads run, and check no index."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compiles on first use, and keeps the result beside the source or else in the user's cache folder."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # neither can be written, so each process compiles for itself
        return numba.njit(function, **options)


def vectorized(function: Callable[..., Any]) -> Any:
    """As `compiled`, but sums may be taken in any order, so that several terms go at once."""
    return compiled(function, fastmath={"reassoc", "contract", "nsz", "arcp", "nnan"})
