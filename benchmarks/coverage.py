"""How often the 95% intervals hold the truth, over simulated studies: python -m benchmarks.coverage"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

import polargpu
from polargpu.analysis.alignment import line_angles
from polargpu.analysis.directions import normal_of
from polargpu.numerics.procrustes import procrustes
from polargpu.numerics.significance import Z
from polargpu.synthetic.follows import MEAN_FOLLOWS, draw_follows

ISSUES = {"aligned": (1, 0.1, 0), "between": (0.6, 0.8, 0), "apart": (0, 0.3, 1)}


def coverage(studies: int = 100, users: int = 5000, draws: int = 100, members: int = 60) -> dict[str, float]:
    """Each study samples one population. The truth is the population's value, turned onto the study's axes."""
    rng = np.random.default_rng(0)
    seats = rng.uniform(-1, 1, (members, 3)) * (0.45, 1.65, 1.3) + np.outer(
        np.arange(members) % 2 * 2 - 1, (1.15, 0, 0)
    )
    places, followers = draw_follows(rng, 100 * users, seats, MEAN_FOLLOWS)
    matrix, size = followers.T.tocsr(), len(places)
    sides = {
        name: np.where(rng.random(size) < expit(3 * places @ direction), 1, -1) * (rng.random(size) < 0.3)
        for name, direction in ISSUES.items()
    }
    whole = polargpu.embed(matrix, regularization=0, device="cpu")
    positions = whole.users.to_numpy()
    normals = np.array([normal_of(positions[side != 0], side[side != 0] > 0, "weights") for side in sides.values()])
    names, hits = [*whole.users, *ISSUES], defaultdict(list)
    for study in range(studies):
        rows = rng.integers(size, size=users)
        space = polargpu.embed(matrix[rows], regularization=0, device="cpu")
        groups = {name: (side[rows] < 0, side[rows] > 0) for name, side in sides.items()}
        drawn = polargpu.bootstrap(matrix[rows], space, groups=groups, draws=draws, seed=study, device="cpu")

        rotation, *_ = procrustes(
            whole.members.to_numpy(), space.members.to_numpy(), space.masses["members"].to_numpy()
        )
        misses = np.abs(whole.members.to_numpy() @ rotation - space.members.to_numpy())
        errors = {
            "bootstrap": drawn.members.filter(like="se_"),
            "first order": polargpu.member_errors(matrix[rows], space),
        }
        for kind, error in errors.items():
            hits[f"members, {kind}"] += (misses <= Z * error.to_numpy()).ravel().tolist()
        lines = np.vstack([np.eye(3), normals @ rotation])
        angles = pd.DataFrame(line_angles(lines), names, names)
        hits["angles"] += [
            row.low <= angles.loc[row.direction, row.other] <= row.high for row in drawn.angles.itertuples()
        ]
        # The index depends on the sample's size through its bandwidth, so its truth is the mean at that size.
        samples = positions[rng.integers(size, size=(20, users))] @ rotation @ lines.T
        truth = np.mean([polargpu.der(sample, device="cpu") for sample in samples], axis=0)
        hits["DER"] += ((drawn.polarization["low"] <= truth) & (truth <= drawn.polarization["high"])).tolist()
    return {name: float(np.mean(values)) for name, values in hits.items()}


if __name__ == "__main__":
    for name, share in coverage().items():
        print(f"{name}: {share:.1%}")
