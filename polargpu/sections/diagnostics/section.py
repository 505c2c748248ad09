"""Could an axis be an artefact of the method?"""

from collections.abc import Iterator

import pandas as pd

from polargpu.analysis.diagnostics import diagnose
from polargpu.numerics.significance import LEVEL, correlation_p
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Listing, Section, without_axes
from polargpu.sections.sample.network import network
from polargpu.sections.space.evidence import is_noise, noise_axes
from polargpu.sections.space.fit import fitted
from polargpu.study.job import Job, step

DIAGNOSTICS = Table(
    "diagnostics",
    "axis",
    {
        "axis": "",
        "gap": "the relative lead over the next singular value",
        "arch_r2": "the variance that a parabola in dim1 explains",
        "activity_r": "the correlation with the logarithm of users' follows",
        "popularity_r": "the clearest with the logarithm of members' followers within one side, positive where the "
        "popular lie farther out",
        "effective_members": "how many members the axis rests on",
        "rare_share": "the part of it made by extreme members with 1% of the mass",
        "tied_users": "the share of users who have another's position",
        "popularity_side": "",
        "popularity_members": "how many members that side has",
        "lone_party, lone_share": "the small party whose distance from all the rest makes most of the members' "
        "variance, and that share",
    },
)


@step
def _diagnosed(job: Job) -> pd.DataFrame:
    return diagnose(fitted(job).space, party=network(job).members.get("party")).reset_index()


def _cautions(results: Results) -> Iterator[str]:
    few_members = min(10, len(results.members) / 10)
    users = len(results.users)
    for row in without_axes(results.diagnostics, noise_axes(results)).itertuples():
        if row.gap < 0.02:
            yield f"{row.axis} is within {row.gap:.1%} of the next singular value, so the two may mix."
        if row.arch_r2 > 0.5:
            yield f"{row.axis} is largely an arch over dim1 (R2 {row.arch_r2:.2f})."
        if abs(row.activity_r) > 0.3:
            yield f"{row.axis} goes with how many members a user follows (r = {row.activity_r:.2f}, n = {users:,})."
        if row.effective_members < few_members:
            yield f"{row.axis} rests on about {row.effective_members:.0f} members."
        if getattr(row, "lone_share", 0) > 0.5:
            yield (
                f"{row.axis} mostly sets {row.lone_party} against everyone else ({row.lone_share:.0%} of the members' "
                f'variance). supplementary = ["{row.lone_party}"] in [space] would fit the axes without it.'
            )
        tested = "popularity_side" in results.diagnostics  # not in format 1
        if tested and abs(row.popularity_r) > 0.5 and correlation_p(row.popularity_r, row.popularity_members) <= LEVEL:
            place = "farther from" if row.popularity_r > 0 else "nearer to"
            yield (
                f"{row.axis} goes with the members' popularity: within {row.popularity_side}, the popular lie "
                f"{place} the centre (r = {row.popularity_r:.2f}, n = {row.popularity_members:,.0f})."
            )
    if (tied := results.diagnostics["tied_users"][0]) > 0.25:
        yield f"{tied:.0%} of the users share their position with another, as they follow the same members."


def listings(results: Results) -> Iterator[Listing]:
    shown = without_axes(results.diagnostics, noise_axes(results))
    if shown["lone_share"].isna().all():
        shown = shown.drop(columns=["lone_party", "lone_share"])
    yield Listing("Signs that an axis is an artefact", shown, DIAGNOSTICS, f"{len(results.users):,} users.")


def methods(results: Results) -> Iterator[str]:
    yield "Each axis was checked for an arch over the first, and for its ties to activity, popularity and one party."


SECTION: Section = Section(
    heading="Diagnostics",
    needs=("follows",),
    tables=(DIAGNOSTICS,),
    meanwhile=_diagnosed,
    analyse=lambda job: [(DIAGNOSTICS, _diagnosed(job))],
    silent=is_noise,
    findings=lambda results: [("Cautions", caution) for caution in _cautions(results)],
    listings=listings,
    methods=methods,
)
