"""Ridge regression on a handful of points, averaged over penalties by their evidence.

With so few points, the one penalty that cross-validation picks jumps about. The average needs no held-out point.
"""

import numpy as np

_PENALTIES = np.geomspace(1e-3, 1, 13)  # as shares of the points' sum of squares


def ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and the slopes for each column of y."""
    centred = x - x.mean(axis=0)
    deviations = y - y.mean(axis=0)
    left, spreads, right = np.linalg.svd(centred, full_matrices=False)
    projected = left.T @ deviations
    gains = spreads / (spreads**2 + _PENALTIES[:, None] * (spreads**2).sum()).clip(1e-300)  # penalties x directions
    shares = gains * spreads
    # The marginal likelihood, with a normal prior on the slopes and the noise's variance integrated out.
    unexplained = ((deviations**2).sum(axis=0) - shares @ projected**2).clip(1e-300)
    evidence = np.log1p(-shares).sum(axis=1, keepdims=True) / 2 - (len(x) - 1) / 2 * np.log(unexplained)
    weights = np.exp(evidence - evidence.max(axis=0))
    slopes = right.T @ (gains.T @ (weights / weights.sum(axis=0)) * projected)
    return y.mean(axis=0) - x.mean(axis=0) @ slopes, slopes


def leave_one_out(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, its prediction and the slopes from a fit, penalties included, that never saw its y."""
    fits = [ridge(np.delete(x, row, axis=0), np.delete(y, row, axis=0)) for row in range(len(x))]
    predictions = [intercepts + point @ slopes for point, (intercepts, slopes) in zip(x, fits, strict=True)]
    return np.array(predictions), np.array([slopes for _, slopes in fits])
