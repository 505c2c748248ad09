"""Reads a study's debates and measures them."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from polargpu.analysis.divisions import LEAST_TIES, Divisions, divisions
from polargpu.core.ids import lookup
from polargpu.core.parties import party_key
from polargpu.errors import InputError
from polargpu.io.debates import DebateEdges, read_debates
from polargpu.sections.base import listed
from polargpu.sections.sample.network import network
from polargpu.study.job import Job, step
from polargpu.study.profiles import listed_members
from polargpu.study.settings import FollowsTable, Settings

_MOST_UNASKED_EDGES = 2_000_000


class DebateSettings(Settings):
    key = "debates"
    private_keys = ("negative", "positive")

    negative: list[str] = Field(default_factory=list)  # anchor accounts
    positive: list[str] = Field(default_factory=list)
    period: Literal["day", "week", "month", "year"] | None = None
    targets: Literal["accounts", "posts"] = "accounts"


def is_wanted(job: Job) -> bool:
    """Also for plain edges without a list of politicians."""
    asked = "debates" in job.study.model_fields_set
    return "debates" in job.sources or ("follows" in job.sources and (asked or "members" not in job.sources))


def require_settings(job: Job) -> None:
    if job.settings(DebateSettings).period and not (job.study.follows and job.study.follows.by):
        raise InputError(f"{job.study.file}: period in [debates] needs by in [follows], naming a column of times.")


@step
def debate_edges(job: Job) -> DebateEdges:
    source = job.sources.get("debates") or job.sources["follows"]
    with job.journal.stage("read debates", library="pyarrow"):
        edges = read_debates(source, job.study.exact_ids, job.settings(DebateSettings).period)
    follows = job.settings(FollowsTable)
    if "debates" in job.sources and edges.dropped:
        why = "are no repost, or lack" if follows.reposts else "lack"
        job.journal.notes.append(
            f"{edges.dropped:,} rows of [follows] {why} an account or a debate, and were left out."
        )
    if follows.weight:
        job.journal.notes.append("In a debate a tie counts once, whatever its weight above 0.")
    return edges


def among(job: Job, names: list[str], accounts: pd.Index) -> np.ndarray:
    """Each name's place among the accounts, or -1."""
    if not names:
        return np.zeros(0, dtype=int)
    return lookup(pa.array(names, pa.large_string()), pa.array(accounts), job.study.exact_ids)


def _anchors(job: Job, accounts: pd.Index) -> dict[str, pd.Index]:
    """Those that [debates] names, or else the listed members of the two parties."""
    settings = job.settings(DebateSettings)
    named = {"negative": settings.negative, "positive": settings.positive}
    if any(named.values()):
        names = settings.negative + settings.positive
        if absent := [name for name, row in zip(names, among(job, names, accounts), strict=True) if row < 0]:
            raise InputError(f"The anchor {absent[0]!r} of [debates] is in no edge. Use ids as the edges spell them.")
    elif "party" in (members := listed_members(job)):
        keys = members["party"].map(party_key)
        named = {
            side: members.index[keys == party_key(party)].tolist()
            for side, party in zip(named, job.study.parties.both, strict=True)
        }
    rows = {side: among(job, names, accounts) for side, names in named.items()}
    if not any((found >= 0).any() for found in rows.values()):
        job.journal.notes.append(
            "In each debate the larger side is the negative one. Anchors in [debates] set the sign."
        )
    return {side: accounts[found[found >= 0]] for side, found in rows.items()}


@step
def measured(job: Job) -> Divisions | None:
    if not is_wanted(job):
        return None
    asked = "debates" in job.sources or "debates" in job.study.model_fields_set
    if not asked and not LEAST_TIES <= network(job).sample.attrition["edges"].iloc[0] <= _MOST_UNASKED_EDGES:
        job.journal.skipped["divisions"] = "for a graph of this size, ask for them with a [debates] table"
        return None
    edges = debate_edges(job)
    table = "debates" if "debates" in job.sources else "follows"
    undirected = job.settings(FollowsTable).undirected
    try:
        with job.stage("divisions", over_blocks=True), job.blaming(table):
            anchors = _anchors(job, edges.accounts)
            sides = list(anchors["negative"]), list(anchors["positive"])
            found = divisions(
                edges,
                undirected=undirected,
                negative=sides[0],
                positive=sides[1],
                seed=job.study.seed,
                device=job.backend,
            )
    except InputError as error:
        if asked:
            raise
        job.journal.skipped["divisions"] = str(error).rpartition(": ")[2]
        return None
    if found.too_small:
        job.journal.notes.append(
            f"{len(found.too_small):,} debates have under {LEAST_TIES} ties and were not measured, such as "
            f"{listed(found.too_small[:5])}."
        )
    return found
