"""A file that a user asked for, which replaces nothing and is left whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from polargpu.errors import InputError


@contextmanager
def new_file(path: str | Path, *, private: bool = False) -> Iterator[BinaryIO]:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600 if private else 0o666)

    try:
        file = open(path, "xb", opener=opener)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path} was not written: {error.strerror}. Choose another --out.") from None
    try:
        with file:
            yield file
    except BaseException:
        Path(path).unlink()
        raise
