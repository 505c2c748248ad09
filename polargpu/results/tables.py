"""What a table of results holds and who may see it, and how it is written and read."""

import csv
import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

# Text that a spreadsheet would run. A plain @handle or negative number calls nothing, and stays as it is.
_FORMULA = re.compile(r"^(?='*(?:[=+\t\r]|-(?![\d.]*$)|@(?![\w.]*$)))")


@dataclass(frozen=True)
class Private:
    """When a table holds a private person's id beside their inferred politics."""

    when: str  # for the manual
    applies: Callable[[Mapping[str, pd.DataFrame]], bool]  # to the run's tables


ALWAYS = Private("always", lambda tables: True)


def unless_all_public(table: str, when: str) -> Private:
    return Private(when, lambda tables: not tables[table]["is_public"].all())


@dataclass(frozen=True, eq=False)
class Table:
    """The one description of a table, for the clash check, .gitignore, the report's captions and the manual.

    A key of `columns` may list several names. In a name, a word in capitals, such as AXIS or PARTY, stands for each.
    """

    name: str
    row: str  # what there is a row for
    columns: Mapping[str, str]
    private: Private | None = None
    suffix: str = ".csv"
    has_small_groups: bool = False  # a row may rest on a few `users`, and is then left out of what is shared

    @property
    def file(self) -> str:
        return f"tables/{self.name}{self.suffix}"

    def entry(self, column: str) -> str:
        """The key of `columns` that describes this column, or "" if none does."""
        names = {name: key for key in self.columns for name in key.split(", ")}
        if column in names:
            return names[column]
        patterns = {re.sub("[A-Z]+", ".+", name.replace("AXIS", r"dim\d+")): key for name, key in names.items()}
        fitting = [pattern for pattern in patterns if re.fullmatch(pattern, column, re.DOTALL)]
        return patterns[max(fitting, key=len)] if fitting else ""


def write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix == ".parquet":
        # Positions neither repeat nor compress, and trying takes most of the time.
        text = list(table.select_dtypes(exclude="float"))
        table.to_parquet(path, index=False, use_dictionary=False, compression=dict.fromkeys(text, "snappy"))
        return
    with path.open("wb") as file:
        write_csv(table, file)


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text stays text in a spreadsheet."""
    columns = {str(name): _csv_column(column) for name, column in table.items()}
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(columns)
    for quoting in ("none", "needed"):  # Arrow's "needed" quotes all text, so it comes second
        with suppress(pa.ArrowInvalid):
            file.seek(0)
            file.truncate()
            file.write(header.getvalue().encode())
            options = arrow_csv.WriteOptions(include_header=False, quoting_style=quoting)
            return arrow_csv.write_csv(pa.table(columns), file, options)
    raise TypeError("a column has a type that CSV cannot hold")


def as_cell_text(text: str) -> str:
    return _FORMULA.sub("'", text)


def _csv_column(column: pd.Series) -> pa.Array:
    if column.dtype == bool:
        return pc.if_else(pa.array(column), "True", "False")
    if column.dtype != "str":
        return pa.array(column)
    codes, texts = pd.factorize(column.fillna(""))
    return pa.array(list(map(as_cell_text, texts)), pa.string()).take(codes)


def read_table(path: Path, columns: dict[str, str]) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path, columns=list(columns))
    floats = [name for name, kind in columns.items() if kind == "float64"]
    blanks = {name: [""] for name, kind in columns.items() if kind != "str"}
    # As text first: pandas 3.0's own parser changes the last digit of some floats.
    table = pd.read_csv(path, dtype=columns | dict.fromkeys(floats, "str"), keep_default_na=False, na_values=blanks)
    table = table.astype(dict.fromkeys(floats, "float64"))
    for name in [name for name, kind in columns.items() if kind == "str"]:
        escaped = table[name].str.startswith("'")
        table.loc[escaped, name] = [text[bool(_FORMULA.match(text)) :] for text in table.loc[escaped, name]]
    return table[list(columns)]
