"""How polarized are the users along each axis and issue?"""

from collections.abc import Iterator

import pandas as pd

from polargpu.analysis.polarization import polarization as measure
from polargpu.analysis.ranking import der_errors, with_verdicts
from polargpu.analysis.survey import SurveyMap
from polargpu.io.layout import SCALE
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Listing, Section, Written, in_prose, listed, spoken, without_axes
from polargpu.sections.issues.directions import issue_fits
from polargpu.sections.issues.exhibits import best_kept, issue_densities
from polargpu.sections.polarization.settings import PolarizationSettings
from polargpu.sections.scene import Scene, histogram
from polargpu.sections.space.evidence import noise_axes, real_axes
from polargpu.sections.space.fit import fitted
from polargpu.sections.survey.scales import survey_scales, usable_columns
from polargpu.sections.uncertainty.section import resampled
from polargpu.study.job import Job

POLARIZATION = Table(
    "polarization",
    "axis, kept issue and usable scale",
    {
        "direction": "",
        "der": "the Duclos-Esteban-Ray index",
        "der_se": "its standard error, with the direction taken as known",
        "der_bootstrap_se": "that from the bootstrap, if there is one",
        "der_low, der_high": "the 95% interval",
        "der_standardized": "the index at unit spread",
        "der_normal": "that of a normal distribution",
        "label_spread": "the distance between the issue's two groups",
        "sd, above_normal, most_polarized": "",
    },
)


def analyse(job: Job) -> Written:
    space = fitted(job).space
    fits = issue_fits(job)
    alpha = job.settings(PolarizationSettings).alpha
    with job.stage("polarization"):
        table = measure(space.users, directions=fits.normals, groups=fits.kept_sides, alpha=alpha, device=job.backend)
        if drawn := resampled(job):
            errors = table["der_bootstrap_se"] = drawn.polarization["se"]
        else:
            errors = der_errors(table, space, fits.normals, fits.directions["cone_degrees"], alpha)
    real = fitted(job).real_axes
    judged = [*real, *fits.normals.index] if real else []
    tables = [with_verdicts(table, errors, judged, alpha)]
    if (scales := survey_scales(job)) and len(scales.usable):
        tables.append(_on_scales(job, scales, alpha))
    yield POLARIZATION, pd.concat(tables).reset_index()


def _on_scales(job: Job, scales: SurveyMap, alpha: float) -> pd.DataFrame:
    """Before scores are kept on the scale: that crowds its ends, which alone could pass for polarization."""
    scores = scales.affine(fitted(job).space.users, users=True).add_prefix(SCALE)
    table = measure(scores, alpha=alpha, device=job.backend)
    # Each scale has its own unit, so none is the most polarized.
    return with_verdicts(table, table["der_se"], list(scores), alpha).assign(most_polarized=False)


def headlines(results: Results) -> Iterator[str]:
    table = without_axes(results.polarization, noise_axes(results))
    if not table["above_normal"].any():
        yield "Users are not clearly polarized: in no direction do they form camps more than a bell curve would."
        return
    above = table[table["above_normal"]].sort_values("der_standardized", ascending=False)["direction"]
    names = [spoken(name) for name in above]
    along = in_prose(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} other directions"])
    yield f"Users are polarized along {along}: they form camps more than a bell curve would."


def findings(results: Results) -> list[str]:
    table = without_axes(results.polarization, noise_axes(results))

    def values(rows: pd.DataFrame) -> str:
        margins = (rows["der_high"] / rows["der"] - 1) * rows["der_standardized"]
        return listed(
            f"{row.direction} {row.der_standardized:.3f} (±{margin:.3f})"
            for row, margin in zip(rows.itertuples(), margins, strict=True)
        )

    lines = [f"At unit spread, a normal distribution has a DER index of {table['der_normal'].iloc[0]:.3f}."]
    if len(above := table[table["above_normal"]]):
        lines.append(f"Clearly above that: {values(above)}.")
    if len(others := table[~table["above_normal"]]):
        lines.append(f"Not clearly above it: {values(others)}.")
    table = table[~table["direction"].isin(usable_columns(results))]
    for row in table[table["most_polarized"]].itertuples():
        second = table[~table["most_polarized"]].nlargest(1, "der").iloc[0]
        lines.append(
            f"Users are most polarized along {row.direction}: DER {row.der:.3f} ({row.der_low:.3f} to "
            f"{row.der_high:.3f}), against {second.der:.3f} along {second.direction}."
        )
    if len(table) > 1 and table["above_normal"].any() and not table["most_polarized"].any():
        lines.append("No direction is both clearly above that and clearly ahead of all the others.")
    return lines


def polarization(scene: Scene) -> Exhibit | None:
    if (kept := best_kept(scene)).empty:
        return None
    example = issue_densities(scene, kept.iloc[0])
    everyone, _ = histogram(scene.users[example["issue"]], example["edges"][[0, -1]], len(example["edges"]) - 1)
    caption = (
        "Left: all users along one direction, beside its two groups. Right: the polarization of all users along "
        "each direction, with its 95% interval, against the distance between its two groups. A grey dash is "
        "what a normal distribution of the same spread would have."
    )
    table = scene.results.polarization.dropna(subset="label_spread")
    table = table.assign(normal=table["der"] * table["der_normal"] / table["der_standardized"])
    data = {"table": table, "example": example | {"everyone": everyone}}
    return Exhibit("Polarization along each issue", caption, data)


def listings(results: Results) -> Iterator[Listing]:
    columns = ["direction", "der", "der_low", "der_high", "der_standardized", "der_normal", "above_normal"]
    shown = without_axes(results.polarization, noise_axes(results))[[*columns, "label_spread", "sd"]]
    yield Listing("Index by direction", shown, POLARIZATION)


def methods(results: Results) -> Iterator[str]:
    yield (
        f"Polarization is the DER index (Duclos et al., 2004) with alpha {PolarizationSettings.of(results).alpha:g}, "
        "tested against that of a normal sample of the same size and spread."
    )


SECTION: Section = Section(
    heading="Polarization",
    needs=("follows",),
    settings=(PolarizationSettings,),
    tables=(POLARIZATION,),
    analyse=analyse,
    silent=lambda results: not real_axes(results),
    headlines=headlines,
    findings=findings,
    exhibits=(polarization,),
    listings=listings,
    methods=methods,
)
