"""A run's edges and groups of users, which comparisons and figures need. They are private."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.core.graph import Graph
from polargpu.errors import InputError, first_line
from polargpu.results.store import Results, current_file
from polargpu.results.tables import ALWAYS, Table

SAMPLE = Table("sample", "edge, and user in an issue's group; `compare` reads it", {}, ALWAYS, ".npz")
IssueGroups = Mapping[str, tuple[np.ndarray, np.ndarray]]  # the rows of each issue's negative and positive users


def write_sample(graph: Graph, groups: IssueGroups, labels: Mapping[str, np.ndarray], folder: Path) -> None:
    """Rows and columns are numbered as in the users and members tables."""
    matrix = graph.matrix
    arrays: dict[str, Any] = {"indptr": matrix.indptr, "indices": matrix.indices, "issues": np.array([*groups], str)}
    if graph.scratch is None:  # a graph in files must not be copied into memory
        arrays["indices"] = matrix.indices.astype(np.min_scalar_type(matrix.shape[1]))
    if matrix.dtype.kind == "f":
        arrays["weights"] = matrix.data
    for number, (negative, positive) in enumerate(groups.values()):
        arrays |= {f"negative_{number}": negative, f"positive_{number}": positive}
    arrays["labels"] = np.array([*labels], str)
    arrays |= {f"label_{number}": rows for number, rows in enumerate(labels.values())}
    (folder / SAMPLE.file).parent.mkdir(parents=True, exist_ok=True)
    np.savez(folder / SAMPLE.file, allow_pickle=False, **arrays)


def fitted_members(results: Results) -> pd.DataFrame:
    """Those who made the space. They come before any supplementary ones."""
    members = results.members
    return members[~members["supplementary"]] if "supplementary" in members else members


def has_sample(results: Results) -> bool:
    """Format 1 stored none."""
    return SAMPLE.file in results.record["files"]


@contextmanager
def _opened(results: Results) -> Iterator[Any]:
    path = current_file(results.folder, SAMPLE.file)
    if not has_sample(results):
        raise InputError(f"{results.folder} is from a polargpu that did not store the edges. Run the study again.")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if not np.array_equal(np.diff(arrays["indptr"]), results.users["follows"]):
                raise ValueError("it holds the edges of another run")
            yield arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged: {first_line(error)}. Run the study again.") from None


def _issue_groups(arrays: Any) -> IssueGroups:
    return {
        str(issue): (arrays[f"negative_{number}"], arrays[f"positive_{number}"])
        for number, issue in enumerate(arrays["issues"])
    }


def read_sample(results: Results) -> tuple[Graph, IssueGroups]:
    users, members = pd.Index(results.users["id"]), pd.Index(fitted_members(results)["id"])
    with _opened(results) as arrays:
        indices, indptr = arrays["indices"], arrays["indptr"]
        data = arrays["weights"] if "weights" in arrays else np.ones(len(indices), dtype=np.int8)
        groups = _issue_groups(arrays)
        if indices.max() != len(members) - 1:
            raise ValueError("it holds the edges of another run")
    matrix = csr_array((data, indices.astype(indptr.dtype), indptr), (len(users), len(members)))
    return Graph(matrix, users, members), groups


def read_groups(results: Results) -> dict[tuple[str, ...], np.ndarray]:
    """The rows of the users on each side of an issue, and of those with each label that stands out."""
    groups: dict[tuple[str, ...], np.ndarray] = {}
    with _opened(results) as arrays:
        for issue, (negative, positive) in _issue_groups(arrays).items():
            groups["issue", issue, "negative"] = negative
            groups["issue", issue, "positive"] = positive
        for number, label in enumerate(arrays.get("labels", ())):
            groups["label", str(label)] = arrays[f"label_{number}"]
    return groups
