"""#Polar scores over time, in sliding windows and calendar periods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd

from polargpu.analysis.gaps import party_gaps
from polargpu.analysis.hashtags import PolarScores
from polargpu.analysis.usage import NO_PARTY, DailyUses, Usage
from polargpu.core.ragged import changes, offsets_of
from polargpu.errors import InputError
from polargpu.numerics import association
from polargpu.runtime.threads import thread_map

PERIODS = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
MAX_WINDOW = 36_500


@dataclass(frozen=True)
class Timeline:
    """Each table starts with window, start and end. A window holds its start and not its end, in UTC."""

    tags: pd.DataFrame  # tag, score, users, rank
    authors: pd.DataFrame  # id, score, tags, rank, and with two parties lean
    gaps: pd.DataFrame  # as from `party_gaps`
    unscored: int  # windows in which some party used no tag


def scores_over_time(scores: PolarScores, *, windows: Sequence[int | str] = (1, 7, 30), top: int = 100) -> Timeline:
    """Scores fitted afresh in each window: a number of days that slides by one, or a calendar period.

    Rank 1 is the highest score.

    Args:
        scores: From `polar_scores`, of posts with a time.
        windows: Numbers of days, or "day", "week" (from Monday), "month", "quarter" and "year".
        top: How many tags on each side to list for a window, beside those of the whole span.

    >>> posts = pd.DataFrame({"author": ["a", "b"], "text": ["#aca", "#tcot"], "time": "2020-11-03"})
    >>> scores = polargpu.polar_scores(posts, pd.Series({"a": "D", "b": "R"}))
    >>> scores_over_time(scores, windows=["month"]).tags[["start", "tag", "rank"]].values.tolist()
    [['2020-11-01', 'aca', 2], ['2020-11-01', 'tcot', 1]]
    """
    usage = scores.usage
    daily = scores.usage.daily
    if daily is None or not len(daily.days):
        raise InputError("the posts have no readable time")
    require_windows(windows or [None])
    overall = scores.tags["score"].reindex(usage.tags).fillna(0).to_numpy()
    followed = _extremes(overall, top)
    parts = thread_map(
        lambda window: _one_series(usage, daily, scores.statistic, window, top, followed), dict.fromkeys(windows)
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


def _sweep(
    usage: Usage, daily: DailyUses, steps: np.ndarray, length: int, count: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each step whose window holds a use: its pairs' people, tags and uses, and each party's users of each tag.

    A pair's uses merge into spells during which it is in the window. Each step then only adds the spells
    that begin and removes those that end.
    """

    def by_step(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(values.astype(np.min_scalar_type(count)), kind="stable")
        return order, offsets_of(np.bincount(values, minlength=count))

    begins = changes(daily.entries)
    begins[1:] |= np.diff(steps) > length
    firsts = np.flatnonzero(begins)
    closes = steps[np.append(firsts[1:], len(steps)) - 1] + length
    order, bounds = by_step(steps[firsts])
    entries = daily.entries[firsts][order]
    spells = np.stack([usage.entry_people[entries], usage.counts.indices[entries], closes[order], entries])
    records, record_bounds = by_step(steps)
    record_entries, record_uses = daily.entries[records], daily.uses[records]

    # The last row of `users` takes the people of no fitted party.
    users = np.zeros((len(usage.parties) + 1, len(usage.tags)))
    current = spells[:, :0]
    uses = np.zeros(usage.counts.nnz, dtype=record_uses.dtype)
    oldest = 0
    openings = np.maximum(np.arange(count) + 1 - length, 0)
    for step in np.flatnonzero(record_bounds[1:] > record_bounds[openings]).tolist():
        new = spells[:, bounds[step] : bounds[step + 1]]
        staying = current[2] > step
        for (people, tags, *_), change in ((current.compress(~staying, axis=1), -1.0), (new, 1.0)):
            np.add.at(users.ravel(), usage.sides[people] % len(users) * len(usage.tags) + tags, change)
        current = np.concatenate([current.compress(staying, axis=1), new], axis=1)
        entering = slice(*record_bounds[step : step + 2])
        leaving = slice(oldest, record_bounds[openings[step]])
        np.add.at(uses, record_entries[entering], record_uses[entering])
        np.subtract.at(uses, record_entries[leaving], record_uses[leaving])
        oldest = leaving.stop
        yield step, current[0], current[1], uses.take(current[3]), users[:-1]


def _one_series(
    usage: Usage, daily: DailyUses, statistic: str, window: int | str, top: int, followed: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, int]:
    steps, length, starts, ends = _steps(daily.days, window)
    people = len(usage.people)
    signed = len(usage.parties) == 2
    tag_rows = [np.zeros((5, 0))]
    author_rows = [np.zeros((6, 0))]
    unscored = 0
    place = np.zeros(len(usage.tags), dtype=np.intp)
    for step, person, tag, uses, users in _sweep(usage, daily, steps, length, len(starts)):
        counts = np.bincount(person, minlength=people)
        sizes = np.count_nonzero(usage.membership * counts, axis=1)[:, None] * 1.0
        if not sizes.all():
            unscored += 1
            continue
        # From here on tags are numbered among those that a fitted member uses in this window.
        total = users.sum(axis=0)
        known = np.flatnonzero(total > 0)
        if counts[usage.sides == NO_PARTY].any():
            person, tag, uses = (column[total[tag] > 0] for column in (person, tag, uses))
        place[known] = np.arange(len(known))
        tag = place.take(tag)
        users = users.take(known, axis=1)

        values = association.tag_scores(users, sizes, statistic, len(known))
        shown = np.flatnonzero(_extremes(values, top) | followed[known])
        ranks = _ranks(values, shown)
        tag_rows.append(np.stack([np.full(len(shown), step), known[shown], values[shown], total[known[shown]], ranks]))

        scored = np.flatnonzero(np.bincount(person))
        sums = np.bincount(person, values.take(tag))[scored]
        lean = np.full(people, np.nan)
        if signed:
            lean = association.held_out_lean(users, sizes, usage.sides, person, tag, uses)
        ranks = _ranks(sums.round(9), slice(None))
        author_rows.append(np.stack([np.full(len(scored), step), scored, sums, counts[scored], ranks, lean[scored]]))

    name = window if isinstance(window, str) else f"{window}d"
    labels = pd.DataFrame({"window": name, "start": starts.astype(str), "end": ends.astype(str)})

    def labelled(at: np.ndarray, columns: dict[str, object]) -> pd.DataFrame:
        return labels.take(at.astype(int)).reset_index(drop=True).assign(**columns)

    at, tag, values, total, ranks = np.concatenate(tag_rows, axis=1)
    tags = {"tag": usage.tags[tag.astype(int)], "score": values, "users": total.astype(int), "rank": ranks.astype(int)}
    when, person, sums, counts, ranks, lean = np.concatenate(author_rows, axis=1)
    person = person.astype(int)
    authors = {"id": usage.people.index[person], "score": sums, "tags": counts.astype(int), "rank": ranks.astype(int)}
    gaps = party_gaps(usage, person, lean, when.astype(int))
    return (
        labelled(at, tags),
        labelled(when, authors | ({"lean": lean} if signed else {})),
        labelled(gaps.index.to_numpy(), {column: values.array for column, values in gaps.items()}),
        unscored,
    )


def _ranks(values: np.ndarray, wanted: np.ndarray | slice) -> np.ndarray:
    """1 for the highest. Ties share the better rank."""
    return len(values) + 1 - np.searchsorted(np.sort(values), values[wanted], side="right")
