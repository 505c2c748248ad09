"""Which labels belong to users far from the main axis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import columns, mask_for, not_finite
from polargpu.analysis.groups import LabelRows
from polargpu.core.frames import as_pandas, index_of
from polargpu.errors import InputError, require_choice
from polargpu.numerics.binning import bin_labels, bin_users
from polargpu.numerics.significance import LEVEL, benjamini_hochberg, mean_p
from polargpu.runtime.device import Backend, choose

BINS = 50
_SECONDS_PER_USER = 4e-8  # on one core
LIMIT = 3.0
_PAPER_USERS = 1_821_272
PAPER_FLOOR = 1000
_LEAST_BIN_USERS = 5
_LEAST_LABEL_USERS = 20
_LEAST_BINNED_USERS = 10


@dataclass(frozen=True)
class Eccentricity:
    table: pd.DataFrame  # label, users, eccentricity, eccentricity_se, mean_distance, covered, p, stands_out
    by_chance: float  # the eccentricity of a label whose users are drawn at random
    covered: float  # the share of all users who are in a kept bin
    kept_bins: int
    min_bin_users: int
    min_label_users: int
    left_out: list[str]  # labels with too few users, in all or in the kept bins


def eccentricity(
    positions: Any,
    labels: pd.DataFrame | Mapping[str, Any],
    *,
    method: str = "standard",
    min_bin_users: int | None = None,
    min_label_users: int | None = None,
    axes: int = 3,
    device: str | Backend = "auto",
) -> Eccentricity:
    """The mean distance from axis 1 of the places where each label is common.

    The first three axes are cut into 50 bins each over [-3, 3]. A bin's weight is the share of its users
    who use the label, and the weights sum to 1 over the bins that have enough users.
    p sets each label against as many users drawn at random, and is adjusted for the number of labels. stands_out is
    +1 if it is clearly farther out, -1 if nearer, and else 0.

    Args:
        positions: A row for each user, with two axes or more.
        labels: One boolean column or mask for each label.
        method: "paper" sets both floors to 1,000 users. "standard" scales that to the size of the sample.
        min_bin_users: The floor for a bin, in place of the method's.
        min_label_users: The floor for a label, in place of the method's.
        axes: 2 leaves out the third axis.
        device: "auto", "cpu" or "cuda".

    >>> positions = np.random.default_rng(0).normal(size=(50_000, 2))
    >>> far = abs(positions[:, 1]) > 1
    >>> eccentricity(positions, {"near": ~far, "far": far}).table["label"].tolist()
    ['far', 'near']
    """
    require_choice("method", method, ("standard", "paper"))
    labels = _as_rows(positions, labels)
    backend = choose(device).for_work(_SECONDS_PER_USER * len(positions))
    xp = backend.xp
    x = backend.resident(columns(positions, "positions"))[:, : min(axes, 3)]
    users, axes = x.shape
    if axes < 2:
        raise InputError("Eccentricity is a distance from the first axis, so it needs two dimensions or more.")
    floor = PAPER_FLOOR if method == "paper" else round(PAPER_FLOOR * min(1, users / _PAPER_USERS))
    bin_floor = max(floor, _LEAST_BIN_USERS) if min_bin_users is None else max(min_bin_users, 1)
    label_floor = max(floor, _LEAST_LABEL_USERS) if min_label_users is None else max(min_label_users, 1)
    common = {name: rows for name, rows in labels.items() if len(rows) >= label_floor}

    cells, totals, distances = bin_users(xp.asarray(x), LIMIT, BINS, backend)
    if not bool(xp.isfinite(distances.sum())):
        raise not_finite("positions")
    totals = backend.to_host(totals)
    kept = np.flatnonzero(totals >= bin_floor)
    sizes = np.array([len(rows) for rows in common.values()], dtype=np.int64)
    counts, sums = bin_labels(list(common.values()), cells, kept, len(totals), distances, backend)

    centres = (np.array(np.unravel_index(kept, (BINS,) * axes)) + 0.5) * (2 * LIMIT / BINS) - LIMIT
    radii = np.linalg.norm(centres[1:], axis=0)
    binned = counts.sum(axis=1)
    shares = counts / totals[kept]
    # A common label may still have almost nobody in the kept bins.
    enough = binned >= (_LEAST_BINNED_USERS if method == "standard" and min_label_users is None else 1)
    weights = shares / np.where(enough, shares.sum(axis=1), np.nan)[:, None]
    values = np.where(enough, weights @ radii, np.nan)
    by_chance = 0.0
    p = np.full(len(common), np.nan)
    if len(kept):
        # A label's value exceeds the mean radius just when its users' mean of these does 0.
        by_chance = float(radii.mean())
        pulls = (radii - by_chance) / totals[kept]
        p[enough] = mean_p(pulls, totals[kept], binned[enough], counts[enough] @ pulls / binned[enough])
    p = benjamini_hochberg(p)
    table = pd.DataFrame(
        {
            "label": list(common),
            "users": sizes,
            "eccentricity": values,
            # By the delta method, with each bin's count taken as Poisson.
            "eccentricity_se": np.sqrt(((weights * (radii - values[:, None])) ** 2 / counts.clip(1)).sum(axis=1)),
            "mean_distance": sums / sizes,
            "covered": binned / sizes,
            "p": p,
            "stands_out": np.where(p <= LEVEL, np.where(values > by_chance, 1, -1), 0),
        }
    )
    table = table.dropna().sort_values("eccentricity", ascending=False, kind="stable", ignore_index=True)
    measured = set(table["label"])
    return Eccentricity(
        table,
        by_chance=by_chance,
        covered=float(totals[kept].sum() / users),
        kept_bins=len(kept),
        min_bin_users=bin_floor,
        min_label_users=label_floor,
        left_out=[name for name in labels if name not in measured],
    )


def _as_rows(positions: Any, labels: Any) -> LabelRows:
    if isinstance(labels, LabelRows):
        return labels
    by_position = not isinstance(labels, Mapping) and index_of(labels) is None
    return LabelRows(
        (name, np.flatnonzero(mask_for(positions, mask.to_numpy() if by_position else mask, f"Label {name!r}")))
        for name, mask in as_pandas(labels).items()
    )
