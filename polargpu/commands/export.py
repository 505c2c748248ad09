"""`polargpu export`: one table for LaTeX, Stata or a spreadsheet."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from polargpu.errors import InputError, require_choice
from polargpu.report.listings import cell
from polargpu.results.new_file import new_file
from polargpu.results.store import Results, load
from polargpu.results.tables import as_cell_text, write_csv
from polargpu.sections.registry import SECTIONS

MOST_LATEX_ROWS = 5000
_ROWS_ON_A_PAGE = 45
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be read as part of the line break before
    "*": "{*}",
}


def export(results: Results | str | Path, table: str, *, out: str | Path, columns: Sequence[str] = ()) -> bool:
    """Writes one table in the format that the file's ending names. It returns whether the file is private.

    Args:
        results: From `run` or `compare`, or their folder.
        table: Its name, such as "users" or "directions".
        out: A new file that ends in .csv, .dta for Stata 14 or later, or .tex for LaTeX with booktabs.
        columns: Those to keep, if not all.

    >>> export("results", "directions", out="directions.tex", columns=["issue", "auc"])
    False
    """
    results = results if isinstance(results, Results) else load(results)
    writers = {".csv": _write_csv, ".dta": _write_stata, ".tex": _write_latex}
    suffix = Path(out).suffix.lower()
    require_choice("The ending of out", suffix, tuple(writers))
    name = re.sub(r"\.(csv|parquet)$", "", table)
    require_choice("table", name, tuple(results.tables))
    frame = results.tables[name]
    for column in columns:
        require_choice("A column", column, tuple(frame.columns))
    if suffix == ".tex" and len(frame) > MOST_LATEX_ROWS:
        raise InputError(f"{name} has {len(frame):,} rows, and LaTeX takes {MOST_LATEX_ROWS:,}. Export it as .csv.")
    is_private = _is_private(results, name)
    with new_file(out, private=is_private) as file:
        writers[suffix](frame[list(dict.fromkeys(columns))] if columns else frame, file)
    return is_private


def _is_private(results: Results, name: str) -> bool:
    """Format 1 did not say, so there any table that may be private is."""
    if "private" in results.record:
        return results.record["tables"][name]["file"] in results.record["private"]
    return any(table.name == name and table.private for section in SECTIONS for table in section.tables)


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    write_csv(frame.rename(columns=as_cell_text), file)


def _write_stata(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Ids stay text, since Stata's numbers would round them. A name that Stata refuses survives as the label."""
    texts = list(frame.select_dtypes(["str", "category"]))
    frame = frame.assign(**{name: frame[name].astype("str").fillna("") for name in texts})
    labels = {name: name[:80] for name in frame}
    with warnings.catch_warnings(action="ignore", category=pd.errors.InvalidColumnName):
        frame.to_stata(file, write_index=False, version=118, variable_labels=labels)


def _write_latex(frame: pd.DataFrame, file: BinaryIO) -> None:
    environment = "tabular" if len(frame) <= _ROWS_ON_A_PAGE else "longtable"
    alignment = "".join("r" if kind.kind in "iuf" else "l" for kind in frame.dtypes)
    lines = [
        "% Needs \\usepackage{booktabs}" + (" and \\usepackage{longtable}" if environment == "longtable" else ""),
        f"\\begin{{{environment}}}{{{alignment}}}",
        "\\toprule",
        _latex_row(frame.columns),
        "\\midrule" + ("\n\\endhead" if environment == "longtable" else ""),
        *map(_latex_row, frame.itertuples(index=False)),
        "\\bottomrule",
        f"\\end{{{environment}}}",
    ]
    file.write("\n".join(lines).encode() + b"\n")


def _latex_row(values: Any) -> str:
    def escaped(value: Any) -> str:
        text = "".join(_LATEX.get(character, character) for character in " ".join(cell(value).split()))
        return text if isinstance(value, str) else text.replace("-", "$-$")

    return " & ".join(map(escaped, values)) + r" \\"
