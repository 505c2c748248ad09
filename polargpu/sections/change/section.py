"""What changed between two waves?"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from polargpu.numerics.significance import LEVEL
from polargpu.results.privacy import WITH_MEMBERS
from polargpu.results.store import Results
from polargpu.results.tables import Table, unless_all_public
from polargpu.sections.base import Exhibit, Finding, Listing, Ranking, Section, in_prose, listed, spoken, without_axes
from polargpu.sections.change.facts import AlignmentFacts
from polargpu.sections.scene import Scene

_TEST = {
    "before, after, change, se": "",
    "low, high": "the 95% interval, of which one in twenty misses 0 by chance",
    "p, changed": "the test, which allows for that",
}
MOVES = Table(
    "moves",
    "member of both waves",
    {
        "id, name, affiliation, is_public, before_AXIS, change_AXIS, distance": "",
        "low_AXIS, high_AXIS": "the 95% interval of the change",
        "p_value, moved": "the test on all axes, and its verdict at a false discovery rate of 1%",
        "before_survey_SCALE, change_survey_SCALE, low_survey_SCALE, high_survey_SCALE": "the same on a usable scale",
    },
    unless_all_public("moves", WITH_MEMBERS.when),
)
PARTY_CHANGES = Table(
    "party_changes",
    "party, axis or scale, and part",
    {"party, axis, stayers": "", "part": "total, movement among those who stayed, or the rest, turnover", **_TEST},
)
POLARIZATION_CHANGES = Table(
    "polarization_changes",
    "direction and part",
    {"direction": "", "part": "total, movement among the users in both waves, or the rest, turnover", **_TEST},
)
PARTY_FATES = Table(
    "party_fates",
    "party of either wave",
    {
        "before, after": "its name in each",
        "fate": "kept, renamed, new or vanished",
        "members_before, members_after": "",
        "stayers": "members who are in it in both waves",
    },
)
ANGLE_CHANGES = Table("angle_changes", "pair of directions", {"direction, other": "", **_TEST})
_PARTS = {"total": "in all", "movement": "among those who stayed", "turnover": "from turnover"}


def data(results: Results) -> Iterator[str]:
    before, after = (f"{wave['users']:,} users and {wave['members']:,} members" for wave in results.record["waves"])
    yield f"Two waves of who follows whom: first {before}, then {after}."


def headlines(results: Results) -> Iterator[str]:
    if not AlignmentFacts.of(results).axes:
        yield "The two waves could not be tested for change."
        return
    moved = results.moves["moved"].sum()
    yield f"{moved:,} of the {len(results.moves):,} members in both waves clearly moved."
    if POLARIZATION_CHANGES.name in results.tables:
        changed = results.polarization_changes.query("changed and part == 'total'").head(3)
        ways = [f"{'rose' if row.change > 0 else 'fell'} along {spoken(row.direction)}" for row in changed.itertuples()]
        yield (
            f"The users' polarization {in_prose(ways)}." if ways else "The users' polarization did not clearly change."
        )


def rankings(results: Results) -> Iterator[Ranking]:
    if AlignmentFacts.of(results).axes:
        names = {"affiliation": "party", "change_dim1": "value", "low_dim1": "low", "high_dim1": "high"}
        people = results.moves.query("is_public")[["id", "name", *names]].rename(columns=names)
        yield Ranking("Change on the main axis", people.assign(absent="too few followers"))


def findings(results: Results) -> Iterator[Finding]:
    facts = AlignmentFacts.of(results)
    yield "Alignment", f"The waves share {facts.shared_members:,} members and {facts.shared_users:,} users."
    if PARTY_FATES.name in results.tables:
        yield from (("Parties", line) for line in _fates(results.party_fates))
    if not facts.axes:
        return
    likeness = listed(f"{r:.2f} on {axis}" for axis, r in facts.axes.items())
    yield "Alignment", f"In one space fitted to both, the members' two positions correlate {likeness}."
    yield "Who moved", _movers(results)
    yield "Who moved", "A move is a change in whom else a member's followers follow."
    for heading, table, describe in (
        ("Party positions", PARTY_CHANGES, partial(_by_part, ["party", "axis"])),
        ("Polarization (DER)", POLARIZATION_CHANGES, partial(_by_part, ["direction"])),
        ("Issue angles", ANGLE_CHANGES, partial(_angles)),
    ):
        if table.name in results.tables:
            changed = results.tables[table.name].query("changed")
            lines = list(describe(first := without_axes(changed, list(facts.axes)[3:])))
            if len(first) < len(changed):
                lines.append(f"{table.name}.csv has the changes on the axes after the third.")
            yield from ((heading, line) for line in lines or ["No clear change."])


def _fates(fates: pd.DataFrame) -> Iterator[str]:
    for row in fates[fates["fate"].str.startswith("renamed")].itertuples():
        evidence = "" if row.fate == "renamed" else f", since {row.stayers:,} of its members are now listed there"
        yield f"{row.before} is taken as renamed to {row.after}{evidence}."
    if len(new := fates.query("fate == 'new'")):
        yield f"New, with their members: {listed(f'{row.after} ({row.members_after:,})' for row in new.itertuples())}."
    if len(gone := fates.query("fate == 'vanished'")):
        yield f"Vanished: {listed(f'{row.before} ({row.members_before:,})' for row in gone.itertuples())}."
    if len(new) and len(gone):
        yield "Their means are not compared. If one was only renamed, say so with --party OLD=NEW."


def _movers(results: Results) -> str:
    movers = results.moves[results.moves["moved"]]
    farthest = listed(f"{row.name} ({row.distance:.2f})" for row in movers[movers["is_public"]].head(8).itertuples())
    count = f"{len(movers):,} of {len(results.moves):,} members moved"
    return f"{count}; the farthest: {farthest}." if farthest else f"{count}."


def _by_part(keys: list[str], changes: pd.DataFrame) -> Iterator[str]:
    for key, parts in changes.groupby(keys, sort=False):
        described = [
            f"{row.change:+.3f} ({row.low:+.3f} to {row.high:+.3f}) {_PARTS[row.part]}" for row in parts.itertuples()
        ]
        yield f"{' on '.join(key)}, from {parts['before'].iloc[0]:.3f}: {'; '.join(described)}."


def _angles(changes: pd.DataFrame) -> Iterator[str]:
    for row in changes.itertuples():
        yield f"{row.other} to {row.direction}: from {row.before:.0f} to {row.after:.0f} degrees."


def moves(scene: Scene) -> Exhibit | None:
    shown = scene.results.moves.query("is_public").dropna(subset="p_value")
    if shown.empty:
        return None
    caption = (
        "Each shared member's change on dim1, with its 95% interval. Black bars mark those who clearly moved on "
        f"some axis, at a false discovery rate of {LEVEL:.0%}."
    )
    data = {"moves": shown, "parties": scene.parties}
    return Exhibit("Who moved", caption, data)


def listings(results: Results) -> Iterator[Listing]:
    if not (tested := AlignmentFacts.of(results).axes):
        return
    axes = [name.removeprefix("before_") for name in results.moves.filter(regex="^before_dim")]
    untested = [axis for axis in axes if axis not in tested]
    columns = ["name", "affiliation", "change_dim1", "low_dim1", "high_dim1", "distance", "moved"]
    yield Listing("Members", results.moves.query("is_public")[columns], MOVES, "Those who moved come first.")
    for title, table, note in (
        ("Parties", PARTY_FATES, ""),
        ("Party means", PARTY_CHANGES, ""),
        ("Polarization", POLARIZATION_CHANGES, "DER."),
        ("Issue angles", ANGLE_CHANGES, "In degrees."),
    ):
        if table.name in results.tables:
            yield Listing(title, without_axes(results.tables[table.name], untested), table, note)


def methods(results: Results) -> Iterator[str]:
    facts = AlignmentFacts.of(results)
    if facts.axes:
        yield (
            "We fitted one correspondence analysis (Greenacre, 2017) to the users of both waves and their "
            f"{facts.shared_members:,} shared members, "
            "after evening out clear differences in the users' activity and the members' popularity, "
            "and once more without any members who moved far. In each wave a member lies at the mean of their "
            "followers, each placed by their other follows. The 95% intervals treat the waves as independent samples "
            "of users. A member counts as having moved at a false discovery rate of 1%, and other changes at 1% by "
            "Holm's rule (Benjamini and Hochberg, 1995; Holm, 1979). Polarization is the DER index (Duclos et al., "
            "2004). Movement is the change among those present in both waves, and turnover the rest."
        )


SECTION: Section = Section(
    heading="Change",
    needs=("two runs",),  # which no study has: `polargpu compare` writes its tables
    tables=(MOVES, PARTY_FATES, PARTY_CHANGES, POLARIZATION_CHANGES, ANGLE_CHANGES),
    data=data,
    headlines=headlines,
    findings=findings,
    rankings=rankings,
    exhibits=(moves,),
    listings=listings,
    methods=methods,
)
