"""Along which direction does each issue run, and which issues line up?"""

from collections.abc import Iterator
from pathlib import PurePath

import pandas as pd

from polargpu.analysis.alignment import align
from polargpu.analysis.space import axes_in
from polargpu.models.stance import CONFIDENCE, LEAST_ENTAILMENT
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Listing, Section, Written, listed
from polargpu.sections.issues import exhibits
from polargpu.sections.issues.directions import issue_fits
from polargpu.sections.issues.keywords import Issues, stored_issues
from polargpu.sections.issues.settings import DirectionSettings
from polargpu.sections.labels.stance import StanceFacts
from polargpu.sections.sentiment.section import SentimentFacts, SentimentSettings
from polargpu.sections.space.evidence import is_noise, noise_axes
from polargpu.sections.survey.scales import scale_normals
from polargpu.study.job import Job
from polargpu.text.dictionary import LANGUAGES, PAPER, builtin_issues

_SCORES = {
    "precision, recall, f1": "held out, or in-sample under the paper's rule",
    "auc, auc_low": "the held-out area under the ROC curve, and its 95% lower bound",
}
DIRECTIONS = Table(
    "directions",
    "issue with enough users",
    {
        "issue, negative, positive, n_negative, n_positive": "",
        "n_both": "users who match both sides, and are left out",
        "AXIS": "the unit normal",
        "threshold": "the position on it beyond which the positive group is predicted",
        **_SCORES,
        "cone_degrees": "the 95% cone of the direction",
        "balance": "how the groups' sizes were evened out",
        "kept, cluster": "",
    },
)
AXIS_FITS = Table("axis_fits", "issue and axis", {"issue, axis": "", "sign": "the positive group's end", **_SCORES})
ANGLES = Table(
    "angles", "axis, kept issue and usable scale", {"direction": "", "AXIS, ISSUE, survey_SCALE": "degrees to that one"}
)


def analyse(job: Job) -> Written:
    fits = issue_fits(job)
    alignment = align(fits.normals)
    for name, group in fits.groups.items():
        job.groups["issue", name, "negative"], job.groups["issue", name, "positive"] = group.sides
    yield DIRECTIONS, fits.directions.join(alignment.clusters.astype("Int64")).reset_index()
    yield AXIS_FITS, fits.single_axes
    yield ANGLES, align(pd.concat([fits.normals, scale_normals(job)])).angles.reset_index()


def headlines(results: Results) -> Iterator[str]:
    directions = results.directions
    if (kept := directions[directions["kept"]]).empty:
        return
    best = kept.loc[kept["auc_low"].idxmax()]
    yield (
        f"On {len(kept)} of {len(directions)} issues, whom users follow tells apart those who take opposite sides, "
        f"such as {best['negative']} from {best['positive']}."
    )


def findings(results: Results) -> Iterator[str]:
    directions = results.directions
    if directions.empty:
        return
    kept = directions[directions["kept"]]
    axes = pd.Index(axes_in(directions)).drop(noise_axes(results))
    angles = results.angles.set_index("direction")[axes]
    yield f"{len(kept)} of the {len(directions)} issues with enough users have a direction in the space."
    for row in kept.sort_values(["cluster", "auc"], ascending=[True, False]).itertuples():
        to_axes = angles.loc[row.issue]
        score = f"held-out AUC {row.auc:.2f}"
        if DirectionSettings.of(results).rule == "f1":
            score = f"in-sample F1 {row.f1:.2f}, {score}"
        yield (
            f"{row.issue} ({row.negative} to {row.positive}): {to_axes.min():.0f} degrees from {to_axes.idxmin()}, "
            f"give or take {row.cone_degrees:.0f}; {score}; cluster {row.cluster}."
        )
    if len(dropped := directions[~directions["kept"]]):
        yield f"Not separated well enough to keep: {listed(dropped['issue'])}."


def listings(results: Results) -> Iterator[Listing]:
    columns = ["issue", "negative", "positive", "n_negative", "n_positive", "f1", "auc", "auc_low", "cone_degrees"]
    yield Listing(
        "How well each issue's sides are told apart", results.directions[[*columns, "kept", "cluster"]], DIRECTIONS
    )


def methods(results: Results) -> Iterator[str]:
    if results.directions.empty:
        return
    rule = {"f1": "its in-sample F1", "auto": "the 95% lower bound of its five-fold held-out AUC"}
    yield from _labelling(results)
    yield (
        "We took the normal of an L2 logistic regression (C = 1) of the two groups as the "
        f"issue's direction. A direction was kept if {rule[DirectionSettings.of(results).rule]} reached 0.6, as "
        f"{results.directions['kept'].sum()} of {len(results.directions)} did, and directions were clustered by "
        "average linkage (UPGMA) on their angles."
    )


def _model_name(model: str) -> str:
    return PurePath(model).name if PurePath(model).is_absolute() else model


def _labelling(results: Results) -> Iterator[str]:
    issues = stored_issues(results)
    if own := [name for name, issue in issues.items() if issue.column]:
        yield f"The two groups of {listed(own)} come from labels supplied with the data."
    if len(own) == len(issues):
        return
    by = ""
    if any(issue.uses_sentiment for issue in issues.values()):
        model = _model_name(SentimentSettings.of(results).model)
        sources = {
            "model": f" and by sentiment from {model}",
            "column": " and by supplied sentiment scores",
            "none": "",
        }
        by = sources[SentimentFacts.of(results).source]
    yield f"We formed two groups of users for each {'other ' if own else ''}issue by keywords in their bios{by}."
    if StanceFacts.exist(results):
        facts = StanceFacts.of(results)
        yield (
            f"Where an issue has claims, the entailment model {_model_name(facts.model)} chose between them "
            f"(Yin et al., 2019), and abstained unless one had {CONFIDENCE:.0%} of their odds and a probability of "
            f"{LEAST_ENTAILMENT}. It judged {facts.judged:,} of {facts.candidates:,} candidates, drawn at random "
            "within each side's keywords."
        )


def departures(results: Results) -> Iterator[str]:
    if results.directions.empty:
        return
    if stored_issues(results) in map(builtin_issues, (PAPER, *LANGUAGES)):
        yield "the keywords are model-written, and not the paper's"
    else:
        yield "the keywords are this study's own"
    if StanceFacts.exist(results):
        yield "stance was judged by entailment, not by sentiment"
    if DirectionSettings.of(results).rule != "f1":
        yield "groups were balanced by class weights and judged on held-out AUC, not by Near-Miss and in-sample F1"
    if SentimentFacts.exist(results) and SentimentFacts.of(results).source == "none":
        yield "no sentiment was used"


SECTION: Section = Section(
    heading="Issues",
    needs=("follows",),
    settings=(Issues, DirectionSettings),
    tables=(DIRECTIONS, AXIS_FITS, ANGLES),
    analyse=analyse,
    silent=is_noise,
    headlines=headlines,
    prominence=-1,
    findings=findings,
    exhibits=(exhibits.issue_groups, exhibits.axis_fits, exhibits.angles, exhibits.members_on_directions),
    listings=listings,
    methods=methods,
    departures=departures,
)
