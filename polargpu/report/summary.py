"""A run in plain words, gathered from its sections. Each sentence that claims something rests on a test."""

import re

from polargpu.results.store import Results
from polargpu.sections.base import listed
from polargpu.sections.registry import SECTIONS

_OF_TARGETS = ("Space", "Cautions")  # headings whose sentences quote none of the users' words


def in_own_words(results: Results, text: str) -> str:
    """Without a list of members, what is followed or reposted are accounts or posts."""
    settings = results.record["settings"]
    if settings.get("members") or "debates" not in settings:
        return text
    noun = settings["debates"]["targets"].removesuffix("s")
    return re.sub(r"(?<![\w[])([Mm])ember(?=s?\b)", lambda word: noun.title() if word[1] == "M" else noun, text)


def findings(results: Results) -> dict[str, list[str]]:
    """Sentences under headings."""
    found: dict[str, list[str]] = {}
    for section in SECTIONS:
        for finding in section.findings(results) if section.speaks_of(results) else ():
            heading, sentence = (section.heading, finding) if isinstance(finding, str) else finding
            found.setdefault(heading, []).append(
                in_own_words(results, sentence) if heading in _OF_TARGETS else sentence
            )
    found["Notes"] = list(results.record["notes"])
    if results.record.get("format_version") == 1:
        found["Notes"].append("These results were stored untested against chance. Run again for their findings.")
    found["Skipped"] = [f"{part}: {reason}" for part, reason in results.record["skipped"].items()]
    return {heading: lines for heading, lines in found.items() if lines}


def methods(results: Results) -> list[str]:
    """For a paper: a paragraph for each kind of input, and one for the departures from the source papers."""
    paragraphs: dict[tuple[str, ...], list[str]] = {}
    departures: list[str] = []
    for section in SECTIONS:
        if section.is_in(results):
            paragraphs.setdefault(section.needs[:1], []).extend(
                in_own_words(results, text) for text in section.methods(results)
            )
            departures += section.departures(results)
    closing = f"We used polargpu {results.record['versions']['polargpu']}"
    if "seed" in results.record["settings"]:
        closing += f" with seed {results.record['settings']['seed']}"
    if departures:
        closing = f"Departures from the source papers: {'; '.join(departures)}. {closing}"
    return [*(" ".join(sentences) for sentences in paragraphs.values() if sentences), closing + "."]


def summary(results: Results) -> str:
    """The findings as `polargpu run` prints them.

    Args:
        results: From `run`, `compare` or `load`.

    >>> summary(polargpu.load("results")).splitlines()[0]
    'Space'
    """
    lines = [outline(findings(results)), ""]
    if private := results.record.get("private"):
        lines.append(f"Keep these private, as they hold people's inferred politics: {listed(private)}.")
    lines.append(f"Results are in {results.folder}")
    if "report.html" in results.record["files"]:
        lines[-1] += f"; open {results.folder / 'report.html'}"
    return "\n".join(lines)


def outline(sections: dict[str, list[str]]) -> str:
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)
