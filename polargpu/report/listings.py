"""A table as the page shows it: words for headings, text for cells, and a caption that explains the columns."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from polargpu.sections.base import Listing, in_prose

_HEADINGS = {
    "activity_r": "r with activity",
    "affiliation": "Party",
    "arch_r2": "Arch over the main axis (R²)",
    "auc": "AUC",
    "auc_low": "AUC, at least",
    "change_dim1": "Change on the main axis",
    "cone_degrees": "Give or take, in degrees",
    "der": "DER",
    "der_high": "DER, at most",
    "der_low": "DER, at least",
    "der_normal": "A bell curve's",
    "der_standardized": "DER at unit spread",
    "ei": "E-I index",
    "f1": "F1",
    "high": "At most",
    "high_dim1": "At most",
    "lone_party": "Party set apart",
    "lone_share": "Its share",
    "low": "At least",
    "low_dim1": "At least",
    "max": "Most",
    "min": "Least",
    "n_negative": "Size of the first side",
    "n_positive": "Size of the second side",
    "negative": "First side",
    "null_mean": "By chance",
    "p": "p-value",
    "popularity_members": "n for popularity",
    "popularity_r": "r with popularity",
    "popularity_side": "Within",
    "positive": "Second side",
    "r2_held_out": "Held-out R²",
    "sd": "Standard deviation",
    "se": "Standard error",
    "survey_party": "Name in the survey",
    "thin": "Thin evidence",
}


@dataclass(frozen=True)
class Shown:
    title: str
    caption: str
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]


def shown(listing: Listing) -> Shown:
    frame = listing.frame
    notes = [listing.note]
    if len(frame) > listing.most_rows:
        where = f"; {listing.source.name}{listing.source.suffix} has all" if listing.source else ""
        notes.append(f"These are the first {listing.most_rows:,} of {len(frame):,} rows{where}.")
    headings = list(map(str, frame.columns))
    if source := listing.source:
        explained: dict[str, list[str]] = {}
        for column in headings:
            explained.setdefault(source.columns.get(source.entry(column), ""), []).append(_heading(column))
        notes += [f"{in_prose(names)}: {meaning}." for meaning, names in explained.items() if meaning]
        headings = list(map(_heading, headings))
    rows = [list(map(cell, row)) for row in frame.head(listing.most_rows).itertuples(index=False)]
    numeric = [kind.kind in "iuf" for kind in frame.dtypes]
    return Shown(listing.title, " ".join(notes).strip(), headings, numeric, rows)


def _heading(column: str) -> str:
    if excess := re.fullmatch(r"(.+)_excess", column):
        return f"{_heading(excess[1])}, over chance"
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize()


def cell(value: Any) -> str:
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    return value if isinstance(value, str) else f"{value:,}"
