"""Finished stages, kept inside the results folder under the content of their inputs and settings.

An entry is a zip of plain arrays and JSON, so it holds no code, and its checksums show any damage.
"""

import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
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
    for path in sorted([*root.rglob("*.py"), *root.glob("data/*"), *root.glob("_cuda/*.cu")]):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def drafted(path: Path, draft: Path) -> Iterator[Path]:
    """What is written to `draft` replaces `path` whole, or not at all."""
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
                return self._rebuild(tree, arrays, {}) if stored_key == key else None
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
        tree = json.dumps([key, _flatten(value, arrays, {})]).encode()
        with drafted(folder / f"{key}.npz", folder / "partial") as draft, draft.open("wb") as file:
            np.savez(file, *arrays, allow_pickle=False, tree=np.frombuffer(tree, np.uint8))

    def _rebuild(self, tree: list[Any], arrays: Any, indexes: dict[str, pd.Index]) -> Any:
        kind, *parts = tree
        if kind == "plain":
            return parts[0]
        if kind == "array":
            return arrays[f"arr_{parts[0]}"]
        if kind == "index" and repr(tree) in indexes:
            return indexes[repr(tree)]
        value = (_MAKERS | self._kinds)[kind](*(self._rebuild(part, arrays, indexes) for part in parts))
        return indexes.setdefault(repr(tree), value) if kind == "index" else value


def _text(length: int, offset: int, *buffers: np.ndarray | None) -> Any:
    parts = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pd.array(pa.Array.from_buffers(pa.large_string(), length, parts, offset=offset), dtype="str")


_MAKERS: dict[str, Any] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda keys, items: dict(zip(keys, items, strict=True)),
    "text": _text,
    "index": lambda values, name: pd.Index(values, name=name, copy=False),
    "series": lambda values, index, name: pd.Series(values, index, name=name, copy=False),
    "frame": lambda data, index, columns: pd.DataFrame(data, index, columns, copy=False),
    "matrix": lambda shape, *vectors: sparse.csr_array(vectors, shape),
}


def _flatten(value: Any, arrays: list[np.ndarray], indexes: dict[int, tuple[Any, list[Any]]]) -> list[Any]:
    """A JSON tree of [kind, parts...]. Its arrays are appended to `arrays`, uncopied, and a shared index once."""

    def node(kind: str, *parts: Any) -> list[Any]:
        return [kind, *(_flatten(part, arrays, indexes) for part in parts)]

    def cells(column: pd.Series | pd.Index) -> Any:
        return column.array if column.dtype == "str" else column.to_numpy()

    match value:
        case np.ndarray():
            arrays.append(value)
            return ["array", len(arrays) - 1]
        case pd.arrays.ArrowStringArray():
            text = pa.table({"text": pa.array(value, pa.large_string())})["text"]
            text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
            return node(
                "text",
                len(text),
                text.offset,
                *(None if part is None else np.frombuffer(part, np.uint8) for part in text.buffers()),
            )
        case pd.DataFrame():
            one_block = value.shape[1] and (value.dtypes == np.float64).all()
            data = value.to_numpy() if one_block else {name: cells(column) for name, column in value.items()}
            return node("frame", data, value.index, list(value.columns))
        case pd.Series():
            return node("series", cells(value), value.index, value.name)
        case pd.Index():
            same = next(
                (tree for index, tree in indexes.values() if index.is_(value) and index.name == value.name), None
            )
            return same or indexes.setdefault(id(value), (value, node("index", cells(value), value.name)))[1]
        case sparse.csr_array():
            return node("matrix", value.shape, value.data, value.indices, value.indptr)
        case list() | tuple():
            return node(type(value).__name__, *value)
        case dict():
            return node("dict", list(value), list(value.values()))
    if dataclasses.is_dataclass(value):
        return node(type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value)))
    return ["plain", value.item() if isinstance(value, np.generic) else value]
