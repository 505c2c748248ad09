"""Logistic regression (L2, C = 1, free intercept) and the uncertainty of what it finds."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from polargpu.errors import ConvergenceError
from polargpu.numerics.significance import Z
from polargpu.runtime.device import Backend

_CONE_DRAWS = 20_000
_MAX_NEWTON_STEPS = 50
_CUML_TOLERANCE = 1e-6


def class_weights(y: np.ndarray, balanced: bool) -> np.ndarray:
    if not balanced:
        return np.ones(len(y))
    positives = np.count_nonzero(y)
    return np.where(y, len(y) / (2 * positives), len(y) / (2 * (len(y) - positives)))


def stratified_folds(classes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold number for each row, dealing each class out evenly."""
    order = rng.permutation(len(classes))
    folds = np.empty(len(classes), dtype=np.int8)
    folds[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(classes)) % count
    return folds


def fit(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, backend: Backend, start: np.ndarray | None = None
) -> tuple[np.ndarray, str]:
    """The coefficients, then the intercept; and the library that found them."""
    if not (cuml := backend.rapids("cuml")):
        return newton(np.zeros(x.shape[1] + 1) if start is None else start, x, y, weights), "numpy"
    # cuML does not report convergence. Its answer stands unless the optimum lies elsewhere.
    theirs = cuml_solution(cuml, x, y, weights)
    optimum = newton(theirs, x, y, weights)
    close = np.linalg.norm(theirs - optimum) <= _CUML_TOLERANCE * np.linalg.norm(optimum)
    return (theirs, "cuml") if close else (optimum, "numpy")


def cuml_solution(cuml: Any, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """C = 1 is cuML's default."""
    model = cuml.LogisticRegression(tol=1e-10, max_iter=10_000, output_type="numpy")
    model.fit(x, y.astype(np.float64), sample_weight=weights)
    return np.append(model.coef_, model.intercept_)


def newton(start: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton steps until the gradient vanishes."""
    design = _design(x)
    solution = start
    loss = _loss(solution, design, y, weights)
    for _ in range(_MAX_NEWTON_STEPS):
        residuals, hessian = _derivatives(solution, design, y, weights)
        gradient = design @ residuals + np.append(solution[:-1], 0)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 2e-12 * loss:
            return solution - step
        while (trial := _loss(solution - step, design, y, weights)) > loss:
            step /= 2
        solution = solution - step
        loss = trial
    raise ConvergenceError("A logistic regression did not converge.")


def _design(x: np.ndarray) -> np.ndarray:
    """One contiguous row per coefficient, the last for the intercept."""
    design = np.ones((x.shape[1] + 1, len(x)))
    design[:-1] = x.T
    return design


def _loss(solution: np.ndarray, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    z = solution @ design
    losses = np.log1p(np.exp(-np.abs(z))) + (np.maximum(z, 0) - y * z)
    return float(weights @ losses + solution[:-1] @ solution[:-1] / 2)


def _derivatives(
    solution: np.ndarray, design: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's weighted residual, and the Hessian of the penalised loss."""
    p = expit(solution @ design)
    penalty = np.diag(np.append(np.ones(len(design) - 1), 0))
    return weights * (p - y), (design * (weights * p * (1 - p))) @ design.T + penalty


def influences(solution: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each point adds to the coefficients, to first order; one column a point."""
    design = _design(x)
    residuals, hessian = _derivatives(solution, design, y, weights)
    scores = design * residuals
    for side in (y, ~y):  # the sizes of the two groups are given, not sampled
        scores[:, side] -= scores[:, side].mean(axis=1, keepdims=True)
    return -np.linalg.solve(hessian, scores)[:-1]


def cone_degrees(
    solution: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> float:
    """The angle from the normal within which it falls 95% of the time, by the sandwich covariance."""
    influence = influences(solution, x, y, weights)
    normal = solution[:-1]
    draws = rng.multivariate_normal(normal, influence @ influence.T, _CONE_DRAWS, method="eigh")
    cosines = draws @ normal / (np.linalg.norm(draws, axis=1) * np.linalg.norm(normal))
    return float(np.degrees(np.arccos(np.clip(np.quantile(cosines, 0.05), -1, 1))))


def auc_with_bound(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the lower end of its 95% interval.

    The bound is the lower of DeLong's, on the logit scale, and Newcombe's score bound, which unlike
    DeLong's does not collapse when a few points separate perfectly.
    """
    positive, negative = np.sort(scores[y]), np.sort(scores[~y])
    m, n = len(positive), len(negative)
    above, below = _share_under(positive, negative), _share_under(negative, positive)
    auc = float(above.mean())
    if auc == 0:
        return 0.0, 0.0

    def excess(t: float) -> float:
        variance = t * (1 - t) * (1 + ((m + n) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / (m * n)
        return auc - t - Z * np.sqrt(variance)

    low = brentq(excess, 0, min(auc, 1 - 1e-12))
    if auc < 1:
        error = np.sqrt(above.var(ddof=1) / m + below.var(ddof=1) / n)
        low = min(low, expit(logit(auc) - Z * error / (auc * (1 - auc))))
    return auc, float(low)


def _share_under(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    ranks = np.searchsorted(ascending, values, "left") + np.searchsorted(ascending, values, "right")
    return ranks / (2 * len(ascending))


def near_miss(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """NearMiss-1: the smaller group's rows, and as many of the larger's that lie nearest to it."""
    from scipy.spatial import KDTree

    smaller, larger = sorted((np.flatnonzero(y), np.flatnonzero(~y)), key=len)
    distances, _ = KDTree(x[smaller]).query(x[larger], k=3, workers=-1)
    # Rounded, so that ties go by row and not by the last bits of one device's coordinates.
    nearest = np.argsort(distances.mean(axis=1).round(9), kind="stable")[: len(smaller)]
    return np.sort(np.concatenate([smaller, larger[nearest]]))
