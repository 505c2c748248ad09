"""A finished run's space, from its stored tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from polargpu.analysis.space import Space, axes_in, axis_names
from polargpu.analysis.spatial import SpatialModel
from polargpu.errors import InputError
from polargpu.store import Results, load, table_file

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


def stored_space(results: Results | str | Path) -> Space:
    """The space of a run, for `project` and `place`. Its masses, contributions and diagnostics are in the tables."""
    results = network_results(results)
    facts, axes = results.record["space"], axis_names(results.record["settings"]["space"]["dimensions"])
    users, members, spatial = results.users.set_index("id"), results.members.set_index("id"), None
    if model := facts.get("likelihood"):
        centre = np.array(model["centre"])
        spatial = SpatialModel(users["activity"], members["popularity"], centre, model["scale"], model["objective"])
    return Space(
        singular_values=results.inertia["singular_value"].to_numpy()[: len(axes)],
        users=users[axes],
        members=members[axes],
        inertia=results.inertia,
        masses={"members": results.contributions.set_index("id")["mass"]},
        components=results.components,
        spatial=spatial,
        **{name: facts[name] for name in ("total_inertia", "solver", "regularization", "fill")},
    )


def kept_directions(results: Results) -> pd.DataFrame:
    return results.directions[results.directions["kept"]].set_index("issue")
