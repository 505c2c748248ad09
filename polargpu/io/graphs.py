"""A caller's edges or matrix as a `Graph`."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from polargpu.core import ids
from polargpu.core.frames import as_pandas
from polargpu.core.graph import Graph, require_size
from polargpu.errors import InputError
from polargpu.io import tables
from polargpu.io.edges import Edges


def as_graph(follows: Any, *, exact_ids: bool = True) -> Graph:
    """The users x members matrix of an edge list, built as a run builds it from a file.

    Args:
        follows: A DataFrame with source, target and perhaps weight, or a sparse matrix or 2-D array with users as rows.
        exact_ids: False joins ids that differ only by case or a leading @, as a run does by default.

    >>> edges = pd.DataFrame({"source": ["ann", "bo"], "target": ["@Kim", "kim"]})
    >>> as_graph(edges, exact_ids=False).members.tolist()
    ['@Kim']
    """
    if isinstance(follows, Graph):
        return follows
    follows = as_pandas(follows)
    if isinstance(follows, pd.DataFrame):
        return _from_edges(follows, exact_ids)
    values = follows if sparse.issparse(follows) else np.asarray(follows)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError("follows must be an edge DataFrame, a sparse matrix or a 2-D array of numbers.")
    require_size(values.shape, "follows")
    matrix = sparse.csr_array(values)
    if _smallest_weight(matrix.data) == 0 or not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64)  # a copy: the caller's matrix stays as it is
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Graph(matrix, pd.RangeIndex(matrix.shape[0]), pd.RangeIndex(matrix.shape[1]), given_as="matrix")


def _smallest_weight(weights: np.ndarray) -> float:
    smallest = weights.min(initial=1)
    if not (smallest >= 0 and np.isfinite(weights.max(initial=0))):
        raise InputError("follows holds a negative, missing or infinite weight. Weights must be 0 or more.")
    return float(smallest)


def _from_edges(frame: pd.DataFrame, exact_ids: bool) -> Graph:
    source, target = _end_columns(frame)
    sources, user_labels = _encoded(frame[source])
    targets, member_labels = _encoded(frame[target])
    weights = pd.DataFrame(index=pd.RangeIndex(len(frame)))
    if "weight" in frame.columns.drop([source, target]):
        weights["weight"] = pd.to_numeric(frame["weight"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        _smallest_weight(weights["weight"].to_numpy())
    edges = Edges(memory=1 << 62, scratch=None)  # they are in memory already
    edges.add(tables.from_frame("follows", weights), {"source": sources, "target": targets})
    matrix, users, members, counts = edges.assemble(exact_ids)
    if counts.rows - counts.blank_rows < len(frame):
        raise InputError("follows has rows with a blank id. Drop such rows.")
    require_size(matrix.shape, "follows")
    return Graph(
        matrix, _as_given(users, sources, user_labels), _as_given(members, targets, member_labels), given_as="edges"
    )


def _end_columns(frame: pd.DataFrame) -> list[Any]:
    for pair in (["source", "target"], ["follower", "target"]):
        if set(pair) <= set(frame):
            return pair
    if frame.shape[1] != 2:
        raise InputError(
            f"An edge DataFrame needs the columns source and target, and may have weight; this has "
            f"{list(frame.columns)[:10]}. Rename them, or pass a table of counts as an array."
        )
    first, second = frame.columns
    return [second, first] if first == "target" or second == "source" else [first, second]


def _encoded(column: pd.Series) -> tuple[ids.Coded, pd.Index]:
    """The column as a file's would be coded, and the caller's own label for each code."""
    codes, labels = pd.factorize(column)
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    if labels.inferred_type in ("floating", "mixed-integer-float"):
        raise InputError(
            f"The ids in column {column.name!r} are floating-point numbers, which lose the digits of long ids. "
            "Read them as text."
        )
    if (codes < 0).any():
        raise InputError(f"Column {column.name!r} has no id in row {(codes < 0).argmax()}. Drop such rows.")
    if labels.dtype == object:  # 1 and "1" are then one id, and bytes or half an emoji need a spelling
        texts = pd.Index([str(label).encode("utf-8", "backslashreplace").decode() for label in labels], dtype="str")
        recode, distinct = pd.factorize(texts)
        codes = recode[codes]
        labels = labels[~texts.duplicated()]
        spellings = pa.array(distinct)
    else:
        spellings = pa.array(labels.to_numpy() if labels.dtype.kind in "iu" else labels.astype("str"))
    if isinstance(spellings, pa.ChunkedArray):
        spellings = spellings.combine_chunks()
    return ids.Coded(codes.astype(np.int32), ids.as_integers(spellings)), labels


def _as_given(names: pa.Array, coded: ids.Coded, labels: pd.Index) -> pd.Index:
    """The graph's ids as the caller's labels, so that results line up with the caller's other tables."""
    spellings = coded.ids if coded.ids.type == pa.int64() else pc.utf8_trim_whitespace(coded.ids)
    return labels.take(ids.lookup(names, spellings, exact=True))
