import numpy as np
import pandas as pd
import pytest

from polargpu import InputError, eccentricity


@pytest.mark.parametrize("axes", [2, 3, 4])
def test_equals_histograms_label_by_label(device, axes):
    rng = np.random.default_rng(axes)
    x = rng.standard_t(3, (6000, axes)) * 0.2
    labels = pd.DataFrame({"far": np.abs(x[:, 1]) > 0.2, "some": rng.random(6000) < 0.1, "rare": np.arange(6000) < 9})
    result = eccentricity(x, labels, device=device)

    box, edges = x[:, :3], [np.linspace(-3, 3, 51)] * min(axes, 3)
    everyone = np.histogramdd(box, edges)[0]
    kept = everyone >= 5
    radius = np.sqrt(sum(c**2 for c in np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")[1:]))
    assert result.table["label"].tolist() == ["far", "some"]
    assert result.left_out == ["rare"]
    assert result.covered == pytest.approx(everyone[kept].sum() / 6000)
    for row in result.table.itertuples():
        users = box[labels[row.label]]
        share = np.histogramdd(users, edges)[0][kept] / everyone[kept]
        assert row.users == len(users)
        assert row.eccentricity == pytest.approx(np.average(radius[kept], weights=share))
        assert row.mean_distance == pytest.approx(np.linalg.norm(users[:, 1:], axis=1).mean())


def test_standard_error_matches_the_spread_of_random_labels():
    rng = np.random.default_rng(0)
    labels = pd.DataFrame(rng.random((20_000, 300)) < 0.03)
    table = eccentricity(rng.normal(0, 0.3, (20_000, 3)), labels).table
    assert table["eccentricity_se"].mean() == pytest.approx(table["eccentricity"].std(), rel=0.15)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_positions_must_be_finite(device, axis, value):
    positions = np.zeros((300, 3))
    positions[7, axis] = value
    with pytest.raises(InputError, match="missing or infinite"):
        eccentricity(positions, {"all": np.ones(300, dtype=bool)}, device=device)


def test_floors_follow_the_method(device):
    x = np.random.default_rng(0).normal(size=(3000, 3))
    paper = eccentricity(x, {"all": np.ones(3000, bool)}, method="paper", device=device)
    assert (paper.min_bin_users, paper.min_label_users, paper.covered, paper.left_out) == (1000, 1000, 0, ["all"])
    assert eccentricity(np.zeros((182_127, 2)), {}, device="cpu").min_bin_users == 100


def test_bad_input():
    with pytest.raises(InputError, match="two dimensions"):
        eccentricity(np.zeros(5), {})
    with pytest.raises(InputError, match="True or False"):
        eccentricity(np.zeros((5, 2)), {"short": [True]})
