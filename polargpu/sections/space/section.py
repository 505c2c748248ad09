"""Where do users and members stand, and on which axes is that more than chance?"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from polargpu.results.privacy import WITH_MEMBERS
from polargpu.results.sample_file import fitted_members
from polargpu.results.store import Results
from polargpu.results.tables import Table
from polargpu.sections.base import Exhibit, Listing, Section, Written, listed
from polargpu.sections.scene import MANY_PARTIES, Scene, bins, histogram, span
from polargpu.sections.space.evidence import Likelihood, SpaceFacts, is_noise, noise_axes, real_axes
from polargpu.sections.space.fit import fitted
from polargpu.sections.space.settings import SpaceSettings
from polargpu.sections.space.view import view
from polargpu.study.job import Job

INERTIA = Table(
    "inertia", "dimension, ten or more", {"dimension, singular_value, inertia": "", "share": "of the total inertia"}
)
CHANCE = Table(
    "chance",
    "axis",
    {
        "axis, singular_value": "",
        "null_mean": "the strongest axis of shuffled graphs with the same degrees",
        "p": "for a lead of 2% or more",
        "beyond_chance": "p is at most 0.01 for this axis and all before it",
        "tested_value": "the singular value among the users who were tested",
        "users, shuffles": "",
    },
)
CONTRIBUTIONS = Table(
    "contributions",
    "member",
    {
        "id, mass": "",
        "contribution_AXIS": "the member's share of the axis's inertia",
        "cos2_AXIS": "the axis's share of the member's squared distance from the centre",
        "score_AXIS": "on a thin graph, the score whose mean places a user",
    },
    WITH_MEMBERS,
)


def analyse(job: Job) -> Written:
    space = fitted(job).space
    facts: dict[str, Any] = {name: getattr(space, name) for name in SpaceFacts.model_fields if hasattr(space, name)}
    qualities = [space.contributions().add_prefix("contribution_"), space.cos2().add_prefix("cos2_")]
    if space.unshrunk:
        facts["spreads"] = space.unshrunk.spreads.tolist()
        qualities.append(space.unshrunk.member_scores.add_prefix("score_"))
    if space.spatial:
        facts["likelihood"] = Likelihood.model_validate(space.spatial, from_attributes=True)
    job.journal.facts.append(SpaceFacts(**facts))
    yield INERTIA, space.inertia
    yield CHANCE, fitted(job).chance.reset_index()
    yield CONTRIBUTIONS, pd.concat([space.masses["members"].rename("mass"), *qualities], axis=1).reset_index()


def headlines(results: Results) -> Iterator[str]:
    """With a debate's result beside it, or parties that differ, those say more."""
    if is_noise(results):
        yield "Who follows whom shows no clear pattern: networks shuffled at random look as structured."
    elif "divisions" not in results.tables and "parties" not in results.tables:
        count = len(real_axes(results))
        axes = "one axis" if count == 1 else f"{count} axes"
        yield f"Users differ in whom they follow along {axes}, more than they do in networks shuffled at random."


def findings(results: Results) -> Iterator[str]:
    kept = results.inertia.head(SpaceSettings.of(results).dimensions)
    yield (
        f"Singular values {listed(f'{value:.3f}' for value in kept['singular_value'])} "
        f"({listed(f'{share:.2%}' for share in kept['share'])} of the inertia)."
    )
    if CHANCE.name in results.tables:  # format 1 has none
        yield from _against_chance(results)
    if model := SpaceFacts.of(results).likelihood:
        yield f"Positions come from the full spatial model (gamma {model.gamma:.2f}), turned onto those axes."
    else:
        yield "Positions come from correspondence analysis."


def _against_chance(results: Results) -> Iterator[str]:
    first = results.chance.iloc[0]
    baseline = f"shuffled graphs with the same degrees, which reach {first.null_mean:.3f}"
    if first.users < len(results.users):
        baseline += f" on a sample of {first.users:,} users"
    if is_noise(results):
        yield f"No axis is clearly stronger than in {baseline}. So nothing is said about the positions."
        return
    yield f"Stronger than in {baseline}: {listed(real_axes(results))}."
    if noise := noise_axes(results):
        yield f"Not clearly stronger, and left out of what follows: {listed(noise)}."


def spectrum(scene: Scene) -> Exhibit:
    caption = (
        "Blue dimensions are kept and beyond chance. The dashed line is the strongest axis of shuffled graphs "
        "with the same degrees."
    )
    first = scene.results.chance.iloc[0]
    if first.users < len(scene.results.users):
        caption += f" Those had {first.users:,} users, and fewer users give a higher line."
    share = first.null_mean**2 / SpaceFacts.of(scene.results).total_inertia
    data = {"inertia": scene.results.inertia, "kept": len(real_axes(scene.results)), "by_chance": share}
    return Exhibit("How strong each axis is", caption, data)


def space(scene: Scene) -> Exhibit | None:
    if not (axes := real_axes(scene.results)[:3]):
        return None
    users = scene.users
    caption = "Users are in grey and members in colour. A large mark is a party's mean."
    if hidden := len(scene.results.members) - len(scene.members):
        caption += f" {hidden:,} accounts that may be private are not shown."
    data = {
        "marginals": {name: histogram(users[name], span(users[name]), bins(len(users), 90)) for name in axes},
        "many": len(scene.parties) > MANY_PARTIES,
        "planes": scene.planes(list(combinations(axes, 2))),
    }
    return Exhibit("Users and members", caption, data | scene.by_party(*axes))


def methods(results: Results) -> Iterator[str]:
    dimensions = SpaceSettings.of(results).dimensions
    first = results.chance.iloc[0]
    yield (
        f"We placed it in {dimensions} dimensions by correspondence analysis (Greenacre, 2017), in principal "
        "coordinates."
    )
    yield (
        f"An axis counts as beyond chance if it is stronger, at p <= 0.01, than the strongest of {first.shuffles} "
        f"random graphs with the same degrees ({first.users:,} users), shuffled by the Curveball algorithm "
        "(Strona et al., 2014). Terms, labels and ranks are named at the same level, adjusted for their number "
        "(Benjamini and Hochberg, 1995; Holm, 1979)."
    )
    if SpaceFacts.of(results).likelihood:
        yield (
            "From that start we fitted the spatial model of following (Barberá, 2015), in which the log odds of a "
            "follow rise with the user's activity and the member's popularity, and fall with their squared distance. "
            "We took its posterior mode over all pairs under weak normal priors, and turned and scaled it onto those "
            "coordinates."
        )
    if count := len(results.members) - len(fitted_members(results)):
        yield f"{count:,} supplementary members did not shape the space, and were placed in it by their followers."


def departures(results: Results) -> Iterator[str]:
    facts = SpaceFacts.of(results)
    if facts.regularization:
        yield f"{facts.regularization:g} times the mean cell was added to every cell, as regularization"
    if facts.spreads:
        yield "both sides were then placed by two rounds of reciprocal averaging without it"
    if facts.weight_pivot:
        yield f"a weight w above the median m = {facts.weight_pivot:g} counted as m (1 + ln(w / m)), at most 10 m"


SECTION: Section = Section(
    heading="Space",
    needs=("follows",),
    skipped_as="space",
    settings=(SpaceSettings,),
    tables=(INERTIA, CHANCE, CONTRIBUTIONS),
    analyse=analyse,
    headlines=headlines,
    findings=findings,
    exhibits=(spectrum, space),
    widget=view,
    listings=lambda results: [Listing("Each axis against chance", results.chance, CHANCE)],
    methods=methods,
    departures=departures,
)
