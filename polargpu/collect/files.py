"""A finished collection as input files, and a study that runs on them."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet

from polargpu.collect.accounts import Account
from polargpu.collect.store import Store
from polargpu.core.parties import party_key
from polargpu.results.cache import drafted
from polargpu.results.tables import write_table

_BATCH = 100_000
_ONE_SIDED = 0.8
_THIN_COVERAGE = 0.7
_PAPERS_FILTER = {"min_followers": 26, "min_posts": 100}
_SHOWN = "follower NOT IN (SELECT did FROM profiles WHERE hidden)"


def member_table(store: Store, accounts: list[Account]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The members who were collected, and for each other account why not."""
    rows = {}
    left_out = {}
    for account in accounts:
        ((did, refusal, handle, name, stated, number),) = store.rows(
            "SELECT did, coalesce(lookups.refusal, members.refusal), handle, name, followers, number "
            "FROM lookups LEFT JOIN members USING (did) WHERE actor = ?",
            account["actor"],
        )
        if refusal or did in rows:
            left_out[account["actor"]] = refusal or f"it is the same account as {handle}"
            continue
        collected = store.one(f"SELECT count(*) FROM edges WHERE member = ? AND {_SHOWN}", number)
        time = store.one("SELECT max(time) FROM progress WHERE member = ? AND kind = 'followers'", number)
        described = {
            "name": account["name"] or name or handle,
            "party": account["party"],
            "chamber": account["chamber"],
        }
        counts = {
            "followers_stated": stated,
            "followers_collected": collected,
            "coverage": collected / stated if stated else 1.0,
        }
        rows[did] = {"id": did, "handle": handle, **described, **counts, "collected": time}
    return pd.DataFrame(rows.values()), left_out


def write_members(store: Store, members: pd.DataFrame, folder: Path) -> list[str]:
    """Users add parties and benchmarks to members.csv, so an edited one stays. Gives a caution if it is behind."""
    path = folder / "members.csv"
    fresh = folder / "members-new.csv"
    write_table(members, fresh)
    content = fresh.read_bytes()
    ours = [written for (written,) in store.rows("SELECT content FROM member_files")]
    if not path.exists() or path.read_bytes() in ours:
        store.rows("INSERT OR IGNORE INTO member_files VALUES (?)", content)
        fresh.replace(path)
    elif all(did.encode() in path.read_bytes() for did in members["id"]):
        fresh.unlink()
    else:
        return [f"{path.name} was edited, so it is kept, but it lacks some members. Copy them from {fresh.name}."]
    return []


def write_inputs(store: Store, members: pd.DataFrame, folder: Path, posts: bool) -> dict[str, int]:
    """Gives the number of rows in each file."""
    text, count = pa.string(), pa.int64()
    edges = f"SELECT follower, did FROM members CROSS JOIN edges ON member = number WHERE wanted AND {_SHOWN}"
    users = "SELECT did, bio, followers, posts FROM candidates JOIN profiles USING (did) WHERE NOT hidden"
    sizes = {
        "members": len(members),
        "edges": _write_parquet(store, edges, {"follower": text, "target": text}, folder / "follows.parquet"),
        "profiles": _write_parquet(
            store, users, {"id": text, "bio": text, "followers": count, "posts": count}, folder / "users.parquet"
        ),
    }
    if posts:
        sizes["posts"] = 0
        with drafted(folder / "posts.jsonl", folder / ".partial") as draft, draft.open("w", encoding="utf-8") as file:
            for batch in store.batches(
                "SELECT item FROM members CROSS JOIN posts ON member = number WHERE wanted", 1000
            ):
                file.writelines(f"{item}\n" for (item,) in batch)
                sizes["posts"] += len(batch)
    return sizes


def _write_parquet(store: Store, query: str, columns: dict[str, pa.DataType], path: Path) -> int:
    schema = pa.schema(columns)
    rows = 0
    with drafted(path, path.with_name(".partial")) as draft, parquet.ParquetWriter(draft, schema) as writer:
        for batch in store.batches(query, _BATCH):
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))
            rows += len(batch)
    return rows


def cautions(members: pd.DataFrame) -> Iterator[str]:
    named = members[members["party"] != ""]
    if named.empty:
        yield "No member has a party, so nothing shows whether the list is one-sided. Add parties to members.csv."
    else:
        totals = (
            named.assign(members=1)
            .groupby(named["party"].map(party_key))
            .agg({"party": "first", "members": "sum", "followers_collected": "sum"})
        )
        for column, what in (("members", "members"), ("followers_collected", "edges")):
            if (share := totals[column].max() / max(totals[column].sum(), 1)) >= _ONE_SIDED:
                party = totals["party"][totals[column].idxmax()]
                yield (
                    f"The list is one-sided: {party} has {share:.0%} of the {what}. The first axis may then divide "
                    "that side, and not the parties."
                )
                break
    if len(thin := members[members["coverage"] < _THIN_COVERAGE]):
        yield f"{len(thin):,} members have under {_THIN_COVERAGE:.0%} of their stated followers; see members.csv."


def study_text(store: Store, members: pd.DataFrame, min_follows: int, posts: bool, profiles: bool) -> str:
    parts = ['[follows]\npath = "follows.parquet"', '[members]\npath = "members.csv"']
    if profiles:
        parts.append('[users]\npath = "users.parquet"')
    parties = members["party"][members["party"] != ""]
    two = parties.groupby(parties.map(party_key)).transform("min").value_counts().index[:2].tolist()
    if len(two) == 2:
        negative, positive = (json.dumps(name, ensure_ascii=False) for name in sorted(two, key=party_key))
        parts.append(
            f"[parties]  # the two largest; dim1 points to the second\nnegative = {negative}\npositive = {positive}"
        )
    if posts:
        taggers = [
            did for (did,) in store.rows("SELECT DISTINCT did FROM members JOIN posts ON member = number WHERE tagged")
        ]
        tagging = set(members["party"][members["id"].isin(taggers)].map(party_key))
        ready = len(two) == 2 and set(map(party_key, two)) <= tagging
        parts.append(
            '[posts]\npath = "posts.jsonl"'
            if ready
            else '# Hashtag scores need two parties that use tags.\n# [posts]\n# path = "posts.jsonl"'
        )
    passing = store.one("SELECT avg(followers >= ? AND posts >= ?) FROM profiles", *_PAPERS_FILTER.values()) or 0
    sample = f"[sample]\nmin_follows = {min_follows}  # profiles were fetched only for those who follow this many\n"
    if passing < 0.5:
        sample += (
            f"# The paper's 26 followers and 100 posts, set for Twitter, would keep {passing:.0%} of these users.\n"
        )
    sample += "\n".join(f"{name} = {least if passing >= 0.5 else 0}" for name, least in _PAPERS_FILTER.items())
    return "\n\n".join([*parts, sample]) + "\n"
