"""Which labels belong to users far from the main axis?"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from polargpu.analysis.eccentricity import PAPER_FLOOR, eccentricity
from polargpu.analysis.groups import LabelRows, label_rows
from polargpu.analysis.terms import MIN_USERS
from polargpu.results.record import Facts
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Section, Written, listed
from polargpu.sections.issues.keywords import NO_BIOS, bios, has_bios
from polargpu.sections.scene import DENSITY_USERS, Scene, cell_counts, cells, span
from polargpu.sections.space.evidence import shareable
from polargpu.sections.space.fit import fitted
from polargpu.sections.terms.section import find_terms
from polargpu.study.job import Job
from polargpu.study.settings import Count, Settings
from polargpu.text.dictionary import Words, builtin_labels
from polargpu.text.keywords import clean_terms

ECCENTRICITY = Table(
    "eccentricity",
    "label",
    {
        "label, users": "",
        "eccentricity, eccentricity_se": "the distance from dim1 of the places where it is common",
        "mean_distance": "that of its users",
        "covered": "their share in the kept bins",
        "p": "against as many users at random, adjusted",
        "stands_out": "+1 if clearly far, -1 if clearly near, else 0",
    },
    has_small_groups=True,
)


class EccentricitySettings(Settings):
    key = "eccentricity"
    paper: ClassVar = {"min_bin_users": PAPER_FLOOR, "min_label_users": PAPER_FLOOR, "axes": 3}

    labels: Words | Literal["terms"] = Field(default_factory=builtin_labels)
    min_bin_users: Count | None = None
    min_label_users: Count | None = None
    axes: Literal[2, 3] | None = None

    @field_validator("labels")
    @classmethod
    def _matchable(cls, labels: list[str] | str) -> list[str] | str:
        clean_terms([] if labels == "terms" else labels)
        return labels


class EccentricityFacts(Facts):
    key = "eccentricity"

    by_chance: float = 0
    covered: float
    kept_bins: int
    min_bin_users: int
    min_label_users: int
    left_out: list[str]
    axes: int = 3
    judged: bool = False  # all of those axes are beyond chance


def analyse(job: Job) -> Written:
    settings = job.settings(EccentricitySettings)
    users = fitted(job).space.users
    if not has_bios(job) or users.shape[1] < 2:
        job.journal.skipped["eccentricity"] = "it needs two dimensions or more" if has_bios(job) else NO_BIOS
        return
    real = len(fitted(job).real_axes)
    axes = min(settings.axes or (2 if real == 2 else 3), users.shape[1])
    labels = _labels(job)
    floors = settings.model_dump(include={"min_bin_users", "min_label_users"})
    with job.stage("eccentricity"):
        result = eccentricity(users, labels, axes=axes, device=job.backend, **floors)
    facts = {name: value for name, value in vars(result).items() if name != "table"}
    job.journal.facts.append(EccentricityFacts(**facts, axes=axes, judged=axes <= real))

    table = result.table.astype({"label": "str"})
    if axes > real:
        table["stands_out"] = 0
    if table.empty:
        job.journal.skipped["eccentricity"] = (
            f"no label has {result.min_label_users:,} users, with some in a bin of {result.min_bin_users:,} users"
        )
    job.groups |= {("label", name): labels[name] for name in _surest(shareable(table).query("stands_out > 0"))}
    yield ECCENTRICITY, table


def _surest(far: pd.DataFrame) -> pd.Series:
    return far.assign(low=far["eccentricity"] - 2 * far["eccentricity_se"]).nlargest(3, "low")["label"]


def _labels(job: Job) -> LabelRows:
    if (labels := job.settings(EccentricitySettings).labels) != "terms":
        return label_rows(bios(job), labels)
    found = find_terms(job)
    return LabelRows(zip(found.table["term"], found.rows, strict=True))


def _clear_labels(results: Results) -> pd.DataFrame:
    return shareable(results.eccentricity).query("stands_out != 0")


def findings(results: Results) -> Iterator[str]:
    facts = EccentricityFacts.of(results)
    clear = _clear_labels(results)
    yield (
        f"A label of random users lies {facts.by_chance:.2f} from dim1, in bins that hold {facts.covered:.0%} "
        "of the users."
    )
    ends = {
        "Labels farthest from dim1": clear.query("stands_out > 0"),
        "Nearest to it": clear.query("stands_out < 0")[::-1],
    }
    for end, rows in ends.items():
        if len(rows):
            yield f"{end}: {listed(f'{row.label} ({row.eccentricity:.2f})' for row in rows.head(5).itertuples())}."
    if clear.empty:
        yield "No label clearly differs from that."


def eccentric_labels(scene: Scene) -> Exhibit | None:
    if (clear := _clear_labels(scene.results)).empty:
        return None
    caption = (
        "Mean distance from dim1, with 95% intervals, of the labels that clearly differ from one of random "
        "users, which is the grey line."
    )
    data = {"table": clear, "by_chance": EccentricityFacts.of(scene.results).by_chance}
    return Exhibit("Eccentric labels", caption, data)


def label_places(scene: Scene) -> Exhibit | None:
    if (far := _clear_labels(scene.results).query("stands_out > 0")).empty:
        return None
    positions = scene.positions[:, : EccentricityFacts.of(scene.results).axes]
    places = _label_places(positions, {label: scene.groups["label", label] for label in _surest(far)})
    caption = "How much more often than on average a label is used in each place. Blank cells have few users."
    return Exhibit("Where those labels are used", caption, {"labels": places})


def _label_places(positions: np.ndarray, labels: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    stride = 1 + len(positions) // DENSITY_USERS

    def flattened(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[:, 0], np.linalg.norm(points[:, 1:], axis=1)

    everyone = flattened(positions[::stride])
    spans = [span(everyone[0]), (0, span(everyone[1])[1])]

    def counts(points: tuple[np.ndarray, np.ndarray], size: int) -> np.ndarray:
        return cell_counts(cells(points[0], spans[0], size), cells(points[1], spans[1], size), size)

    places = {}
    for label, rows in labels.items():
        size = int(np.clip(np.sqrt(len(rows) / 6), 4, 30))
        totals, users = counts(everyone, size), counts(flattened(positions[rows]), size)
        expected = totals * len(rows) / len(everyone[0])
        ratio = users / np.where((totals * stride >= MIN_USERS) & (expected >= 1), expected, np.nan)
        places[label] = {"ratio": ratio, "extent": [*spans[0], *spans[1]]}
    return places


def methods(results: Results) -> Iterator[str]:
    facts = EccentricityFacts.of(results)
    if len(results.eccentricity):
        yield (
            "A label's eccentricity is the mean distance from the first axis of the places where users write it. It "
            f"uses 50 bins an axis over [-3, 3], bins of at least {facts.min_bin_users:,} users "
            f"({facts.covered:.0%} of the sample) and labels of at least {facts.min_label_users:,}."
        )


def departures(results: Results) -> Iterator[str]:
    facts = EccentricityFacts.of(results)
    if len(results.eccentricity) and {facts.min_bin_users, facts.min_label_users} != {PAPER_FLOOR}:
        yield "the floors for eccentricity are not the paper's 1,000 users"


SECTION: Section = Section(
    heading="Off the main axis",
    needs=("follows",),
    settings=(EccentricitySettings,),
    tables=(ECCENTRICITY,),
    analyse=analyse,
    silent=lambda results: results.eccentricity.empty or not EccentricityFacts.of(results).judged,
    findings=findings,
    exhibits=(eccentric_labels, label_places),
    methods=methods,
    departures=departures,
)
