"""A study's expert survey: its rows, and which of the members' parties each one is."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from polargpu.analysis.survey import ends_of, require_enough_parties
from polargpu.core.parties import loose_key, nearest_name, not_among, spelt_as
from polargpu.errors import InputError
from polargpu.io.layout import SCALE
from polargpu.io.numbers import numbers
from polargpu.io.profiles import RepeatedIdError
from polargpu.io.tables import Source, read
from polargpu.sections.base import listed
from polargpu.sections.space.settings import SpaceSettings
from polargpu.study.job import Job, step
from polargpu.study.profiles import members_parties, small_table
from polargpu.study.settings import InputTable
from polargpu.text.dictionary import Words


class SurveyTable(InputTable):
    key = "survey"

    id: str = "party"
    scales: Words
    parties: dict[str, str] = Field(default_factory=dict)  # from the members' name to the survey's
    ends: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = Field(default_factory=dict)
    dimensions: Annotated[int, Field(ge=1)] | None = None


@dataclass(frozen=True)
class Experts:
    values: pd.DataFrame  # the survey's parties that have members x scales
    names: dict[str, str]  # from the members' name to the survey's, for the parties that it has
    ends: dict[str, Any]


@step
def experts(job: Job) -> Experts:
    settings = job.settings(SurveyTable)
    if not (present := members_parties(job)):
        raise InputError(f"{job.study.file}: [survey] needs a [members] table with each member's party. Add one.")
    try:
        table = small_table(job, "survey").rename(columns=lambda role: role.removeprefix(SCALE))
    except RepeatedIdError:
        raise _several_surveys(job, [settings.parties.get(name, name) for name in present]) from None
    names = _matched(job, present, list(table.index))
    unmatched = _unmatched(present, list(table.index), names)
    values = table.loc[list(dict.fromkeys(names.values()))]
    try:
        require_enough_parties(values, settings.dimensions or job.settings(SpaceSettings).dimensions)
    except InputError as error:
        raise InputError(" ".join([f"{job.sources['survey'].where}: {error}", *unmatched])) from None
    job.journal.notes += unmatched
    return Experts(values, names, _ends(job, table))


def _matched(job: Job, present: list[str], surveyed: list[str]) -> dict[str, str]:
    names = {name: spelt_as(name, surveyed) for name in present}
    place = f"{job.study.file}, parties in [survey]"
    for ours, theirs in job.settings(SurveyTable).parties.items():
        if (name := spelt_as(ours, present)) is None:
            raise InputError(f"{place}: " + not_among(ours, present, "the members' parties"))
        names[name] = spelt_as(theirs, surveyed)
        if theirs and names[name] is None:  # "" keeps a namesake out
            raise InputError(f"{place}: " + not_among(theirs, surveyed, "the survey's parties"))
    return {ours: theirs for ours, theirs in names.items() if theirs}


def _unmatched(present: list[str], surveyed: list[str], names: dict[str, str]) -> list[str]:
    ours = [name for name in present if name not in names]
    theirs = [name for name in surveyed if name not in names.values()]
    sentences = []
    if ours:
        sentences.append(
            f"These parties of the members are not in the survey, and do not shape the map: {listed(ours)}."
        )
    if theirs:
        sentences.append(f"These parties of the survey have no member: {listed(theirs)}.")
    if ours and theirs:
        near = [f'"{name}" = "{match}"' for name in ours if (match := nearest_name(name, theirs))]
        example = f", perhaps parties = {{ {listed(near)} }}" if near else ""
        sentences.append(f"Pair any that are the same party with parties in [survey]{example}.")
    return sentences


def _unfiltered(source: Source, **columns: str) -> Source:
    kept = {role: name for role, name in source.required.items() if role not in source.filters}
    return replace(source, required=kept | columns, filters={})


def _ends(job: Job, chosen: pd.DataFrame) -> dict[str, Any]:
    """The other countries and years of a file show more of each scale."""
    given = job.settings(SurveyTable).ends
    if strangers := [scale for scale in given if scale not in chosen]:
        raise InputError(f"{job.study.file}, ends in [survey]: {strangers[0]!r} is not among its scales. Remove it.")
    everyone = chosen
    with suppress(InputError):  # rows that `where` leaves out may hold anything
        rows = read(_unfiltered(job.sources["survey"]))
        everyone = pd.DataFrame({scale: numbers(rows, SCALE + scale) for scale in chosen})
    return {scale: ends_of(values) for scale, values in everyone.items()} | given


def _several_surveys(job: Job, present: list[str]) -> InputError:
    """Keeping one row of each name would take one country's party for another's."""
    source = job.sources["survey"]
    header = source.layouts[0].header
    others = {f"column {number}": name for number, name in enumerate(header) if name and header.count(name) == 1}
    rows = read(replace(source, optional=others))
    party = rows.text("id").to_pandas().map(loose_key)
    is_ours = party.isin(list(map(loose_key, present)))
    choices = []
    for role in others.keys() & rows.columns.keys():
        groups = pd.DataFrame({"party": party, "ours": is_ours}).groupby(rows.text(role).to_pandas())
        counts = groups["ours"].sum()[groups["party"].nunique() == groups.size()].drop("", errors="ignore")
        choices += [(count, -header.index(others[role]), value) for value, count in counts.items()]
    count, column, value = max(choices, default=(0, 0, ""))
    mend = "such as a country and a year"
    if count > 2:
        key = header[-column] if header[-column].isidentifier() else f'"{header[-column]}"'
        written = value if value.isdecimal() else f'"{value}"'
        mend = f"probably where = {{ {key} = {written} }}, which has {count} of the members' parties"
    return InputError(
        f"{source.where} has several rows for one party's name, as when it covers several countries or years. "
        f"Choose the rows with where in [survey]: {mend}."
    )
