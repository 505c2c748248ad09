"""How the users' polarization and the issues' angles changed between two waves in their common space."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.special import chdtrc

from polargpu.analysis.alignment import line_angles
from polargpu.analysis.common_space import Placed
from polargpu.analysis.directions import FOLDS
from polargpu.analysis.polarization import polarization
from polargpu.analysis.space import along
from polargpu.numerics import logistic
from polargpu.numerics.significance import LEVEL, Z, holm, two_sided
from polargpu.runtime.device import Backend


@dataclass(frozen=True)
class IssueTurn:
    normal: np.ndarray  # for both waves together
    normals: list[np.ndarray]
    covariance: np.ndarray  # of the difference between those two
    p: float  # that the direction turned so far by chance


def with_tests(table: pd.DataFrame, tested: pd.Series) -> pd.DataFrame:
    """Adds each change's 95% interval, and for the `tested` rows a p that is adjusted for their number."""
    change, errors = table["change"], table["se"]
    p = holm(np.where(tested & (errors > 1e-9), two_sided(change / errors.clip(1e-9)), np.nan))
    return table.assign(low=change - Z * errors, high=change + Z * errors, p=p, changed=p <= LEVEL)


def issue_turns(before: Placed, after: Placed) -> dict[str, IssueTurn]:
    """For the issues that both waves have, with enough users who could be placed."""
    turns = {}
    for name in before.wave.groups:
        if name in after.wave.groups:
            groups = [
                [wave.users[wave.users.index.isin(ids)].to_numpy() for ids in wave.wave.groups[name]]
                for wave in (before, after)
            ]
            if min(len(side) for sides in groups for side in sides) >= FOLDS:
                turns[name] = _turn(groups)
    return turns


def _fit(sides: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The unit normal, and what each user adds to it."""
    x = np.concatenate(sides)
    y = np.repeat([False, True], list(map(len, sides)))
    weights = logistic.class_weights(y, balanced=True)
    solution = logistic.newton(np.zeros(x.shape[1] + 1), x, y, weights)
    length = np.linalg.norm(solution[:-1])
    return solution[:-1] / length, logistic.influences(solution, x, y, weights).T / length


def _turn(groups: list[list[np.ndarray]]) -> IssueTurn:
    """A score test at the joint fit. The two separate fits would differ by their penalty's pull alone."""
    by_side = list(zip(*groups, strict=True))
    sides = [np.concatenate(waves) for waves in by_side]
    normal, influences = _fit(sides)
    across = null_space(normal[None])
    difference = np.zeros(across.shape[1])
    covariance = np.zeros((across.shape[1],) * 2)
    for (first, second), pulls in zip(by_side, np.split(influences @ across, [len(sides[0])]), strict=True):
        count = len(pulls)
        difference += count * (pulls[len(first) :].mean(axis=0) - pulls[: len(first)].mean(axis=0))
        covariance += count**2 / (count - 1) * (pulls.T @ pulls) * (1 / len(first) + 1 / len(second))
    p = chdtrc(len(difference), difference @ np.linalg.pinv(covariance) @ difference) if len(difference) else 1.0
    return IssueTurn(normal, [_fit(sides)[0] for sides in groups], across @ covariance @ across.T, float(p))


def angle_changes(turns: dict[str, IssueTurn], axes: pd.Index, real_axes: int) -> pd.DataFrame:
    """The angle of each issue to each axis and other issue. One has `changed` only if a direction clearly turned."""
    if not turns:
        return pd.DataFrame()
    names = [*axes, *turns]
    count = len(axes)
    before, after = (
        line_angles(np.vstack([np.eye(count), *(turn.normals[wave] for turn in turns.values())])) for wave in (0, 1)
    )
    lines = np.vstack([np.eye(count), *(turn.normal for turn in turns.values())])
    covariances = [np.zeros((count, count))] * count + [turn.covariance for turn in turns.values()]
    turned = np.append(np.zeros(count, dtype=bool), holm(np.array([turn.p for turn in turns.values()])) <= LEVEL)

    def variance(own: int, other: int) -> float:
        """Only a turn towards the other line changes the angle. Beside that line, any turn does."""
        towards = lines[other] - (lines[other] @ lines[own]) * lines[own]
        if towards @ towards < 4 * np.trace(covariances[own] + covariances[other]) + 1e-12:
            return float(np.linalg.eigvalsh(covariances[own])[-1])
        return float(towards @ covariances[own] @ towards / (towards @ towards))

    pairs = [(a, b) for a, b in combinations(range(len(names)), 2) if b >= count]
    table = pd.DataFrame(
        {
            "direction": names[a],
            "other": names[b],
            "before": before[a, b],
            "after": after[a, b],
            "change": after[a, b] - before[a, b],
            "se": np.degrees(np.sqrt(max(variance(a, b) + variance(b, a), 0))),
        }
        for a, b in pairs
    )
    table = with_tests(table, ~table["direction"].isin(axes[real_axes:]))
    return table.assign(changed=table["changed"] & turned[pairs].any(axis=1))


def polarization_changes(
    before: Placed, after: Placed, turns: dict[str, IssueTurn], real_axes: int, alpha: float, backend: Backend
) -> pd.DataFrame:
    """The change in DER, and its parts: `movement` among the users in both waves, and the rest, `turnover`."""
    axes = before.users.columns
    rng = np.random.default_rng(0)
    normals = pd.DataFrame([turn.normal for turn in turns.values()], list(turns), axes, dtype=float)
    shared = before.users.index.intersection(after.users.index)
    # The index depends on the number of users through its bandwidth, so both waves give as many.
    size = min(len(before.users), len(after.users))
    whole, stayers, turnover = [], [], []
    for wave in (before, after):
        scores = along(wave.users, normals)
        sample = scores.take(np.sort(rng.choice(len(scores), size, replace=False)))
        whole.append(polarization(sample, alpha=alpha, device=backend))
        if len(shared) > 1:
            stayers.append(polarization(scores.loc[shared], alpha=alpha, device=backend))
            overlap = sample.index.isin(shared).sum() / len(shared)
            turnover.append((whole[-1]["der_se"] ** 2 * (1 - 2 * overlap) + stayers[-1]["der_se"] ** 2).abs())

    def change(tables: list[pd.DataFrame]) -> tuple[pd.Series, pd.Series]:
        return tables[1]["der"] - tables[0]["der"], tables[0]["der_se"] ** 2 + tables[1]["der_se"] ** 2

    parts = {"total": change(whole)}
    if stayers:
        parts["movement"] = change(stayers)
    parts["turnover"] = (parts["total"][0] - parts["movement"][0], sum(turnover)) if stayers else parts["total"]
    table = pd.DataFrame(
        {
            "direction": name,
            "part": part,
            "before": whole[0]["der"][name],
            "after": whole[1]["der"][name],
            "change": changes[name],
            "se": np.sqrt(variances[name]),
        }
        for name in whole[0].index
        for part, (changes, variances) in parts.items()
    )
    return with_tests(table, ~table["direction"].isin(axes[real_axes:]))
