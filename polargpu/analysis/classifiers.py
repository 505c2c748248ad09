"""How well the best few tags predict party, for each way of choosing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.hashtags import PolarScores
from polargpu.errors import InputError, require_choice
from polargpu.numerics import association
from polargpu.numerics.logistic import stratified_folds

FOLDS = 10
CLASSIFIERS = ("naive_bayes", "logistic", "svm")
SIZES = (10, 20, 30, 40, 50, 100, 200, 300, 400, 500, 1000, 1500, 2000)
_SELECTORS = {
    "information_gain": association.information_gain,
    "chi2": association.chi_squared,
    "log_odds": association.log_odds,
}


def compare_classifiers(
    scores: PolarScores, *, classifiers: Sequence[str] = ("naive_bayes",), sizes: Sequence[int] = SIZES, seed: int = 0
) -> pd.DataFrame:
    """classifier, selection, features, accuracy and se over ten stratified folds, selecting within each.

    Args:
        scores: From `polar_scores`.
        classifiers: Any of "naive_bayes", "logistic" and "svm".
        sizes: The numbers of tags to try.
        seed: Of the random draws.

    >>> posts = pd.DataFrame({"author": range(20), "text": ["#left", "#right"] * 10})
    >>> scores = polargpu.polar_scores(posts, pd.Series(["D", "R"] * 10))
    >>> compare_classifiers(scores)["accuracy"].tolist()
    [1.0, 1.0, 1.0]
    """
    for classifier in classifiers:
        require_choice("classifier", classifier, CLASSIFIERS)
    usage = scores.usage
    x, y = usage.binary[usage.fitted], usage.sides[usage.fitted]
    if np.bincount(y).min() < FOLDS:
        raise InputError(f"ten folds need {FOLDS} members with tags in each party")
    folds = stratified_folds(y, FOLDS, np.random.default_rng(seed))
    rows = []
    counts = sorted({min(size, len(scores.tags)) for size in sizes})
    by_tag = x.tocsc()
    for fold in range(FOLDS):
        train = folds != fold
        membership = (train & (y == np.arange(len(usage.parties))[:, None])) * 1.0
        users = membership @ x
        seen = np.flatnonzero(users.any(axis=0))
        for selection, strength in _SELECTORS.items():
            strengths = np.abs(strength(users[:, seen], membership.sum(axis=1, keepdims=True))).round(12)
            cut = np.partition(strengths, -counts[-1])[-counts[-1]] if counts[-1] < len(seen) else -1
            leaders = np.flatnonzero(strengths >= cut)
            best = seen[leaders[np.argsort(-strengths[leaders], kind="stable")[: counts[-1]]]]
            chosen = by_tag[:, best].toarray()
            training, tested = chosen[train], chosen[~train]
            for count in counts:
                for classifier in classifiers:
                    if classifier == "naive_bayes":
                        guess = naive_bayes(users[:, best[:count]], membership.sum(axis=1), tested[:, :count])
                    else:
                        guess = (
                            _estimator(classifier, seed).fit(training[:, :count], y[train]).predict(tested[:, :count])
                        )
                    rows.append((classifier, selection, count, np.mean(guess == y[~train])))
    table = pd.DataFrame(rows, columns=["classifier", "selection", "features", "accuracy"])
    return (
        table.groupby(["classifier", "selection", "features"])["accuracy"].agg(accuracy="mean", se="sem").reset_index()
    )


def naive_bayes(users: np.ndarray, sizes: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Multinomial, with one added to each count. `users` is parties x tags."""
    chances = (users + 1) / (users + 1).sum(axis=1, keepdims=True)
    return (tested @ np.log(chances).T + np.log(sizes)).argmax(axis=1)


def _estimator(classifier: str, seed: int) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    return (
        LogisticRegression(max_iter=1000)
        if classifier == "logistic"
        else LinearSVC(max_iter=100_000, random_state=seed)
    )
