"""What the sentences share."""

from collections.abc import Iterable


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
