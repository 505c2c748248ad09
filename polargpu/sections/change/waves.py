"""Two finished runs as two waves in one space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.analysis import change, member_change
from polargpu.analysis.common_space import Placed, Wave, common_space, require_shared_structure
from polargpu.analysis.space import axes_in
from polargpu.core.ids import lookup
from polargpu.errors import InputError
from polargpu.results.privacy import UNNAMED, described_members
from polargpu.results.sample_file import fitted_members, has_sample, read_sample
from polargpu.results.store import Results
from polargpu.runtime.device import Backend
from polargpu.sections.change.facts import AlignmentFacts
from polargpu.sections.change.parties import party_fates
from polargpu.sections.change.scales import LEAST_LIKENESS, Yardstick, moves_on_scales, parties_on_scales, yardstick
from polargpu.sections.colours import PartyColours, party_styles, styles_of
from polargpu.sections.issues.directions import kept_directions
from polargpu.sections.issues.keywords import stored_issues
from polargpu.sections.polarization.settings import PolarizationSettings
from polargpu.sections.sample.network import SampleSettings
from polargpu.sections.space.evidence import is_noise, real_axes
from polargpu.study.journal import Journal


def compare_runs(
    runs: list[Results], crosswalk: Mapping[str, str], backend: Backend, journal: Journal
) -> dict[str, pd.DataFrame]:
    """The tables of change, by name."""
    _require_comparable(runs)
    exact = any(run.record["settings"]["exact_ids"] for run in runs)
    users = _numbered_alike(runs[0].users["id"], runs[1].users["id"], exact)
    described = [described_members(run).head(len(fitted_members(run))) for run in runs]
    if any(len(table) < len(run.members) for table, run in zip(described, runs, strict=True)):
        journal.notes.append("Supplementary members are not compared, since a run does not keep their edges.")
    members = _spelt_alike(pd.Index(described[0]["id"]), pd.Index(described[1]["id"]), exact)
    described = [table.set_axis(ids) for table, ids in zip(described, members, strict=True)]
    axes = min((axes_in(table) for table in described), key=len)
    positions = [table[axes] for table in described]
    fates = party_fates(described[0]["affiliation"], described[1]["affiliation"], crosswalk)
    # Axes of noise would only blur the likeness.
    require_shared_structure(
        *(table[real_axes(run)[: len(axes)] or axes] for run, table in zip(runs, positions, strict=True))
    )

    alignment: dict[str, Any] = {"shared_users": int(users[0].isin(users[1]).sum())}
    if all(map(has_sample, runs)):
        waves = _waves(runs, users, described, fates, journal.notes)
        tables, fitted = _changes(runs, waves, positions[0], yardstick(runs, described), backend, journal.notes)
        alignment |= fitted
    else:
        tables = {"moves": member_change.untested_moves(*positions)}
        journal.notes.append(
            "A run is from a polargpu that did not store the edges, so no change could be tested, and moves.csv "
            "holds raw differences. Run that study again."
        )
    moves = tables["moves"]
    tables["moves"] = moves.join(_names(described)).reset_index()
    tables["party_fates"] = fates

    journal.facts.append(PartyColours(styles=styles_of(runs[0]) or party_styles(described[0]["affiliation"], {})))
    journal.facts.append(
        AlignmentFacts(shared_members=len(moves), **alignment, **_likeness(moves, positions[0].columns))
    )
    journal.skipped |= {name: "the waves share no party or kept issue" for name, table in tables.items() if table.empty}
    return {name: table for name, table in tables.items() if len(table)}


def _require_comparable(runs: list[Results]) -> None:
    if len(values := {PolarizationSettings.of(run).alpha for run in runs}) > 1:
        raise InputError(
            f"{runs[0].folder} and {runs[1].folder} differ in alpha of [polarization]: "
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


def _waves(
    runs: list[Results], users: list[pd.Index], members: list[pd.DataFrame], fates: pd.DataFrame, notes: list[str]
) -> list[Wave]:
    first, second = map(stored_issues, runs)
    redefined = [name for name, issue in first.items() if second.get(name, issue) != issue]
    notes += [f"The issue {name} is defined differently in the two runs, and is not compared." for name in redefined]
    if SampleSettings.of(runs[0]) != SampleSettings.of(runs[1]):
        notes.append("The runs differ in their sample settings, which can change who is in. Run both with the same.")
    # A party goes by its later name. One that vanished counts as none, even if a new party has its name.
    later_names = {"": ""} | dict(fates.query("before != ''")[["before", "after"]].itertuples(index=False))
    parties = [members[0]["affiliation"].map(later_names), members[1]["affiliation"]]
    waves = []
    for run, user_ids, party in zip(runs, users, parties, strict=True):
        graph, groups = read_sample(run)
        issues = kept_directions(run).index.drop(redefined, errors="ignore")
        waves.append(
            Wave(
                graph.renamed(users=user_ids, members=party.index),
                party,
                {name: (user_ids[groups[name][0]], user_ids[groups[name][1]]) for name in issues},
            )
        )
    return waves


def _changes(
    runs: list[Results], waves: list[Wave], like: pd.DataFrame, measure: Yardstick, backend: Backend, notes: list[str]
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    real = min(like.shape[1], *(len(real_axes(run)) for run in runs))
    min_follows = max(SampleSettings.of(run).min_follows for run in runs)

    def fit(anchors: pd.Index) -> tuple[list[Placed], list[member_change.Members], pd.DataFrame, list[str]]:
        whole, evened = common_space(waves, like, measure.scores, anchors, min_follows, real, backend)
        before, after = member_change.place_members([wave.only(like.columns) for wave in whole])
        return whole, [before, after], member_change.moves(before, after, real), evened

    whole, members, moves, evened = fit(like.index)
    # Members who moved far bend the space, and then those near them seem to move too.
    if len(far := member_change.far_movers(moves, real)):
        whole, members, moves, evened = fit(like.index.drop(far))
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
    if len(scales := _visible_scales(whole, measure, notes)):
        on_scales = _changes_on_scales([wave.only(scales) for wave in whole], measure, alpha, backend)
        tables["moves"] = moves.join(on_scales["moves"])
        for name, key in (("party_changes", "axis"), ("polarization_changes", "direction")):
            if len(on_scales[name]):  # one family of tests with the axes'
                both = pd.concat([tables[name], on_scales[name]], ignore_index=True)
                tables[name] = change.with_tests(both, ~both[key].isin(untested))
    first, second = (wave.positions.iloc[:, :real] for wave in members)
    for axis, r in first.corrwith(like).dropna().items():
        if r < 0.8:
            notes.append(f"{axis} of the common space is not that of the first run: they correlate {r:.2f}.")
    return tables, {"axes": first.corrwith(second).to_dict()}


def _visible_scales(placed: list[Placed], measure: Yardstick, notes: list[str]) -> pd.Index:
    """Those that the common space shows as the runs did."""
    if not len(scales := measure.scores.columns):
        return scales
    before, _ = member_change.place_members([wave.only(scales) for wave in placed])
    likeness = before.positions.corrwith(measure.scores)
    for scale, r in likeness[~(likeness >= LEAST_LIKENESS)].items():
        notes.append(f"The common space does not show {scale} well (r = {r:.2f}), so it is not compared.")
    return scales[likeness[scales] >= LEAST_LIKENESS]


def _changes_on_scales(
    placed: list[Placed], measure: Yardstick, alpha: float, backend: Backend
) -> dict[str, pd.DataFrame]:
    scales = placed[0].users.columns
    before, after = member_change.place_members(placed)
    middle = ((before.positions + after.positions) / 2).dropna()
    offsets = (measure.scores.loc[middle.index, scales] - middle).mean()
    parties = member_change.party_changes(before, after, len(scales))
    return {
        "moves": moves_on_scales(member_change.moves(before, after, len(scales)), offsets, measure),
        "party_changes": parties_on_scales(parties, offsets, measure) if len(parties) else parties,
        "polarization_changes": change.polarization_changes(placed[0], placed[1], {}, len(scales), alpha, backend),
    }


def _likeness(moves: pd.DataFrame, axes: pd.Index) -> dict[str, Any]:
    before, moved = (moves[prefix + axes].to_numpy() for prefix in ("before_", "change_"))
    spread = before.var(axis=0).sum()
    return {
        "r2": float(1 - (moved**2).sum(axis=1).mean() / spread),
        "stretch": float(np.sqrt((before + moved).var(axis=0).sum() / spread)),
    }
