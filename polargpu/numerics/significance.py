"""How often chance alone would give a result, and the bar that every finding must clear."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, ndtri, stdtr

# A report makes several kinds of claim. At 1% for each kind, one of pure noise is silent about 95% of the time.
LEVEL = 0.01
Z = float(ndtri(0.975))  # standard errors to each end of a 95% interval
FEWEST_DRAWS = 6
_DRAWS = (FEWEST_DRAWS, 16, 60)  # each batch is drawn only while some answer is in doubt
_TILTS = np.sinh(np.linspace(0, 9, 120)[1:]) / 300  # in units of one over the standard deviation
_SUPPORT = 600


def two_sided(z: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.abs(z))


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false claim among them is at most the level. NaN is no test."""
    order = _ascending(p)
    return _put(np.maximum.accumulate(p.take(order) * np.arange(len(order), 0, -1)), order, p.shape)


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Adjusted so that the expected share of false claims among them is at most the level. NaN is no test."""
    order = _ascending(p)
    scaled = p.take(order) * len(order) / np.arange(1, len(order) + 1)
    return _put(np.minimum.accumulate(scaled[::-1])[::-1], order, p.shape)


def _ascending(p: np.ndarray) -> np.ndarray:
    return np.argsort(p, axis=None, kind="stable")[: np.count_nonzero(~np.isnan(p))]


def _put(values: np.ndarray, order: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    adjusted = np.full(shape, np.nan)
    adjusted.put(order, values.clip(max=1))
    return adjusted


def against_draws(observed: np.ndarray, draw: Callable[[int], Iterable[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The chance of each value or a higher one among the draws, and the draws that it took to tell.

    A few draws settle a clear case. `draw(n)` makes n more.
    """
    drawn: list[np.ndarray] = []
    for count in _DRAWS:
        drawn += draw(count - len(drawn))
        null = np.array(drawn)
        p = among_draws(observed, null)
        if ((p < LEVEL / 20) | (p > 20 * LEVEL)).all():
            break
    return p, null


def among_draws(observed: Any, null: np.ndarray) -> Any:
    """The larger of the share of the draws that reach a value, and Student's t for one more draw."""
    spread = null.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(null)) + 1e-12
    reached = (null >= observed - 1e-9).mean(axis=0)
    return np.maximum(reached, stdtr(len(null) - 1, (null.mean(axis=0) - observed) / spread))


def correlation_p(r: Any, n: Any) -> Any:
    """Two-sided, for Pearson's r of n pairs."""
    return 2 * stdtr(n - 2, -np.abs(r) * np.sqrt((n - 2) / np.maximum(1 - r**2, 1e-300)))


def mean_p(
    values: np.ndarray, weights: np.ndarray | None, sizes: np.ndarray, means: np.ndarray, margin: float = 0
) -> np.ndarray:
    """Two-sided, for the means of groups of these sizes drawn from `values`, by `weights` if there are any.

    Positions have long tails, in which the normal law would be far too sure of a small group. This is the
    saddlepoint approximation, in Barndorff-Nielsen's form. Only what lies past `margin` standard deviations counts.
    """
    centre = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - centre) ** 2, weights=weights))
    p = np.ones(len(means))
    if sd < 1e-12:
        return p
    support, chances = _coarsened((values - centre) / sd, weights)
    for sign in (-1, 1):
        scores = sign * (means - centre) / sd - margin
        logs = np.log(chances) + np.outer(_TILTS, sign * support)
        cumulants = logsumexp(logs, axis=1)
        tilted = np.exp(logs - cumulants[:, None])
        tilted_means = tilted @ (sign * support)
        variances = (tilted * (sign * support - tilted_means[:, None]) ** 2).sum(axis=1)
        roots = np.sqrt(2 * (_TILTS * tilted_means - cumulants).clip(1e-300))
        # Where the tilt has piled everything on the last value, the correction fails, and 0 is the safe one.
        corrections = np.log((_TILTS * np.sqrt(variances) / roots).clip(0.5))
        side = scores > tilted_means[0]
        w = np.sqrt(sizes[side]) * np.interp(scores[side], tilted_means, roots)
        p[side] = 2 * ndtr(-w - np.interp(scores[side], tilted_means, corrections) / w)
    return p.clip(max=1)


def _coarsened(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Near values merge at their mean. Also returns the chance of each."""
    cells = ((values - values.min()) * (_SUPPORT / np.ptp(values))).astype(np.intp)
    totals = np.bincount(cells, weights)
    moments = np.bincount(cells, values if weights is None else weights * values)
    return moments[totals > 0] / totals[totals > 0], totals[totals > 0] / totals.sum()


def fisher_p(hits: np.ndarray, drawn: np.ndarray, marked: int, total: int) -> np.ndarray:
    """Twice the smaller tail of Fisher's exact test: `hits` of `drawn` are among the `marked` of `total`."""

    def log_choose(n: int, k: np.ndarray) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    p = np.ones(len(hits))
    order = np.argsort(drawn, kind="stable")
    counts, firsts = np.unique(drawn[order], return_index=True)
    for count, rows in zip(counts, np.split(order, firsts[1:]), strict=True):
        possible = np.arange(max(0, count - (total - marked)), min(count, marked) + 1)
        logs = log_choose(marked, possible) + log_choose(total - marked, count - possible)
        chances = np.exp(logs - logsumexp(logs))
        tails = np.minimum(np.cumsum(chances), np.cumsum(chances[::-1])[::-1])
        p[rows] = 2 * tails[hits[rows] - possible[0]]
    return p.clip(max=1)
