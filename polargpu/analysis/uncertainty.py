"""How much the results would differ with another sample of users."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.alignment import align
from polargpu.analysis.arguments import group_rows
from polargpu.analysis.embedding import ca_seconds, likelihood_seconds
from polargpu.analysis.resampling import Draw, GroupDraws, Resampler
from polargpu.analysis.space import Space
from polargpu.core.frames import typed_table
from polargpu.errors import InputError
from polargpu.numerics.significance import Z
from polargpu.runtime.blocks import Block
from polargpu.runtime.device import Array, Backend, choose

MIN_DRAWS = 20
_LEAST_GPU_DRAW = 0.5  # core-seconds; a shorter fit is mostly work for the host
BORROWED_FOLLOWERS = 4  # of all members, added to each one's own for their variance


@dataclass(frozen=True)
class Bootstrap:
    """95% intervals. Directions are the axes and the issues."""

    members: pd.DataFrame  # se_dim1.., low_dim1.., high_dim1..
    angles: pd.DataFrame  # direction, other, degrees, se, low, high, same_cluster (the share of draws)
    polarization: pd.DataFrame  # der, se, low, high
    draws: int  # that gave a space


def intervals(positions: pd.DataFrame, errors: pd.DataFrame) -> pd.DataFrame:
    parts = {"se_": errors, "low_": positions - Z * errors, "high_": positions + Z * errors}
    return pd.concat([table.add_prefix(prefix) for prefix, table in parts.items()], axis=1)


def member_errors(follows: Any, space: Space, *, device: str | Backend = "auto") -> pd.DataFrame:
    """Standard errors of the members' positions, to first order and without resampling.

    A member lies at the mean of their followers, so this is the error of that mean, enlarged because
    each follower's own position rests partly on that member.

    Args:
        follows: The edges that the space was fitted on.
        space: From `embed`.
        device: "auto", "cpu" or "cuda".

    >>> follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    >>> member_errors(follows, polargpu.embed(follows))["dim1"].mean().round(2).item()
    0.06
    """
    graph = space.fitted_graph(follows)
    if space.spatial and space.spatial.member_errors is not None:
        return space.spatial.member_errors
    values, fill = (space.unshrunk.spreads, 0.0) if space.unshrunk else (space.singular_values, space.fill)
    backend = choose(device)
    users = backend.resident(space.users.to_numpy())
    moments = graph.row_blocks(backend).run(_follower_moments, fill, per_row=users)
    sums, first, second, total = map(backend.to_host, moments)
    masses = (space.shares("members") if space.unshrunk else space.masses["members"].to_numpy())[:, None]
    sizes = masses * total
    squared_weights = sums[:, :1]
    means = space.members.to_numpy() * values
    squares = (second - 2 * means * first + means**2 * squared_weights).clip(0)
    # A few followers may agree by chance, so each member's variance borrows from that of all.
    followers = sizes**2 / squared_weights
    pooled = squares.sum(axis=0) / max(float((squared_weights * (1 - 1 / followers)).sum()), 1e-300)
    variances = (squares / squared_weights * followers + BORROWED_FOLLOWERS * pooled) / (
        followers - 1 + BORROWED_FOLLOWERS
    )
    # What a member's followers reflect back, less the part that the centroid and the axes account for.
    explained = masses * (1 + (space.members.to_numpy() ** 2).sum(axis=1, keepdims=True))
    feedback = ((sums[:, 1:2] / sizes - explained) / values**2).clip(0, 0.8)
    if space.unshrunk:  # it comes back once, and not without end
        feedback = feedback / (1 + feedback)
    errors = np.sqrt(variances / followers) / values / (1 - feedback)
    return pd.DataFrame(errors, space.members.index, space.members.columns)


def _follower_moments(block: Block, users: Array, fill: float) -> tuple[Array, ...]:
    """Over each member's followers, with squared weights: the sums of 1, 1 / r, x and x^2. Then the table's total."""
    xp = block.backend.xp
    squares = block.squares
    row_sums = block.row_sums + fill * block.columns
    counts = squares.transpose_times(xp.stack([xp.ones(len(users)), 1 / row_sums], axis=1))
    return counts, squares.transpose_times(users), squares.transpose_times(users**2), row_sums.sum(keepdims=True)


def bootstrap(
    follows: Any,
    space: Space,
    *,
    groups: Mapping[str, tuple[Any, Any]] | None = None,
    balance: str | Mapping[str, str] = "weights",
    draws: int = 200,
    alpha: float = 0.5,
    seed: int = 0,
    device: str | Backend = "auto",
    report: Callable[[float, float], None] = lambda done, total: None,
) -> Bootstrap:
    """Resamples the users, fits the space again, turns it onto the fitted axes, and refits each issue.

    From 100,000 users, correspondence analysis resamples 200 random groups of them, which is far quicker.

    Args:
        follows: The edges that the space was fitted on.
        space: From `embed`.
        groups: By issue, the row numbers or masks of its negative and positive users in `space.users`.
        balance: As for `find_direction`, for all issues or by issue.
        draws: How many resamples, 20 or more.
        alpha: Of the DER index.
        seed: Of the random draws.
        device: "auto", "cpu" or "cuda".
        report: Called with the number of draws that are done, and of all.

    >>> follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    >>> bootstrap(follows, polargpu.embed(follows), draws=20).polarization.columns.tolist()
    ['der', 'se', 'low', 'high']
    """
    if draws < MIN_DRAWS:
        raise InputError(f"A bootstrap needs {MIN_DRAWS} draws or more, not {draws}.")
    graph = space.fitted_graph(follows)
    backend = choose(device)
    rng = np.random.default_rng(seed)
    n = len(graph.users)
    axes = list(space.members)
    fitted = space.members.to_numpy()
    sides = {name: np.zeros(n, dtype=np.int8) for name in groups or {}}
    for name, pair in (groups or {}).items():
        for sign, group in zip((-1, 1), pair, strict=True):
            sides[name][group_rows(space.users, group, f"Each group of {name!r}")] = sign

    balances = {name: balance if isinstance(balance, str) else balance[name] for name in sides}
    resampler = Resampler(graph, space, sides, balances, alpha, backend)
    whole = resampler.measure(fitted, space.users.to_numpy(), np.arange(n))
    endless: Iterable[Draw | None]
    if resampler.by_groups:  # one pass is not worth a trip to a cluster
        endless = GroupDraws(replace(resampler, backend=replace(backend, cluster=None)), whole, rng)
    else:
        fit = likelihood_seconds(graph) if space.spatial else ca_seconds(graph)
        chosen = backend.for_work(draws * fit if fit > _LEAST_GPU_DRAW else 0)
        endless = replace(resampler, backend=chosen).each_user(rng)
    samples = []
    for done, draw in enumerate(islice(endless, draws), 1):
        report(done, draws)
        if draw:
            samples.append(draw)
    if len(samples) < max(MIN_DRAWS, draws / 2):
        raise InputError(f"only {len(samples)} of {draws} resamples gave a space and every issue's two groups")
    members = np.array([draw.members for draw in samples])
    indices = whole.indices

    errors = pd.DataFrame(members.reshape(len(samples), -1)).std().to_numpy().reshape(fitted.shape)
    names = pd.Index([*axes, *sides], name="direction")
    error = np.std([draw.indices for draw in samples], axis=0, ddof=1)
    return Bootstrap(
        intervals(space.members, pd.DataFrame(errors, space.members.index, axes)),
        _angles(names, whole.lines, np.array([draw.lines for draw in samples])),
        pd.DataFrame({"der": indices, "se": error, "low": indices - Z * error, "high": indices + Z * error}, names),
        len(samples),
    )


def _angles(names: pd.Index, lines: np.ndarray, drawn: np.ndarray) -> pd.DataFrame:
    axes = lines.shape[1]
    clusters = np.array([align(pd.DataFrame(draw[axes:], names[axes:])).clusters for draw in drawn])
    rows = []
    for a, b in combinations(range(len(names)), 2):
        if b < axes:
            continue
        side = -1 if lines[a] @ lines[b] < 0 else 1
        apart = lines[a] - side * lines[b]
        drawn_apart = drawn[:, a] - side * drawn[:, b]
        angle, drawn_angles = (
            np.degrees(2 * np.arcsin((np.linalg.norm(x, axis=-1) / 2).clip(max=1))) for x in (apart, drawn_apart)
        )
        margin = np.quantile(np.abs(drawn_angles - angle), 0.95)
        # Noise can only open an angle that is truly 0, so 0 stays in while noise could explain it all.
        maybe_none = np.linalg.norm(apart) <= np.quantile(np.linalg.norm(drawn_apart - apart, axis=1), 0.95)
        low = 0 if maybe_none else max(0, angle - margin)
        high = min(90, angle + margin)
        together = np.mean(clusters[:, a] == clusters[:, b])
        rows.append((names[a], names[b], angle, drawn_angles.std(ddof=1), low, high, together))
    numbers = dict.fromkeys(["degrees", "se", "low", "high", "same_cluster"], float)
    return typed_table(rows, direction=str, other=str, **numbers)
