"""How often the 95% intervals hold the truth, over simulated studies: python -m benchmarks.coverage"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import polargpu
from benchmarks.placebo import Trial
from benchmarks.placebo_studies import DATA, REAL, Data, read
from polargpu.analysis.alignment import line_angles
from polargpu.analysis.directions import normal_of
from polargpu.analysis.ranking import der_errors
from polargpu.analysis.space import along
from polargpu.numerics.procrustes import procrustes
from polargpu.numerics.significance import Z
from polargpu.synthetic.follows import MEAN_FOLLOWS, draw_follows

ISSUES = {"aligned": (1, 0.1, 0), "between": (0.6, 0.8, 0), "apart": (0, 0.3, 1)}


def draw_seats(rng: np.random.Generator, members: int) -> np.ndarray:
    sides = np.arange(members) % 2 * 2 - 1
    return rng.uniform(-1, 1, (members, 3)) * (0.45, 1.65, 1.3) + np.outer(sides, (1.15, 0, 0))


def coverage(
    studies: int = 100, users: int = 5000, draws: int = 100, members: int = 60, population: int = 0
) -> dict[str, float]:
    """Each study samples one population. The truth is the population's value, turned onto the study's axes."""
    rng = np.random.default_rng(0)
    seats = draw_seats(rng, members)
    places, followers = draw_follows(rng, population or 100 * users, seats, MEAN_FOLLOWS)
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
        hits["DER, bootstrap"] += (
            (drawn.polarization["low"] <= truth) & (truth <= drawn.polarization["high"])
        ).tolist()
        directions = {
            name: polargpu.find_direction(space.users[negative | positive], positive[negative | positive])
            for name, (negative, positive) in groups.items()
        }
        fitted = pd.DataFrame([found.normal for found in directions.values()], list(ISSUES), space.users.columns)
        cones = pd.Series({name: found.cone_degrees for name, found in directions.items()})
        table = polargpu.polarization(along(space.users, fitted))
        margins = Z * der_errors(table, space, fitted, cones, 0.5)
        hits["DER, first order"] += ((table["der"] - truth).abs() <= margins).tolist()
    return {name: float(np.mean(values)) for name, values in hits.items()}


def likelihood_coverage(users: int, members: int, studies: int) -> dict[str, float]:
    """Of the planted positions themselves, turned, scaled and shifted onto the fitted ones."""
    rng, hits = np.random.default_rng(1), defaultdict(list)
    for _ in range(studies):
        seats = draw_seats(rng, members)
        places, followers = draw_follows(rng, users, seats, MEAN_FOLLOWS)
        space = polargpu.embed(followers.T, model="likelihood", device="cpu")
        sides = {"members": (seats, space.spatial.member_errors), "users": (places, space.spatial.user_errors)}
        for side, (truth, errors) in sides.items():
            fitted = getattr(space, side)
            truth = truth[fitted.index]
            rotation, scale, shift = procrustes(truth, fitted.to_numpy(), np.ones(len(truth)), scaled=True)
            hits[side].append(((scale * truth @ rotation + shift - fitted).abs() <= Z * errors).mean(axis=None))
    return {f"likelihood model, {users:,} users: {side}": float(np.mean(shares)) for side, shares in hits.items()}


def change_coverage(study: Data, splits: int, folder: Path) -> dict[str, float]:
    """Between random halves of one study nothing changes, so every interval should hold 0."""
    trial, hits = Trial(study, np.random.default_rng(2), folder), defaultdict(list)
    for _ in range(splits):
        results = trial.compare(*trial.halves())
        low, high = (results.moves.filter(regex=f"^{end}_").to_numpy() for end in ("low", "high"))
        hits["moves"] += (low * high <= 0).ravel().tolist()
        for name in results.tables.keys() & {"party_changes", "polarization_changes", "angle_changes"}:
            rows = results.tables[name]
            rows = rows[rows["part"] == "total"] if "part" in rows else rows
            hits[name] += (rows["low"] * rows["high"] <= 0).tolist()
    return {name: float(np.mean(values)) for name, values in sorted(hits.items())}


def main() -> None:
    shares = coverage() | likelihood_coverage(5000, 100, 20) | likelihood_coverage(50_000, 200, 5)
    grouped = coverage(studies=30, users=100_000, population=2_000_000)
    shares |= {f"100,000 users, resampled in groups: {name}": share for name, share in grouped.items()}
    for name in ("congress-2022", "france-2019"):
        if (study := DATA / REAL[name]).exists():
            with tempfile.TemporaryDirectory() as scratch:
                found = change_coverage(read(study), 40, Path(scratch))
            shares |= {f"halves of {name}: {table}": share for table, share in found.items()}
    for name, share in shares.items():
        print(f"{name}: {share:.1%}")


if __name__ == "__main__":
    main()
