"""How polarized the users are along a direction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import columns, group_rows, not_finite
from polargpu.backend import Backend, choose
from polargpu.errors import InputError
from polargpu.io.frames import as_pandas
from polargpu.numerics.der import der_index, normal_index


def der(x: Any, *, alpha: float = 0.5, device: str = "auto") -> Any:
    """The Duclos-Esteban-Ray index of a sample: a float, or an array with one per column of a table.

    It is the mean over i of f(x_i)^alpha mean_j |x_i - x_j|, where f is the Gaussian kernel density
    with bandwidth 4.7 n^-0.5 sd alpha^0.1. The sample is not divided by its mean.

    >>> round(der(np.linspace(0, 1, 1_000_000)), 2)
    0.33
    """
    indices = _measure(x, alpha, device, with_error=False)[0]
    return float(indices[0]) if np.ndim(as_pandas(x)) == 1 else indices


def polarization(
    scores: Any,
    *,
    groups: Mapping[Any, tuple[Any, Any]] | None = None,
    alpha: float = 0.5,
    device: str | Backend = "auto",
) -> pd.DataFrame:
    """For each column: der, der_se, der_standardized = der / sd^(1 - alpha), sd and label_spread.

    der_normal is the der_standardized of a normal distribution, for a sample of this size.
    `groups` gives, by column, the row numbers or masks of its negative and positive users. The label
    spread is the distance between their means.
    """
    rows = {
        name: tuple(group_rows(scores, side, f"Each group of {name!r}") for side in sides)
        for name, sides in (groups or {}).items()
    }
    scores = pd.DataFrame(as_pandas(scores))
    return polarization_table(scores, _measure(scores, alpha, device, with_error=True), rows, alpha)


def polarization_table(
    scores: pd.DataFrame, measured: np.ndarray, groups: Mapping[Any, tuple[np.ndarray, ...]], alpha: float
) -> pd.DataFrame:
    """From what `der_index` found for the columns of `scores`."""
    index, error, sd = measured
    table = pd.DataFrame(
        {
            "der": index,
            "der_se": error,
            "der_standardized": index / np.where(sd > 0, sd, 1) ** (1 - alpha),
            "der_normal": normal_index(len(scores), alpha),
            "label_spread": np.nan,
            "sd": sd,
        },
        scores.columns.rename("direction"),
    )
    for name, (negative, positive) in groups.items():
        values = scores[name].to_numpy()
        table.loc[name, "label_spread"] = abs(values[positive].mean() - values[negative].mean())
    return table


def _measure(x: Any, alpha: float, device: str | Backend, *, with_error: bool) -> np.ndarray:
    if not 0.25 <= alpha <= 1:
        raise InputError(f"alpha must be from 0.25 to 1, where the index's axioms hold, not {alpha}.")
    try:
        return der_index(columns(x, "x").T, alpha, choose(device), with_error=with_error)
    except FloatingPointError:
        raise not_finite("x") from None
