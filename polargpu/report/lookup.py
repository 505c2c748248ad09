"""The data for looking up a public person by name."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from polargpu.sections.base import MOST_FINDABLE, Ranking


def lookup_data(rankings: Iterable[Ranking]) -> dict[str, Any] | None:
    """For each person their id, name and party, and for each measure its number, value, interval and rank."""
    measures: list[str] = []
    people: dict[tuple[str, str, str], list[list[Any]]] = {}
    is_whole = True
    for ranking in rankings:
        table = ranking.people.reindex(columns=["id", "name", "party", "value", "low", "high", "absent"])
        table["place"] = table["value"].rank(method="min")
        count = table["value"].count()
        is_whole &= len(table) <= MOST_FINDABLE
        for row in table.head(MOST_FINDABLE).itertuples():
            if pd.isna(row.value):
                cells = [f"none: {row.absent}" if pd.notna(row.absent) and row.absent else "none", "", ""]
            else:
                interval = f"{row.low:.2f} to {row.high:.2f}" if pd.notna(row.low) else ""
                cells = [f"{row.value:.2f}", interval, f"{row.place:,.0f} of {count:,}"]
            people.setdefault((row.id, row.name, row.party), []).append([len(measures), *cells])
        measures.append(ranking.measure)
    rows = [[*person, places] for person, places in people.items()]
    return {"measures": measures, "people": rows, "limit": None if is_whole else MOST_FINDABLE} if rows else None
