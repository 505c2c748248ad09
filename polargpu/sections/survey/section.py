"""Where does everyone stand on the scales of an expert survey?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from polargpu.analysis.survey import LEAST_R2, SCALE_LEVEL, SurveyMap
from polargpu.core.frames import typed_table
from polargpu.io.layout import SCALE
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Listing, Section, Written, listed
from polargpu.sections.sample.network import network
from polargpu.sections.scene import LEAST_SHOWN_PARTY
from polargpu.sections.space.evidence import is_noise
from polargpu.sections.survey import exhibits
from polargpu.sections.survey.experts import SurveyTable, experts
from polargpu.sections.survey.scales import on_scales, stored_scales, survey_scales
from polargpu.study.job import Job

SURVEY_MAP = Table(
    "survey_map",
    "scale",
    {
        "scale, parties, r2, minimum, maximum": "",
        "intercept, AXIS": "a member's score as an affine function of the axes",
        "r2_held_out": "with each party left out of the fit in turn",
        "error": "how far a party that is left out typically lands from the experts' value",
        "p": "that shuffled values are predicted as well, adjusted",
        "usable": "the space predicts the scale; no other gets scores",
        "cone_degrees": "the 95% cone of the scale's direction",
        "user_shift, user_stretch": "turn that function into a user's score",
    },
)
SURVEY_PARTIES = Table(
    "survey_parties",
    "usable scale and party",
    {
        "scale, party, survey_party, members": "",
        "expert": "the survey's value",
        "fitted": "the mean of the party's members",
        "held_out": "the party's place in a map that never saw its value",
        "low, high": "the 95% interval for where experts would put it",
    },
)


def analyse(job: Job) -> Written:
    scales = survey_scales(job)
    assert scales
    yield SURVEY_MAP, scales.table.reset_index()
    yield SURVEY_PARTIES, _parties(job, scales)


def _parties(job: Job, scales: SurveyMap) -> pd.DataFrame:
    assert scales.held_out is not None
    survey = experts(job)
    party = network(job).all_members["party"]
    rows = []
    for scale, fit in scales.usable.iterrows():
        groups = on_scales(job)[1][f"{SCALE}{scale}"].groupby(party[party != ""])
        within_party = (groups.obj - groups.transform("mean")).std()
        for name, scores in groups:
            theirs = survey.names.get(str(name), "")
            margin = stdtrit(fit.parties - 1, 0.975) * np.hypot(fit.error, within_party / np.sqrt(len(scores)))
            interval = np.clip([scores.mean() - margin, scores.mean() + margin], fit.minimum, fit.maximum)
            compared = survey.values[scale].get(theirs), scores.mean(), scales.held_out[scale].get(theirs)
            rows.append((scale, name, theirs, len(scores), *compared, *interval))
    numbers = dict.fromkeys(["expert", "fitted", "held_out", "low", "high"], float)
    return typed_table(rows, scale=str, party=str, survey_party=str, members=int, **numbers)


def headlines(results: Results) -> Iterator[str]:
    if (scales := stored_scales(results)) is None or scales.usable.empty:
        return
    best = scales.usable["r2_held_out"].idxmax()
    parties = results.survey_parties
    parties = parties[(parties["scale"] == best) & (parties["members"] >= LEAST_SHOWN_PARTY)]
    ends = parties.sort_values("fitted")["party"].tolist()
    sentence = (
        f"Who follows whom predicts where experts place the parties on {len(scales.usable)} of {len(scales.table)} "
        f"scales, and best on {best}"
    )
    yield f"{sentence}, which runs from {ends[0]} to {ends[-1]}." if len(ends) > 1 else f"{sentence}."


def findings(results: Results) -> Iterator[str]:
    if (scales := stored_scales(results)) is None:
        return
    for scale, fit in scales.usable.iterrows():
        parties = exhibits.shown_parties(results).query("scale == @scale").sort_values("fitted")
        yield (
            f"{scale} ({fit.minimum:g} to {fit.maximum:g}) is predicted for a party that is left out with R2 "
            f"{fit.r2_held_out:.2f}, give or take {fit.error:.1f} ({fit.parties} parties): "
            f"{listed(f'{row.party} {row.fitted:.1f}' for row in parties.itertuples())}."
        )
        yield _direction(results, str(scale), fit.cone_degrees)
    for scale, fit in scales.table[~scales.table["usable"]].iterrows():
        yield f"{scale} gets no scores, since {_why_not(fit)}."


def _direction(results: Results, scale: str, cone: float) -> str:
    angles = results.angles.set_index("direction").loc[SCALE + scale]
    issues = results.directions.query("kept")["issue"]
    nearest = [part for part in (angles.filter(regex=r"^dim\d+$"), angles[issues]) if len(part)]
    places = " and ".join(f"{part.min():.0f} degrees from {part.idxmin()}" for part in nearest)
    return f"{scale} runs {places}, give or take {cone:.0f}."


def _why_not(fit: pd.Series) -> str:
    if pd.isna(fit.p):
        return f"{fit.parties} parties are too few to check a map; it takes five"
    if not fit.r2_held_out >= LEAST_R2:
        return f"the space does not predict it (held-out R2 {fit.r2_held_out:.2f}, where {LEAST_R2} is needed)"
    if fit.p > SCALE_LEVEL:
        return f"with {fit.parties} parties, its held-out R2 of {fit.r2_held_out:.2f} could be chance (p = {fit.p:.3f})"
    return "the parties do not clearly differ in the space"


def listings(results: Results) -> Iterator[Listing]:
    columns = ["scale", "parties", "r2_held_out", "error", "p", "usable"]
    yield Listing("How well each scale is predicted", results.survey_map[columns], SURVEY_MAP)
    if len(results.survey_parties):
        yield Listing("Parties on the scales", results.survey_parties, SURVEY_PARTIES)


def methods(results: Results) -> Iterator[str]:
    yield (
        "We mapped the space to each scale of the expert survey by ridge regression on the parties' mean positions, "
        "in the three directions in which the parties differ most. A scale was used if its R2, with each party held "
        f"out in turn, reached {LEAST_R2} and beat shuffled values at a false discovery rate of {SCALE_LEVEL:.1%}. "
        "Users' scores were shifted and stretched to match, on average, those of the members they follow, and all "
        "scores were compressed near the ends so as to stay on the scale."
    )


SECTION: Section = Section(
    heading="Survey scales",
    needs=("follows", "survey"),
    settings=(SurveyTable,),
    tables=(SURVEY_MAP, SURVEY_PARTIES),
    prepare=experts,
    analyse=analyse,
    silent=is_noise,
    headlines=headlines,
    findings=findings,
    exhibits=(exhibits.survey_plane, exhibits.survey_fit, exhibits.survey_distributions),
    listings=listings,
    methods=methods,
)
