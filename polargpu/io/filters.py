"""`where`: keeps the rows that have given values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.errors import InputError
from polargpu.io.layout import WHERE, Wanted

_VALUES_SHOWN = 40


def comparable(column: Any) -> Any:
    """Text in which case, outer spaces and the way of saving a number make no difference: 6, "6" and "6,0"."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null("")))
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0{1,2}$", r"\1")
    return pc.replace_substring_regex(text, r"^(-?\d+),(\d{1,2})$", r"\1.\2")


@dataclass
class RowFilter:
    """Serves one reading of a table, part by part, and remembers which values it met."""

    wanted: Wanted
    kept: int = 0
    _matched: set[tuple[str, str]] = field(default_factory=set)
    _seen: dict[str, dict[str, None]] = field(default_factory=dict)

    def _values(self, role: str) -> list[str]:
        given = self.wanted.filters[role]
        texts = [str(value) for value in (given if isinstance(given, list) else [given])]
        return comparable(pa.array(texts)).to_pylist()

    def rows(self, table: pa.Table) -> np.ndarray:
        """The numbers of those to keep."""
        keep = np.ones(len(table), dtype=bool)
        for role in self.wanted.filters:
            if role not in table.column_names:
                raise InputError(f"where in [{self.wanted.name}] needs a file with named columns. Remove it.")
            coded = pc.dictionary_encode(table[role].combine_chunks(), null_encoding="encode")
            distinct = comparable(coded.dictionary)
            chosen = pc.is_in(distinct, pa.array(self._values(role), distinct.type))
            keep &= np.asarray(chosen)[coded.indices.to_numpy()]
            self._matched |= {(role, value) for value in distinct.filter(chosen).to_pylist()}
            seen = self._seen.setdefault(role, {})
            seen |= dict.fromkeys(distinct[: max(0, _VALUES_SHOWN - len(seen))].to_pylist())
        self.kept += int(keep.sum())
        return np.flatnonzero(keep)

    def require_matches(self, files: str) -> None:
        """A misspelt value would drop its rows in silence."""
        mend = f"Mend where in [{self.wanted.name}]."
        for role in self.wanted.filters:
            for value in self._values(role):
                if (role, value) not in self._matched:
                    seen = ", ".join(repr(text[:30]) for text in self._seen.get(role, ())) or "none"
                    raise InputError(
                        f"{files} has no row where {role.removeprefix(WHERE)} is {value!r}. Its values include "
                        f"{seen}. {mend}"
                    )
        if self.wanted.filters and not self.kept:
            raise InputError(f"{files} has no row with all of the wanted values at once. {mend}")
