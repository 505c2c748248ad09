"""How issues are defined, and the built-in issues and labels."""

import tomllib
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from polargpu.core.strict import Strict

Words = Annotated[list[str], Field(min_length=1)]
LANGUAGES = ("en", "fr", "de", "es")  # that have a dictionary
PAPER = "paper"  # the English dictionary with the paper's sentiment rules in place of claims
_LONGEST_CLAIM = 300


class Side(Strict):
    """Users whose bio holds a term and bears out the claim or sentiment rule, or who have one of the values."""

    name: str = ""
    terms: list[str] = Field(default_factory=list)
    exclude: list[str] = Field(default_factory=list)  # phrases inside which a term does not count
    claim: Annotated[str, Field(max_length=_LONGEST_CLAIM)] = ""
    sentiment: Literal["any", "not_negative", "negative", "positive"] = "any"
    values: list[Any] = Field(default_factory=list)  # of the issue's column

    @property
    def hypothesis(self) -> str:
        """A claim that is a whole sentence stays as it is."""
        claim = self.claim.strip()
        is_sentence = not claim[0].islower() and claim.endswith((".", "。"))
        return claim if is_sentence else f"The author of this text {claim.removesuffix('.')}."


class Issue(Strict):
    negative: Side
    positive: Side
    column: str = ""  # of [users], with labels that the study brings

    @model_validator(mode="after")
    def _one_way_of_labelling(self) -> Self:
        if self.column:
            if not all(side.values and not (side.terms or side.claim) for side in self.sides) or self.uses_sentiment:
                raise ValueError("with a column, each side takes values, and no terms, claim or sentiment")
        elif not all(side.terms and not side.values for side in self.sides):
            raise ValueError("each side needs terms, or else the issue needs a column and each side values")
        elif bool(self.negative.claim.strip()) != bool(self.positive.claim.strip()):
            raise ValueError("the model chooses between two claims, so give one to each side")
        elif self.has_claims and (self.uses_sentiment or self.negative.hypothesis == self.positive.hypothesis):
            raise ValueError("give the sides two different claims, and then no sentiment rule")
        return self

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.negative, self.positive

    @property
    def names(self) -> list[str]:
        """Of the two sides, for people to read."""
        names = [side.name or str((side.values or side.terms)[0]) for side in self.sides]
        return [side.claim or side.sentiment for side in self.sides] if names[0] == names[1] else names

    @property
    def has_claims(self) -> bool:
        return bool(self.negative.claim.strip())

    @property
    def uses_sentiment(self) -> bool:
        return any(side.sentiment != "any" for side in self.sides)

    @property
    def needs_model(self) -> bool:
        """Whether its keywords alone would say nothing of a user's side."""
        signed = any(side.sentiment in ("negative", "positive") for side in self.sides)
        return signed or (self.has_claims and bool(set(self.negative.terms) & set(self.positive.terms)))


def data_file(name: str) -> str:
    return files("polargpu").joinpath("data", name).read_text("utf-8")


def builtin_issues(dictionary: str = PAPER) -> dict[str, Issue]:
    tables = tomllib.loads(data_file(f"issues_{dictionary}.toml"))["issues"]
    return {name: Issue(**sides) for name, sides in tables.items()}


def builtin_labels() -> list[str]:
    return tomllib.loads(data_file("labels.toml"))["labels"]
