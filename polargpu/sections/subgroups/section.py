"""Where do groups of users stand, and how polarized is each?"""

from collections.abc import Iterator

import pandas as pd
from pydantic import Field

from polargpu.analysis.subgroups import subgroups
from polargpu.errors import InputError
from polargpu.io.layout import COLUMN
from polargpu.numerics.significance import LEVEL
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Listing, Section, Written, listed, without_axes
from polargpu.sections.issues.directions import on_issues
from polargpu.sections.polarization.settings import PolarizationSettings
from polargpu.sections.sample.network import network
from polargpu.sections.scene import Scene
from polargpu.sections.space.evidence import is_noise, noise_axes
from polargpu.sections.survey.scales import usable_columns
from polargpu.study.job import Job
from polargpu.study.settings import Settings

_SHOWN_GROUPS = 30
SUBGROUPS = Table(
    "subgroups",
    "column, group of ten users or more, and direction",
    {
        "column, group, direction, users, mean, sd, der": "",
        "low, high, der_low, der_high": "95% intervals, with the direction taken as known",
        "der_standardized, der_normal": "the index at unit spread, and that of a normal sample of this size",
        "p, differs": "the test that the group's mean is not everyone's",
    },
)


class SubgroupSettings(Settings):
    key = "subgroups"

    columns: list[str] = Field(default_factory=list)

    def user_columns(self) -> list[str]:
        return self.columns


def analyse(job: Job) -> Written:
    if not (columns := list(dict.fromkeys(job.settings(SubgroupSettings).columns))):
        return
    alpha = job.settings(PolarizationSettings).alpha
    try:
        with job.stage("subgroups"):
            tables = [
                subgroups(on_issues(job)[0], network(job).users[COLUMN + name].array, alpha=alpha, device=job.backend)
                for name in columns
            ]
    except InputError as error:
        job.journal.skipped["subgroups"] = str(error)
        return
    table = pd.concat(tables, keys=columns, names=["column", None]).reset_index(level=0).reset_index(drop=True)
    p = (table["p"] * len(columns)).clip(upper=1)
    yield SUBGROUPS, table.assign(p=p, differs=p <= LEVEL)


def _shown(results: Results) -> pd.DataFrame:
    return without_axes(results.subgroups, noise_axes(results))


def findings(results: Results) -> Iterator[str]:
    for column, table in _shown(results).groupby("column", sort=False):
        clear = table[table["differs"]]
        if clear.empty:
            yield f"No group of {column} clearly differs from the average user."
        for direction, rows in clear.groupby("direction", sort=False):
            largest = rows.nlargest(6, "users").sort_values("mean")
            places = (f"{row.group} {row.mean:.2f} ({row.low:.2f} to {row.high:.2f})" for row in largest.itertuples())
            yield f"By {column}, clearly off the average on {direction}: {listed(places)}."


def subgroup_positions(scene: Scene) -> Exhibit | None:
    table = _shown(scene.results)
    clear = table[table["differs"]]
    order = dict.fromkeys([*usable_columns(scene.results), *table["direction"]])
    if not (directions := [name for name in order if name in set(clear["direction"])][:3]):
        return None
    table = table[table["direction"].isin(directions) & table["column"].isin(clear["column"])]
    table = table.groupby("direction").apply(lambda rows: rows.nlargest(_SHOWN_GROUPS, "users").sort_index())
    caption = "Each group's mean with its 95% interval. Filled marks are clearly off the average user."
    return Exhibit("Subgroups", caption, {"tables": {name: table.loc[name] for name in directions}})


def listings(results: Results) -> Iterator[Listing]:
    columns = ["column", "group", "direction", "users", "mean", "low", "high", "der", "der_low", "der_high"]
    note = "The index depends on a group's size through its bandwidth, so compare groups of like size."
    yield Listing("Groups of users", _shown(results)[columns], SUBGROUPS, note)


def methods(results: Results) -> Iterator[str]:
    yield "Each subgroup's mean was tested against that of as many random users. Those of under ten users were pooled."


SECTION: Section = Section(
    heading="Subgroups",
    needs=("follows",),
    settings=(SubgroupSettings,),
    tables=(SUBGROUPS,),
    unwritten=lambda job: [] if job.settings(SubgroupSettings).columns else [SUBGROUPS],
    analyse=analyse,
    silent=is_noise,
    findings=findings,
    exhibits=(subgroup_positions,),
    listings=listings,
    methods=methods,
)
