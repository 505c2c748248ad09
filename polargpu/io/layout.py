"""Which columns are wanted from a file, and where that file keeps them."""

import lzma
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pyarrow as pa

from polargpu.errors import InputError
from polargpu.io.exports.columns import KNOWN

SCALE = "survey_"  # starts the role of each of a survey's columns, and its name in the results
COLUMN = "column."  # starts the role of a column of [users] that an issue or a subgroup names
FACT = "fact."  # starts the role of a column in which an export states something about a post
WHERE = "where."  # starts the role of a column that only chooses rows
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_ID_ROLES = ("id", "source", "target", "author")


@dataclass(frozen=True)
class Wanted:
    """One table of a study: its files, and the column name for each role."""

    name: str
    paths: tuple[Path, ...]
    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    decimal: str | None = None
    per_member: bool = False  # each file lists the followers of the member that it is named after
    filters: Mapping[str, Any] = field(default_factory=dict)  # by role, the value or values of the rows to keep


@dataclass(frozen=True)
class Layout:
    path: Path
    kind: str  # the module of `formats` that reads it
    header: list[str]
    columns: dict[str, int]  # by role
    delimiter: str | None = None
    skipped_lines: int = 0  # before the first row of data
    empty: bool = False
    escaped: bool = False  # a quote inside a text follows a backslash
    undirected: bool = False  # the file says so

    def has_heading(self, name: str) -> bool:
        return _fold(name) in map(_fold, self.header)

    @property
    def names(self) -> dict[str, str]:
        return {role: self.header[index] for role, index in self.columns.items()}


def plain_name(path: Path) -> Path:
    """The file's name without the ending that its compression adds."""
    return Path(path.stem if path.suffix.lower() in _COMPRESSED else path.name)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file's bytes, decompressed."""
    if path.suffix.lower() != ".zip":
        with lzma.open(path) if path.suffix.lower() == ".xz" else pa.input_stream(path) as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name them in path.")
        with archive.open(names[0]) as stream:
            yield stream


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def find_columns(wanted: Wanted, path: Path, header: list[str]) -> dict[str, int]:
    """Each role's place in the header, whatever its case and spacing, or under a known export's name."""
    if wanted.name == "users" and wanted.required.get("id") == "id" and "follower_id" in header:
        # minet puts the followed account's columns first, under the same names as the follower's.
        first = header.index("follower_id")
        header = [""] * first + ["id", *header[first + 1 :]]
    folded = list(map(_fold, header))
    others: dict[str, str] = {}
    for table, signature, names in reversed(KNOWN):
        if table == wanted.name and set(map(_fold, signature.split())) <= set(folded):
            others |= names
    found = {}
    for role, name in {**wanted.required, **wanted.optional}.items():
        matches = [i for i, cell in enumerate(header) if cell == name]
        for spelling in (name, others.get(name, name)):
            matches = matches or [i for i, cell in enumerate(folded) if cell == _fold(spelling)]
        if len(matches) > 1 and not role.startswith(FACT):
            raise InputError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
        if matches:
            found[role] = matches[0]
    if wanted.name == "members" and {"icpsr", "congress"} <= set(folded):
        found["congress"] = folded.index("congress")
    return found


def is_complete(wanted: Wanted, found: Mapping[str, int]) -> bool:
    return found.keys() >= wanted.required.keys()


def missing_column(wanted: Wanted, path: Path, headers: list[list[str]]) -> InputError:
    """Describes the one of `headers` that comes nearest."""
    header = max(headers, key=lambda cells: (len(find_columns(wanted, path, cells)), min(2, len(cells))), default=[])
    role = next(role for role in wanted.required if role not in find_columns(wanted, path, header))
    seen = ", ".join(repr(cell[:40]) for cell in header[:40]) or "none"
    name = wanted.required[role]
    key = "scales" if role.startswith(SCALE) else role.partition(".")[0]
    near = "".join(f", perhaps {cell[:40]!r}" for cell in get_close_matches(name, header, n=1, cutoff=0.7))
    setting = "the column in [issues] or [subgroups]" if role.startswith(COLUMN) else f"{key} in [{wanted.name}]"
    return InputError(f"{path} has no column {name!r}; its columns are {seen}. Set {setting} to the right name{near}.")


def refuse_float_ids(where: object, role: str, name: str, kind: pa.DataType) -> None:
    if role in _ID_ROLES and pa.types.is_floating(kind.value_type if pa.types.is_dictionary(kind) else kind):
        raise InputError(
            f"{where}, column {name!r}: ids are stored as floating-point numbers, "
            "which lose the digits of long ids. Export them again as text."
        )


def plain(column: pa.Array) -> pa.Array:
    """Numbers and times as they are, and anything else as text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)
    return column if native or pa.types.is_string(kind) else column.cast(pa.large_string())
