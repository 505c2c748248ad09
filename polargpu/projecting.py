"""`polargpu project`: new users or accounts in a finished run's space."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from polargpu.analysis.space import along
from polargpu.analysis.survey import SurveyMap
from polargpu.cache import drafted
from polargpu.cluster import connect
from polargpu.errors import InputError
from polargpu.io.follows import read_follows
from polargpu.io.graph import Graph, as_graph
from polargpu.io.ids import lookup
from polargpu.io.profiles import SCALE
from polargpu.io.tables import Source
from polargpu.store import Results, write_table
from polargpu.stored import kept_directions, network_results, stored_space
from polargpu.study import FollowsTable, source_of, validated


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
    """Positions and issue scores of the followers in `follows`, which is a path or anything `embed` takes.

    `known` counts their edges to members of the space, and `coverage` is those edges' share of all theirs.
    With `accounts`, the targets are placed instead, from those of their followers who are in the space.
    `columns` may name a file's source, target, weight or encoding. `out` is a CSV or Parquet file to write.
    """
    results = network_results(results)
    space, exact = stored_space(results), results.record["settings"]["exact_ids"]
    if out is not None:
        _require_writable(Path(out))
    with connect(scheduler, device) as backend:
        from_file = isinstance(follows, str | Path)
        graph = (
            read_follows(_source(results, str(follows), columns), exact, backend).graph
            if from_file
            else as_graph(follows)
        )
        ids, known = (graph.users, space.users.index) if accounts else (graph.members, space.members.index)
        rows = lookup(pa.array(ids.astype("str")), pa.array(known), exact)
        spelt = known[rows].where(rows >= 0, ids.astype("str"))
        graph = graph.renamed(**{"users" if accounts else "members": spelt})
        positions = space.place(graph, device=backend) if accounts else space.project(graph, device=backend)

    table = along(positions, kept_directions(results)[positions.columns])
    if "survey_map" in results.tables:
        table = table.join(SurveyMap(results.survey_map.set_index("scale")).apply(positions).add_prefix(SCALE))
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
    fitted = {key: results.record["settings"]["follows"][key] for key in ("source", "target", "weight")}
    errors = []
    for names in (fitted, {"weight": fitted["weight"]}):
        source = source_of(
            "follows",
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
