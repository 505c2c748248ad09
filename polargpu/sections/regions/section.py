"""Do the regions' mean positions go with an outcome, such as their vote?"""

from collections.abc import Iterator

import numpy as np

from polargpu.analysis.validation import REGIONS
from polargpu.results.record import Facts
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Section, Written
from polargpu.sections.regions.means import RegionsTable, outcomes, region_means, region_of_users
from polargpu.sections.scene import Scene
from polargpu.sections.space.evidence import noise_axes, shareable
from polargpu.sections.validation.evidence import headline_checks
from polargpu.study.job import Job

REGION_MEANS = Table(
    "regions", "region", {"region, users": "", "value": "its outcome", "AXIS": "its users' mean"}, has_small_groups=True
)


class RegionFacts(Facts):
    key = "regions"

    matched: int
    share: float


def analyse(job: Job) -> Written:
    region = region_of_users(job)
    means = region_means(job)
    if region is None or means is None:
        given = "regions" in job.sources
        job.journal.skipped["regions"] = (
            "the users have no location or bio" if given else "the study has no [regions] table"
        )
        return
    job.journal.facts.append(RegionFacts(matched=int(region.notna().sum()), share=float(region.notna().mean())))
    yield REGION_MEANS, means.reset_index()


def findings(results: Results) -> Iterator[str]:
    facts = RegionFacts.of(results)
    yield f"{facts.matched:,} users ({facts.share:.0%}) were matched to a region."


def regions(scene: Scene) -> Exhibit | None:
    checks = headline_checks(scene.results)
    complete = scene.results.regions.dropna()
    checks = checks[(checks["group"] == REGIONS) & checks["clear"]]
    if checks.empty or shareable(complete).empty:
        return None
    data = {
        "table": shareable(complete).drop(columns=noise_axes(scene.results)),
        "line": np.polyfit(complete["dim1"], complete["value"], 1),
        "outcome": checks["against"].iloc[0],
        "n": checks["n"].iloc[0],
        "adjusted_r2": checks["adjusted_r2"].iloc[0],
    }
    caption = "Each region's outcome against its users' mean. Those with under ten users are fitted, not shown."
    return Exhibit("Regions", caption, data)


def methods(results: Results) -> Iterator[str]:
    yield (
        "Users were matched to regions by their stated location or their bio. Each region's mean position was "
        "regressed on its outcome, with every region weighted equally."
    )


SECTION: Section = Section(
    heading="Validation",
    needs=("follows",),
    settings=(RegionsTable,),
    tables=(REGION_MEANS,),
    prepare=outcomes,
    meanwhile=region_of_users,
    analyse=analyse,
    silent=lambda results: "validation" not in results.tables,
    findings=findings,
    exhibits=(regions,),
    methods=methods,
)
