"""What a run says about its scores against outside measures."""

from polargpu.analysis.validation import POOLED, REGIONS
from polargpu.findings.evidence import headline_checks
from polargpu.findings.wording import listed
from polargpu.numerics.significance import LEVEL, correlation_p
from polargpu.store import Results


def validation_findings(results: Results) -> list[str]:
    lines, table = [], results.validation
    for check in headline_checks(results).itertuples():
        subject = f"Mean {check.score} of {check.n} regions" if check.group == REGIONS else check.name
        if not check.clear:
            lines.append(f"{subject} shows no clear relation to {check.against} (n = {check.n:,}).")
        elif check.group == REGIONS:
            lines.append(f"{subject} against {check.against}: adjusted R2 {check.adjusted_r2:.2f}.")
        else:
            same = table[(table["score"] == check.score) & (table["against"] == check.against)]
            within = same[~same["group"].isin([POOLED, REGIONS]) & same["n"].between(10, check.n - 1)].head(6)
            parts = listed(
                f"{row.r:.2f} within {row.group}"
                if correlation_p(row.r, row.n) <= LEVEL
                else f"none clear within {row.group}"
                for row in within.itertuples()
            )
            lines.append(f"{subject} against {check.against}: r = {check.r:.3f}" + (f" ({parts})." if parts else "."))
    if regions := results.record.get("regions"):
        lines.append(f"{regions['matched']:,} users ({regions['share']:.0%}) were matched to a region.")
    return lines
