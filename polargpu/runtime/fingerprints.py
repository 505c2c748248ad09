"""Digests that tell whether code, files or settings are the same."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np


@cache
def code_fingerprint() -> str:
    """Of polargpu's own source, so that other code never meets this code's entries."""
    digest = hashlib.sha256()
    root = Path(__file__).parents[1]
    for path in sorted([*root.rglob("*.py"), *root.glob("data/*"), *root.glob("_cuda/*.cu")]):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def key_of(*parts: Any) -> str:
    """A digest of settings, arrays and other keys."""

    def plain(value: Any) -> str:
        return hashlib.sha256(value.tobytes()).hexdigest() if isinstance(value, np.ndarray) else str(value)

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:32]
