"""Positions and polarization within groups of users."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.polarization import polarization
from polargpu.analysis.terms import MIN_USERS
from polargpu.core.frames import as_pandas, row_for_row
from polargpu.errors import InputError
from polargpu.io.filters import comparable
from polargpu.io.numbers import MISSING
from polargpu.numerics.significance import LEVEL, Z, benjamini_hochberg, mean_p
from polargpu.runtime.device import Backend

OTHER = "(other)"
NO_VALUE = "(no value)"
_MOST_GROUPS = 200
_MOST_NUMBERS = 20  # more distinct ones are cut into quarters
_MARGIN = 0.1  # standard deviations; among millions of users, every group is off the mean by a hair


def subgroups(scores: Any, by: Any, *, alpha: float = 0.5, device: str | Backend = "auto") -> pd.DataFrame:
    """Each group's mean and DER index on each column, with 95% intervals. No group has under ten users.

    p is for a group's mean lying over a tenth of a standard deviation from everyone's, adjusted for their number.

    Args:
        scores: A row for each user, and a column for each direction.
        by: Each user's group. Case does not count, and numbers with over twenty values are cut into quarters.
        alpha: Of the DER index.
        device: "auto", "cpu" or "cuda".

    >>> scores = pd.DataFrame({"dim1": np.arange(40.0)})
    >>> subgroups(scores, ["a"] * 20 + ["b"] * 20)["mean"].tolist()
    [9.5, 29.5]
    """
    table = pd.DataFrame(as_pandas(scores))
    values = finite_columns(table, "scores")
    written = pd.Series(row_for_row(by, scores, "by", "scores"))
    if len(written) != len(table) or len(table) < MIN_USERS:
        raise InputError(f"by must have a value for each row of scores, and there must be {MIN_USERS} or more.")
    parts = []
    for name, rows in _without_small_groups(_named(written)).items():
        own = pd.DataFrame(values[rows], columns=table.columns)
        margin = stdtrit(len(rows) - 1, 0.975) * own.sem()
        index = polarization(own, alpha=alpha, device=device)
        described = {"group": name, "users": len(rows), "mean": own.mean()}
        described |= {"low": own.mean() - margin, "high": own.mean() + margin}
        described |= {"der_low": index["der"] - Z * index["der_se"], "der_high": index["der"] + Z * index["der_se"]}
        parts.append(index.assign(**described).reset_index())
    result = pd.concat(parts, ignore_index=True)
    sizes = result["users"].to_numpy()[:: table.shape[1]]
    means = result["mean"].to_numpy().reshape(-1, table.shape[1])
    p = [mean_p(values[:, k].copy(), None, sizes, means[:, k], _MARGIN) for k in range(table.shape[1])]
    adjusted = benjamini_hochberg(np.column_stack(p).ravel())
    columns = ["group", "direction", "users", "mean", "low", "high", "sd", "der", "der_low", "der_high"]
    return result[[*columns, "der_standardized", "der_normal"]].assign(p=adjusted, differs=adjusted <= LEVEL)


def _named(written: pd.Series) -> np.ndarray:
    """Each user's group, under its commonest spelling."""
    codes, spellings = pd.factorize(written.astype("str").fillna(""))
    keys = pd.Series(comparable(pa.array(spellings)).to_pylist())
    # Not "none" or "-": for a party or a religion, those are answers.
    missing = keys.isin(set(MISSING) - {"none", "-"})
    numbers = pd.to_numeric(keys.mask(missing), errors="coerce")
    if numbers.nunique() > _MOST_NUMBERS and np.isfinite(numbers[~missing]).all():
        cuts = np.unique(np.nanquantile(numbers.to_numpy()[codes], [0.25, 0.5, 0.75], method="lower"))
        names = [
            f"up to {cuts[0]:g}",
            *(f"over {low:g} to {high:g}" for low, high in pairwise(cuts)),
            f"over {cuts[-1]:g}",
        ]
        chosen = pd.Series(np.array(names)[cuts.searchsorted(numbers)])
    else:
        commonest_first = np.argsort(-np.bincount(codes), kind="stable")
        chosen = pd.Series(spellings.str.strip()).iloc[commonest_first].groupby(keys).transform("first").sort_index()
    return chosen.mask(missing, NO_VALUE).to_numpy(object)[codes]


def _without_small_groups(names: np.ndarray) -> dict[str, np.ndarray]:
    """Small groups are pooled and not left out, or subtracting the rest from the whole would show them."""
    codes, distinct = pd.factorize(names, sort=True)
    sizes = np.bincount(codes)
    largest = [code for code in np.argsort(-sizes, kind="stable")[:_MOST_GROUPS] if sizes[code] >= MIN_USERS]
    largest = [code for code in largest if distinct[code] != OTHER]
    if 0 < len(names) - sizes[largest].sum() < MIN_USERS:
        largest.pop()
    groups = {str(distinct[code]): np.flatnonzero(codes == code) for code in largest}
    rest = np.flatnonzero(~np.isin(codes, largest))
    return groups | ({OTHER: rest} if len(rest) else {})
