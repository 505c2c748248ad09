"""Sizes past which input is refused. Each lies far above real use."""

from polargpu.errors import InputError

LIMITS = {
    "edges": 10_000_000_000,
    "rows": 1_000_000_000,
    "users": 1_000_000_000,
    "members": 1_000_000,
    "characters in one text": 100_000,
}
MAX_DIMENSIONS = 100


def require_at_most(what: str, count: int, where: object, mend: str = "Split or sample the data") -> None:
    if count > LIMITS[what]:
        raise InputError(f"{where}: {count:,} {what}, where the limit is {LIMITS[what]:,}. {mend}.")
