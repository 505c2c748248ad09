import numpy as np
import pandas as pd
import pytest
from scipy import stats

from polargpu import InputError, der, polarization
from tests.helpers import all_pairs_der

SAMPLES = {
    "normal": lambda rng: rng.normal(size=2000),
    "two peaks": lambda rng: rng.normal(rng.choice([-1, 1], 2000), 0.1),
    "heavy ties": lambda rng: rng.choice(rng.normal(size=6), 3000, p=[0.7, 0.2, 0.05, 0.03, 0.01, 0.01]),
    "cauchy": lambda rng: rng.standard_cauchy(2000),
    "far outliers": lambda rng: np.append(rng.normal(size=2000), [1e9, -1e7]),
    "all but one tied": lambda rng: np.append(np.zeros(5000), 1),
    "far from zero": lambda rng: 1e9 + rng.normal(size=500),
    "two points": lambda rng: rng.normal(size=2),
}


@pytest.mark.parametrize("alpha", [0.25, 1])
@pytest.mark.parametrize("kind", SAMPLES)
def test_equals_the_all_pairs_sum(device, kind, alpha):
    x = SAMPLES[kind](np.random.default_rng(0))
    index, error = all_pairs_der(x, alpha)
    row = polarization(x, alpha=alpha, device=device).iloc[0]
    assert row["der"] == pytest.approx(index, rel=5e-5)
    assert row["der_se"] == pytest.approx(error, rel=1e-3, abs=5e-5 * index)


@pytest.mark.parametrize("seed", range(30))
def test_random_mixtures_of_ties_and_scales(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(2, 300)) * 10.0 ** rng.integers(-4, 4)
    values[: seed % 3] *= 10.0 ** rng.integers(1, 8)
    x = np.repeat(values, rng.zipf(1.3, len(values)).clip(max=50_000))
    assert der(rng.permutation(x), alpha=1) == pytest.approx(all_pairs_der(x, 1)[0], rel=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_large_samples_whose_close_values_are_merged(seed):
    """Heavy ties a fraction of a cell or of a bandwidth apart, with and without far outliers."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=5).repeat(40) + rng.normal(size=200) * 10.0 ** rng.uniform(-6, -1)
    x = np.append(rng.choice(values, 150_000, p=rng.dirichlet(np.full(200, 0.05))), 10.0 ** np.arange(seed))
    index, error = all_pairs_der(x, 1)
    row = polarization(x, alpha=1).iloc[0]
    assert row["der"] == pytest.approx(index, rel=1e-4)
    assert row["der_se"] == pytest.approx(error, rel=1e-2)


def test_known_values_and_scaling():
    quantiles = (np.arange(400_000) + 0.5) / 400_000
    normal = stats.norm.ppf(quantiles)
    assert der(normal) == pytest.approx(0.53122, abs=2e-4)
    assert der(quantiles) == pytest.approx(1 / 3, abs=2e-3)
    for factor in (-4, 1e-200, 1e200):
        assert der(factor * normal) == pytest.approx(abs(factor) ** 0.5 * der(normal), rel=1e-6)


def test_columns_are_measured_apart_and_constants_give_zero(device):
    x = np.random.default_rng(0).normal(size=(700, 3)) * [1, 0, 50] + 0.1
    before = x.copy()
    np.testing.assert_allclose(der(x, device=device), [der(x[:, 0]), 0, der(x[:, 2])], rtol=1e-8)
    np.testing.assert_array_equal(x, before)
    assert der([3.0], device=device) == 0


def test_standard_error_matches_the_spread_over_samples():
    rng = np.random.default_rng(0)
    table = polarization(rng.normal(rng.choice([-1.5, 1.5], (3000, 200))))
    assert table["der_se"].mean() == pytest.approx(table["der"].std(), rel=0.15)


def test_standardized_index_and_label_spread():
    x = np.random.default_rng(0).normal(size=500)
    table = polarization(pd.DataFrame({"a": x, "b": 9 * x}), groups={"b": (x < 0, x > 0)})
    assert table["der_standardized"].tolist() == pytest.approx([der(x / x.std(ddof=1))] * 2)
    assert np.isnan(table.loc["a", "label_spread"])
    assert table.loc["b", "label_spread"] == pytest.approx(9 * (x[x > 0].mean() - x[x < 0].mean()))


def test_reproduces_r_der(shared):
    samples = pd.read_csv(shared / "reference/der/samples.csv").groupby("sample")["y"]
    for row in pd.read_csv(shared / "reference/der/values.csv").itertuples():
        y = samples.get_group(row.sample)
        assert der(y / y.mean(), alpha=row.alpha) == pytest.approx(row.paf, rel=1e-5)


@pytest.mark.parametrize(
    ("x", "alpha", "message"),
    [([], 0.5, "one row"), ([1, np.nan], 0.5, "missing"), (["a"], 0.5, "numbers"), ([1, 2], 0, "alpha")],
)
def test_bad_input(x, alpha, message):
    with pytest.raises(InputError, match=message):
        der(x, alpha=alpha)
