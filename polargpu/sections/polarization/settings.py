"""Apart from its section, since the bootstrap needs it too."""

from typing import Annotated

from pydantic import Field

from polargpu.study.settings import Settings


class PolarizationSettings(Settings):
    key = "polarization"

    alpha: Annotated[float, Field(ge=0.25, le=1)] = 0.5
