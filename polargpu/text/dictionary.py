"""Issues and labels as keywords, and the built-in ones."""

import tomllib
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Terms = Annotated[list[str], Field(min_length=1)]


class Settings(BaseModel):
    """Settings that refuse unknown keys and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Side(Settings):
    """Users whose bio holds any of the terms and meets the sentiment rule."""

    name: str = ""
    terms: Terms
    sentiment: Literal["any", "not_negative", "negative", "positive"] = "any"


class Issue(Settings):
    negative: Side
    positive: Side

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.negative, self.positive


def data_file(name: str) -> str:
    return files("polargpu").joinpath("data", name).read_text("utf-8")


def builtin_issues() -> dict[str, Issue]:
    return {name: Issue(**sides) for name, sides in tomllib.loads(data_file("issues.toml"))["issues"].items()}


def builtin_labels() -> list[str]:
    return tomllib.loads(data_file("labels.toml"))["labels"]
