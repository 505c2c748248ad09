"""What changed between two waves of a study."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from polargpu.analysis.alignment import line_angles
from polargpu.analysis.polarization import polarization
from polargpu.analysis.space import along
from polargpu.analysis.uncertainty import Z
from polargpu.backend import Backend
from polargpu.errors import InputError
from polargpu.numerics.procrustes import procrustes

_FALSE_DISCOVERIES = 0.05


@dataclass(frozen=True)
class Wave:
    """All are indexed by id or by direction. Shared ids are spelt alike in both waves."""

    users: pd.DataFrame
    members: pd.DataFrame
    errors: pd.DataFrame  # of the members' positions
    party: pd.Series
    normals: pd.DataFrame
    cones: pd.Series
    der_errors: pd.Series  # from a bootstrap, where there was one


def align_waves(before: Wave, after: Wave) -> tuple[Wave, dict[str, float]]:
    """The later wave turned and shifted onto the earlier, by their shared members. It is not rescaled.

    Members who moved far get little weight, so that they do not drag the rest along.
    """
    shared, axes = before.members.index.intersection(after.members.index), before.members.columns
    if len(shared) < (least := 2 * len(axes) + 2):
        raise InputError(
            f"The waves share {len(shared)} members, and aligning them needs {least}. One has ids like "
            f"{before.members.index[0]!r} and the other like {after.members.index[0]!r}."
        )
    target, points = before.members.loc[shared].to_numpy(), after.members.loc[shared].to_numpy()
    variances = sum((wave.errors.loc[shared].to_numpy() ** 2).sum(axis=1) for wave in (before, after))
    precisions = np.reciprocal(np.nan_to_num(np.asarray(variances) + np.nanmedian(variances) + 1e-12, nan=np.inf))
    weights = precisions
    for _ in range(30):
        rotation, _, shift = procrustes(points, target, weights)
        misses = ((points @ rotation + shift - target) ** 2).sum(axis=1) * precisions
        weights = precisions / (1 + misses / (4 * np.median(misses) + 1e-12))

    def turned(table: pd.DataFrame, offset: np.ndarray | float = 0) -> pd.DataFrame:
        return pd.DataFrame(table.to_numpy() @ rotation + offset, table.index, axes)

    errors = pd.DataFrame(np.sqrt(after.errors.to_numpy() ** 2 @ rotation**2), after.errors.index, axes)
    moved = Wave(
        turned(after.users, shift), turned(after.members, shift), errors, after.party, turned(after.normals),
        after.cones, after.der_errors,
    )  # fmt: skip
    fit = 1 - ((points @ rotation + shift - target) ** 2).sum() / (len(target) * target.var(axis=0).sum())
    stretch = 1 / procrustes(points, target, weights, scaled=True)[1]
    return moved, {"shared_members": len(shared), "r2": float(fit), "stretch": stretch}


def _with_interval(change: float, error: float) -> dict[str, float]:
    return {"change": change, "se": error, "low": change - Z * error, "high": change + Z * error}


def moves(before: Wave, after: Wave) -> pd.DataFrame:
    """Each shared member's move. `moved` holds false discoveries to 5%, by Benjamini and Hochberg's rule."""
    shared = before.members.index.intersection(after.members.index)
    change = after.members.loc[shared] - before.members.loc[shared]
    errors = np.hypot(before.errors.loc[shared], after.errors.loc[shared])
    chances = pd.Series(chdtrc(change.shape[1], ((change / errors.clip(1e-9)) ** 2).sum(axis=1)), shared)
    passing = chances[chances <= _FALSE_DISCOVERIES * chances.rank(method="max") / len(chances)]
    parts = {
        "before_": before.members.loc[shared],
        "change_": change,
        "low_": change - Z * errors,
        "high_": change + Z * errors,
    }
    table = pd.concat([part.add_prefix(prefix) for prefix, part in parts.items()], axis=1)
    table = table.assign(distance=np.linalg.norm(change, axis=1), p_value=chances, moved=chances <= passing.max())
    return table.sort_values(["moved", "distance"], ascending=False, kind="stable").rename_axis("id")


def angle_changes(before: Wave, after: Wave) -> pd.DataFrame:
    """For the issues kept in both waves: the angle to each axis and to each other, with errors from their cones."""
    issues, axes = before.normals.index.intersection(after.normals.index), before.members.shape[1]
    names, angles, variances = [*before.members, *issues], [], np.zeros(axes + len(issues))
    for wave in (before, after):
        angles.append(line_angles(np.vstack([np.eye(axes), wave.normals.loc[issues].to_numpy()])))
        variances[axes:] += wave.cones[issues].to_numpy() ** 2 / chdtri(max(axes - 1, 1), 0.05)
    rows = [
        {"direction": names[a], "other": names[b], "before": angles[0][a, b], "after": angles[1][a, b]}
        | _with_interval(angles[1][a, b] - angles[0][a, b], np.sqrt(variances[a] + variances[b]))
        for a, b in combinations(range(len(names)), 2)
        if b >= axes
    ]
    return pd.DataFrame(rows)


def polarization_changes(before: Wave, after: Wave, alpha: float, backend: Backend) -> pd.DataFrame:
    """The change in DER, and its parts: `movement` among the users in both waves, and the rest, `turnover`."""
    issues = before.normals.index.intersection(after.normals.index)
    shared = before.users.index.intersection(after.users.index)
    whole, stayers = [], []
    for wave in (before, after):
        scores = along(wave.users, wave.normals.loc[issues])
        whole.append(polarization(scores, alpha=alpha, device=backend))
        if len(shared) > 1:
            stayers.append(
                whole[-1]
                if len(shared) == len(scores)
                else polarization(scores.loc[shared], alpha=alpha, device=backend)
            )
    rows = []
    for name in whole[0].index:
        # What a bootstrap adds to the error: the space and the direction are estimated too.
        extra = sum(
            max(0, wave.der_errors.get(name, 0) ** 2 - table["der_se"][name] ** 2)
            for wave, table in zip((before, after), whole, strict=True)
        )
        parts = {
            part: (tables[1]["der"][name] - tables[0]["der"][name], sum(t["der_se"][name] ** 2 for t in tables) + extra)
            for part, tables in (("total", whole), ("movement", stayers))
            if tables
        }
        total, movement = parts["total"], parts.get("movement", (0.0, 0.0))
        parts["turnover"] = total[0] - movement[0], abs(movement[1] - total[1])
        levels = {"before": whole[0]["der"][name], "after": whole[1]["der"][name]}
        for part, (change, variance) in parts.items():
            rows.append({"direction": name, "part": part, **levels, **_with_interval(change, np.sqrt(variance))})
    return pd.DataFrame(rows)


def party_changes(before: Wave, after: Wave) -> pd.DataFrame:
    """The change in each party's mean: `movement` of those who stayed in it, and the rest, `turnover`."""
    rows = []
    for party in sorted(set(before.party) & set(after.party) - {""}):
        seats = [wave.party.index[wave.party == party] for wave in (before, after)]
        stayers = seats[0].intersection(seats[1])
        # Each part is a weighted sum of positions: the later wave's less the earlier's.
        total = [pd.Series(1 / len(ids), ids) for ids in seats]
        movement = [pd.Series(ids.isin(stayers) / max(len(stayers), 1), ids) for ids in seats]
        parts = {
            "total": total,
            "movement": movement,
            "turnover": [t - m for t, m in zip(total, movement, strict=True)],
        }
        for axis in before.members:
            levels = {"before": before.members[axis][seats[0]].mean(), "after": after.members[axis][seats[1]].mean()}
            for part, weights in parts.items():
                pairs = list(zip((before, after), weights, strict=True))
                means = [wave.members[axis][share.index] @ share for wave, share in pairs]
                variance = sum(((wave.errors[axis][share.index] * share) ** 2).sum() for wave, share in pairs)
                described = {"party": party, "axis": axis, "part": part, "stayers": len(stayers), **levels}
                rows.append(described | _with_interval(means[1] - means[0], np.sqrt(variance)))
    return pd.DataFrame(rows)
