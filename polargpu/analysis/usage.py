"""Who used which tag, how often and on which days."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from polargpu.core.ids import lookup
from polargpu.core.parties import party_key
from polargpu.core.ragged import changes
from polargpu.errors import InputError
from polargpu.io.posts import Posts
from polargpu.io.times import DAY
from polargpu.text.features import fold
from polargpu.text.letters import caseless

NO_PARTY = -1
_LEAST_STRAY_DAYS = 365
_MOST_DAYS = 100_000  # since 1970; later times are unreadable


@dataclass(frozen=True)
class DailyUses:
    """A row for each entry of a `Usage`'s counts and each day on which it has uses, in that order."""

    entries: np.ndarray
    days: np.ndarray  # since 1970
    uses: np.ndarray


@dataclass(frozen=True)
class Usage:
    """People are sorted by id and tags by name. `sides` numbers each person's party among `parties`."""

    people: pd.DataFrame  # name, party, chamber and benchmark as given, then accounts, is_public and posts
    parties: tuple[str, ...]
    sides: np.ndarray
    tags: pd.Index
    counts: sparse.csr_array  # people x tags
    daily: DailyUses | None
    excluded: dict[str, int]  # posts, by reason
    notes: list[str]  # on their dates and texts

    @cached_property
    def entry_people(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.people)), np.diff(self.counts.indptr))

    @cached_property
    def fitted(self) -> np.ndarray:
        """The people who are in a fitted party and use a tag."""
        return (self.sides != NO_PARTY) & (np.diff(self.counts.indptr) > 0)

    @cached_property
    def membership(self) -> np.ndarray:
        """parties x people, 1 for the fitted members."""
        return (self.fitted & (self.sides == np.arange(len(self.parties))[:, None])) * 1.0

    @property
    def party_sizes(self) -> dict[str, int]:
        return dict(zip(self.parties, self.membership.sum(axis=1).astype(int).tolist(), strict=True))

    @cached_property
    def binary(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(self.counts.nnz), self.counts.indices, self.counts.indptr), self.counts.shape)


def tag_usage(
    posts: Posts,
    members: pd.DataFrame,
    *,
    parties: Sequence[str],
    start: Any,
    end: Any,
    tags: Sequence[str] | None,
    joint: bool,
    score_unlisted: bool,
    exact_ids: bool,
) -> Usage:
    """`members` is indexed by account. The options are those of `polar_scores`."""
    people, person_of_author = _people(posts.authors.names, members, score_unlisted, exact_ids)
    person = np.append(person_of_author, -1).astype(np.int32)[posts.authors.codes]
    excluded = posts.dropped | {"author not in the members": int(((person < 0) & (posts.authors.codes >= 0)).sum())}
    if start is not None or end is not None:
        if posts.seconds is None:
            raise InputError("start and end need posts with a time.")
        inside = (posts.seconds >= _moment(start, -np.inf)) & (posts.seconds < _moment(end, np.inf))
        excluded["no readable time"] = int((np.isnan(posts.seconds) & (person >= 0)).sum())
        excluded["outside the dates"] = int((~inside & (person >= 0)).sum()) - excluded["no readable time"]
        person[~inside] = -1
        if not inside.any():
            raise InputError(
                f"No post lies from {start or 'the first'} up to {end or 'the last'} (exclusive). Mend the dates."
            )
    people["posts"] = np.bincount(person + 1, minlength=len(people) + 1)[1:]
    parties, sides = _sides(people, parties)

    order = pc.sort_indices(posts.found.names).to_numpy()
    names = pd.Index(posts.found.names.take(order), dtype="str", name="tag")
    user = person[posts.found.posts]
    tag = np.argsort(order).astype(np.int32)[posts.found.codes]
    wanted = np.ones(len(names), dtype=bool)
    remarks = list(posts.remarks)
    if tags is not None:
        keys = names.map(caseless)
        chosen = {name: caseless(fold(name.strip())) for name in tags}
        wanted = keys.isin(list(chosen.values()))
        if unused := [name for name, key in chosen.items() if key not in keys]:
            remarks.append(f"No post has these of the chosen tags: {', '.join(unused[:20])}.")
    if joint:
        wanted &= _in_every_chamber(people, user, tag, len(names))
    kept = np.flatnonzero(wanted[tag] & (user >= 0))
    if not len(kept):
        among = "" if tags is None else " among the chosen tags"
        if joint:
            among += " that every chamber uses"
        mend = "Choose other tags" if among else 'Check the text column, or use features = "words"'
        raise InputError(f"The members' posts hold no tag{among}. {mend}.")
    used = np.bincount(tag[kept], minlength=len(names)) > 0
    user = user[kept]
    tag = (np.cumsum(used) - 1)[tag[kept]]
    names = names[used]

    daily = None
    notes = []
    if posts.seconds is not None and not np.isnan(posts.seconds).all():
        if undated := int((np.isnan(posts.seconds) & (person >= 0)).sum()):
            excluded["no readable time (over time only)"] = undated
            notes += posts.notes
        notes += _stray_dates(posts.seconds[(person >= 0) & ~np.isnan(posts.seconds)] // DAY)
        days = np.nan_to_num(posts.seconds // DAY, nan=-1).astype(np.int64)[posts.found.posts[kept]]
        counts, daily = _count_by_day(user, tag, days, (len(people), len(names)))
    else:
        times = np.ones(len(kept), dtype=np.int64) if posts.counts is None else posts.counts[kept]
        counts = sparse.coo_array((times, (user, tag)), (len(people), len(names))).tocsr()
    usage = Usage(
        people, parties, sides, names, counts, daily, {why: n for why, n in excluded.items() if n}, notes + remarks
    )
    if not (sizes := usage.membership.sum(axis=1)).all():
        raise InputError(
            f"No member of the party {parties[int(sizes.argmin())]!r} uses a tag, and scores compare parties. "
            "Add that party's posts, or name other parties."
        )
    return usage


def _people(
    authors: pa.Array, members: pd.DataFrame, score_unlisted: bool, exact_ids: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """One row for each person, and each author's row or -1."""
    rows = lookup(authors, pa.array(members.index), exact_ids)
    if (rows < 0).all():
        raise InputError(
            f"No author of a post is among the members: the posts have ids like {authors[0].as_py()!r} and the "
            f"members like {members.index[0]!r}. Set author in [posts] and id in [members] to the same kind of id."
        )
    accounts = members.replace("", np.nan)
    if score_unlisted:
        strangers = pd.Index(authors.filter(rows < 0), dtype="str")
        rows = np.where(rows < 0, len(accounts) + np.cumsum(rows < 0) - 1, rows)
        accounts = accounts.reindex(accounts.index.append(strangers))
    own_ids = accounts.index.to_series()
    person = (accounts["person"].fillna(own_ids) if "person" in accounts else own_ids).astype("str").rename("id")
    grouped = accounts.filter(["name", "party", "chamber", "benchmark"]).groupby(person)
    if "party" in accounts and (split := grouped["party"].nunique() > 1).any():
        raise InputError(f"The accounts of the person {split.idxmax()!r} have different parties. Give them one.")
    people = grouped.first()
    for text in ("name", "party", "chamber"):
        people[text] = people[text].astype("str").fillna("") if text in people else ""
    people["accounts"] = grouped.size()
    people["is_public"] = people.index.isin(person[: len(members)])
    return people, np.where(rows < 0, -1, people.index.get_indexer(person)[rows])


def _sides(people: pd.DataFrame, parties: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    present = {party_key(name): name for name in sorted(set(people["party"]) - {""})}
    wanted = list(map(party_key, parties))
    if len(set(wanted)) < max(len(wanted), 2):
        raise InputError(f"Scores compare two or more different parties, not {list(parties)}.")
    if absent := [name for name, key in zip(parties, wanted, strict=True) if key not in present]:
        raise InputError(
            f"Scores compare parties, and no member has the party {absent[0]!r}. The members' parties are "
            f"{', '.join(list(present.values())[:20]) or 'not given'}. Name two of them in [parties], or add members."
        )
    names = tuple(present[key] for key in wanted)
    return names, pd.Index(names).get_indexer(people["party"])


def _moment(when: Any, default: float) -> float:
    if when is None:
        return default
    try:
        return pd.to_datetime(str(when), format="ISO8601", utc=True).timestamp()
    except ValueError:
        raise InputError(f"{when!r} is not a date. Write start and end as 2020-11-03.") from None


def _in_every_chamber(people: pd.DataFrame, user: np.ndarray, tag: np.ndarray, tags: int) -> np.ndarray:
    chambers = set(people["chamber"]) - {""}
    if len(chambers) < 2:
        raise InputError("joint = true needs members in two chambers or more. Give the members a chamber.")
    masks = (np.append(people["chamber"] == chamber, False)[user] for chamber in chambers)
    return np.all([np.bincount(tag[mask], minlength=tags) > 0 for mask in masks], axis=0)


def _count_by_day(
    user: np.ndarray, tag: np.ndarray, days: np.ndarray, shape: tuple[int, int]
) -> tuple[sparse.csr_array, DailyUses]:
    """One sort gives both the counts and the days of each. A day of -1 is unknown."""
    keys = (user.astype(np.int64) * shape[1] + tag) * _MOST_DAYS + (days + 1)
    keys.sort()
    firsts = np.flatnonzero(changes(keys))
    uses = np.diff(firsts, append=len(keys))
    cells = keys[firsts] // _MOST_DAYS
    days = keys[firsts] - cells * _MOST_DAYS - 1
    new_cell = changes(cells)
    rows, columns = np.divmod(cells[new_cell], shape[1])
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1))
    counts = sparse.csr_array((np.diff(firsts[new_cell], append=len(keys)), columns, indptr), shape)
    entries = np.cumsum(new_cell) - 1
    return counts, DailyUses(entries[days >= 0], days[days >= 0], uses[days >= 0])


def _stray_dates(days: np.ndarray) -> list[str]:
    """A note on the posts that an empty stretch of over a year, and longer than the bulk's span, cuts off."""
    posts = np.bincount(days.astype(np.int64))
    if not len(dates := np.flatnonzero(posts)):
        return []
    posts = posts[dates]
    low, high = np.searchsorted(np.cumsum(posts), np.array([0.1, 0.9]) * posts.sum())
    spell = np.cumsum(np.diff(dates, prepend=dates[0]) > max(_LEAST_STRAY_DAYS, dates[high] - dates[low]))
    stray = spell != spell[low]
    names = dates.astype("datetime64[D]").astype(str)
    if not stray.any():
        return []
    listed = ", ".join(names[stray][:5]) + (" and others" if stray.sum() > 5 else "")
    return [
        f"Posts dated far from the rest, which run from {names[~stray][0]} to {names[~stray][-1]}: "
        f"{posts[stray].sum():,}, on {listed}. They are kept; set start and end in [hashtags] to leave them out."
    ]


def usage_tables(usage: Usage) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """How much tags are used, the commonest ones, and the correlation of each two parties' tag frequencies."""
    totals = {"users": usage.binary.sum(axis=0).astype(np.int64), "uses": usage.counts.sum(axis=0)}
    summary = pd.DataFrame(totals).agg(["count", "mean", "std", "median", "min", "max"]).T
    summary = summary.rename(columns={"count": "tags", "std": "sd"}).rename_axis("measure").reset_index()
    by_party = (usage.membership @ usage.counts).astype(np.int64)
    lists = totals | {f"uses by {party}": uses for party, uses in zip(usage.parties, by_party, strict=True)}
    top = []
    for measure, counts in lists.items():
        best = [tag for tag in np.argsort(-counts, kind="stable")[:15] if counts[tag]]
        top += [(measure, rank, usage.tags[tag], counts[tag]) for rank, tag in enumerate(best, 1)]
    frequencies = pd.DataFrame(by_party.T[by_party.any(axis=0)])
    r = frequencies.corr().to_numpy()
    pairs = [
        (usage.parties[a], usage.parties[b], len(frequencies), r[a, b])
        for a, b in zip(*np.triu_indices(len(r), 1), strict=True)
    ]
    return (
        summary.astype({"tags": int}),
        pd.DataFrame(top, columns=["measure", "rank", "tag", "count"]),
        pd.DataFrame(pairs, columns=["party", "other", "tags", "r"]),
    )
