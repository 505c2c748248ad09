"""Where does everyone stand on the scales of an expert survey?"""

from collections.abc import Iterator
from typing import Annotated

import pandas as pd
from pydantic import Field

from polargpu.analysis.parties import party_positions
from polargpu.analysis.survey import SurveyMap, require_enough_parties, survey_map
from polargpu.core.parties import party_key
from polargpu.errors import InputError
from polargpu.io.profiles import SCALE
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Listing, Section, listed
from polargpu.sections.sample.network import network
from polargpu.sections.space.evidence import is_noise
from polargpu.sections.space.fit import SpaceSettings, fitted
from polargpu.study.job import Job, step
from polargpu.study.profiles import members_parties, small_table
from polargpu.study.settings import InputTable
from polargpu.text.dictionary import Words

SURVEY_MAP = Table(
    "survey_map",
    "scale",
    {
        "scale, parties, r2": "",
        "intercept, AXIS": "the scale as an affine function of the axes",
        "r2_held_out": "with each party left out of the fit in turn",
    },
)


class SurveyTable(InputTable):
    key = "survey"

    id: str = "party"
    scales: Words
    dimensions: Annotated[int, Field(ge=1)] | None = None


@step
def _by_party(job: Job) -> pd.DataFrame:
    """The survey's scales, with a row for each of the members' parties."""
    table = small_table(job, "survey").rename(columns=lambda role: role.removeprefix(SCALE))
    if not (present := members_parties(job)):
        raise InputError(f"{job.study.file}: [survey] needs a [members] table with each member's party. Add one.")
    keys = list(map(party_key, present))
    if strangers := [name for name in table.index if party_key(name) not in keys]:
        job.journal.notes.append(f"These parties of [survey] have no member, and are left out: {listed(strangers)}.")
    table = table.groupby(party_key).mean().reindex(keys).set_axis(present)
    axes = job.settings(SpaceSettings).dimensions
    with job.blaming("survey"):
        require_enough_parties(table, min(job.settings(SurveyTable).dimensions or axes, axes))
    return table


@step
def survey_scales(job: Job) -> SurveyMap:
    parties = party_positions(fitted(job).space.members, network(job).members["party"])
    with job.blaming("survey"):
        return survey_map(parties, _by_party(job), dimensions=job.settings(SurveyTable).dimensions)


def findings(results: Results) -> Iterator[str]:
    for scale in results.survey_map.itertuples():
        check = (
            "with no party left to check it" if pd.isna(scale.r2_held_out) else f"held-out R2 {scale.r2_held_out:.2f}"
        )
        yield f"The survey scale {scale.scale} is mapped from {scale.parties} parties, {check}."


SECTION: Section = Section(
    heading="Space",
    needs=("follows", "survey"),
    settings=(SurveyTable,),
    tables=(SURVEY_MAP,),
    prepare=_by_party,
    analyse=lambda job: [(SURVEY_MAP, survey_scales(job).table.reset_index())],
    silent=is_noise,
    findings=findings,
    listings=lambda results: [Listing("Survey scales", results.survey_map, SURVEY_MAP, under="Validation")],
    methods=lambda results: [
        "Survey scales are affine maps of the space, fitted to the parties' mean positions by least squares."
    ],
)
