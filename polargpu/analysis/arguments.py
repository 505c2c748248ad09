"""Checks that the public functions share."""

from typing import Any

import numpy as np
import pandas as pd

from polargpu.core.frames import as_pandas, row_for_row
from polargpu.errors import InputError


def finite_columns(values: Any, name: str) -> np.ndarray:
    """An n x d float array from a column or a table of numbers."""
    array = columns(values, name)
    if not np.isfinite(array).all():
        raise not_finite(name)
    return array


def not_finite(name: str) -> InputError:
    return InputError(f"{name} holds missing or infinite values. Drop those rows.")


def columns(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(as_pandas(values), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold only numbers.") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must be a column or a table with at least one row, not shape {array.shape}.")
    return array.reshape(len(array), -1)


def mask_for(positions: Any, mask: Any, name: str) -> np.ndarray:
    """One boolean per row of `positions`. Labelled data is matched by index, not by order."""
    values = np.asarray(row_for_row(mask, positions, name, "positions"))
    if values.shape != (len(positions),) or (
        values.dtype != bool and (pd.isna(values).any() or not np.isin(values, (0, 1)).all())
    ):
        raise InputError(f"{name} must hold True or False for each of the {len(positions):,} positions.")
    return values.astype(bool, copy=False)


def group_rows(positions: Any, group: Any, name: str) -> np.ndarray:
    """The row numbers of a group that is given by row numbers or by a mask."""
    values = np.asarray(as_pandas(group))
    if values.dtype.kind not in "iu" and values.size:
        return np.flatnonzero(mask_for(positions, group, name))
    if values.ndim != 1 or not values.size or values.min() < 0 or values.max() >= len(positions):
        raise InputError(f"{name} must be a mask, or one or more row numbers under {len(positions):,}.")
    return values
