"""How well each estimator finds planted positions beside uneven popularity: python -m benchmarks.positions"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

import polargpu

SIZES = (1500, 3000, 10_000, 40_000)


def famous_few(users: int, seed: int, members: int = 400) -> tuple[csr_array, pd.DataFrame]:
    """Two sides, from the paper's Eq. 1. Also each member's true dim1, side and popularity, which is independent."""
    rng = np.random.default_rng([seed, users])
    truth = pd.DataFrame({"side": np.arange(members) % 2 * 2 - 1, "popularity": 1.6 * rng.standard_normal(members)})
    seats = rng.standard_normal((members, 3)) * (0.3, 0.4, 0.4) + np.outer(truth["side"], (1, 0, 0))
    places = 0.45 * rng.standard_normal((users, 3)) + np.outer(np.arange(users) % 2 * 2 - 1, (0.9, 0, 0))
    distances = (places**2).sum(axis=1)[:, None] - 2 * places @ seats.T + (seats**2).sum(axis=1)
    chances = expit(np.add.outer(rng.normal(-4.3, 0.9, users), truth["popularity"].to_numpy()) - 0.7 * distances)
    matrix = csr_array(rng.random(chances.shape) < chances).astype(np.int8)
    return matrix[np.diff(matrix.indptr) >= 3], truth.assign(dim1=seats[:, 0])


def recovery(dim1: pd.Series, truth: pd.DataFrame) -> dict[str, float]:
    """Mean correlations within a side. That with popularity is positive where the popular lie farther out."""
    dim1 = dim1 * np.sign(dim1.corr(truth["dim1"]))
    sides = [(side, members) for side, members in truth.groupby("side")]
    return {
        "truth": np.mean([dim1.corr(members["dim1"]) for _, members in sides]),
        "popularity": np.mean([side * dim1.corr(members["popularity"]) for side, members in sides]),
    }


def estimators(matrix: csr_array) -> dict[str, pd.Series]:
    options = {
        "default": {},
        "plain": {"regularization": 0},
        "regularized": {"regularization": 0.25},
        "likelihood": {"model": "likelihood"},
    }
    spaces = {name: polargpu.embed(matrix, device="cpu", **chosen) for name, chosen in options.items()}
    shrunk = spaces["regularized"].members["dim1"]
    table = matrix[:, shrunk.index]
    once = table.T @ (table @ shrunk.to_numpy() / table.sum(axis=1)) / table.sum(axis=0)
    return {name: space.members["dim1"] for name, space in spaces.items()} | {
        "averaged once": pd.Series(once, shrunk.index)
    }


def main(seeds: int = 10) -> None:
    rows = []
    for users in SIZES:
        for seed in range(seeds):
            matrix, truth = famous_few(users, seed)
            rows += [
                {"users": users, "seed": seed, "estimator": name} | recovery(dim1, truth)
                for name, dim1 in estimators(matrix).items()
            ]
    table = pd.DataFrame(rows)
    print(table.pivot_table(["truth", "popularity"], "users", "estimator").round(3).to_string())
    table["shortfall"] = table.groupby(["users", "seed"])["truth"].transform("max") - table["truth"]
    default = table[table["estimator"] == "default"].assign(popularity=lambda rows: rows["popularity"].abs())
    print("\nThe default against each graph's best estimator")
    print(default.groupby("users")[["shortfall", "popularity"]].agg(["mean", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
