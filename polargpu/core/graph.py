"""The users x members matrix with its ids."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from polargpu.core.limits import require_at_most
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import Backend
from polargpu.runtime.scratch import row_spans, stack_rows
from polargpu.runtime.threads import thread_stream


@dataclass(frozen=True)
class Graph:
    """`matrix` is CSR, with positive entries and no duplicates."""

    matrix: sparse.csr_array
    users: pd.Index
    members: pd.Index
    scratch: str | None = None  # the folder of its files, if it is too large for memory
    blocks: RowBlocks | None = None  # where several stages share one copy on a device or a cluster
    given_as: Literal["edges", "matrix"] | None = None  # by a caller, where nobody has been filtered out yet

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    def renamed(self, **ids: Any) -> "Graph":
        return replace(self, **ids)

    def held_on(self, backend: Backend) -> "Graph":
        """The same graph, which goes to the device or the cluster once and stays while this object lives."""
        return replace(self, blocks=RowBlocks(self.matrix, backend))

    def row_blocks(self, backend: Backend) -> RowBlocks:
        if self.blocks is not None and self.blocks.backend.name == backend.name:
            return self.blocks
        return RowBlocks(self.matrix, backend)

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


def require_size(shape: tuple[int, ...], where: str) -> None:
    require_at_most("users", shape[0], where)
    require_at_most("members", shape[1], where, "Check that followers and members are not swapped")
