"""Two finished runs as two waves in one space."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.analysis import change, member_change
from polargpu.analysis.common_space import Wave, common_space, require_shared_structure
from polargpu.analysis.space import axes_in
from polargpu.core.ids import lookup
from polargpu.core.parties import party_key
from polargpu.errors import InputError
from polargpu.results.privacy import UNNAMED, described_members
from polargpu.results.sample_file import has_sample, read_sample
from polargpu.results.store import Results
from polargpu.runtime.device import Backend
from polargpu.sections.change.facts import AlignmentFacts
from polargpu.sections.issues.directions import kept_directions
from polargpu.sections.issues.keywords import Issues
from polargpu.sections.polarization.settings import PolarizationSettings
from polargpu.sections.sample.network import SampleSettings
from polargpu.sections.space.evidence import is_noise, real_axes
from polargpu.study.journal import Journal


def compare_runs(runs: list[Results], backend: Backend, journal: Journal) -> dict[str, pd.DataFrame]:
    """The tables of change, by name."""
    _require_comparable(runs)
    exact = any(run.record["settings"]["exact_ids"] for run in runs)
    users = _numbered_alike(runs[0].users["id"], runs[1].users["id"], exact)
    members = _spelt_alike(pd.Index(runs[0].members["id"]), pd.Index(runs[1].members["id"]), exact)
    described = [described_members(run).set_axis(ids) for run, ids in zip(runs, members, strict=True)]
    positions = [table[axes_in(table)] for table in described]
    # Axes of noise would only blur the likeness.
    require_shared_structure(
        *(table[real_axes(run) or table.columns] for run, table in zip(runs, positions, strict=True))
    )

    alignment: dict[str, Any] = {"shared_users": int(users[0].isin(users[1]).sum())}
    if all(map(has_sample, runs)):
        waves = _waves(runs, users, described, journal.notes)
        tables, fitted = _changes(runs, waves, positions[0], backend, journal.notes)
        alignment |= fitted
    else:
        tables = {"moves": member_change.untested_moves(*positions)}
        journal.notes.append(
            "A run is from a polargpu that did not store the edges, so no change could be tested, and moves.csv "
            "holds raw differences. Run that study again."
        )
    moves = tables["moves"]
    tables["moves"] = moves.join(_names(described)).reset_index()

    journal.facts.append(
        AlignmentFacts(shared_members=len(moves), **alignment, **_likeness(moves, positions[0].columns))
    )
    journal.skipped |= {name: "the waves share no party or kept issue" for name, table in tables.items() if table.empty}
    return {name: table for name, table in tables.items() if len(table)}


def _require_comparable(runs: list[Results]) -> None:
    for table, key in (("space", "dimensions"), ("polarization", "alpha")):
        if len(values := {run.record["settings"][table][key] for run in runs}) > 1:
            raise InputError(
                f"{runs[0].folder} and {runs[1].folder} differ in {key} of [{table}]: "
                f"{' and '.join(map(repr, sorted(values)))}. Run both with the same."
            )
    for run in runs:
        if is_noise(run):
            raise InputError(f"{run.folder} has no structure to compare: none of its axes is stronger than chance.")


def _names(described: list[pd.DataFrame]) -> pd.DataFrame:
    """Of the shared members. An account that is private in one wave stays so, unless the other lists it."""
    shared = described[0].index.intersection(described[1].index)
    first, second = (table.loc[shared] for table in described)
    listed = first.get("listed", False) | second.get("listed", False)
    public = (first["is_public"] & second["is_public"]) | listed
    names = first["name"].where(first["is_public"], second["name"]).where(public, UNNAMED)
    return pd.DataFrame({"name": names, "affiliation": first["affiliation"], "is_public": public})


def _numbered_alike(earlier: pd.Series, later: pd.Series, exact: bool) -> list[pd.Index]:
    """Millions of ids are matched once, since numbers match far faster."""
    rows = lookup(pa.array(later), pa.array(earlier), exact)
    return [pd.RangeIndex(len(earlier)), pd.Index(np.where(rows >= 0, rows, len(earlier) + np.arange(len(later))))]


def _spelt_alike(earlier: pd.Index, later: pd.Index, exact: bool) -> list[pd.Index]:
    """The later wave's ids take the earlier's spelling."""
    rows = lookup(pa.array(later), pa.array(earlier), exact)
    return [earlier, earlier[rows].where(rows >= 0, later)]


def _waves(runs: list[Results], users: list[pd.Index], members: list[pd.DataFrame], notes: list[str]) -> list[Wave]:
    first, second = (Issues.of(run).by_name for run in runs)
    redefined = [name for name, issue in first.items() if second.get(name, issue) != issue]
    notes += [f"The issue {name} is defined differently in the two runs, and is not compared." for name in redefined]
    if SampleSettings.of(runs[0]) != SampleSettings.of(runs[1]):
        notes.append("The runs differ in their sample settings, which can change who is in. Run both with the same.")
    spelt = {party_key(name): name for name in members[0]["affiliation"]}
    waves = []
    for run, user_ids, described in zip(runs, users, members, strict=True):
        graph, groups = read_sample(run)
        issues = kept_directions(run).index.drop(redefined, errors="ignore")
        waves.append(
            Wave(
                graph.renamed(users=user_ids, members=described.index),
                described["affiliation"].map(lambda name: spelt.get(party_key(name), name)),
                {name: (user_ids[groups[name][0]], user_ids[groups[name][1]]) for name in issues},
            )
        )
    if unmatched := sorted((set(waves[0].party) ^ set(waves[1].party)) - {""}):
        notes.append(f"These parties are in one wave only, and their means are not compared: {', '.join(unmatched)}.")
    return waves


def _changes(
    runs: list[Results], waves: list[Wave], like: pd.DataFrame, backend: Backend, notes: list[str]
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    real = min(len(real_axes(run)) for run in runs)
    min_follows = max(SampleSettings.of(run).min_follows for run in runs)

    def fit(anchors: pd.Index) -> tuple[list[member_change.Members], pd.DataFrame, list[str]]:
        placed, evened = common_space(waves, like, anchors, min_follows, real, backend)
        before, after = member_change.place_members(placed)
        return [before, after], member_change.moves(before, after, real), evened

    members, moves, evened = fit(like.index)
    # Members who moved far bend the space, and then those near them seem to move too.
    if len(far := member_change.far_movers(moves, real)):
        members, moves, evened = fit(like.index.drop(far))
        notes.append(f"{len(far):,} members moved far, so the space was fitted again on the others.")
    notes += evened
    if len(untested := like.columns[real:]):
        notes.append(f"Not beyond chance in both runs, and so not tested for change: {', '.join(untested)}.")

    placed = [wave.placed for wave in members]
    turns = change.issue_turns(*placed)
    alpha = PolarizationSettings.of(runs[0]).alpha
    tables = {
        "moves": moves,
        "party_changes": member_change.party_changes(members[0], members[1], real),
        "angle_changes": change.angle_changes(turns, like.columns, real),
        "polarization_changes": change.polarization_changes(placed[0], placed[1], turns, real, alpha, backend),
    }
    first, second = (wave.positions.iloc[:, :real] for wave in members)
    for axis, r in first.corrwith(like).dropna().items():
        if r < 0.8:
            notes.append(f"{axis} of the common space is not that of the first run: they correlate {r:.2f}.")
    return tables, {"axes": first.corrwith(second).to_dict()}


def _likeness(moves: pd.DataFrame, axes: pd.Index) -> dict[str, Any]:
    before, moved = (moves[prefix + axes].to_numpy() for prefix in ("before_", "change_"))
    spread = before.var(axis=0).sum()
    return {
        "r2": float(1 - (moved**2).sum(axis=1).mean() / spread),
        "stretch": float(np.sqrt((before + moved).var(axis=0).sum() / spread)),
    }
