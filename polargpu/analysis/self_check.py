"""Runs each kernel and solver on the GPU and on the CPU, on a small problem: python -m polargpu.analysis.self_check"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from polargpu.analysis.chance import chance
from polargpu.analysis.eccentricity import eccentricity
from polargpu.analysis.embedding import embed
from polargpu.analysis.polarization import der
from polargpu.analysis.uncertainty import member_errors


def first_difference() -> str | None:
    rng = np.random.default_rng(0)
    users, members = rng.normal(size=(300, 1, 2)), rng.normal(size=(30, 2))
    follows = rng.random((300, 30)) < np.exp(-((users - members) ** 2).sum(axis=2) / 3)
    counts = follows * rng.integers(1, 5, follows.shape)
    points = rng.normal(size=(70_000, 3))  # enough that DER merges them, as it does in a real study
    labels = {"far": np.abs(points[:, 1]) > 1, "some": rng.random(len(points)) < 0.01}
    space = embed(counts, device="cpu")
    checks: dict[str, Callable[[str], Any]] = {
        "the gram solver": lambda device: embed(counts, solver="gram", device=device).users,
        "the randomized solver": lambda device: embed(follows, solver="randomized", device=device).users,
        "the test against chance": lambda device: chance(counts, space, device=device)["null_mean"],
        "the members' errors": lambda device: member_errors(counts, space, device=device),
        "the likelihood fit": lambda device: embed(follows, dimensions=3, model="likelihood", device=device).users,
        "DER": lambda device: der(points[:, 0], device=device),
        "eccentricity": lambda device: eccentricity(points, labels, min_bin_users=3, device=device).table.iloc[:, 1:],
    }
    for name, compute in checks.items():
        if not np.allclose(compute("cuda"), compute("cpu"), rtol=1e-5, atol=1e-5):
            return f"{name} differs from the CPU's"
    return None


if __name__ == "__main__":
    sys.exit(first_difference())
