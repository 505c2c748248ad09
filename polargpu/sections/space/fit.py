"""Places a study's users and members, and tests the axes against chance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polargpu.analysis.chance import chance
from polargpu.analysis.embedding import embed, require_dimensions, require_solver
from polargpu.analysis.space import Space
from polargpu.analysis.uncertainty import member_errors
from polargpu.analysis.weights import HEAVIEST
from polargpu.core.parties import are_many, party_key
from polargpu.sections.sample.network import network
from polargpu.sections.space.settings import SpaceSettings
from polargpu.study.job import Job, step
from polargpu.study.settings import FollowsTable

_SPECTRUM = 10


@dataclass(frozen=True)
class Fitted:
    space: Space
    members: pd.DataFrame  # the space's, and then the supplementary ones
    member_errors: pd.DataFrame
    chance: pd.DataFrame

    @property
    def real_axes(self) -> list[str]:
        return self.chance.index[self.chance["beyond_chance"]].tolist()


def require_room(job: Job) -> None:
    """What `embed` would refuse, found without fitting."""
    settings = job.settings(SpaceSettings)
    shape = network(job).graph.matrix.shape
    with job.blaming("follows"):
        require_dimensions(settings.dimensions, min(shape) - 1, shape)
        require_solver(settings.solver, shape)


@step
def fitted(job: Job) -> Fitted:
    settings = job.settings(SpaceSettings)
    seed = job.study.seed
    graph = network(job).graph.held_on(job.backend)
    sides = _sides(job)

    def place() -> Space:
        with job.stage("space", over_blocks=True), job.blaming("follows"):
            options = settings.model_dump(exclude={"supplementary"}) | {"party": network(job).members.get("party")}
            return embed(graph, **options, sides=sides, spectrum=_SPECTRUM, seed=seed, device=job.backend)

    def shuffle() -> pd.DataFrame:
        with job.stage("chance"):
            return chance(graph, space, seed=seed, device=job.backend)

    space = job.cached("space", place, job.keys.get("sample"), settings, job.study.parties.both, seed, job.backend.name)
    job.journal.notes += _notes(job, space, sides)
    errors = member_errors(graph, space, device=job.backend)
    members = space.members
    if (supplementary := network(job).supplementary) is not None:
        members = pd.concat([members, space.place(supplementary, device=job.backend)])
    return Fitted(space, members, errors, job.cached("chance", shuffle, job.keys.get("space")))


def _sides(job: Job) -> pd.Series:
    """-1 or +1 for the members of the two parties that dim1 runs between."""
    members = network(job).members
    negative, positive = map(party_key, job.study.parties.both)
    party = members.get("party", pd.Series("", members.index)).map(party_key)
    return party.map({negative: -1.0, positive: 1.0}).astype(np.float64)


def _notes(job: Job, space: Space, sides: pd.Series) -> Iterator[str]:
    settings = job.settings(SpaceSettings)
    if space.unshrunk:
        yield (
            "A few rarely followed members captured an axis of plain correspondence analysis, so the axes were "
            f"found with regularization {space.regularization:g}, and everyone was placed on them without it."
        )
    if space.spatial and settings.model == "auto":
        reason = "A few members are followed by all sides, and correspondence analysis took them for moderates"
        if are_many(network(job).members.get("party", pd.Series())):
            reason = "With many parties, correspondence analysis spends its axes on those that keep to themselves"
        yield f"{reason}, so the full spatial model (likelihood) was fitted."
    if space.weight_pivot and settings.weights == "auto":
        yield (
            f"Some weights are over {HEAVIEST} times the median, {space.weight_pivot:g}, and could capture an axis, "
            "so those above the median count by their logarithm."
        )
    if sides.isna().all():
        yield "The sign of dim1 says nothing about party. Name two of the members' parties in [parties] to set it."
    if space.spatial and job.settings(FollowsTable).weight:
        yield "The likelihood model is of who follows whom, so the weights set only its start."
