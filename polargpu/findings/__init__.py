"""A run's findings in plain words. Each sentence that claims something rests on a test against chance."""

from polargpu.findings.change import change_findings
from polargpu.findings.network import cautions, network_findings
from polargpu.findings.posts import post_findings
from polargpu.findings.validation import validation_findings
from polargpu.findings.wording import listed
from polargpu.store import Results


def findings(results: Results) -> dict[str, list[str]]:
    """Sentences under headings."""
    tables, record = results.tables, results.record
    sections: dict[str, list[str]] = {}
    if "moves" in tables:
        sections |= change_findings(results)
    if "users" in tables:
        sections |= network_findings(results)
    if "hashtags" in tables:
        sections["Hashtags"] = post_findings(results)
    if "validation" in tables:
        sections["Validation"] = validation_findings(results)
    if "diagnostics" in tables:
        sections["Cautions"] = cautions(results)
    sections["Notes"] = list(record["notes"])
    if record.get("format_version") == 1:
        sections["Notes"].append("These results were stored untested against chance. Run again for their findings.")
    sections["Skipped"] = [f"{part}: {reason}" for part, reason in record["skipped"].items()]
    return {heading: lines for heading, lines in sections.items() if lines}


def summary(results: Results) -> str:
    lines = [outline(findings(results)), ""]
    if private := results.record.get("private"):
        lines.append(f"Keep these private, as they hold people's inferred politics: {listed(private)}.")
    lines.append(f"Results are in {results.folder}")
    if "report.html" in results.record["files"]:
        lines[-1] += f"; open {results.folder / 'report.html'}"
    return "\n".join(lines)


def outline(sections: dict[str, list[str]]) -> str:
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)
