"""Finds a model's files: in a folder, else in the hub's cache, and only then on the hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polargpu.errors import InputError, first_line
from polargpu.runtime.fingerprints import file_digest, key_of


@dataclass(frozen=True)
class Snapshot:
    """One version of a model. Of a hub model, the folder may hold only the config as yet."""

    name: str
    revision: str | None  # the hub's commit; None for a user's folder
    folder: Path
    config: dict[str, Any]
    purpose: str  # its table in a study file


def resolve(model: str, revision: str | None = None, purpose: str = "sentiment") -> Snapshot:
    """Without a `revision`, the one that was last downloaded, or else the hub's newest."""
    local = Path(model).is_dir()
    try:
        path = Path(model, "config.json") if local else _hub_config(model, revision)
        config = dict(json.loads(path.read_text("utf-8")))
    except Exception as error:  # the hub's client has its own types, which change between versions
        supply = "a sentiment column" if purpose == "sentiment" else "your own labels"
        raise InputError(
            f"The {purpose} model {model!r} cannot be reached: {first_line(error)}. Set model in [{purpose}] "
            f"to a hub name or a folder, supply {supply} in [users], or run with --sentiment none."
        ) from None
    return Snapshot(model, None if local else path.parent.name, path.parent, config, purpose)


def _hub_config(model: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, "config.json", revision=revision)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, "config.json", revision=revision))


def model_fingerprint(model: Snapshot) -> str:
    """Changes with the weights: a hub model's commit, or the content of a folder's files."""
    if model.revision:
        return key_of(model.name, model.revision)
    return key_of([(path.name, file_digest(path)) for path in sorted(model.folder.iterdir()) if path.is_file()])
