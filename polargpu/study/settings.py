"""The keys of a study file that all sections share, and the base of each section's own."""

import codecs
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, Field, PrivateAttr, field_validator

from polargpu.core.strict import Strict
from polargpu.results.store import Results

Count = Annotated[int, Field(ge=0)]


class Settings(Strict):
    """One table of a study file."""

    key: ClassVar[str]  # its name there
    paper: ClassVar[dict[str, Any]] = {}  # what method = "paper" makes of the keys that are "auto" or unset
    private_keys: ClassVar[tuple[str, ...]] = ()  # may name private people, and so are left out of what is shared

    @classmethod
    def default(cls) -> Self | None:
        """The settings of a study that leaves the table out."""
        return cls()

    @classmethod
    def of(cls, results: Results) -> Self:
        """The settings of a finished run. They are not checked again, since the rules may have changed."""
        settings = results.record["settings"]
        return cls.model_construct().model_copy(update=settings[cls.key]).under(settings["method"])

    def user_columns(self) -> list[str]:
        """The further columns of [users] that these settings need."""
        return []

    def under(self, method: str) -> Self:
        """With the choices that the method makes. Nothing else asks for the method."""
        choices = self.paper if method == "paper" else {}
        return self.model_copy(update={k: v for k, v in choices.items() if getattr(self, k) in ("auto", None)})


class InputTable(Settings):
    """Keys that subclasses add name columns. Those in `essential`, and any the user sets, must exist."""

    essential: ClassVar[tuple[str, ...]] = ("id",)

    path: str
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    where: dict[str, Any] = Field(default_factory=dict)  # by column, the value or values of the rows to keep

    @classmethod
    def default(cls) -> None:
        return None

    @field_validator("where")
    @classmethod
    def _plain_values(cls, where: dict[str, Any]) -> dict[str, Any]:
        for column, wanted in where.items():
            values = wanted if isinstance(wanted, list) else [wanted]
            if not (values and all(isinstance(value, str | int | float) for value in values)):
                raise ValueError(f"{column} takes a text, a number, true or false, or a list of these")
        return where

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'{name!r} is not an encoding; try "utf-8", "cp1252" or "utf-16"') from None
        return codecs.lookup(name).name


class FollowsTable(InputTable):
    key = "follows"
    essential = ("source", "target")

    source: str = "follower"
    target: str = "target"
    weight: str | None = None
    undirected: bool = False
    reposts: bool = False  # the file holds posts, and each repost is an edge
    by: str | None = None

    @property
    def only_debates(self) -> bool:
        """Such edges make no one table of users and members."""
        return self.undirected or self.reposts or self.by is not None


class MembersTable(InputTable):
    key = "members"

    id: str = "id"
    name: str = "name"
    party: str = "party"
    chamber: str = "chamber"
    person: str | None = None
    benchmark: str | None = None


class UsersTable(InputTable):
    key = "users"

    id: str = "id"
    bio: str = "bio"
    location: str = "location"
    followers: str = "followers"
    posts: str = "posts"
    sentiment: str | None = None


class PostsTable(InputTable):
    key = "posts"
    essential = ("author", "text")

    author: str = "author"
    text: str = "text"
    time: str = "time"
    id: str = "id"
    day_first: bool | None = None
    epoch: Literal[1960, 1970] | None = None


class Parties(Strict):
    negative: str = "D"
    positive: str = "R"
    colours: dict[str, str] = Field(default_factory=dict, validation_alias=AliasChoices("colours", "colors"))

    @property
    def are_named(self) -> bool:
        return bool(self.model_fields_set & {"negative", "positive"})

    @property
    def both(self) -> tuple[str, str]:
        return self.negative, self.positive


class Study(Strict):
    """A whole study file has these keys, and a table for each of the sections' `Settings`."""

    title: str = ""
    description: str = ""  # of the data, for the report
    seed: Count = 0
    method: Literal["standard", "paper"] = "standard"
    language: Annotated[str, Field(pattern="^[a-z]{2,3}$")] = "en"  # of the bios
    exact_ids: bool = False
    memory_gb: Annotated[float, Field(gt=0)] | None = None
    follows: FollowsTable | None = None
    members: MembersTable | None = None
    users: UsersTable | None = None
    posts: PostsTable | None = None
    parties: Parties = Parties()
    _file: Path = PrivateAttr()

    @property
    def user_columns(self) -> list[str]:
        return sorted({name for _, table in self if isinstance(table, Settings) for name in table.user_columns()})

    @property
    def file(self) -> Path:
        return self._file
