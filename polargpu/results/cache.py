"""Finished stages, kept inside the results folder under the content of their inputs and settings."""

import dataclasses
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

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
    """Entries are zip files, whose checksums show any damage. A damaged entry counts as absent."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, stage: str) -> bool:
        return (self.folder / stage).exists()

    def get(self, stage: str, key: str) -> Any:
        path = self.folder / stage / f"{key}.zip"
        # Damaged bytes can fail in any way.
        with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open(key) as entry:
            value = _DataUnpickler(entry).load()
            entry.read()  # the checksum is checked at the end
            return value
        return None

    def put(self, stage: str, key: str, value: Any) -> None:
        """In place of the stage's earlier entry."""
        folder = self.folder / stage
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            path.unlink()
        with (
            drafted(folder / f"{key}.zip", folder / "partial") as draft,
            zipfile.ZipFile(draft, "w") as archive,
            archive.open(key, "w", force_zip64=True) as entry,
        ):
            _Pickler(entry, protocol=5).dump(value)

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
