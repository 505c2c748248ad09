"""Generated studies with planted answers, for the demo, the tests and the benchmarks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet
from scipy.special import expit

from polargpu.errors import InputError, require_choice
from polargpu.synthetic.bios import CENTRAL_LABELS, ECCENTRIC_LABELS, ISSUES, draw_bios, make_vocabulary
from polargpu.synthetic.follows import MEAN_FOLLOWS, draw_follows
from polargpu.synthetic.posts import draw_posts

PAPER_USERS = 1_821_272
PAPER_MEMBERS = 550
_BLOCK_USERS = 100_000
_REGIONS = 20


@dataclass(frozen=True)
class Planted:
    """A generated study and the truth behind it. Positions and directions are in the spatial model's units."""

    study: Path
    users: pd.DataFrame
    members: pd.DataFrame
    directions: pd.DataFrame

    def describe(self) -> str:
        lines = ["Planted in this generated study"]
        for name, direction in self.directions.iterrows():
            along = " and ".join(direction.index[direction.abs() > 0.5])
            lines.append(f"{name}: " + (f"mostly along {along}" if along else "no direction"))
        lines.append(f"Eccentric labels: {', '.join(ECCENTRIC_LABELS)}. Central: {', '.join(CENTRAL_LABELS)}.")
        return "\n  ".join(lines)


def generate(
    folder: str | Path,
    *,
    users: int = 20_000,
    members: int = 200,
    follows: float = MEAN_FOLLOWS,
    posts: int = 0,
    days: int = 90,
    seed: int = 0,
    sentiment: bool = True,
    suffix: str = "parquet",
) -> Planted:
    """Writes study.toml and its files, as "parquet" or "csv", over any of the same names in `folder`.

    User i follows member j with probability expit(activity_i + popularity_j - GAMMA |x_i - x_j|^2).
    Exactly `users` pass the sample filters, and 2% more fail each.

    Args:
        folder: Where to write.
        users: How many pass the filters.
        members: How many are followed.
        follows: About how many of them a user follows.
        posts: How many posts the members write, with tags that lean as they do.
        days: The span of those posts.
        seed: Of the random draws.
        sentiment: Whether the study supplies a column of stars.
        suffix: The files' format.

    >>> generate("generated", users=300, members=20).members.shape[0]
    20
    """
    require_choice("suffix", suffix, ("parquet", "csv"))
    if users < 100 or members < 20:
        raise InputError("A generated study needs 100 users and 20 members or more.")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    party = np.arange(members) % 2
    # Bounded, because a Gaussian's few far, seldom followed members would capture the later axes.
    seats = rng.uniform(-1, 1, (members, 3)) * (0.45, 1.65, 1.3) + np.outer(2 * party - 1, (1.15, 0, 0))
    member_ids = pa.array([f"member_{number:06d}" for number in range(members)])
    extra = users // 50
    places, followers = draw_follows(rng, users + 2 * extra, seats, follows)
    user_ids = pa.array(rng.permutation(len(places) + extra) * 40_000_000_003 + 10**17).cast(pa.string())

    def edges(first: int) -> pa.Table:
        """Follower lists, member after member, as collectors save them."""
        rows = followers[first : first + 10].tocoo()
        return pa.table({"follower": user_ids.take(rows.col), "target": member_ids.take(rows.row + first)})

    one_follow = {
        "follower": user_ids[len(places) :],
        "target": member_ids.take(rng.integers(members, size=extra)),
    }
    _write(folder / f"follows.{suffix}", chain(map(edges, range(0, members, 10)), [pa.table(one_follow)]))
    vocabulary = make_vocabulary(rng, 1000 + users // 4)

    def profiles(first: int) -> pa.Table:
        rows = np.arange(first, min(first + _BLOCK_USERS, len(places)))
        bios, stars = draw_bios(rng, places[rows], vocabulary)
        region = (expit(places[rows, 0] / 2 + rng.logistic(size=len(rows))) * _REGIONS).astype(int)
        columns = {
            "id": user_ids.take(rows),
            "bio": bios,
            "location": pa.array([f"Region {k + 1}" for k in range(_REGIONS)]).take(region % _REGIONS),
            "followers": np.where((rows >= users) & (rows < users + extra), 5, rng.integers(26, 5000, len(rows))),
            "posts": np.where(rows >= users + extra, 10, rng.integers(100, 20_000, len(rows))),
        }
        return pa.table(columns | ({"stars": stars} if sentiment else {}))

    _write(folder / f"users.{suffix}", map(profiles, range(0, len(places), _BLOCK_USERS)))
    listed = {"id": member_ids, "party": np.array(["D", "R"])[party], "planted_dim1": seats[:, 0]}
    _write(folder / "members.csv", [pa.table(listed)])
    votes = np.linspace(0.3, 0.7, _REGIONS) + rng.normal(0, 0.03, _REGIONS)
    _write(
        folder / "vote.csv",
        [pa.table({"region": [f"Region {k + 1}" for k in range(_REGIONS)], "value": votes})],
    )
    if posts:
        _write(folder / f"posts.{suffix}", draw_posts(rng, posts, days, member_ids, seats[:, 0], vocabulary))
    (folder / "study.toml").write_text(_study_text(users, suffix, sentiment, bool(posts)), "utf-8")

    axes = ["dim1", "dim2", "dim3"]
    return Planted(
        folder / "study.toml",
        pd.DataFrame(places[:users], pd.Index(user_ids[:users], dtype="str", name="id"), axes),
        pd.DataFrame(seats, pd.Index(member_ids, dtype="str", name="id"), axes),
        pd.DataFrame([direction for *_, direction in ISSUES.values()], list(ISSUES), axes),
    )


def _write(path: Path, tables: Iterable[pa.Table]) -> None:
    first = next(tables := iter(tables))
    with (arrow_csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _study_text(users: int, suffix: str, sentiment: bool, posts: bool) -> str:
    lines = [
        'title = "A generated study"\ndescription = "These data are generated. No person or result in them is real."',
        f'[follows]\npath = "follows.{suffix}"',
        '[members]\npath = "members.csv"\nbenchmark = "planted_dim1"',
        f'[users]\npath = "users.{suffix}"' + ('\nsentiment = "stars"' if sentiment else ""),
        '[regions]\npath = "vote.csv"',
        # The default floor would keep only the dense core of this cloud, where no label is far out.
        f"[eccentricity]\nmin_bin_users = {max(3, users // 10_000)}",
    ]
    if posts:
        lines.append(f'[posts]\npath = "posts.{suffix}"')
    for name, (*terms, _) in ISSUES.items():
        negative, positive = (f'{{ terms = {json.dumps([term])}, sentiment = "not_negative" }}' for term in terms)
        lines.append(f"[issues.{name}]\nnegative = {negative}\npositive = {positive}")
    return "\n\n".join(lines) + "\n"
