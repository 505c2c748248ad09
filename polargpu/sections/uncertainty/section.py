"""How much would the results differ with another sample of users?"""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, field_validator

from polargpu.analysis.uncertainty import MIN_DRAWS, Bootstrap, bootstrap, intervals
from polargpu.errors import InputError
from polargpu.io.layout import SCALE
from polargpu.results.privacy import WITH_MEMBERS, public_people
from polargpu.results.record import Facts
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Listing, Ranking, Section, Written, spoken, without_axes
from polargpu.sections.issues.directions import issue_fits
from polargpu.sections.polarization.settings import PolarizationSettings
from polargpu.sections.sample.network import network
from polargpu.sections.scene import Scene
from polargpu.sections.space.evidence import is_noise, noise_axes, real_axes
from polargpu.sections.space.fit import fitted
from polargpu.sections.survey.scales import survey_scales, usable_columns
from polargpu.study.job import Job, step
from polargpu.study.settings import Settings

MEMBER_INTERVALS = Table(
    "member_intervals",
    "member who shaped the space",
    {
        "id, se_AXIS": "",
        "low_AXIS, high_AXIS": "the 95% interval",
        "se_survey_SCALE, low_survey_SCALE, high_survey_SCALE": "the same on a scale, with its map taken as known",
    },
    WITH_MEMBERS,
)
ANGLE_INTERVALS = Table(
    "angle_intervals",
    "pair of directions, with a bootstrap",
    {
        "direction, other, degrees, se": "",
        "low, high": "the 95% bootstrap interval",
        "same_cluster": "the share of the draws that put the two in one cluster",
    },
)


class UncertaintySettings(Settings):
    key = "uncertainty"

    bootstrap: Annotated[int, Field(ge=0, le=10_000)] = 0

    @field_validator("bootstrap")
    @classmethod
    def _enough(cls, draws: int) -> int:
        if 0 < draws < MIN_DRAWS:
            raise ValueError(f"it is 0 for none, or {MIN_DRAWS} draws or more")
        return draws


class BootstrapFacts(Facts):
    key = "bootstrap"

    draws: int  # that gave a space


@step
def resampled(job: Job) -> Bootstrap | None:
    if not (draws := job.settings(UncertaintySettings).bootstrap):
        return None
    fits = issue_fits(job)
    options: dict[str, Any] = {
        "groups": fits.kept_sides,
        "balance": dict(fits.directions["balance"][fits.normals.index]),
        "draws": draws,
        "alpha": job.settings(PolarizationSettings).alpha,
        "seed": job.study.seed,
    }

    def resample() -> Bootstrap:
        with job.stage("bootstrap", over_blocks=True) as stage:
            return bootstrap(network(job).graph, fitted(job).space, device=job.backend, report=stage.report, **options)

    try:
        return job.cached("bootstrap", resample, job.keys.get("space"), list(fits.normals.index), options)
    except InputError as error:
        job.journal.skipped["bootstrap"] = str(error)
        return None


def analyse(job: Job) -> Written:
    members = fitted(job).space.members
    if drawn := resampled(job):
        job.journal.facts.append(BootstrapFacts(draws=drawn.draws))
        yield ANGLE_INTERVALS, drawn.angles
    table = drawn.members if drawn else intervals(members, fitted(job).member_errors)
    if (scales := survey_scales(job)) and len(scales.usable):
        on_scales = scales.intervals(members, table["se_" + members.columns].set_axis(members.columns, axis=1))
        table = table.join(on_scales.set_axis([f"{part}_{SCALE}{scale}" for part, scale in on_scales], axis=1))
    yield MEMBER_INTERVALS, table.reset_index()


def member_intervals(scene: Scene) -> Exhibit | None:
    if scene.members.empty:
        return None
    ranked = scene.members.join(scene.results.member_intervals.set_index("id"), on="id").sort_values("dim1")
    ranked = ranked[:: 1 + len(ranked) // 1000][["dim1", "low_dim1", "high_dim1", "affiliation"]]
    caption = f"95% intervals, {'from the bootstrap' if BootstrapFacts.exist(scene.results) else 'to first order'}."
    return Exhibit("Members along the main axis", caption, {"members": ranked, "parties": scene.parties})


def rankings(results: Results) -> Iterator[Ranking]:
    members = public_people(results)
    ranges = results.member_intervals.set_index("id").reindex(members["id"]).set_axis(members.index)
    for column in [*usable_columns(results), *real_axes(results)[:3]]:
        values = results.members[column].loc[members.index]
        people = members.assign(value=values, low=ranges[f"low_{column}"], high=ranges[f"high_{column}"])
        yield Ranking(f"Position on {spoken(column)}", people)


def listings(results: Results) -> Iterator[Listing]:
    if BootstrapFacts.exist(results):
        shown = without_axes(results.angle_intervals, noise_axes(results))
        yield Listing("Angles, with their intervals", shown, ANGLE_INTERVALS, under="Issues")


def methods(results: Results) -> Iterator[str]:
    if BootstrapFacts.exist(results):
        draws = BootstrapFacts.of(results).draws
        yield f"Intervals come from {draws:,} resamples of the users, aligned to the fitted axes."
    else:
        yield "Members' 95% intervals are first-order approximations of the error from sampling the users."


SECTION: Section = Section(
    heading="Space",
    needs=("follows",),
    settings=(UncertaintySettings,),
    tables=(MEMBER_INTERVALS, ANGLE_INTERVALS),
    unwritten=lambda job: [] if job.settings(UncertaintySettings).bootstrap else [ANGLE_INTERVALS],
    analyse=analyse,
    silent=is_noise,
    exhibits=(member_intervals,),
    rankings=rankings,
    listings=listings,
    methods=methods,
)
