"""Numbers as people write them: 1234.5, 1,234.5 or 1.234,5."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.spellings import first_true
from polargpu.errors import InputError
from polargpu.io.tables import Rows

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-"]
_SPACERS = "[ '’\u00a0\u202f]"


def numbers(rows: Rows, role: str, *, whole: bool = False, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
    """A column as floats, NaN where a value is missing. Any other value must lie in [low, high]."""
    column = rows.columns[role]
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy()
    else:
        coded = pc.dictionary_encode(column.fill_null("")).combine_chunks()
        codes = coded.indices.to_numpy()
        values = _parse(rows, role, coded.dictionary, codes, whole)[codes]
    wrong = (values < low) | (values > high) | np.isinf(values) | (whole & (np.floor(values) < values))
    if wrong.any():
        row = int(wrong.argmax())
        bounds = "".join(f" {word} {end:g}" for word, end in (("from", low), ("to", high)) if np.isfinite(end))
        raise InputError(
            f"{rows.place(row, role)}: {values[row]:g} is not a {'whole' if whole else 'finite'} "
            f"number{bounds}. Mend the value."
        )
    return values


def _parse(rows: Rows, role: str, written: pa.Array, codes: np.ndarray, whole: bool) -> np.ndarray:
    """The distinct spellings of one column, all read with the same decimal mark."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(written)), "−", "-")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)

    def refuse(spelling: int, problem: str) -> InputError:
        place = rows.place(int((codes == spelling).argmax()), role)
        return InputError(f"{place}: {written[spelling].as_py()[:40]!r} {problem}")

    readings, failures = [], []
    for mark in rows.source.decimal or ".,":
        group = f"(?:{_SPACERS}|{re.escape('.' if mark == ',' else ',')})"
        point = re.escape(mark)
        integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
        valid = pc.match_substring_regex(text, rf"^[+-]?(?:{integer}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?$")
        if (failure := first_true(pc.invert(valid))) is not None:
            failures.append(failure)
            continue
        plain = pc.replace_substring(pc.replace_substring_regex(text, group, ""), mark, ".")
        readings.append(plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
    if not readings:
        raise refuse(max(failures), "is not a number like the others. Mend the value, or leave it empty.")
    if whole:
        readings = [r for r in readings if not (np.floor(r) < r).any()] or readings[:1]
    differ = np.abs(readings[0] - readings[-1]) > 0
    # Where commas do not separate fields, or some number holds one, 1.234 and 1,234 could be either.
    semicolons = rows.source.layouts[0].delimiter == ";"
    if differ.any() and (semicolons or pc.any(pc.match_substring(text, ",")).as_py()):
        raise refuse(int(differ.argmax()), f'can be read two ways. Set decimal = "." or "," in [{rows.source.name}].')
    return readings[0]
