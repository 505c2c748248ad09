"""Writes tables.md from what each table says of itself: python docs/make_tables.py"""

from pathlib import Path

from polargpu.sections.registry import SECTIONS

PAGE = Path(__file__).with_name("tables.md")
INTRODUCTION = """# Tables

<!-- Written by docs/make_tables.py from the sections' own descriptions. -->

All are in `tables/`. One that the inputs do not allow is absent, and `run.json` says why. AXIS stands for dim1, dim2
and so on, ISSUE for each kept issue, PARTY for each fitted party and SCALE for each scale of a survey.
Do not share the [private](results.md#private-files) ones.

| Table | A row for each | Columns | Private |
|---|---|---|---|
"""


def text() -> str:
    rows = []
    for table in (table for section in SECTIONS for table in section.tables):
        columns = "; ".join(
            f"`{names}`: {meaning}" if meaning else f"`{names}`" for names, meaning in table.columns.items()
        )
        private = table.private.when if table.private else ""
        rows.append(f"| `{table.name}{table.suffix}` | {table.row} | {columns} | {private} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
