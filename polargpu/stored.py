"""A finished run's space, from its stored tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from polargpu.analysis.embedding import refit
from polargpu.analysis.space import Space, Unshrunk, axes_in, axis_names
from polargpu.analysis.spatial import SpatialModel
from polargpu.backend import choose
from polargpu.errors import InputError
from polargpu.store import Results, load, table_file
from polargpu.stored_sample import has_sample, read_sample

_NEEDED = {"members", "inertia", "contributions", "components", "directions", "member_intervals", "polarization"}


def network_results(results: Results | str | Path) -> Results:
    results = results if isinstance(results, Results) else load(results)
    if "users" not in results.tables:
        raise InputError(f"{results.folder} holds no space: it is not the run of a study with [follows].")
    if not (results.record.keys() >= {"space", "settings", "inputs"} and results.tables.keys() >= _NEEDED):
        raise InputError(f"{results.folder / 'run.json'} is damaged: parts of it are missing. Run the study again.")
    for name in ("users", "members"):
        if not np.isfinite(results.tables[name][axes_in(results.tables[name])]).all(axis=None):
            path = results.folder / table_file(name)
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
        if self.results.record["settings"]["follows"]["weight"] and has_sample(self.results):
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
    """The space of a run, as `embed` returned it."""
    results = network_results(results)
    facts, axes = results.record["space"], pd.Index(axis_names(results.record["settings"]["space"]["dimensions"]))
    users, members = results.users.set_index("id"), results.members.set_index("id")
    contributions, spatial, unshrunk = results.contributions.set_index("id"), None, None
    if model := facts.get("likelihood"):
        user_errors, member_errors = (
            table["se_" + axes].set_axis(axes, axis=1) for table in (users, results.member_intervals.set_index("id"))
        )
        described = np.array(model["centre"]), model["scale"], model["objective"]
        spatial = SpatialModel(users["activity"], members["popularity"], *described, user_errors, member_errors)
    if "spreads" in facts:
        unshrunk = Unshrunk(contributions["score_" + axes].set_axis(axes, axis=1), np.array(facts["spreads"]))
    return StoredSpace(
        results=results,
        singular_values=results.inertia["singular_value"].to_numpy()[: len(axes)],
        users=users[axes],
        members=members[axes],
        inertia=results.inertia,
        masses={"members": contributions["mass"]},
        components=results.components,
        weight_pivot=facts.get("weight_pivot"),
        unshrunk=unshrunk,
        spatial=spatial,
        **{name: facts[name] for name in ("total_inertia", "solver", "regularization", "fill")},
    )


def kept_directions(results: Results) -> pd.DataFrame:
    return results.directions[results.directions["kept"]].set_index("issue")
