"""Finished stages, kept inside the results folder under the content of their inputs and settings."""

import dataclasses
import io
import json
import pickle
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from xxhash import xxh3_128_hexdigest

from polargpu.core.ragged import offsets_of
from polargpu.runtime.threads import in_background, thread_map

# All that an entry may call, beside polargpu's dataclasses. So a folder from someone else cannot run code.
_BUILDERS = {
    "builtins": "bytearray slice",
    "numpy": "dtype ndarray scalar _frombuffer _reconstruct",
    "pandas": "DataFrame Series Index RangeIndex _new_Index BlockManager _unpickle_block ArrowStringArray StringDtype",
    "pyarrow": "_restore_array chunked_array py_buffer type_for_alias",
    "scipy": "csr_array",
}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """pandas would write each Series with a copy of its index, which may hold millions of ids."""
        return (
            (pd.Series, (value.values, value.index, None, value.name)) if type(value) is pd.Series else NotImplemented
        )


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if name in _BUILDERS.get(package, "").split():
            return super().find_class(module, name)
        if package == "polargpu" and dataclasses.is_dataclass(kind := super().find_class(module, name)):
            return kind
        raise pickle.UnpicklingError(f"{module}.{name} is not data")


@contextmanager
def drafted(path: Path, draft: Path) -> Iterator[Path]:
    """What is written to `draft` replaces `path` whole, or not at all."""
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Cache:
    """An entry is a line that lists its parts' sizes and checksums, a pickle, and then the memory of each array.

    A damaged entry counts as absent.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writing: list[Future[None]] = []

    def has(self, stage: str) -> bool:
        return (self.folder / stage).exists()

    def get(self, stage: str, key: str) -> Any:
        with suppress(Exception):  # damaged bytes can fail in any way
            pickled, *arrays = _read_parts(self.folder / stage / f"{key}.entry")
            return _DataUnpickler(io.BytesIO(pickled.data), buffers=arrays).load()
        return None

    def put(self, stage: str, key: str, value: Any) -> None:
        """In place of the stage's earlier entry. It is written in the background, so its arrays must not change."""
        pickled = io.BytesIO()
        arrays: list[pickle.PickleBuffer] = []
        _Pickler(pickled, protocol=5, buffer_callback=arrays.append).dump(value)
        parts = [pickled.getbuffer(), *(array.raw() for array in arrays)]
        self._writing.append(in_background(_write_parts, self.folder / stage / f"{key}.entry", parts))

    def finish(self) -> None:
        """Waits until every entry is written, and raises what went wrong with any."""
        writing = self._writing
        self._writing = []
        wait(writing)
        for entry in writing:
            entry.result()

    def add_portion(self, stage: str, key: str, first: np.ndarray, second: np.ndarray) -> None:
        """Part of a stage that is saved as it goes. Plain arrays outlast a change of version."""
        folder = self.folder / stage
        folder.mkdir(parents=True, exist_ok=True)
        with drafted(folder / f"{key}.npz", folder / "partial") as draft, draft.open("wb") as file:
            np.savez(file, first, second)

    def portions(self, stage: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for path in sorted((self.folder / stage).glob("*.npz")):
            with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                yield arrays["arr_0"], arrays["arr_1"]


def _write_parts(path: Path, parts: list[memoryview]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for earlier in path.parent.iterdir():
        earlier.unlink()
    listing = [(part.nbytes, xxh3_128_hexdigest(part)) for part in parts]
    with drafted(path, path.with_name("partial")) as draft, draft.open("wb") as file:
        file.write(json.dumps(listing).encode() + b"\n")
        file.writelines(parts)


def _read_parts(path: Path) -> list[np.ndarray]:
    with path.open("rb") as file:
        sizes, checksums = zip(*json.loads(file.readline()), strict=True)
        starts = file.tell() + offsets_of(np.array(sizes))

    def read(number: int) -> np.ndarray:
        part = np.fromfile(path, np.uint8, sizes[number], offset=int(starts[number]))
        if xxh3_128_hexdigest(part.data) != checksums[number]:
            raise ValueError("the entry is damaged")
        return part

    return thread_map(read, range(len(sizes)))
