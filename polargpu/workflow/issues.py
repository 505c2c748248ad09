"""A direction for each of a study's issues."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.directions import SCORES, find_direction, fit_axes, paper_options
from polargpu.analysis.space import Space
from polargpu.backend import one_blas_thread, thread_stream
from polargpu.errors import InputError
from polargpu.numerics import logistic
from polargpu.text.groups import Groups
from polargpu.workflow.job import Job


def fit_issues(job: Job, space: Space, groups: Mapping[str, Groups]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each issue with enough users, indexed by issue, and the fits of the single axes."""
    study, positions, axes = job.study, space.users.to_numpy(), list(space.users)

    def fit(name: str) -> tuple[dict[str, Any], pd.DataFrame] | str:
        """Or the reason why not."""
        group, least = groups[name], study.directions.min_users
        sizes = len(group.negative), len(group.positive)
        if min(sizes) < least:
            both = f", and {group.both:,} who match both" if group.both else ""
            return f"too few users: {sizes[0]:,} and {sizes[1]:,}{both}; each side needs {least}"
        x, y = positions[np.concatenate([group.negative, group.positive])], np.repeat([False, True], sizes)
        options: dict[str, Any] = {"seed": study.seed, "device": job.backend.name}
        options |= paper_options(*sizes) if study.method == "paper" else {"balance": "weights"}
        try:
            direction, single = find_direction(x, y, **options), fit_axes(x, y, **options)
        except InputError as error:
            return str(error)
        names = {role: side.name or side.terms[0] for role, side in study.issues[name]}
        described = {"issue": name, "n_both": group.both, "balance": options["balance"], **names}
        return asdict(direction) | dict(zip(axes, direction.normal, strict=True)) | described, single

    rows, axis_rows, library = [], [], logistic.library(job.backend)
    with (
        job.journal.stage("directions", "cuda" if library == "cuml" else "cpu", library) as stage,
        one_blas_thread(),
    ):
        fits = thread_stream(fit, groups, threads=int(library == "cuml"))
        for done, (name, fitted) in enumerate(zip(groups, fits, strict=True), 1):
            stage.report(done, len(groups))
            if isinstance(fitted, str):
                job.journal.skipped[f"issue {name}"] = fitted
            else:
                rows.append(fitted[0])
                axis_rows += fitted[1].reset_index().assign(issue=name).to_dict("records")
    columns: dict[str, Any] = dict.fromkeys(["issue", "negative", "positive"], "str")
    columns |= dict.fromkeys(["n_negative", "n_positive", "n_both"], int)
    columns |= dict.fromkeys([*axes, "threshold", *SCORES, "cone_degrees"], float) | {"balance": "str", "kept": bool}
    axis_columns = {"issue": "str", "axis": "str", "sign": int} | dict.fromkeys(SCORES, float)
    return _typed(rows, columns).set_index("issue"), _typed(axis_rows, axis_columns)


def _typed(rows: list[dict[str, Any]], columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)
