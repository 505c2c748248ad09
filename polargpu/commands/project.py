"""`polargpu project`: new users or accounts in a finished run's space."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from polargpu.analysis.space import along
from polargpu.core.graph import Graph
from polargpu.core.ids import lookup
from polargpu.errors import InputError
from polargpu.io.follows import read_follows
from polargpu.io.graphs import as_graph
from polargpu.io.layout import SCALE
from polargpu.io.tables import Source
from polargpu.results.cache import drafted
from polargpu.results.store import Results
from polargpu.results.tables import write_table
from polargpu.runtime.cluster import connect
from polargpu.sections.issues.directions import kept_directions
from polargpu.sections.space.stored import network_results, stored_space
from polargpu.sections.survey.scales import stored_scales
from polargpu.study.inputs import source_of
from polargpu.study.reading import validated
from polargpu.study.settings import FollowsTable


def project(
    results: Results | str | Path,
    follows: Any,
    *,
    accounts: bool = False,
    out: str | Path | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    **columns: str,
) -> pd.DataFrame:
    """Positions and issue scores of new users in a finished run's space, which does not move.

    `known` counts their edges to members of the space, and `coverage` is those edges' share of all theirs.

    Args:
        results: A run with [follows], or its folder.
        follows: The path of an edge list, or anything that `embed` takes.
        accounts: True places the targets instead, from those of their followers who are in the space.
        out: A CSV or Parquet file to write.
        device: "auto", "cpu" or "cuda".
        scheduler: The address of a Dask cluster.
        **columns: The file's source, target, weight or encoding, if not the study's.

    >>> edges = pd.DataFrame({"source": "newcomer", "target": ["member_000000", "a stranger"]})
    >>> project("results", edges)["coverage"].to_dict()
    {'newcomer': 0.5}
    """
    results = network_results(results)
    space = stored_space(results)
    exact = results.record["settings"]["exact_ids"]
    if out is not None:
        _require_writable(Path(out))
    with connect(scheduler, device) as backend:
        if isinstance(follows, str | Path):
            graph = read_follows(_source(results, str(follows), columns), exact, backend).graph
        else:
            graph = as_graph(follows)
        ids, known = (graph.users, space.users.index) if accounts else (graph.members, space.members.index)
        rows = lookup(pa.array(ids.astype("str")), pa.array(known), exact)
        spelt = known[rows].where(rows >= 0, ids.astype("str"))
        graph = graph.renamed(**{"users" if accounts else "members": spelt})
        positions = space.place(graph, device=backend) if accounts else space.project(graph, device=backend)

    table = along(positions, kept_directions(results)[positions.columns])
    if scales := stored_scales(results):
        table = table.join(scales.apply(positions, users=not accounts).add_prefix(SCALE))
    table = table.assign(**_coverage(graph, rows >= 0, accounts))
    if out is not None:
        with drafted(Path(out), Path(out).with_name(f".partial-{Path(out).name}")) as draft:
            write_table(table.reset_index(), draft)
    return table


def _coverage(graph: Graph, known: Any, accounts: bool) -> dict[str, Any]:
    edges = (graph.matrix.T if accounts else graph.matrix).astype(bool)
    counts = edges @ known.astype(int)
    return {"known": counts, "coverage": counts / edges.sum(axis=1).clip(1)}


def _require_writable(out: Path) -> None:
    if out.suffix not in (".csv", ".parquet") or not out.parent.is_dir():
        raise InputError(f"{out} cannot be written: --out is a .csv or .parquet file in a folder that exists.")
    if out.exists():
        try:
            _ = Source("results", (out,), {name: name for name in ("id", "dim1", "known", "coverage")}).layouts
        except InputError:
            raise InputError(f"{out} exists, and is not an earlier projection. Choose another --out.") from None


def _source(results: Results, path: str, columns: dict[str, str]) -> Source:
    """The file has the run's own column names, or the default ones, unless `columns` says otherwise."""
    own = {key: results.record["settings"]["follows"][key] for key in ("source", "target", "weight")}
    errors = []
    for names in (own, {"weight": own["weight"]}):
        source = source_of(
            validated(FollowsTable, {"path": path} | names | columns, "polargpu project"),
            Path(),
            "polargpu project",
        )
        try:
            _ = source.layouts
            return source
        except InputError as error:
            errors.append(str(error).replace("Set ", "Set --").replace(" in [follows]", ""))
    raise InputError(errors[0])
