"""A study's usable survey scales, for every section that treats them as axes."""

from dataclasses import replace

import pandas as pd

from polargpu.analysis.parties import party_difference_p, party_positions
from polargpu.analysis.survey import SurveyMap, survey_map
from polargpu.io.layout import SCALE
from polargpu.numerics.significance import LEVEL
from polargpu.results.store import Results
from polargpu.sections.sample.network import network
from polargpu.sections.space.fit import fitted
from polargpu.sections.survey.experts import SurveyTable, experts
from polargpu.study.job import Job, step


def surveyed_party(job: Job) -> pd.Series:
    """Each member's party under the survey's name. Those that it lacks get a name that it cannot have."""
    names = experts(job).names
    return network(job).all_members["party"].map(lambda name: names.get(name, name and f" {name}"))


@step
def survey_scales(job: Job) -> SurveyMap | None:
    if "survey" not in job.sources:
        return None
    fit = fitted(job)
    party = surveyed_party(job)
    parties = party_positions(fit.members, party)
    survey = experts(job)
    dimensions = job.settings(SurveyTable).dimensions
    with job.journal.stage("survey"), job.blaming("survey"):
        values = survey.values.reindex(parties.index)
        found = survey_map(parties, values, dimensions=dimensions, ends=survey.ends, seed=job.study.seed)
        found = found.calibrated(network(job).graph, fit.space)
    # Parties that differ by noise alone could still line up with a scale by luck.
    differ = any(party_difference_p(fit.members[axis], party) <= LEVEL / len(fit.real_axes) for axis in fit.real_axes)
    return replace(found, table=found.table.assign(usable=found.table["usable"] & differ))


@step
def on_scales(job: Job) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The users and the members, with a column survey_SCALE for each usable scale."""
    users = fitted(job).space.users
    members = fitted(job).members
    if (scales := survey_scales(job)) is None:
        return users[[]], members[[]]
    return scales.apply(users, users=True).add_prefix(SCALE), scales.apply(members).add_prefix(SCALE)


def scale_normals(job: Job) -> pd.DataFrame:
    axes = fitted(job).space.users.columns
    if (scales := survey_scales(job)) is None:
        return pd.DataFrame(columns=axes, dtype=float)
    return scales.normals.reindex(columns=axes, fill_value=0.0).add_prefix(SCALE, axis=0)


def stored_scales(results: Results) -> SurveyMap | None:
    """None also for a run whose scales were never tested."""
    table = results.tables.get("survey_map")
    return SurveyMap(table.set_index("scale")) if table is not None and "usable" in table else None


def usable_columns(results: Results) -> list[str]:
    scales = stored_scales(results)
    return [SCALE + scale for scale in scales.usable.index] if scales else []
