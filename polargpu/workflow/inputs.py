"""Reads a study's tables, joins them by id, and draws the sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.analysis.embedding import require_dimensions, require_solver
from polargpu.analysis.sample import Sample, select_sample
from polargpu.analysis.survey import require_enough_parties
from polargpu.backend import in_background
from polargpu.errors import InputError
from polargpu.io.follows import read_follows
from polargpu.io.ids import as_text, lookup
from polargpu.io.profiles import SCALE, Profiles, party_key, read_profiles, take_rows
from polargpu.io.tables import read
from polargpu.journal import Journal
from polargpu.privacy import are_followers
from polargpu.workflow.job import Job, Tables


@dataclass(frozen=True)
class Network:
    """`members` and `users` have a row for each of the graph's, in its order, and the files' columns."""

    sample: Sample
    members: pd.DataFrame
    users: pd.DataFrame

    @property
    def on_disk(self) -> bool:
        return self.sample.graph.scratch is not None


def read_small_tables(job: Job) -> Tables:
    """The members, regions and survey, which are read first so that their faults show at once."""
    study = job.study
    tables: Tables = {
        name: _profiles(job, name).frame for name in ("members", "regions", "survey") if name in job.sources
    }
    present = sorted(set(tables.get("members", {}).get("party", ())) - {""})
    for role, name in zip(("negative", "positive"), job.parties, strict=True):
        if role in study.parties.model_fields_set and party_key(name) not in map(party_key, present):
            raise InputError(
                f"{study.file}, [parties]: no member has the party {name!r}. The members' parties are "
                f"{', '.join(present[:20]) or 'not given'}. Set {role} to one of them."
            )
    if len(set(map(party_key, job.parties))) == 1:
        raise InputError(f"{study.file}, [parties]: negative and positive are the same party. Name two.")
    if study.survey:
        if not present:
            raise InputError(f"{study.file}: [survey] needs a [members] table with each member's party. Add one.")
        survey = tables["survey"].rename(columns=lambda role: role.removeprefix(SCALE)).groupby(party_key).mean()
        if strangers := [name for name in tables["survey"].index if party_key(name) not in map(party_key, present)]:
            job.journal.notes.append(
                f"These parties of [survey] have no member, and are left out: {', '.join(strangers)}."
            )
        tables["survey"] = survey.reindex(map(party_key, present)).set_axis(present)
        try:
            require_enough_parties(tables["survey"], min(study.survey.dimensions or 100, study.space.dimensions))
        except InputError as error:
            raise InputError(f"{job.sources['survey'].where}: {error}") from None
    return tables


def read_network(job: Job) -> Network:
    settings = job.study.sample, job.study.space.dimensions, job.study.space.solver
    return job.cached("sample", _read_network, *settings, tables=("follows", "members", "users"))


def _read_network(job: Job) -> Network:
    study, sources, backend, journal, listed = (
        job.study,
        job.sources,
        job.backend,
        job.journal,
        job.small.get("members"),
    )
    notes = Journal()
    reading = in_background(_profiles, replace(job, journal=notes), "users") if "users" in sources else None
    memory, scratch = study.memory_gb and study.memory_gb * 1e9, str(job.cache.folder.parent) if job.cache else None
    with journal.stage("read follows") as stage:
        follows = read_follows(sources["follows"], study.exact_ids, backend, memory, scratch)
        stage.library, stage.device = follows.library, "cuda" if follows.library == "cudf" else "cpu"
    graph = follows.graph
    steps = [("rows read", *graph.matrix.shape, follows.rows)]
    if follows.blank_rows:
        steps.append(("blank ids dropped", *graph.matrix.shape, follows.rows - follows.blank_rows))
        journal.notes.append(f"{follows.blank_rows:,} rows of [follows] have a blank id and were dropped.")
    if follows.weightless_rows:
        journal.notes.append(f"{follows.weightless_rows:,} rows of [follows] have a weight of 0 and were dropped.")
    if follows.joined_spellings:
        journal.notes.append(
            f"{follows.joined_spellings:,} ids in [follows] differ from another only by case or @, and count "
            "as that account. Set exact_ids = true if they are different accounts."
        )

    with journal.stage("sample", library="pyarrow"):
        members = pd.DataFrame(index=graph.members)
        if listed is None:
            # Before the filters, since a follower whom they drop is no less private.
            members["is_public"] = ~are_followers(graph.members, graph.users)
            if private := int((~members["is_public"]).sum()):
                journal.notes.append(
                    f"{private:,} followed accounts are also followers, so they count as private people and the "
                    "report leaves them out. List the public ones in [members]."
                )
        else:
            rows, spelled = _match(job, "members", graph.members, pa.array(listed.index))
            members, found = take_rows(listed, rows, spelled), rows >= 0
            graph = graph.renamed(members=members.index)
            members = members.assign(listed=found, is_public=found)
            if not found.all():
                journal.notes.append(
                    f"{(~found).sum():,} followed accounts have no row in [members]. "
                    + (
                        "Their edges were dropped."
                        if study.sample.listed_members_only
                        else "They are placed without a party, and left out of the report as they may be private "
                        "people; listed_members_only = true in [sample] drops them."
                    )
                )
            if study.sample.listed_members_only:
                steps.append(("distinct edges", *graph.matrix.shape, graph.matrix.nnz))
                graph = graph.keep(members=found).without_isolates()
        table, rows = pd.DataFrame(), np.zeros(len(graph.users), dtype=int)
        if reading:
            profiles = reading.result()
            rows, spelled = _match(job, "users", graph.users, profiles.ids)
            table, rows = profiles.table, np.where(rows < 0, -1, profiles.rows[rows])
            journal.notes += notes.notes
            graph = graph.renamed(users=spelled)
        users = take_rows(table.filter(["followers", "posts"]), rows, graph.users)
        try:
            sample = select_sample(graph, profiles=users, **study.sample.model_dump(exclude={"listed_members_only"}))
            shape = sample.graph.matrix.shape
            require_dimensions(study.space.dimensions, min(shape) - 1, shape)
            require_solver(study.space.solver, shape)
        except InputError as error:
            raise InputError(f"{sources['follows'].where}: {error}") from None
        users = take_rows(table, rows[sample.user_rows], sample.graph.users)
    attrition = sample.attrition.copy()
    if steps[-1][0] == "distinct edges":
        attrition.loc[0, "step"] = "listed_members_only"
    attrition = pd.concat([pd.DataFrame(steps, columns=attrition.columns), attrition], ignore_index=True)
    for name, count in sample.unknown.items():
        journal.notes.append(f"{count:,} users have no value for {name} and were kept.")
    if len(sample.graph.users) < len(sample.graph.members):
        journal.notes.append("There are more members than users. Check that source and target are not swapped.")
    if len(others := sample.components.iloc[1:]):
        journal.notes.append(
            f"{len(others):,} small components, with {others['users'].sum():,} users and "
            f"{others['members'].sum():,} members, share no follower with the rest and were left out."
        )
    return Network(replace(sample, attrition=attrition), members.loc[sample.graph.members], users)


def _profiles(job: Job, name: str) -> Profiles:
    source, journal = job.sources[name], job.journal
    profiles = read_profiles(read(source), job.study.exact_ids, last_wins=source.name == "users")
    if profiles.blank_ids:
        journal.notes.append(f"{profiles.blank_ids:,} rows of [{source.name}] have a blank id and were dropped.")
    if profiles.superseded:
        journal.notes.append(f"{profiles.superseded:,} rows of [{name}] gave way to a later row with the same id.")
    return profiles


def _match(job: Job, name: str, ids: pd.Index, table: pa.Array) -> tuple[np.ndarray, pd.Index]:
    """Each id's place among a table's, or -1, and the ids as that table spells them."""
    study, sources, journal = job.study, job.sources, job.journal
    rows = lookup(pa.array(ids), table, study.exact_ids)
    found = rows >= 0
    matched = int(found.sum())
    journal.facts.setdefault("overlap", {})[name] = {
        "in_follows": len(ids),
        "rows": len(table),
        "both": matched,
    }
    # Profiles often cover only some followers, but the members table should cover the targets.
    covers_all = name == "members" and not study.sample.listed_members_only
    if matched < (0.1 * len(ids) if covers_all else 0.01 * min(len(ids), len(table))):
        role, unused = "target" if name == "members" else "source", np.setdiff1d(np.arange(len(table)), rows)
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
