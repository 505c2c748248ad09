"""Finished stages, kept inside the results folder under the content of their inputs and settings.

An entry is a zip of plain arrays and JSON, so it holds no code, and its checksums show any damage.
"""

import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)


@cache
def code_fingerprint() -> str:
    """Of polargpu's own source, so that other code never meets this code's entries."""
    digest, root = hashlib.sha256(), Path(__file__).parent
    for path in sorted([*root.rglob("*.py"), *root.glob("data/*")]):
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


class Cache:
    """`kinds` are the dataclasses that entries may hold."""

    def __init__(self, folder: Path, kinds: tuple[type, ...] = ()) -> None:
        self.folder, self._kinds = folder, {kind.__name__: kind for kind in kinds}

    def has(self, stage: str) -> bool:
        return any((self.folder / stage).glob("*.npz"))

    def get(self, stage: str, key: str) -> Any:
        """None if the entry is absent or damaged."""
        try:
            with (self.folder / stage / f"{key}.npz").open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                stored_key, tree = json.loads(arrays["tree"].tobytes())
                return self._rebuild(tree, arrays) if stored_key == key else None
        except _DAMAGE:
            return None

    def entries(self, stage: str) -> Iterator[Any]:
        found = (self.get(stage, path.stem) for path in sorted((self.folder / stage).glob("*.npz")))
        return (entry for entry in found if entry is not None)

    def put(self, stage: str, key: str, value: Any, *, alone: bool = True) -> None:
        """`alone` removes the stage's other entries."""
        folder = self.folder / stage
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir() if alone else ():
            path.unlink()
        arrays: list[np.ndarray] = []
        tree = json.dumps([key, _flatten(value, arrays)]).encode()
        partial = folder / "partial"
        try:
            with partial.open("wb") as file:
                np.savez(file, *arrays, tree=np.frombuffer(tree, np.uint8))
            partial.replace(folder / f"{key}.npz")
        finally:
            partial.unlink(missing_ok=True)

    def _rebuild(self, tree: list[Any], arrays: Any) -> Any:
        kind, *parts = tree
        if kind == "plain":
            return parts[0]
        if kind == "array":
            return arrays[f"arr_{parts[0]}"]
        values = [self._rebuild(part, arrays) for part in parts]
        if kind == "frame":
            return pa.ipc.open_stream(values[0]).read_all().to_pandas()
        makers: dict[str, Any] = {
            "list": lambda *items: list(items),
            "tuple": lambda *items: items,
            "dict": lambda keys, items: dict(zip(keys, items, strict=True)),
            "series": lambda name, frame: frame.iloc[:, 0].rename(name),
            "index": pd.Index,
            "matrix": lambda shape, *vectors: sparse.csr_array(vectors, shape),
        }
        return (makers | self._kinds)[kind](*values)


def _flatten(value: Any, arrays: list[np.ndarray]) -> list[Any]:
    """A JSON tree of [kind, parts...], with its arrays appended to `arrays`."""

    def node(kind: str, *parts: Any) -> list[Any]:
        return [kind, *(_flatten(part, arrays) for part in parts)]

    match value:
        case np.ndarray():
            arrays.append(value)
            return ["array", len(arrays) - 1]
        case pd.DataFrame():
            table, sink = pa.Table.from_pandas(value, preserve_index=True), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            return node("frame", np.frombuffer(sink.getvalue(), np.uint8))
        case pd.Series():
            return node("series", value.name, value.to_frame("values"))
        case pd.Index():
            return node("index", value.to_series(pd.RangeIndex(len(value))))
        case sparse.csr_array():
            return node("matrix", value.shape, value.data, value.indices, value.indptr)
        case list() | tuple():
            return node(type(value).__name__, *value)
        case dict():
            return node("dict", list(value), list(value.values()))
    if dataclasses.is_dataclass(value):
        return node(type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value)))
    return ["plain", value.item() if isinstance(value, np.generic) else value]
