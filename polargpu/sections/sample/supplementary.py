"""Members who are placed in the space without shaping it."""

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.analysis.sample import Sample
from polargpu.core.graph import Graph
from polargpu.core.ids import lookup
from polargpu.core.parties import not_among, spelt_as
from polargpu.errors import InputError
from polargpu.sections.space.settings import SpaceSettings
from polargpu.study.job import Job


def are_supplementary(job: Job, members: pd.DataFrame) -> np.ndarray:
    """A name is a party if there is one so called, and else an id."""
    place = f"{job.study.file}, supplementary in [space]"
    parties = sorted(set(members.get("party", ())) - {""})
    chosen = np.zeros(len(members), dtype=bool)
    for name in job.settings(SpaceSettings).supplementary:
        if party := spelt_as(name, parties):
            chosen |= (members["party"] == party).to_numpy()
        elif (row := lookup(pa.array([name]), pa.array(members.index), job.study.exact_ids)[0]) >= 0:
            chosen[row] = True
        else:
            raise InputError(f"{place}: " + not_among(name, parties, "the followed accounts or their parties"))
    if chosen.all():
        raise InputError(f"{place}: no member is left to make the space. Name fewer.")
    return chosen


def within_sample(edges: Graph, sample: Sample, notes: list[str]) -> Graph:
    """Only the edges from the sample's users, and the members who have one."""
    kept = Graph(edges.matrix[sample.user_rows], sample.graph.users, edges.members)
    followed = np.bincount(kept.matrix.indices, minlength=len(kept.members)) > 0
    if not followed.any():
        raise InputError("No user of the sample follows a supplementary member, so none can be placed. Name fewer.")
    notes.append(
        f"{followed.sum():,} supplementary members were placed by those of their followers who follow enough others."
        + ("" if followed.all() else f" {(~followed).sum():,} more have no such follower, and were left out.")
    )
    return kept.keep(members=followed)
