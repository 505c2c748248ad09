"""Published numbers, kept here so that they are checked wherever the tests run."""

import numpy as np
import pytest

import polargpu


@pytest.mark.parametrize("solver", ["gram", "randomized"])
def test_greenacres_smokers(solver, device):
    """Greenacre's table of staff by smoking, as the R package ca 0.71.1 (Nenadic and Greenacre) analyses it."""
    smokers = [[4, 2, 3, 2], [4, 3, 7, 4], [25, 10, 12, 4], [18, 24, 33, 13], [10, 6, 7, 2]]
    space = polargpu.embed(smokers, solver=solver, device=device)
    np.testing.assert_allclose(space.inertia["inertia"], [0.074759, 0.010017, 0.000414], atol=5e-7)
    standard = np.append(space.users["dim1"], space.members["dim1"]) / space.singular_values[0]
    published = [-0.240539, 0.947105, -1.391973, 0.851989, -0.735456, -1.438471, 0.363746, 0.718017, 1.074445]
    np.testing.assert_allclose(standard * np.sign(standard[1]), published, atol=5e-7)


def test_laver_benoit_and_garrys_texts():
    """Their six texts are one bell of word counts, shifted. The estimates are quanteda's."""
    half = [2, 3, 10, 22, 45, 78, 115, 146]
    bell = [*half, 158, *half[::-1]]
    fit = polargpu.wordfish([np.pad(bell, (shift, 20 - shift)) for shift in (0, 5, 10, 15, 20, 7)])
    theta = [-1.290570, -0.616439, 0.033510, 0.709612, 1.523337, -0.359450]
    np.testing.assert_allclose(fit.documents["theta"], theta, atol=1e-5)
    np.testing.assert_allclose(fit.features["beta"][:3], [-8.445262, -9.300256, -11.258050], atol=1e-5)


@pytest.mark.parametrize("alpha", [0.25, 0.5, 1])
def test_der_of_a_density_whose_integral_is_known(alpha, device):
    """Duclos, Esteban and Ray (2004) define the index as the integral of f(x)^(1 + alpha) f(y) |x - y|.

    For f(x) = exp(-x), the integral over y is x - 1 + 2 exp(-x).
    """
    quantiles = -np.log((np.arange(200_000) + 0.5) / 200_000)
    exact = 1 / (1 + alpha) ** 2 - 1 / (1 + alpha) + 2 / (2 + alpha)
    assert polargpu.der(quantiles, alpha=alpha, device=device) == pytest.approx(exact, rel=0.015)
