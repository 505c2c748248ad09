"""Issues and labels as keywords, and the built-in ones."""

import tomllib
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import Field

from polargpu.core.strict import Strict

Words = Annotated[list[str], Field(min_length=1)]


class Side(Strict):
    """Users whose bio holds any of the terms and meets the sentiment rule."""

    name: str = ""
    terms: Words
    sentiment: Literal["any", "not_negative", "negative", "positive"] = "any"


class Issue(Strict):
    negative: Side
    positive: Side

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.negative, self.positive

    @property
    def uses_sentiment(self) -> bool:
        return any(side.sentiment != "any" for side in self.sides)

    @property
    def needs_sign(self) -> bool:
        return any(side.sentiment in ("negative", "positive") for side in self.sides)


def data_file(name: str) -> str:
    return files("polargpu").joinpath("data", name).read_text("utf-8")


def builtin_issues() -> dict[str, Issue]:
    return {name: Issue(**sides) for name, sides in tomllib.loads(data_file("issues.toml"))["issues"].items()}


def builtin_labels() -> list[str]:
    return tomllib.loads(data_file("labels.toml"))["labels"]
