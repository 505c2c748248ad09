"""The study file: its keys, their defaults, and messages for mistakes in it."""

import codecs
import difflib
import glob
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import Field, PrivateAttr, ValidationError, field_validator

from polargpu.analysis.directions import FOLDS
from polargpu.analysis.terms import MIN_USERS
from polargpu.analysis.timeline import require_windows
from polargpu.analysis.uncertainty import MIN_DRAWS
from polargpu.errors import InputError, first_line, require_choice
from polargpu.io.folders import folder_source
from polargpu.io.profiles import SCALE
from polargpu.io.tables import Source
from polargpu.limits import MAX_DIMENSIONS
from polargpu.text.dictionary import Issue, Settings, Terms, builtin_issues, builtin_labels
from polargpu.text.keywords import clean_terms
from polargpu.text.sentiment import DEFAULT_MODEL

S = TypeVar("S", bound=Settings)
Count = Annotated[int, Field(ge=0)]
Scope = Literal["auto", "needed", "all", "none"]
# Each kept issue becomes a column beside these.
_RESERVED = (
    r"dim\d+|se_.*|survey_.*|id|name|affiliation|chamber|sentiment|follows|direction|members|parties"
    "|activity|popularity|known|coverage|listed|is_public"
)


class InputTable(Settings):
    """Keys that subclasses add name columns. Those in `essential`, and any the user sets, must exist."""

    essential: ClassVar[tuple[str, ...]] = ("id",)

    path: str
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'{name!r} is not an encoding; try "utf-8", "cp1252" or "utf-16"') from None
        return codecs.lookup(name).name


class FollowsTable(InputTable):
    essential = ("source", "target")

    source: str = "follower"
    target: str = "target"
    weight: str | None = None


class MembersTable(InputTable):
    id: str = "id"
    name: str = "name"
    party: str = "party"
    chamber: str = "chamber"
    person: str | None = None
    benchmark: str | None = None


class UsersTable(InputTable):
    id: str = "id"
    bio: str = "bio"
    location: str = "location"
    followers: str = "followers"
    posts: str = "posts"
    sentiment: str | None = None


class PostsTable(InputTable):
    essential = ("author", "text")

    author: str = "author"
    text: str = "text"
    time: str = "time"
    id: str = "id"
    day_first: bool | None = None


class RegionsTable(InputTable):
    essential = ("id", "value")

    id: str = "region"
    value: str = "value"


class SurveyTable(InputTable):
    id: str = "party"
    scales: Terms
    dimensions: Annotated[int, Field(ge=1)] | None = None


class Parties(Settings):
    negative: str = "D"
    positive: str = "R"


class SampleSettings(Settings):
    min_follows: Count = 3
    min_followers: Count = 26
    min_posts: Count = 100
    listed_members_only: bool = False


class SpaceSettings(Settings):
    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] = 3
    solver: Literal["auto", "randomized", "gram"] = "auto"
    regularization: Literal["auto"] | Annotated[float, Field(ge=0)] = "auto"
    model: Literal["auto", "ca", "likelihood"] = "auto"
    weights: Literal["auto", "raw", "log"] = "auto"


class SentimentSettings(Settings):
    model: str = DEFAULT_MODEL
    scope: Scope = "auto"


class DirectionSettings(Settings):
    min_users: Annotated[int, Field(ge=FOLDS)] = 20


class PolarizationSettings(Settings):
    alpha: Annotated[float, Field(ge=0.25, le=1)] = 0.5


class EccentricitySettings(Settings):
    labels: Terms | Literal["terms"] = Field(default_factory=builtin_labels)
    min_bin_users: Count | None = None
    min_label_users: Count | None = None

    @field_validator("labels")
    @classmethod
    def _matchable(cls, labels: list[str] | str) -> list[str] | str:
        clean_terms([] if labels == "terms" else labels)
        return labels


class UncertaintySettings(Settings):
    bootstrap: Annotated[int, Field(ge=0, le=10_000)] = 0

    @field_validator("bootstrap")
    @classmethod
    def _enough(cls, draws: int) -> int:
        if 0 < draws < MIN_DRAWS:
            raise ValueError(f"it is 0 for none, or {MIN_DRAWS} draws or more")
        return draws


class TermSettings(Settings):
    top: Annotated[int, Field(ge=0, le=100_000)] = 2000
    min_users: Annotated[int, Field(ge=1)] = MIN_USERS


class HashtagSettings(Settings):
    features: Literal["hashtags", "words", "phrases"] = "hashtags"
    statistic: Literal["chi2", "purpletag"] = "chi2"
    reposts: bool = True
    quotes: bool = True
    parties: Annotated[list[str], Field(min_length=2)] | None = None
    start: Any = None  # a TOML date or time, or text
    end: Any = None
    tags: Terms | None = None
    joint: bool = False
    score_unlisted: bool = False
    bootstrap: Annotated[int, Field(ge=0, le=10_000)] = 200
    windows: list[Any] = Field(default_factory=lambda: [1, 7, 30, "month"])
    top: Annotated[int, Field(ge=1)] = 100
    classifiers: list[Literal["naive_bayes", "logistic", "svm"]] = Field(default=["naive_bayes"])
    wordfish: bool = True

    @field_validator("windows")
    @classmethod
    def _known_windows(cls, windows: list[Any]) -> list[Any]:
        require_windows(windows)
        return windows


class Study(Settings):
    seed: Count = 0
    method: Literal["standard", "paper"] = "standard"
    exact_ids: bool = False
    memory_gb: Annotated[float, Field(gt=0)] | None = None
    follows: FollowsTable | None = None
    members: MembersTable | None = None
    users: UsersTable | None = None
    posts: PostsTable | None = None
    regions: RegionsTable | None = None
    survey: SurveyTable | None = None
    parties: Parties = Parties()
    sample: SampleSettings = SampleSettings()
    space: SpaceSettings = SpaceSettings()
    sentiment: SentimentSettings = SentimentSettings()
    directions: DirectionSettings = DirectionSettings()
    polarization: PolarizationSettings = PolarizationSettings()
    eccentricity: EccentricitySettings = Field(default_factory=EccentricitySettings)
    uncertainty: UncertaintySettings = UncertaintySettings()
    terms: TermSettings = TermSettings()
    hashtags: HashtagSettings = HashtagSettings()
    issues: dict[str, Issue] = Field(default_factory=builtin_issues)
    _file: Path = PrivateAttr()

    @field_validator("issues")
    @classmethod
    def _usable_issues(cls, issues: dict[str, Issue]) -> dict[str, Issue]:
        for name, issue in issues.items():
            if re.fullmatch(_RESERVED, name) or not name[:1].isalnum():
                raise ValueError(f"{name!r} cannot name a column of the results; rename that issue")
            clean_terms(issue.negative.terms + issue.positive.terms)
        return issues

    @property
    def file(self) -> Path:
        return self._file

    @property
    def sentiment_model(self) -> str:
        """A folder beside the study, where there is one of that name; else the name as written."""
        folder = self._file.parent / Path(self.sentiment.model).expanduser()
        return str(folder.absolute()) if folder.is_dir() else self.sentiment.model

    def sources(self) -> dict[str, Source]:
        """The input tables by name. Their files exist and have the columns that they need."""
        sources = {
            name: source_of(name, table, self._file.parent, self._file)
            for name, table in self
            if isinstance(table, InputTable)
        }
        for source in sources.values():
            _ = source.layouts
        return sources


def source_of(name: str, table: InputTable, folder: Path, where: object) -> Source:
    pattern = Path(table.path).expanduser()
    path = folder / pattern
    matches = glob.glob(str(pattern), root_dir=folder, recursive=True)
    paths = [path] if path.is_file() else [folder / match for match in sorted(matches)]
    is_folder = path.is_dir()
    if is_folder:
        paths = [file for file in sorted(path.iterdir()) if not file.name.startswith(".") and file.name != "_SUCCESS"]
    if not (paths := [path for path in paths if path.is_file()]):
        raise InputError(f"{where}, [{name}]: no file matches {path}. Mend path, or remove the table.")
    columns = {
        role: column for role, column in table if role not in InputTable.model_fields and isinstance(column, str)
    }
    scales = {SCALE + scale: scale for scale in getattr(table, "scales", ())}
    columns, needed = columns | scales, {*table.essential, *table.model_fields_set, *scales}
    source = Source(
        name,
        tuple(paths),
        required={role: column for role, column in columns.items() if role in needed},
        optional={role: column for role, column in columns.items() if role not in needed},
        encoding=table.encoding,
        decimal=table.decimal,
    )
    return folder_source(source) if is_folder and name == "follows" else source


def load_study(path: str | Path, *, scope: str | None = None) -> Study:
    """`scope` overrides the file's sentiment scope."""
    path = Path(path)
    try:
        study = validated(Study, tomllib.loads(path.read_text("utf-8-sig")), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a study file; `polargpu init DIR` writes one.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {first_line(error)}. Mend that place.") from None
    if scope is not None:
        require_choice("sentiment", scope, get_args(Scope))
        study = study.model_copy(update={"sentiment": study.sentiment.model_copy(update={"scope": scope})})
    study._file = path
    return study


def validated(kind: type[S], values: dict[str, Any], where: object) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {_explain(error.errors())}") from None


def _explain(errors: list[Any]) -> str:
    """One mistake. A misspelt key comes first, since it also makes the right one go missing."""
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    *tables, key = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    place = f" in [{'.'.join(tables)}]" if tables else ""
    if error["type"] == "extra_forbidden":
        known = _keys_of(tables)
        near = difflib.get_close_matches(key.lower(), known, n=1)
        mend = f"Did you mean {near[0]!r}?" if near else f"The keys there are {', '.join(known)}."
        return f"unknown key {key!r}{place}. {mend}"
    if error["type"] == "missing":
        return f"the key {key!r} is missing{place}. Add it."
    if error["type"] == "value_error":
        return f"{key}{place}: {str(error['ctx']['error']).rstrip('.')}."
    if error["type"] in ("model_type", "dict_type"):
        return f"{key}{place} must be a table of keys, not {error['input']!r}."
    # A key that takes two kinds of value fails once for each.
    alike = [e for e in errors if e is error or ("[" in str(error["loc"][-1]) and e["loc"][:-1] == error["loc"][:-1])]
    wanted = " or ".join(re.sub(r"^\w+ should (be )?", "", e["msg"]) for e in alike)
    return f"{key}{place} should {'' if wanted.startswith('have') else 'be '}{wanted}, not {error['input']!r}."


def _keys_of(tables: list[str]) -> list[str]:
    kind: Any = Study
    for name in tables:
        annotation = kind.model_fields[name].annotation if name in getattr(kind, "model_fields", ()) else kind
        kind = annotation if name == "issues" and kind is Study else _settings_in(annotation)
    return list(kind.model_fields)


def _settings_in(annotation: Any) -> type[Settings]:
    return next(k for k in (*get_args(annotation), annotation) if isinstance(k, type) and issubclass(k, Settings))
