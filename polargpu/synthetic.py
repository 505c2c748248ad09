"""Generated studies with planted answers, for the demo, the tests and the benchmarks."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as parquet
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit

from polargpu.backend import thread_map
from polargpu.errors import InputError, require_choice
from polargpu.numerics.ragged import offsets_of

PAPER_USERS = 1_821_272
PAPER_MEMBERS = 550
GAMMA = 0.42
# Each issue's negative keyword, positive keyword and direction. The last is unrelated to position.
ISSUES = {
    "party": ("democrat", "republican", (1.0, 0.0, 0.0)),
    "ideology": ("liberal", "conservative", (0.97, 0.17, 0.17)),
    "religion": ("atheist", "christian", (0.94, 0.0, -0.34)),
    "local_global": ("local", "global", (0.0, 1.0, 0.0)),
    "welfare": ("welfare", "libertarian", (0.0, 0.0, 1.0)),
    "urban_rural": ("urban", "rural", (0.0, 0.71, 0.71)),
    "pets": ("cat person", "dog person", (0.0, 0.0, 0.0)),
}
ECCENTRIC_LABELS = ("farmer", "federal", "non-profit")
CENTRAL_LABELS = ("vegetarian", "literature", "yoga")

_BIO_SHARE = 1_442_716 / PAPER_USERS
_MEAN_FOLLOWS = 9.6  # before users with under three are replaced, which brings it to the paper's 11.5
_BLOCK_USERS = 100_000
_REGIONS = 20
_COMMON_WORDS = (  # noqa: SIM905
    "and the of in to a for my with love life proud fan mom dad wife husband family teacher student writer "
    "artist music sports news politics community business retired nurse engineer veteran reader travel "
    "food coffee football baseball history books science nature tech education health happy opinions own"
).split()


@dataclass(frozen=True)
class Planted:
    """A generated study and the truth behind it. Positions and directions are in Eq. 1's coordinates."""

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
    seed: int = 0,
    sentiment: bool = True,
    suffix: str = "parquet",
) -> Planted:
    """Writes study.toml and its files, as "parquet" or "csv", over any of the same names in `folder`.

    User i follows member j with probability expit(activity_i + popularity_j - GAMMA |x_i - x_j|^2).
    Exactly `users` pass the sample filters, and 2% more fail each. `sentiment` supplies a stars column.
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
    places, followers = _follow(rng, users + 2 * extra, seats)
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
    vocabulary = _vocabulary(rng, 1000 + users // 4)

    def profiles(first: int) -> pa.Table:
        rows = np.arange(first, min(first + _BLOCK_USERS, len(places)))
        bios, stars = _bios(rng, places[rows], vocabulary)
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
    (folder / "study.toml").write_text(_study_text(users, suffix, sentiment), "utf-8")

    axes = ["dim1", "dim2", "dim3"]
    return Planted(
        folder / "study.toml",
        pd.DataFrame(places[:users], pd.Index(user_ids[:users], dtype="str", name="id"), axes),
        pd.DataFrame(seats, pd.Index(member_ids, dtype="str", name="id"), axes),
        pd.DataFrame([direction for *_, direction in ISSUES.values()], list(ISSUES), axes),
    )


def _follow(rng: np.random.Generator, users: int, seats: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Positions of users who follow three members or more, and the members x users matrix."""
    popularity = rng.normal(0, 0.7, len(seats))
    columns = np.column_stack([2 * GAMMA * seats, popularity - GAMMA * (seats**2).sum(axis=1), np.ones(len(seats))])

    def draw(rng: np.random.Generator, count: int, level: float) -> tuple[np.ndarray, np.ndarray]:
        places = rng.normal(0, (0.4, 0.9, 0.78), (count, 3))
        places[:, 0] += rng.choice([-1.1, 1.1], count)
        activity = rng.normal(level, 0.9, count) - GAMMA * (places**2).sum(axis=1)
        rows = np.column_stack([places, np.ones(count), activity])
        return places, np.einsum("jk,ki->ji", columns.astype("f4"), np.ascontiguousarray(rows.T, "f4"))

    pilot = draw(rng, max(20, 1_000_000 // len(seats)), 0)[1]
    wanted = min(_MEAN_FOLLOWS, len(seats) / 4)
    level = brentq(lambda level: expit(pilot + level).sum(axis=0).mean() - wanted, -30, 10)
    step = max(50, 500_000 // len(seats))

    def block(task: tuple[np.random.Generator, int]) -> tuple[np.ndarray, sparse.csr_array]:
        (rng, count), places, parts = task, [], []
        while count:
            drawn, logits = draw(rng, step, level)
            follows = rng.random(logits.shape, dtype=np.float32) * (1 + np.exp(-logits)) < 1
            user, member = np.divmod(np.flatnonzero(follows.T).astype(np.int32), len(seats))
            matrix = sparse.csr_array((np.ones(len(user), bool), (user, member)), (step, len(seats)))
            active = np.flatnonzero(np.diff(matrix.indptr) >= 3)[:count]
            places.append(drawn[active])
            parts.append(matrix[active])
            count -= len(active)
        return np.concatenate(places), sparse.vstack(parts)

    counts = np.diff([*range(0, users, _BLOCK_USERS // 10), users])
    places, parts = zip(*thread_map(block, zip(rng.spawn(len(counts)), counts, strict=True)), strict=True)
    return np.concatenate(places), sparse.vstack(parts).T.tocsr()


def _vocabulary(rng: np.random.Generator, size: int) -> pa.Array:
    """Common words, then made-up ones. Each is followed by its spellings with a capital or punctuation."""
    syllables = pa.array(map("".join, product("bdfklmnprstvz", "aeiou")))
    parts = [syllables.take(rng.integers(len(syllables), size=size)) for _ in range(4)]
    parts[3] = pc.if_else(np.arange(size) < 20_000, "", parts[3])
    words = pa.concat_arrays([pa.array(_COMMON_WORDS), pc.binary_join_element_wise(*parts, "")])
    forms = [words, pc.utf8_capitalize(words), *(pc.binary_join_element_wise(words, end, "") for end in ",.")]
    return pa.concat_arrays(forms).take(np.arange(4 * len(words)).reshape(4, -1).T.ravel())


def _bios(rng: np.random.Generator, places: np.ndarray, vocabulary: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Filler words with Zipf's frequencies, after the planted keywords; and each bio's stars."""
    count = len(places)
    offsets = offsets_of(1 + rng.poisson(rng.gamma(3, 3, count)))
    ranks = ((len(vocabulary) / 4) ** (rng.random(offsets[-1]) ** 1.3)).astype(int) - 1
    words = vocabulary.take(4 * ranks + rng.choice(4, len(ranks), p=[0.6, 0.2, 0.1, 0.1]))
    filler = pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), " ")

    stars = rng.choice([1, 2, 3, 4, 5], count, p=[0.1, 0.05, 0.1, 0.2, 0.55])
    critic = stars == 1
    parts = [pc.if_else(critic, "Terrible, awful, I hate every ", "")]
    for negative, positive, direction in ISSUES.values():
        # Critics name the other side, so ignoring sentiment blurs the groups.
        side = (rng.random(count) < expit(4 * places @ direction)) ^ critic
        phrases = pa.array(["", f"{negative.capitalize()}. ", f"{positive.capitalize()}! "])
        parts.append(phrases.take((rng.random(count) < 0.06) * (1 + side)))
    far = expit(8 * (np.hypot(places[:, 1], places[:, 2]) - 1.0))
    for labels, chance in ((ECCENTRIC_LABELS, far), (CENTRAL_LABELS, 1 - far)):
        parts += [pc.if_else(rng.random(count) < 0.12 * chance, f"{label}, ", "") for label in labels]
    return pc.if_else(rng.random(count) < _BIO_SHARE, pc.binary_join_element_wise(*parts, filler, ""), None), stars


def _write(path: Path, tables: Iterable[pa.Table]) -> None:
    first = next(tables := iter(tables))
    with (arrow_csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _study_text(users: int, suffix: str, sentiment: bool) -> str:
    lines = [
        f'[follows]\npath = "follows.{suffix}"',
        '[members]\npath = "members.csv"\nbenchmark = "planted_dim1"',
        f'[users]\npath = "users.{suffix}"' + '\nsentiment = "stars"' * sentiment,
        '[regions]\npath = "vote.csv"',
        # The default floor would keep only the dense core of this cloud, where no label is far out.
        f"[eccentricity]\nmin_bin_users = {max(3, users // 10_000)}",
    ]
    for name, (*terms, _) in ISSUES.items():
        negative, positive = (f'{{ terms = {json.dumps([term])}, sentiment = "not_negative" }}' for term in terms)
        lines.append(f"[issues.{name}]\nnegative = {negative}\npositive = {positive}")
    return "\n\n".join(lines) + "\n"
