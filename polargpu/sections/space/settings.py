"""How the space is fitted."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from polargpu.core.limits import MAX_DIMENSIONS
from polargpu.study.settings import Settings

SURVEY_DIMENSIONS = 6  # region and prominence take some, and many parties need the rest


class SpaceSettings(Settings):
    key = "space"
    paper: ClassVar = {"regularization": 0.0, "model": "ca", "weights": "raw"}

    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] = 3
    solver: Literal["auto", "randomized", "gram"] = "auto"
    regularization: Literal["auto"] | Annotated[float, Field(ge=0)] = "auto"
    model: Literal["auto", "ca", "likelihood"] = "auto"
    weights: Literal["auto", "raw", "log"] = "auto"
    supplementary: list[str] = Field(default_factory=list)  # parties, or members' ids
