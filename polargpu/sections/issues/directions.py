"""A direction for each of a study's issues."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.directions import SCORES, find_direction, fit_axes, paper_options
from polargpu.analysis.labels import Groups
from polargpu.analysis.space import along
from polargpu.core.frames import typed_table
from polargpu.errors import InputError
from polargpu.results.store import Results
from polargpu.runtime.threads import cores, one_blas_thread, thread_stream
from polargpu.sections.issues.keywords import Issues, mentions
from polargpu.sections.issues.settings import DirectionSettings
from polargpu.sections.labels.stance import labelled
from polargpu.sections.space.fit import fitted
from polargpu.sections.survey.scales import on_scales
from polargpu.study.job import Job, step


@dataclass(frozen=True)
class IssueFits:
    groups: dict[str, Groups]
    directions: pd.DataFrame  # by issue, for those with enough users
    single_axes: pd.DataFrame
    normals: pd.DataFrame  # of those that are kept

    @property
    def kept_sides(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {name: self.groups[name].sides for name in self.normals.index}


@step
def issue_fits(job: Job) -> IssueFits:
    groups = {name: labels.groups for name, labels in labelled(job).items()}
    axes = list(fitted(job).space.users)
    with_cuml = bool(job.backend.rapids("cuml"))
    rows = []
    axis_rows = []

    def attempt(name: str) -> tuple[dict[str, Any], pd.DataFrame] | InputError:
        try:
            return _fit(job, name, groups[name])
        except InputError as error:
            return error

    with job.journal.stage("directions") as stage, one_blas_thread():
        fits = thread_stream(attempt, groups, threads=1 if with_cuml else cores())
        for done, (name, fit) in enumerate(zip(groups, fits, strict=True), 1):
            stage.report(done, len(groups))
            if isinstance(fit, InputError):
                job.journal.skipped[f"issue {name}"] = str(fit)
            else:
                rows.append(fit[0])
                axis_rows += fit[1].reset_index().assign(issue=name).to_dict("records")
        libraries = {library for row in rows for library in row["libraries"]}
        if "cuml" in libraries:
            stage.device = "cuda"
            stage.library = "+".join(sorted(libraries))
    counts = dict.fromkeys(["n_negative", "n_positive", "n_both"], int)
    numbers = dict.fromkeys([*axes, "threshold", *SCORES, "cone_degrees"], float)
    table = typed_table(rows, issue=str, negative=str, positive=str, **counts, **numbers, balance=str, kept=bool)
    table = table.set_index("issue")
    single_axes = typed_table(axis_rows, issue=str, axis=str, sign=int, **dict.fromkeys(SCORES, float))
    return IssueFits(groups, table, single_axes, table.loc[table["kept"], axes])


def _fit(job: Job, name: str, group: Groups) -> tuple[dict[str, Any], pd.DataFrame]:
    """The issue's row of the directions, and the fits of the single axes."""
    settings = job.settings(DirectionSettings)
    users = fitted(job).space.users
    sizes = len(group.negative), len(group.positive)
    if min(sizes) < settings.min_users:
        both = f", and {group.both:,} who match both" if group.both else ""
        if not labelled(job)[name].judged.any() and not job.settings(Issues).by_name[name].column:
            sizes = len(mentions(job).rows[name][0]), len(mentions(job).rows[name][1])
        raise InputError(f"too few users: {sizes[0]:,} and {sizes[1]:,}{both}; each side needs {settings.min_users}")
    positions = users.to_numpy()[np.concatenate(group.sides)]
    is_positive = np.repeat([False, True], sizes)
    options: dict[str, Any] = {"seed": job.study.seed, "device": job.backend.name}
    options |= paper_options(*sizes) if settings.rule == "f1" else {"balance": "weights"}
    direction = find_direction(positions, is_positive, **options)

    row = asdict(direction) | dict(zip(users, direction.normal, strict=True))
    row |= dict(zip(("negative", "positive"), job.settings(Issues).by_name[name].names, strict=True))
    row |= {"issue": name, "n_both": group.both, "balance": options["balance"]}
    return row, fit_axes(positions, is_positive, **options)


@step
def on_issues(job: Job) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The users and the members, on each axis, each kept direction and each usable scale of a survey."""
    sides = zip((fitted(job).space.users, fitted(job).members), on_scales(job), strict=True)
    users, members = (pd.concat([along(side, issue_fits(job).normals), scales], axis=1) for side, scales in sides)
    return users, members


def kept_directions(results: Results) -> pd.DataFrame:
    return results.directions[results.directions["kept"]].set_index("issue")
