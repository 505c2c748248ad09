"""The direction in the space that best separates two groups of users."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns, mask_for
from polargpu.analysis.space import axis_names
from polargpu.errors import InputError, require_choice
from polargpu.numerics import logistic
from polargpu.runtime.device import choose

FOLDS = 5
BAR = 0.6  # for the AUC's lower bound, or the paper's F1
SCORES = ("precision", "recall", "f1", "auc", "auc_low")


@dataclass(frozen=True)
class Direction:
    """`normal` is a unit vector towards the positive group, which is predicted beyond `threshold`."""

    normal: np.ndarray
    threshold: float
    n_negative: int
    n_positive: int
    precision: float
    recall: float
    f1: float
    auc: float
    auc_low: float
    cone_degrees: float
    kept: bool
    libraries: frozenset[str] = frozenset()  # that found the fits: cuml, numpy or both


def find_direction(
    positions: Any,
    is_positive: Any,
    *,
    balance: str = "weights",
    rule: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Direction:
    """The unit normal of a logistic regression (L2, C = 1) of the group on the position.

    Args:
        positions: A row for each user of the two groups.
        is_positive: Whether each is in the positive group.
        balance: Evens out the groups by class "weights", by the paper's "near_miss" subsample, or "none".
        rule: Under "auc", all scores are held out and the direction is kept when auc_low >= 0.6. Under "f1", the
            default with "near_miss", precision, recall and F1 are in-sample and F1 >= 0.6 keeps it.
        seed: Of the random draws.
        device: "auto", "cpu" or "cuda".

    >>> positions = np.random.default_rng(0).normal(size=(2000, 2))
    >>> direction = find_direction(positions, positions[:, 1] > 0)
    >>> direction.normal[1].round(2).item(), direction.kept
    (1.0, True)
    """
    require_choice("balance", balance, ("weights", "near_miss", "none"))
    rule = rule or ("f1" if balance == "near_miss" else "auc")
    require_choice("rule", rule, ("auc", "f1"))
    x = finite_columns(positions, "positions")
    y = mask_for(positions, is_positive, "is_positive")
    negatives, positives = _sizes(y)
    backend = choose(device)
    rng = np.random.default_rng(seed)

    fitted = _training_set(x, y, balance)
    solution, library = logistic.fit(*fitted, backend)
    libraries = {library}
    length = np.linalg.norm(solution[:-1])
    if length < 1e-9:
        raise InputError("The two groups have the same mean position, so no direction separates them.")

    folds = logistic.stratified_folds(y, FOLDS, rng)
    held_out = np.empty(len(y))
    for fold in range(FOLDS):
        tested = folds == fold
        partial, library = logistic.fit(*_training_set(x[~tested], y[~tested], balance), backend, solution)
        libraries.add(library)
        held_out[tested] = x[tested] @ partial[:-1] + partial[-1]
    auc, auc_low = logistic.auc_with_bound(held_out, y)

    scores, truth = (held_out, y) if rule == "auc" else (fitted[0] @ solution[:-1] + solution[-1], fitted[1])
    hits, predicted, actual = (int(mask.sum()) for mask in (truth & (scores > 0), scores > 0, truth))
    f1 = 2 * hits / (predicted + actual)
    return Direction(
        normal=solution[:-1] / length,
        threshold=float(-solution[-1] / length),
        n_negative=negatives,
        n_positive=positives,
        precision=hits / max(predicted, 1),
        recall=hits / actual,
        f1=f1,
        auc=auc,
        auc_low=auc_low,
        cone_degrees=logistic.cone_degrees(solution, *fitted, rng),
        kept=(auc_low if rule == "auc" else f1) >= BAR,
        libraries=frozenset(libraries),
    )


def _sizes(y: np.ndarray) -> tuple[int, int]:
    negatives, positives = int((~y).sum()), int(y.sum())
    if min(positives, negatives) < FOLDS:
        raise InputError(f"Each group needs {FOLDS} users or more; these have {negatives} and {positives}.")
    return negatives, positives


def _training_set(x: np.ndarray, y: np.ndarray, balance: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = logistic.near_miss(x, y) if balance == "near_miss" else slice(None)
    return x[rows], y[rows], logistic.class_weights(y[rows], balance == "weights")


def normal_of(x: np.ndarray, y: np.ndarray, balance: str, counts: np.ndarray | None = None) -> np.ndarray:
    """The normal alone, for resampling. `counts` says how often each user was drawn."""
    if counts is not None:
        rows = np.repeat(np.arange(len(y)), counts)
        x, y = x.take(rows, axis=0), y.take(rows)
    _sizes(y)
    normal = logistic.newton(np.zeros(x.shape[1] + 1), *_training_set(x, y, balance))[:-1]
    return normal / np.linalg.norm(normal)


def fit_axes(positions: Any, is_positive: Any, **options: Any) -> pd.DataFrame:
    """How well each axis alone separates the groups.

    Args:
        positions: A row for each user of the two groups.
        is_positive: Whether each is in the positive group.
        **options: As for `find_direction`.

    >>> positions = np.random.default_rng(0).normal(size=(2000, 2))
    >>> fit_axes(positions, positions[:, 1] > 0)["auc"].round(1).tolist()
    [0.5, 1.0]
    """
    x = finite_columns(positions, "positions")
    y = mask_for(positions, is_positive, "is_positive")
    fits = [find_direction(axis, y, **options) for axis in x.T]
    rows = [{"sign": int(fit.normal[0]), **{score: getattr(fit, score) for score in SCORES}} for fit in fits]
    return pd.DataFrame(rows, pd.Index(axis_names(len(fits)), name="axis"))


def paper_options(negatives: int, positives: int) -> dict[str, str]:
    """The paper subsamples "highly imbalanced" pairs, and not its party groups at 1.8 to 1."""
    imbalanced = max(negatives, positives) > 2 * min(negatives, positives)
    return {"balance": "near_miss" if imbalanced else "none", "rule": "f1"}
