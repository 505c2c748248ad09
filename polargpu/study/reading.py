"""Reads a study file, with a plain message for each mistake in it."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import ValidationError

from polargpu.core.strict import Strict
from polargpu.errors import InputError, first_line
from polargpu.study.settings import Study

S = TypeVar("S", bound=Strict)
StudyInput = str | Path | Mapping[str, Any]
_NO_FILE = "The study"


def read_study(kind: type[Study], given: StudyInput) -> Study:
    """A mapping is read as if it were a file in the working folder."""
    if isinstance(given, Mapping):
        study = validated(kind, _as_toml_would(given), _NO_FILE)
        study._file = Path(_NO_FILE)
        return study
    path = Path(given)
    try:
        study = validated(kind, tomllib.loads(path.read_text("utf-8-sig")), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a study file; `polargpu init DIR` writes one.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {first_line(error)}. Mend that place.") from None
    study._file = path
    name = path.resolve().parent.name if path.stem == "study" else path.stem
    return study if study.title else study.model_copy(update={"title": name})


def _as_toml_would(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_toml_would(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_as_toml_would, value))
    return str(value) if isinstance(value, Path) else value


def validated(kind: type[S], values: dict[str, Any], where: object) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {_explain(kind, error.errors())}") from None


def _explain(kind: type[Strict], errors: list[Any]) -> str:
    """One mistake. A misspelt key comes first, since it also makes the right one go missing."""
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    *tables, key = [part for part in error["loc"] if isinstance(part, str) and "[" not in part]
    place = f" in [{'.'.join(tables)}]" if tables else ""
    if error["type"] == "extra_forbidden":
        known = _keys_of(kind, tables)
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


def _keys_of(kind: type[Strict], tables: list[str]) -> list[str]:
    for name in tables:
        field = kind.model_fields.get(name)  # there is none where the user names the tables, as in [issues]
        annotation = field.annotation if field else get_type_hints(kind).get("__pydantic_extra__")
        kind = next(k for k in (*get_args(annotation), annotation) if isinstance(k, type) and issubclass(k, Strict))
    return list(kind.model_fields)
