import sys

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, squareform
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from polargpu import (
    InputError,
    align,
    find_direction,
    fit_axes,
    follower_parties,
    party_spread,
    validate,
)
from polargpu.numerics import logistic
from tests.helpers import degrees

PLANTED = np.array([0.6, -0.8, 0.0])


def groups(seed, negatives=900, positives=100, gap=1.5):
    y = np.repeat([False, True], [negatives, positives])
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + gap * np.outer(y, PLANTED), y


def optimum(x, y, weights):
    def loss(b):
        return weights @ np.logaddexp(0, -(2 * y - 1) * (x @ b[:-1] + b[-1])) + b[:-1] @ b[:-1] / 2

    return minimize(loss, np.zeros(x.shape[1] + 1), method="BFGS", jac="3-point", tol=1e-9).x


@pytest.mark.parametrize("balance", ["weights", "none"])
def test_reaches_the_optimum_of_the_stated_objective(device, balance):
    x, y = groups(0)
    best = optimum(x, y, np.where(y, 5, 5 / 9) if balance == "weights" else np.ones(1000))
    direction = find_direction(x, y, balance=balance, device=device)
    np.testing.assert_allclose(direction.normal, best[:3] / np.linalg.norm(best[:3]), atol=1e-6)
    assert direction.threshold == pytest.approx(-best[3] / np.linalg.norm(best[:3]), abs=1e-6)
    assert direction.kept
    assert direction.normal @ PLANTED > 0.97


@pytest.mark.parametrize("gap", [0.5, 30])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_equals_scikit_learn_at_any_scale(scale, gap):
    x, y = groups(1, gap=gap)
    x = (x + 5) * scale
    model = LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-12, max_iter=500).fit(x, y)
    assert degrees(find_direction(x, y).normal, model.coef_[0]) < 0.01


def test_an_unconverged_cuml_fit_is_finished(rapids_stand_in, monkeypatch):
    monkeypatch.setattr(sys.modules["cuml"].LogisticRegression, "most_iterations", 2)
    x, y = groups(0)
    np.testing.assert_allclose(find_direction(x, y, device="cuda").normal, find_direction(x, y, device="cpu").normal)


@pytest.mark.parametrize("sizes", [(20, 20), (2000, 30), (500, 500)])
def test_random_labels_are_not_kept(sizes):
    fits = [find_direction(*groups(seed, *sizes, gap=0)) for seed in range(60)]
    assert sum(fit.kept for fit in fits) <= 1
    assert np.mean([fit.auc for fit in fits]) == pytest.approx(0.5, abs=0.03)


def test_the_papers_rule_keeps_random_labels_and_the_held_out_auc_shows_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3))
    x[:4000] = 0.05 * x[:4000] + 2  # Near-Miss draws the whole larger group from this dense spot
    direction = find_direction(x, rng.random(20_000) < 0.02, balance="near_miss")
    assert direction.kept
    assert direction.auc_low < 0.5


def test_near_miss_equals_brute_force_with_ties_by_row():
    x, y = groups(1, 300, 40)
    x = x.round()
    closeness = np.sort(cdist(x[~y], x[y]), axis=1)[:, :3].mean(axis=1).round(9)
    rows = sorted(sorted(range(300), key=lambda row: (closeness[row], row))[:40]) + list(range(300, 340))
    assert logistic.near_miss(x, y).tolist() == rows
    best = optimum(x[rows], y[rows], np.ones(80))
    direction = find_direction(x, y, balance="near_miss")
    assert degrees(direction.normal, best[:3]) < 1e-3
    assert direction.f1 == pytest.approx(f1_score(y[rows], x[rows] @ best[:3] + best[3] > 0))


def test_cone_and_auc_bound_cover_the_truth():
    fits = [find_direction(*groups(seed, 600, 150)) for seed in range(200)]
    assert 0.9 <= np.mean([degrees(fit.normal, PLANTED) <= fit.cone_degrees for fit in fits]) <= 0.99
    true_auc = 0.855578  # of two unit normals 1.5 apart
    assert np.mean([fit.auc_low <= true_auc for fit in fits]) >= 0.95
    assert np.mean([fit.auc_low for fit in fits]) > true_auc - 0.06


def test_auc_with_ties_and_perfect_separation():
    x, y = groups(0)
    assert logistic.auc_with_bound(x[:, 0].round(), y)[0] == pytest.approx(roc_auc_score(y, x[:, 0].round()))
    auc, low = logistic.auc_with_bound(np.arange(10.0), np.arange(10) > 4)
    assert auc == 1
    assert 0.5 < low < 0.8


def test_single_axes():
    table = fit_axes(*groups(0, 2000, 2000))
    assert table["sign"].tolist()[:2] == [1, -1]
    assert table["auc"].tolist() == pytest.approx([0.738, 0.802, 0.5], abs=0.025)


def test_labelled_groups_are_matched_by_index():
    x, y = groups(0)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(find_direction(pd.DataFrame(x), shuffled).normal, find_direction(x, y).normal)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.eye(20), np.arange(20) < 2, "needs 5 users"),
        (np.ones((20, 2)), np.arange(20) < 10, "same mean position"),
        (np.eye(20), np.arange(20), "True or False"),
        (np.full((20, 2), np.nan), np.arange(20) < 10, "missing"),
    ],
)
def test_bad_input(x, y, message):
    with pytest.raises(InputError, match=message):
        find_direction(x, y)


def test_angles_are_between_lines():
    angles = align({"back": [-2, 0, 0], "between": [1, -1, 0]}).angles
    assert angles.loc["back"].tolist() == pytest.approx([0, 90, 90, 0, 45])


@pytest.mark.parametrize("seed", range(15))
def test_clusters_are_the_coarsest_cut_that_parts_the_axes(seed):
    alignment = align(pd.DataFrame(np.random.default_rng(seed).normal(size=(12, 3))))
    cuts = cut_tree(linkage(squareform(alignment.angles.to_numpy()), "average")).T
    expected = [cut for cut in cuts if len(set(cut[:3])) == 3][-1]
    np.testing.assert_array_equal(alignment.clusters, pd.factorize(expected)[0] + 1)


def test_followers_belong_to_the_party_they_follow_most():
    follows = np.array([[1, 1, 1, 0], [1, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1], [1, 0, 0, 0]])
    party = follower_parties(follows, pd.Series(["D", "D", "R", ""]))
    assert party.astype(object).fillna("").tolist() == ["D", "", "R", "", "D"]
    spread = party_spread(pd.DataFrame({"dim1": [1.0, 9, 5, 9, 3]}), party)
    assert spread.iloc[0].tolist() == ["dim1", "D", 2, 2, pytest.approx(2**0.5)]


def test_validation_by_group():
    scores, outside = pd.DataFrame({"s": [1.0, 2, 3, 4, 5, 6]}), pd.Series([1, 3, 2, 9, 8, np.nan], name="vote")
    table = validate(scores, outside, groups=pd.DataFrame({"party": list("DDDRRR")}))
    assert table[["group", "n"]].to_numpy().tolist() == [["all", 5], ["D", 3]]
    assert table.loc[1, ["r", "adjusted_r2"]].tolist() == pytest.approx([0.5, -0.5])


def test_cumls_answer_stands_unless_it_stopped_early(rapids_stand_in, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    y = x @ [1, 2, 0] + rng.normal(size=500) > 1
    expected = find_direction(x, y, device="cpu")
    theirs = logistic.cuml_solution(sys.modules["cuml"], x, y, logistic.class_weights(y, True))[:-1]
    found = find_direction(x, y, device="cuda")
    assert found.libraries == {"cuml"}
    assert found.normal.tolist() == (theirs / np.linalg.norm(theirs)).tolist() != expected.normal.tolist()
    assert degrees(found.normal, expected.normal) < 1e-4

    monkeypatch.setattr(sys.modules["cuml"].LogisticRegression, "most_iterations", 2)
    found = find_direction(x, y, device="cuda")
    assert found.libraries == {"numpy"}
    assert degrees(found.normal, expected.normal) < 1e-6
