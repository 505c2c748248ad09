"""What a comparison notes beside its tables."""

import numpy as np
from pydantic import Field

from polargpu.results.record import Facts


class AlignmentFacts(Facts):
    key = "alignment"

    shared_members: int
    shared_users: int
    axes: dict[str, float] = Field(default_factory=dict)  # r between the waves on each tested axis
    r2: float = np.nan
    stretch: float = np.nan
