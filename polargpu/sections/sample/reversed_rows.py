"""Rows that run from a member to a user, as when an undirected graph is saved."""

import numpy as np
import pandas as pd
import pyarrow as pa

from polargpu.core.graph import Graph
from polargpu.core.ids import lookup
from polargpu.errors import InputError
from polargpu.io.graphs import as_graph
from polargpu.io.tables import Source

_LEAST_SHARE = 0.02  # of the edges
_MUTUAL = 0.01  # of the reversed edges


def turned_round(graph: Graph, listed: pd.Index, source: Source, exact_ids: bool, notes: list[str]) -> Graph:
    """Members do follow users, but then many follow each other. Where none do, the rows have no direction."""
    members = pa.array(listed)
    unlisted = lookup(pa.array(graph.members), members, exact_ids) < 0
    if not unlisted.any():
        return graph
    from_member = np.flatnonzero(lookup(pa.array(graph.users), members, exact_ids) >= 0)
    if unlisted.all() and len(from_member) and not source.layouts[0].undirected:
        names = source.layouts[0].names
        raise InputError(
            f"{source.where}: the members are among the sources and not the targets, so the two are swapped. Set "
            f"source = {names.get('target')!r} and target = {names['source']!r} in [follows]."
        )
    part = graph.matrix[from_member][:, unlisted].tocoo()
    if part.nnz < _LEAST_SHARE * graph.matrix.nnz:
        return graph
    found = f"{part.nnz:,} of the {graph.matrix.nnz:,} edges run from a listed member to an unlisted account"
    rows = lookup(pa.array(graph.members[unlisted]), pa.array(graph.users), exact_ids)[part.col]
    columns = lookup(pa.array(graph.users[from_member]), pa.array(graph.members), exact_ids)[part.row]
    known = (rows >= 0) & (columns >= 0)
    mutual = np.count_nonzero(graph.matrix[rows[known], columns[known]]) if known.any() else 0
    # Edges among the unlisted show a graph of more than users and members.
    to_unlisted = graph.matrix[:, unlisted].nnz
    if mutual > _MUTUAL * part.nnz or part.nnz < 0.95 * to_unlisted:
        notes.append(f"{found}, and were taken as they are. If they are only written the wrong way round, mend them.")
        return graph
    notes.append(
        f"{found}, and hardly any also runs the other way. They were turned round, as from an undirected graph."
    )
    edges = graph.matrix.tocoo()
    reverse = np.isin(edges.row, from_member) & unlisted[edges.col]
    sources, targets = graph.users[edges.row], graph.members[edges.col]
    frame = pd.DataFrame({"source": sources.where(~reverse, targets), "target": targets.where(~reverse, sources)})
    whole = as_graph(frame.assign(weight=edges.data) if edges.dtype.kind == "f" else frame, exact_ids=exact_ids)
    return Graph(whole.matrix, whole.users, whole.members)
