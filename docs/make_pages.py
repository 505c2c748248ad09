"""Writes the pages that come from the code: python docs/make_pages.py"""

import inspect
import re
from pathlib import Path

import polargpu
from polargpu.report.glossary import GLOSSARY
from polargpu.sections.registry import SECTIONS

TABLES = """# Tables

<!-- Written by docs/make_pages.py from the sections' own descriptions. -->

All are in `tables/`. One that the inputs do not allow is absent, and `run.json` says why. AXIS stands for dim1, dim2
and so on, ISSUE for each kept issue, PARTY for each fitted party and SCALE for each scale of a survey.
Do not share the [private](results.md#private-files) ones.

| Table | A row for each | Columns | Private |
|---|---|---|---|
"""


def tables() -> str:
    rows = []
    for table in (table for section in SECTIONS for table in section.tables):
        columns = "; ".join(
            f"`{names}`: {meaning}" if meaning else f"`{names}`" for names, meaning in table.columns.items()
        )
        private = table.private.when if table.private else ""
        rows.append(f"| `{table.name}{table.suffix}` | {table.row} | {columns} | {private} |\n")
    return TABLES + "".join(rows)


def glossary() -> str:
    terms = sorted(GLOSSARY, key=lambda term: term.name.casefold())
    rows = "".join(f"| {term.name} | {term.meaning} |\n" for term in terms)
    return f"# Glossary\n\n<!-- Written by docs/make_pages.py. -->\n\n| Term | Meaning |\n|---|---|\n{rows}"


def api() -> str:
    parts = [
        "# API reference\n\n<!-- Written by docs/make_pages.py from the docstrings. -->",
        "[Python](python.md) says what all functions share. The examples take `numpy` as `np` and `pandas` as `pd`, "
        "and a finished run in `results`.",
    ]
    things = {name: getattr(polargpu, name) for name in sorted(polargpu.__all__)}
    for title, kind in (("Functions", inspect.isfunction), ("Classes", inspect.isclass)):
        parts.append(f"## {title}")
        parts += [_entry(name, thing) for name, thing in things.items() if kind(thing)]
    return "\n\n".join(parts) + "\n"


def _entry(name: str, thing: object) -> str:
    if inspect.isfunction(thing):
        return f"### {name}\n\n`{_call(thing)}`\n\n{_as_markdown(thing.__doc__)}"
    own = {key: value for key, value in vars(thing).items() if not key.startswith("_")}
    fields = [key for key in inspect.get_annotations(thing) if not key.startswith("_")]
    fields += [key for key, value in own.items() if isinstance(value, property)]
    described = "" if (thing.__doc__ or "").startswith(f"{name}(") else _as_markdown(thing.__doc__)
    lines = [f"- Attributes: {', '.join(f'`{field}`' for field in fields)}"] if fields else []
    for method in filter(inspect.isfunction, own.values()):
        summary = (method.__doc__ or "").split("\n\n")[0]
        lines.append(f"- `{_call(method)}` {_one_line(summary)}".strip())
    return "\n\n".join(filter(None, [f"### {name}", described, "\n".join(lines)]))


def _call(function: object) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return function.__name__ + re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _as_markdown(docstring: str | None) -> str:
    text, mark, example = inspect.cleandoc(docstring or "").partition(">>>")
    text, _, arguments = text.partition("Args:\n")
    described = re.findall(r"^    (\**\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    listed = "\n".join(f"- `{name}`: {_one_line(meaning)}" for name, meaning in described)
    shown = f"```pycon\n{mark}{example.replace('  # doctest: +SKIP', '')}\n```" if mark else ""
    return "\n\n".join(filter(None, [text.strip(), listed, shown]))


PAGES = {"tables.md": tables, "glossary.md": glossary, "api.md": api}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")
