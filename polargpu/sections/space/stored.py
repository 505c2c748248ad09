"""A finished run's space, from its stored tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from polargpu.analysis.embedding import refit
from polargpu.analysis.space import Space, Unshrunk, axes_in
from polargpu.analysis.spatial import SpatialModel
from polargpu.errors import InputError
from polargpu.results.record import damaged
from polargpu.results.sample_file import fitted_members, has_sample, read_sample
from polargpu.results.store import Results, load
from polargpu.runtime.device import choose
from polargpu.sections.space.evidence import SpaceFacts
from polargpu.study.settings import FollowsTable

_NEEDED = {
    "users",
    "members",
    "inertia",
    "contributions",
    "components",
    "directions",
    "member_intervals",
    "polarization",
}


def network_results(results: Results | str | Path) -> Results:
    results = results if isinstance(results, Results) else load(results)
    if not SpaceFacts.exist(results):
        raise InputError(f"{results.folder} holds no space: it is not the run of a study with [follows].")
    if not (results.record.keys() >= {"settings", "inputs"} and results.tables.keys() >= _NEEDED):
        raise damaged(results)
    for name in ("users", "members"):
        if not np.isfinite(results.tables[name][axes_in(results.tables[name])]).all(axis=None):
            path = results.folder / results.record["tables"][name]["file"]
            raise InputError(f"{path} is missing or damaged: it lacks some positions. Run the study again.")
    return results


@dataclass(frozen=True, kw_only=True)
class StoredSpace(Space):
    """What the tables do not hold about the users is worked out from the stored edges, when first asked for."""

    results: Results

    def contributions(self, side: str = "members") -> pd.DataFrame:
        return self._stored("contribution_") if side == "members" else self._refitted.contributions(side)

    def cos2(self, side: str = "members") -> pd.DataFrame:
        return self._stored("cos2_") if side == "members" else self._refitted.cos2(side)

    def shares(self, side: str) -> np.ndarray:
        if side == "members":
            return super().shares(side)
        sizes = self.results.users["follows"].to_numpy()
        if FollowsTable.of(self.results).weight and has_sample(self.results):
            sizes = self.fitted_graph(read_sample(self.results)[0]).matrix.sum(axis=1)
        return sizes / sizes.sum()

    def _stored(self, prefix: str) -> pd.DataFrame:
        axes = self.members.columns
        return self.results.contributions.set_index("id")[prefix + axes].set_axis(axes, axis=1)

    @cached_property
    def _refitted(self) -> Space:
        graph = self.fitted_graph(read_sample(self.results)[0])
        return refit(graph, replace(self, spatial=None, unshrunk=None), choose("cpu"))


def stored_space(results: Results | str | Path) -> Space:
    """The space of a run, as `embed` returned it.

    Args:
        results: A run with [follows], or its folder.

    >>> list(stored_space("results").members)
    ['dim1', 'dim2', 'dim3']
    """
    results = network_results(results)
    facts = SpaceFacts.of(results)
    axes = pd.Index(axes_in(results.members))
    users, members = results.users.set_index("id"), fitted_members(results).set_index("id")
    contributions = results.contributions.set_index("id")
    spatial = None
    unshrunk = None
    if model := facts.likelihood:
        user_errors, member_errors = (
            table["se_" + axes].set_axis(axes, axis=1) for table in (users, results.member_intervals.set_index("id"))
        )
        described = np.array(model.centre), model.scale, model.objective
        spatial = SpatialModel(users["activity"], members["popularity"], *described, user_errors, member_errors)
    if facts.spreads:
        unshrunk = Unshrunk(contributions["score_" + axes].set_axis(axes, axis=1), np.array(facts.spreads))
    return StoredSpace(
        results=results,
        singular_values=results.inertia["singular_value"].to_numpy()[: len(axes)],
        users=users[axes],
        members=members[axes],
        inertia=results.inertia,
        masses={"members": contributions["mass"]},
        components=results.components,
        unshrunk=unshrunk,
        spatial=spatial,
        **facts.model_dump(exclude={"spreads", "likelihood"}),
    )
