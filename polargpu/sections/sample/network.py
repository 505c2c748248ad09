"""Reads a study's edges and profiles, joins them by id, and draws the sample."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.analysis.sample import Sample, select_sample
from polargpu.core.graph import Graph
from polargpu.core.ids import as_text, lookup
from polargpu.errors import InputError
from polargpu.io.follows import read_follows
from polargpu.io.profiles import take_rows
from polargpu.results.privacy import are_followers
from polargpu.results.record import Facts
from polargpu.runtime.threads import in_background
from polargpu.sections.sample.reversed_rows import turned_round
from polargpu.sections.sample.supplementary import are_supplementary, within_sample
from polargpu.sections.space.settings import SpaceSettings
from polargpu.study.job import Job, step
from polargpu.study.profiles import listed_members, profiles_and_notes
from polargpu.study.settings import Count, Settings


class SampleSettings(Settings):
    key = "sample"

    min_follows: Count = 3
    min_followers: Count = 26
    min_posts: Count = 100
    listed_members_only: bool = False


@dataclass(frozen=True)
class Overlap:
    in_follows: int
    rows: int
    both: int


class Overlaps(Facts):
    """How many ids of the edges each table of profiles has."""

    key = "overlap"

    members: Overlap | None = None
    users: Overlap | None = None


@dataclass
class _Log:
    notes: list[str] = field(default_factory=list)
    overlaps: dict[str, Overlap] = field(default_factory=dict)


@dataclass(frozen=True)
class Network:
    """`members` and `users` have a row for each of the graph's, in its order, and the files' columns."""

    sample: Sample
    members: pd.DataFrame
    users: pd.DataFrame
    log: _Log
    supplementary: Graph | None  # the sample's edges to members who do not shape the space
    all_members: pd.DataFrame  # `members`, and then those

    @property
    def graph(self) -> Graph:
        return self.sample.graph

    @property
    def on_disk(self) -> bool:
        return self.graph.scratch is not None


@step
def network(job: Job) -> Network:
    settings = job.settings(SampleSettings), job.settings(SpaceSettings).supplementary, job.study.user_columns
    read = job.cached("sample", lambda: _read(job), *settings, tables=("follows", "members", "users"))
    job.journal.notes += read.log.notes
    if read.log.overlaps:
        job.journal.facts.append(Overlaps(**read.log.overlaps))
    return read


def _read(job: Job) -> Network:
    settings = job.settings(SampleSettings)
    log = _Log()
    reading_users = in_background(profiles_and_notes, job, "users") if "users" in job.sources else None
    graph, steps = _read_edges(job, log)
    with job.journal.stage("sample", library="pyarrow"):
        members = _members(job, graph, log)
        graph = graph.renamed(members=members.index)
        first_step = "distinct edges"
        if settings.listed_members_only and "listed" in members:
            steps.append((first_step, *graph.matrix.shape, graph.matrix.nnz))
            first_step = "listed_members_only"
            graph = graph.keep(members=members["listed"].to_numpy()).without_isolates()
        aside = None
        if (is_aside := are_supplementary(job, members.loc[graph.members])).any():
            steps.append((first_step, *graph.matrix.shape, graph.matrix.nnz))
            first_step = "without supplementary members"
            aside = graph.keep(members=is_aside)
            graph = graph.keep(members=~is_aside)

        table = pd.DataFrame()
        rows = np.zeros(len(graph.users), dtype=int)
        if reading_users:
            profiles, notes = reading_users.result()
            log.notes += notes
            places, spelled = _match(job, "users", graph.users, profiles.ids, log)
            table = profiles.table
            rows = np.where(places < 0, -1, profiles.rows[places])
            graph = graph.renamed(users=spelled)
        with job.blaming("follows"):
            counts = take_rows(table.filter(["followers", "posts"]), rows, graph.users)
            sample = select_sample(graph, profiles=counts, **settings.model_dump(exclude={"listed_members_only"}))
        users = take_rows(table, rows[sample.user_rows], sample.graph.users)

    earlier = pd.DataFrame(steps, columns=sample.attrition.columns)
    attrition = pd.concat([earlier, sample.attrition.replace("distinct edges", first_step)], ignore_index=True)
    log.notes += _sample_notes(sample)
    for column in ("followers", "posts"):
        name = f"min_{column}"
        if getattr(settings, name) not in (0, getattr(SampleSettings(), name)) and column not in table:
            log.notes.append(f"{name} in [sample] changed nothing, as there is no column {column} in [users].")
    active = everyone = members.loc[sample.graph.members]
    if aside is not None:
        aside = within_sample(aside, sample, log.notes)
        everyone = pd.concat(
            [active.assign(supplementary=False), members.loc[aside.members].assign(supplementary=True)]
        )
    return Network(replace(sample, attrition=attrition), active, users, log, aside, everyone)


def _read_edges(job: Job, log: _Log) -> tuple[Graph, list[tuple[Any, ...]]]:
    """The graph, and the first rows of the attrition table."""
    memory = job.study.memory_gb and job.study.memory_gb * 1e9
    scratch = str(job.folder.cache.folder.parent) if job.folder else None
    with job.journal.stage("read follows") as stage:
        follows = read_follows(job.sources["follows"], job.study.exact_ids, job.backend, memory, scratch)
        stage.library = follows.library
        stage.device = "cuda" if follows.library == "cudf" else "cpu"
    if "members" in job.sources:
        graph = turned_round(
            follows.graph, listed_members(job).index, job.sources["follows"], job.study.exact_ids, log.notes
        )
        follows = replace(follows, graph=graph)
    counts = follows.counts
    steps = [("rows read", *follows.graph.matrix.shape, counts.rows)]
    if counts.blank_rows:
        steps.append(("blank ids dropped", *follows.graph.matrix.shape, counts.rows - counts.blank_rows))
        log.notes.append(f"{counts.blank_rows:,} rows of [follows] have a blank id and were dropped.")
    if counts.weightless_rows:
        log.notes.append(f"{counts.weightless_rows:,} rows of [follows] have a weight of 0 and were dropped.")
    if counts.joined_spellings:
        log.notes.append(
            f"{counts.joined_spellings:,} ids in [follows] differ from another only by case or @, and count "
            "as that account. Set exact_ids = true if they are different accounts."
        )
    return follows.graph, steps


def _members(job: Job, graph: Graph, log: _Log) -> pd.DataFrame:
    """A row for each followed account, spelt as [members] spells it."""
    if "members" not in job.sources:
        # Before the filters, since a follower whom they drop is no less private.
        private = are_followers(graph.members, graph.users)
        if private.any():
            log.notes.append(
                f"{private.sum():,} followed accounts are also followers, so they count as private people and the "
                "report leaves them out. List the public ones in [members]."
            )
        return pd.DataFrame({"is_public": ~private}, graph.members)
    table = listed_members(job)
    rows, spelled = _match(job, "members", graph.members, pa.array(table.index), log)
    if (rows < 0).any():
        fate = (
            "They are placed without a party, and left out of the report as they may be private people; "
            "listed_members_only = true in [sample] drops them."
        )
        if job.settings(SampleSettings).listed_members_only:
            fate = "Their edges were dropped."
        log.notes.append(f"{(rows < 0).sum():,} followed accounts have no row in [members]. {fate}")
    return take_rows(table, rows, spelled).assign(listed=rows >= 0, is_public=rows >= 0)


def _sample_notes(sample: Sample) -> Iterator[str]:
    for name, count in sample.unknown.items():
        yield f"{count:,} users have no value for {name} and were kept."
    if len(sample.graph.users) < len(sample.graph.members):
        yield (
            "There are more members than users. Check that source and target are not swapped, and set "
            "undirected = true if each row is a tie both ways."
        )
    if len(others := sample.components.iloc[1:]):
        yield (
            f"{len(others):,} small components, with {others['users'].sum():,} users and "
            f"{others['members'].sum():,} members, share no follower with the rest and were left out."
        )


def _match(job: Job, name: str, ids: pd.Index, table: pa.Array, log: _Log) -> tuple[np.ndarray, pd.Index]:
    """Each id's place among a table's, or -1, and the ids as that table spells them."""
    sources = job.sources
    rows = lookup(pa.array(ids), table, job.study.exact_ids)
    found = rows >= 0
    matched = int(found.sum())
    log.overlaps[name] = Overlap(len(ids), len(table), matched)
    # Profiles often cover only some followers, but the members table should cover the targets.
    covers_all = name == "members" and not job.settings(SampleSettings).listed_members_only
    if matched < (0.1 * len(ids) if covers_all else 0.01 * min(len(ids), len(table))):
        role = "target" if name == "members" else "source"
        unused = np.setdiff1d(np.arange(len(table)), rows)
        raise InputError(
            f"{sources[name].where} matches only {matched:,} of the {len(ids):,} {role} ids in "
            f"{sources['follows'].where}: it has ids like {str(table[unused[0] if len(unused) else 0])!r}, and "
            f"the edges have ids like {ids[~found][0]!r}. Set id in [{name}] and {role} in [follows] to columns "
            "with the same kind of id" + (", or listed_members_only = true in [sample]." if covers_all else ".")
        )
    if table.type == pa.int64() and not pc.any(pc.starts_with(pa.array(ids), "@")).as_py():  # a number has one spelling
        return rows, ids.rename("id")
    spelled = pd.Index(as_text(table.take(pa.array(rows, mask=~found))), dtype="str", name="id")
    return rows, spelled.where(found, ids)
