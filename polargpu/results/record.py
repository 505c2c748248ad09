"""The types of run.json: what every run notes, and the base of what each section adds."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict

from pydantic import BaseModel, ValidationError

from polargpu.errors import InputError

if TYPE_CHECKING:
    from polargpu.results.store import Results


class Record(TypedDict, total=False):
    """Beside these keys, each kind of `Facts` has its own."""

    format_version: int
    created: str
    versions: dict[str, str]
    device: dict[str, str]
    cluster: dict[str, Any]
    settings: dict[str, Any]
    study: dict[str, Any]  # only what was set, which repeats the run
    inputs: dict[str, list[dict[str, Any]]]
    waves: list[dict[str, Any]]  # of a comparison
    stages: list[dict[str, Any]]
    notes: list[str]
    skipped: dict[str, str]
    private: list[str]
    tables: dict[str, dict[str, Any]]
    files: list[str]


class Facts(BaseModel):
    """What a section found that is no table. A field that an earlier format lacks needs a default."""

    key: ClassVar[str]

    @classmethod
    def exist(cls, results: "Results") -> bool:
        return cls.key in results.record

    @classmethod
    def of(cls, results: "Results") -> Self:
        try:
            return cls.model_validate(results.record.get(cls.key))
        except ValidationError:
            raise damaged(results) from None


def damaged(results: "Results") -> InputError:
    return InputError(f"{results.folder / 'run.json'} is damaged: parts of it are missing. Run the study again.")
