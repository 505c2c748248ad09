"""A run in plain words, gathered from its sections. Each sentence that claims something rests on a test."""

import re
from collections.abc import Iterator

from polargpu.results.store import Results
from polargpu.sections.base import listed
from polargpu.sections.registry import SECTIONS

_HEADLINES = 3
_OF_TARGETS = ("Space", "Cautions")  # headings whose sentences quote none of the users' words


def in_own_words(results: Results, text: str) -> str:
    """Without a list of members, what is followed or reposted are accounts or posts."""
    settings = results.record["settings"]
    if settings.get("members") or "debates" not in settings:
        return text
    noun = settings["debates"]["targets"].removesuffix("s")
    return re.sub(r"(?<![\w[])([Mm])ember(?=s?\b)", lambda word: noun.title() if word[1] == "M" else noun, text)


def about_the_data(results: Results) -> list[str]:
    sizes = [text for section in SECTIONS if section.is_in(results) for text in section.data(results)]
    description = results.record["settings"].get("description")
    return [*([description] if description else []), *(in_own_words(results, text) for text in sizes)]


def headlines(results: Results) -> list[str]:
    """The main finding, for someone who knows none of the methods."""
    speaking = [section for section in SECTIONS if section.speaks_of(results)]
    speaking.sort(key=lambda section: -section.prominence)
    return [text for section in speaking for text in section.headlines(results)][:_HEADLINES]


def untested(results: Results) -> list[str]:
    """What was skipped. Parts that share a reason share a line, without the details after its colon."""
    by_reason: dict[str, dict[str, str]] = {}
    for part, reason in results.record["skipped"].items():
        by_reason.setdefault(reason.partition(": ")[0], {})[part] = reason
    lines = []
    for shared, parts in by_reason.items():
        reasons = set(parts.values())
        names = listed(parts)
        if len(parts) > 1 and all(part.startswith("issue ") for part in parts):
            names = "issues " + listed(part.removeprefix("issue ") for part in parts)
        lines.append(f"{names[0].upper()}{names[1:]}: {reasons.pop() if len(reasons) == 1 else shared}.")
    return lines


def findings_by_part(results: Results) -> Iterator[tuple[str, str, str]]:
    """Each sentence, after its section's heading and its own."""
    for section in SECTIONS:
        for finding in section.findings(results) if section.speaks_of(results) else ():
            heading, sentence = (section.heading, finding) if isinstance(finding, str) else finding
            yield section.heading, heading, in_own_words(results, sentence) if heading in _OF_TARGETS else sentence


def findings(results: Results) -> dict[str, list[str]]:
    """Sentences under headings."""
    found: dict[str, list[str]] = {}
    for _, heading, sentence in findings_by_part(results):
        found.setdefault(heading, []).append(sentence)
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
