"""What a stored run has shown of its axes. Sentences and figures both ask here, so they cannot disagree."""

import pandas as pd
from pydantic import BaseModel

from polargpu.analysis.space import axes_in
from polargpu.analysis.terms import MIN_USERS
from polargpu.results.record import Facts
from polargpu.results.store import Results


class Likelihood(BaseModel):
    gamma: float
    centre: list[float]
    scale: float
    objective: float


class SpaceFacts(Facts):
    """What each "auto" became. Results have these just when they have a space."""

    key = "space"

    solver: str
    regularization: float
    fill: float
    total_inertia: float
    weight_pivot: float | None = None
    spreads: list[float] | None = None  # on a thin graph
    likelihood: Likelihood | None = None


def real_axes(results: Results) -> list[str]:
    """The first axes, as far as they are stronger than in graphs with the same degrees."""
    chance = results.tables.get("chance")
    return [] if chance is None else chance["axis"][chance["beyond_chance"]].tolist()


def is_noise(results: Results) -> bool:
    return "chance" in results.tables and not real_axes(results)


def noise_axes(results: Results) -> list[str]:
    return axes_in(results.members)[len(real_axes(results)) :] if "chance" in results.tables else []


def shareable(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["users"] >= MIN_USERS]
