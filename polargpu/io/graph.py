"""The users x members matrix with its ids, from whatever form a caller holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polargpu.backend import Backend, thread_stream
from polargpu.errors import InputError
from polargpu.io.frames import as_pandas
from polargpu.limits import require_at_most
from polargpu.numerics.blocks import RowBlocks
from polargpu.numerics.ragged import without_repeats
from polargpu.numerics.scratch import row_spans, stack_rows


@dataclass(frozen=True)
class Graph:
    """`matrix` is CSR, with positive entries and no duplicates."""

    matrix: sparse.csr_array
    users: pd.Index
    members: pd.Index
    scratch: str | None = None  # the folder of its files, if it is too large for memory
    blocks: RowBlocks | None = None  # where several stages share one copy on a device or a cluster

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    def renamed(self, **ids: Any) -> "Graph":
        return replace(self, **ids)

    def row_blocks(self, backend: Backend) -> RowBlocks:
        return RowBlocks(self.matrix, backend) if self.blocks is None else self.blocks

    def keep(self, *, users: np.ndarray | None = None, members: np.ndarray | None = None) -> "Graph":
        """The part selected by boolean masks."""
        users, members = (None if mask is None or mask.all() else mask for mask in (users, members))
        if users is None and members is None:
            return self

        def part(rows: slice) -> sparse.csr_array:
            kept = self.matrix[rows] if users is None else self.matrix[rows.start + np.flatnonzero(users[rows])]
            return kept if members is None else kept[:, members]

        ids = [index if mask is None else index[mask] for index, mask in ((self.users, users), (self.members, members))]
        parts = thread_stream(part, row_spans(self.matrix.indptr))
        return Graph(stack_rows(parts, len(ids[1]), self.matrix.nnz, self.scratch), ids[0], ids[1], self.scratch)

    def without_isolates(self) -> "Graph":
        followed = np.zeros(len(self.members), dtype=bool)
        for first in range(0, self.matrix.nnz, 1 << 20):
            followed[self.matrix.indices[first : first + (1 << 20)]] = True
            if followed.all():
                break
        return self.keep(users=self.degrees > 0, members=followed)


def edge_matrix(
    users: np.ndarray, members: np.ndarray, weights: np.ndarray | None, shape: tuple[int, int]
) -> sparse.csr_array:
    """Repeated edges count once, or add up where there are weights."""
    if weights is not None:
        matrix = sparse.coo_array((weights, (users, members)), shape=shape).tocsr()
        matrix.eliminate_zeros()
        return matrix
    # Sorting one packed key per edge is several times faster than SciPy's scatter and row sorts.
    bits = shape[1].bit_length()
    packed: Any = np.uint32 if (shape[0] + 1) << bits <= 1 << 32 else np.uint64
    edges = users.astype(packed)
    edges <<= bits
    np.bitwise_or(edges, members, out=edges, dtype=packed, casting="unsafe")
    edges.sort()
    edges = without_repeats(edges)
    index = np.int32 if len(edges) < 1 << 31 else np.int64
    indptr = np.searchsorted(edges, np.arange(shape[0] + 1, dtype=packed) << bits).astype(index)
    edges &= (1 << bits) - 1
    return sparse.csr_array((np.ones(len(edges), dtype=np.int8), edges.astype(index), indptr), shape=shape)


def as_graph(follows: Any) -> Graph:
    """From an edge DataFrame, or a sparse matrix or 2-D array with users as rows."""
    if isinstance(follows, Graph):
        return follows
    follows = as_pandas(follows)
    if isinstance(follows, pd.DataFrame):
        return _from_edges(follows)
    values = follows if sparse.issparse(follows) else np.asarray(follows)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError("follows must be an edge DataFrame, a sparse matrix or a 2-D array of numbers.")
    require_size(values.shape, "follows")
    matrix = sparse.csr_array(values)
    smallest = _smallest_weight(matrix.data)
    if smallest == 0 or not matrix.has_canonical_format:
        matrix = matrix.astype(np.float64)  # a copy: the caller's matrix stays as it is
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Graph(matrix, pd.RangeIndex(matrix.shape[0]), pd.RangeIndex(matrix.shape[1]))


def require_size(shape: tuple[int, ...], where: str) -> None:
    require_at_most("users", shape[0], where)
    require_at_most("members", shape[1], where, "Check that followers and members are not swapped")


def _smallest_weight(weights: np.ndarray) -> float:
    smallest = weights.min(initial=1)
    if not (smallest >= 0 and np.isfinite(weights.max(initial=0))):
        raise InputError("follows holds a negative, missing or infinite weight. Weights must be 0 or more.")
    return float(smallest)


def _from_edges(edges: pd.DataFrame) -> Graph:
    named = [pair for pair in (["source", "target"], ["follower", "target"]) if set(pair) <= set(edges)]
    if not named and edges.shape[1] != 2:
        raise InputError(
            f"An edge DataFrame needs the columns source and target, and may have weight; this has "
            f"{list(edges.columns)[:10]}. Rename them, or pass a table of counts as an array."
        )
    if not named and (edges.columns[0] == "target" or edges.columns[1] == "source"):
        named = [list(edges.columns[::-1])]
    coded = []
    for name in named[0] if named else edges.columns:
        codes, ids = pd.factorize(edges[name], sort=True)
        if isinstance(ids, pd.CategoricalIndex):  # sorted by category, which may be any order
            recode, ids = pd.factorize(ids.astype(ids.categories.dtype), sort=True)
            codes = np.append(recode, -1)[codes]
        if ids.inferred_type in ("floating", "mixed-integer-float"):
            raise InputError(
                f"The ids in column {name!r} are floating-point numbers, which lose the digits of long ids. "
                "Read them as text."
            )
        if (codes < 0).any():
            raise InputError(f"Column {name!r} has no id in row {(codes < 0).argmax()}. Drop such rows.")
        coded.append((codes, ids))
    (users, user_ids), (members, member_ids) = coded
    require_size((len(user_ids), len(member_ids)), "follows")
    weights = None
    if "weight" in edges and named:
        weights = pd.to_numeric(edges["weight"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        _smallest_weight(weights)
    return Graph(edge_matrix(users, members, weights, (len(user_ids), len(member_ids))), user_ids, member_ids)
