"""#Polar scores over time, in sliding windows and calendar periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd

from polargpu.analysis.hashtags import PolarScores
from polargpu.analysis.usage import NO_PARTY, Usage
from polargpu.backend import thread_map
from polargpu.errors import InputError
from polargpu.numerics import association
from polargpu.numerics.ragged import changes, offsets_of

PERIODS = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
MAX_WINDOW = 36_500


@dataclass(frozen=True)
class Timeline:
    """Each table starts with window, start and end. A window holds its start and not its end, in UTC."""

    tags: pd.DataFrame  # tag, score, users, rank
    authors: pd.DataFrame  # id, score, tags, rank
    gaps: pd.DataFrame  # as from `party_gaps`
    unscored: int  # windows in which some party used no tag


def scores_over_time(scores: PolarScores, *, windows: Sequence[int | str] = (1, 7, 30), top: int = 100) -> Timeline:
    """Scores fitted afresh in each window: a number of days that slides by one, or a calendar period.

    The periods are "day", "week" (from Monday), "month", "quarter" and "year". For each window, `tags`
    has its `top` tags on each side, and those of the whole span. Rank 1 is the highest score.
    """
    usage = scores.usage
    if usage.dated is None or not len(usage.dated[0]):
        raise InputError("the posts have no readable time")
    require_windows(windows or [None])
    overall = scores.tags["score"].reindex(usage.tags).fillna(0).to_numpy()
    followed = _extremes(overall, top)
    parts = thread_map(
        lambda window: _one_series(usage, scores.statistic, window, top, followed), dict.fromkeys(windows)
    )
    tags, authors, gaps, unscored = zip(*parts, strict=True)
    join = partial(pd.concat, ignore_index=True)
    return Timeline(join(tags), join(authors), join(gaps), sum(unscored))


def require_windows(windows: Sequence[object]) -> None:
    for window in windows:
        if str(window) not in PERIODS and not (isinstance(window, Integral) and 1 <= int(window) <= MAX_WINDOW):
            raise InputError(f"A window is 1 to {MAX_WINDOW:,} days, or one of {', '.join(PERIODS)}; not {window!r}.")


def _extremes(scores: np.ndarray, top: int) -> np.ndarray:
    """A mask of the `top` highest positive and lowest negative scores; ties go by position."""
    chosen = np.zeros(len(scores), dtype=bool)
    for side in (scores, -scores):
        cut = np.partition(side, -top)[-top] if top < len(side) else 0
        ahead = side > max(cut, 0)
        chosen |= ahead
        if cut > 0:
            chosen[np.flatnonzero(side == cut)[: top - ahead.sum()]] = True
    return chosen


def _steps(days: np.ndarray, window: int | str) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """The step of each use, the steps in a window, and the first and end day of the window at each step."""
    calendar = np.arange(days.min(), days.max() + 1).astype("datetime64[D]")
    if not isinstance(window, str):
        return days - days.min(), window, calendar - (window - 1), calendar + 1
    step_of_day, periods = pd.factorize(pd.DatetimeIndex(calendar).to_period(PERIODS[window]))
    starts, ends = (edge.start_time.to_numpy().astype("datetime64[D]") for edge in (periods, periods + 1))
    return step_of_day[days - days.min()], 1, starts, ends


def _sweep(usage: Usage, steps: np.ndarray, length: int, count: int) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step: the people and tags of the pairs in its window, and each party's users of each tag.

    A pair's uses merge into spells during which it is in the window. Each step then only adds the spells
    that begin and removes those that end.
    """
    entries = usage.dated[0]  # type: ignore[index]
    begins = changes(entries)
    begins[1:] |= np.diff(steps) > length
    firsts = np.flatnonzero(begins)
    opens, closes = steps[firsts], steps[np.append(firsts[1:], len(steps)) - 1] + length
    order = np.argsort(opens.astype(np.min_scalar_type(count)), kind="stable")
    entries, closes, bounds = entries[firsts][order], closes[order], offsets_of(np.bincount(opens, minlength=count))
    spells = np.stack([usage.entry_people[entries], usage.counts.indices[entries], closes])
    # The last row of `users` takes the people of no fitted party.
    users, current = np.zeros((len(usage.parties) + 1, len(usage.tags))), spells[:, :0]
    for step in range(count):
        new, staying = spells[:, bounds[step] : bounds[step + 1]], current[2] > step
        for (people, tags, _), change in ((current.compress(~staying, axis=1), -1.0), (new, 1.0)):
            np.add.at(users.ravel(), usage.sides[people] % len(users) * len(usage.tags) + tags, change)
        current = np.concatenate([current.compress(staying, axis=1), new], axis=1)
        yield current[0], current[1], users[:-1]


def _one_series(
    usage: Usage, statistic: str, window: int | str, top: int, followed: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, int]:
    steps, length, starts, ends = _steps(usage.dated[1], window)  # type: ignore[index]
    people = len(usage.people)
    sums, used = np.full((len(starts), people), np.nan), np.zeros((len(starts), people), dtype=np.int64)
    tag_rows, scores, unscored = [np.zeros((5, 0))], np.zeros(len(usage.tags)), 0
    for step, (person, tag, users) in enumerate(_sweep(usage, steps, length, len(starts))):
        counts = np.bincount(person, minlength=people)
        sizes = np.count_nonzero(usage.membership * counts, axis=1)[:, None] * 1.0
        if not sizes.all():
            unscored += bool(len(person))
            continue
        total = users.sum(axis=0)
        known = np.flatnonzero(total > 0)
        values = association.tag_scores(users.take(known, axis=1), sizes, statistic, len(known))
        scores[:], scores[known] = 0, values
        covered = counts > 0
        if (outsiders := (usage.sides == NO_PARTY) & covered).any():
            theirs = np.flatnonzero(outsiders[person])
            covered[outsiders] = np.bincount(person[theirs], total[tag[theirs]], people)[outsiders] > 0
        sums[step, covered], used[step] = np.bincount(person, scores[tag], people)[covered], counts
        shown = np.flatnonzero(_extremes(values, top) | followed[known])
        ranks = len(values) + 1 - np.searchsorted(np.sort(values), values[shown], side="right")
        tag_rows.append(np.stack([np.full(len(shown), step), known[shown], values[shown], total[known[shown]], ranks]))

    name = window if isinstance(window, str) else f"{window}d"
    labels = pd.DataFrame({"window": name, "start": starts.astype(str), "end": ends.astype(str)})

    def labelled(at: np.ndarray, columns: dict[str, object]) -> pd.DataFrame:
        return labels.take(at).reset_index(drop=True).assign(**columns)

    at, tag, values, total, ranks = np.concatenate(tag_rows, axis=1)
    tags = {"tag": usage.tags[tag.astype(int)], "score": values, "users": total.astype(int), "rank": ranks.astype(int)}
    when, person = np.nonzero(~np.isnan(sums))
    ranks = pd.DataFrame(sums.round(9)).rank(axis=1, method="min", ascending=False).to_numpy()
    authors = {"id": usage.people.index[person], "score": sums[when, person], "tags": used[when, person]}
    gaps = party_gaps(usage, sums)
    return (
        labelled(at.astype(int), tags),
        labelled(when, authors | {"rank": ranks[when, person].astype(int)}),
        labelled(gaps.index.to_numpy(), {column: values.array for column, values in gaps.items()}),
        unscored,
    )


def party_gaps(usage: Usage, scores: np.ndarray) -> pd.DataFrame:
    """For each row of scores and each chamber, the positive party's mean less the negative party's.

    The sums grow with activity, so standardized_gap divides by the pooled standard deviation. With more
    than two parties the scores have no sign, and the table is empty.
    """
    chambers = usage.people["chamber"].to_numpy()
    tables = []
    for chamber in ["all", *sorted(set(chambers) - {""})]:
        inside = (chambers == chamber) | (chamber == "all")
        sides = [pd.DataFrame(scores[:, inside & (usage.sides == side)]) for side in (0, 1)]
        (n, m), (low, high) = ([getattr(side, how)(axis=1) for side in sides] for how in ("count", "mean"))
        squares = sum(side.var(axis=1, ddof=0) * side.count(axis=1) for side in sides)
        sd = np.sqrt(squares / (n + m - 2).where(n + m > 2))
        columns = {"chamber": chamber, "n_negative": n, "n_positive": m, "mean_negative": low, "mean_positive": high}
        tables.append(pd.DataFrame(columns | {"gap": high - low, "standardized_gap": (high - low) / sd.where(sd > 0)}))
    table = pd.concat(tables).sort_index(kind="stable")
    return table[table["gap"].notna() & (len(usage.parties) == 2)]
