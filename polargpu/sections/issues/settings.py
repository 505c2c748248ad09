"""How directions are fitted."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from polargpu.analysis.directions import FOLDS
from polargpu.study.settings import Settings


class DirectionSettings(Settings):
    key = "directions"
    paper: ClassVar = {"rule": "f1"}

    min_users: Annotated[int, Field(ge=FOLDS)] = 20
    rule: Literal["auto", "f1"] = "auto"
