"""Where do the parties stand, and how divided is each?"""

from collections.abc import Iterator

import pandas as pd

from polargpu.analysis.parties import follower_parties, party_difference_p, party_positions, party_spread
from polargpu.core.parties import are_many
from polargpu.numerics.significance import LEVEL
from polargpu.results.record import Facts
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Section, Written, listed
from polargpu.sections.issues.directions import on_issues
from polargpu.sections.sample.network import network
from polargpu.sections.scene import LEAST_SHOWN_PARTY
from polargpu.sections.space.evidence import real_axes
from polargpu.sections.survey.scales import usable_columns
from polargpu.study.job import Job, step

_MOST_LISTED = 12
PARTIES = Table("parties", "party", {"affiliation, members": "", "AXIS, ISSUE, survey_SCALE": "its members' mean"})
SPREAD = Table(
    "spread",
    "direction, party and group",
    {"direction, party, n, mean, sd": "", "group": "its members, or the followers who follow it most"},
)


class PartyFacts(Facts):
    key = "parties"

    p: float  # that they would differ as much on dim1 if they were dealt at random


@step
def _most_followed(job: Job) -> pd.Series | None:
    party = network(job).members.get("party")
    return None if party is None or (party == "").all() else follower_parties(network(job).graph, party)


def analyse(job: Job) -> Written:
    if (followed := _most_followed(job)) is None:
        job.journal.skipped["parties"] = "the members have no party ([members], party)"
        return
    users, members = on_issues(job)
    party = network(job).all_members["party"]
    with job.journal.stage("parties"):
        job.journal.facts.append(PartyFacts(p=party_difference_p(members["dim1"], party)))
        spreads = [
            party_spread(members, party).assign(group="members"),
            party_spread(users, followed).assign(group="followers"),
        ]
    spread = pd.concat([table for table in spreads if len(table)], ignore_index=True)
    yield PARTIES, party_positions(members, party).rename_axis("affiliation").reset_index()
    yield SPREAD, spread[["direction", "party", "group", "n", "mean", "sd"]]


def _differing(results: Results) -> dict[str, bool]:
    """Whether the parties clearly differ, for each axis that is tested."""
    if len(results.parties) < 2:
        return {}
    party = results.members["affiliation"]
    p = {"dim1": PartyFacts.of(results).p}
    if are_many(party):  # no one axis then holds the main division
        p |= {axis: party_difference_p(results.members[axis], party) for axis in real_axes(results)[1:3]}
    return {axis: chance <= LEVEL / len(p) for axis, chance in p.items()}


def headlines(results: Results) -> Iterator[str]:
    if usable_columns(results):  # the survey's scales say it better
        return
    if not (axes := [axis for axis, differs in _differing(results).items() if differs]):
        yield "Users differ in whom they follow by more than chance, but not clearly along party lines."
        return
    parties = results.parties.nlargest(_MOST_LISTED, "members")
    parties = parties[parties["members"] >= min(LEAST_SHOWN_PARTY, parties["members"].iloc[1])]
    first, *_, last = parties.sort_values(axes[0])["affiliation"]
    pattern = "The strongest pattern" if axes[0] == "dim1" else "A clear pattern"
    yield f"{pattern} in who follows whom separates the parties, with {first} at one end and {last} at the other."


def findings(results: Results) -> Iterator[str]:
    largest = results.parties.nlargest(_MOST_LISTED, "members")
    for axis, differs in _differing(results).items():
        if differs:
            places = largest.sort_values(axis)[["affiliation", axis]].itertuples(index=False)
            yield f"On {axis} the parties stand at {listed(f'{name} {place:+.2f}' for name, place in places)}."
        else:
            yield f"The parties do not clearly differ on {axis}."


def methods(results: Results) -> Iterator[str]:
    yield "A party stands at its members' mean, and differences between parties were put to a Kruskal-Wallis test."


SECTION: Section = Section(
    heading="Space",
    needs=("follows",),
    tables=(PARTIES, SPREAD),
    meanwhile=_most_followed,
    analyse=analyse,
    silent=lambda results: not real_axes(results),
    headlines=headlines,
    findings=findings,
    methods=methods,
)
