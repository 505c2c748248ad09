"""How polarized the users are along a direction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import columns, group_rows, not_finite
from polargpu.analysis.space import with_axes
from polargpu.core.frames import as_pandas
from polargpu.errors import InputError
from polargpu.numerics.der import der_index, normal_index
from polargpu.runtime.device import Backend, choose

_SECONDS_PER_VALUE = 1.2e-8  # on one core


def der(x: Any, *, alpha: float = 0.5, device: str = "auto") -> float | np.ndarray:
    """The Duclos-Esteban-Ray index of a sample: a float, or an array with one per column of a table.

    It is the mean over i of f(x_i)^alpha mean_j |x_i - x_j|, where f is the Gaussian kernel density
    with bandwidth 4.7 n^-0.5 sd alpha^0.1. The sample is not divided by its mean.

    Args:
        x: A sample, or a table with one in each column.
        alpha: How much identification counts, from 0.25 to 1.
        device: "auto", "cpu" or "cuda".

    >>> round(der(np.linspace(0, 1, 1_000_000)), 2)
    0.33
    """
    indices = _measure(columns(x, "x").T, alpha, choose(device), with_error=False)[0]
    return float(indices[0]) if np.ndim(as_pandas(x)) == 1 else indices


def polarization(
    scores: Any,
    *,
    directions: pd.DataFrame | None = None,
    groups: Mapping[Any, tuple[Any, Any]] | None = None,
    alpha: float = 0.5,
    device: str | Backend = "auto",
) -> pd.DataFrame:
    """For each column: der, der_se, der_standardized = der / sd^(1 - alpha), sd and label_spread.

    der_normal is the der_standardized of a normal distribution, for a sample of this size.

    Args:
        scores: A row for each user, and a column for each scale.
        directions: Unit vectors in the space of those columns, one to a row. Each gets a row of the result too.
        groups: By column or direction, the row numbers or masks of its negative and positive users. The label
            spread is the distance between their means.
        alpha: How much identification counts, from 0.25 to 1.
        device: "auto", "cpu" or "cuda".

    >>> camps = np.random.default_rng(0).normal([-3, 3], 1, (5000, 2)).ravel()
    >>> polarization(pd.DataFrame({"camps": camps}))[["der_standardized", "der_normal"]].round(1).values.tolist()
    [[0.7, 0.5]]
    """
    rows = {
        name: [group_rows(scores, side, f"Each group of {name!r}") for side in sides]
        for name, sides in (groups or {}).items()
    }
    table = pd.DataFrame(as_pandas(scores))
    values = columns(table, "x")
    names = table.columns
    if directions is None:
        lines = np.eye(len(names))
        index, error, sd = _measure(values.T, alpha, choose(device), with_error=True)
    else:
        directions = pd.DataFrame(as_pandas(directions))
        if set(directions.columns) != set(names):
            raise InputError("directions must have the columns of scores.")
        backend = choose(device)
        lines = with_axes(directions[names])
        names = names.append(directions.index)
        index, error, sd = _measure(lines, alpha, backend, with_error=True, points=backend.resident(values))
    measured = {
        "der": index,
        "der_se": error,
        "der_standardized": index / np.where(sd > 0, sd, 1) ** (1 - alpha),
        "der_normal": normal_index(len(values), alpha),
        "label_spread": np.nan,
        "sd": sd,
    }
    result = pd.DataFrame(measured, names.rename("direction"))
    for name, (negative, positive) in rows.items():
        apart = values[positive].mean(axis=0) - values[negative].mean(axis=0)
        result.loc[name, "label_spread"] = abs(apart @ lines[names.get_loc(name)])
    return result


def _measure(samples: np.ndarray, alpha: float, backend: Backend, **options: Any) -> np.ndarray:
    if not 0.25 <= alpha <= 1:
        raise InputError(f"alpha must be from 0.25 to 1, where the index's axioms hold, not {alpha}.")
    points = options.get("points")
    backend = backend.for_work(_SECONDS_PER_VALUE * (samples.size if points is None else len(samples) * len(points)))
    try:
        return der_index(samples, alpha, backend, **options)
    except FloatingPointError:
        raise not_finite("x") from None
