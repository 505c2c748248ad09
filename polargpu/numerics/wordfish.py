"""Slapin and Proksch's Poisson scaling: log rate = alpha_i + psi_j + beta_j theta_i."""

import numpy as np

# quanteda's defaults: N(0, 9) on beta, N(0, 1) on theta, and at most 100 rounds.
_BETA_PRECISION = 1 / 9
_THETA_PRECISION = 1.0
_ROUNDS = 100


def fit_wordfish(counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """theta, its standard error, alpha, beta and psi, for a dense table with no empty row or column.

    It follows quanteda's schedule, which ends at the first round that does not raise the posterior. That
    is short of the optimum, but it is what published Wordfish estimates are.
    """
    rows, columns = counts.sum(axis=1), counts.sum(axis=0)
    expected = np.outer(rows, columns) / rows.sum()
    residuals = (counts - expected) / np.sqrt(expected)
    theta = _standardized(np.linalg.eigh(residuals @ residuals.T)[1][:, -1] / np.sqrt(rows))
    alpha = np.log(rows / rows.mean())
    psi = np.log(columns / len(rows))
    beta = np.zeros(len(columns))
    by_feature = np.ascontiguousarray(counts.T)
    posterior = -np.inf
    for _ in range(_ROUNDS):
        psi, beta = _regress(by_feature, alpha, theta, beta, _BETA_PRECISION)
        alpha, theta = _regress(counts, psi, beta, theta, _THETA_PRECISION)
        alpha = alpha - alpha.mean()
        theta = _standardized(theta)
        rates = np.column_stack([theta, np.ones(len(rows)), alpha]) @ np.stack([beta, psi, np.ones(len(columns))])
        np.exp(rates, out=rates)
        fit = rows @ alpha + columns @ psi + theta @ counts @ beta - rates.sum()
        last = posterior
        posterior = fit - (_BETA_PRECISION * beta @ beta + _THETA_PRECISION * theta @ theta) / 2
        if posterior - last < 1e-6:
            break
    information = rates @ beta**2 + _THETA_PRECISION - (rates @ beta) ** 2 / rates.sum(axis=1)
    return theta, information**-0.5, alpha, beta, psi


def _standardized(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / x.std(ddof=1)


def _regress(
    counts: np.ndarray, offset: np.ndarray, x: np.ndarray, slopes: np.ndarray, precision: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's Poisson intercept and slope on x. Given the slope, the intercept has a closed form."""
    totals = counts.sum(axis=1)
    pulls = counts @ x
    powers = np.stack([np.ones(len(x)), x, x**2], axis=1)
    terms = np.stack([x, offset, np.ones(len(x))])
    intercepts = np.empty(len(counts))
    slopes = slopes.copy()
    moving = np.arange(len(counts))
    low = np.full(len(counts), -np.inf)
    high = np.full(len(counts), np.inf)
    while len(moving):
        at = slopes[moving]
        peaks = np.maximum(at * x.min(), at * x.max()) + offset.max()  # no log rate is higher, so none overflows
        rates = np.column_stack([at, np.ones(len(at)), -peaks]) @ terms
        total, first, second = (np.exp(rates, out=rates) @ powers).T
        mean = first / total
        gradient = pulls[moving] - totals[moving] * mean - precision * at
        step = (gradient / (totals[moving] * (second / total - mean**2) + precision)).clip(-2, 2)
        low[moving] = np.where(step > 0, at, low[moving])
        high[moving] = np.where(step < 0, at, high[moving])
        # Where Newton's step would leave the interval that holds the optimum, halve the interval.
        astray = (np.abs(step) > 1e-5) & ((at + step <= low[moving]) | (at + step >= high[moving]))
        step[astray] = ((low[moving[astray]] + high[moving[astray]]) / 2) - at[astray]
        slopes[moving] += step
        intercepts[moving] = np.log(totals[moving] / total) - peaks - step * mean
        moving = moving[np.abs(step) > 1e-5]
    return intercepts, slopes
