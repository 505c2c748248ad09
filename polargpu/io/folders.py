"""A folder of follows: the parts of one edge list, or a list of followers for each member."""

import difflib
import re
from dataclasses import replace

from polargpu.errors import InputError
from polargpu.io.layout import missing_column
from polargpu.io.tables import Source

# As Spark, Dask, Arrow, DuckDB and `split` scripts name them.
_PART = re.compile(r"(?i)(.*[._ -])?(part|chunk|shard|batch|data|edges|follows)[._ -]?\d+(\W.*)?")
_MOST_REPEATED = 0.1  # of the rows; a list that was collected in pages may repeat a few


def folder_source(source: Source) -> Source:
    """Files without the target column are lists of followers, unless they show signs of an edge list."""
    try:
        _ = source.layouts
    except InputError:
        lists = replace(source, per_member=True)
        if all(_PART.fullmatch(path.name) for path in source.paths) or _target_is_misspelt(lists):
            raise
        return lists
    return source


def _unused_columns(lists: Source) -> list[str]:
    layout = lists.layouts[0]
    return [name.lower() for place, name in enumerate(layout.header) if place not in layout.columns.values()]


def _target_is_misspelt(lists: Source) -> bool:
    target = lists.required["target"]
    unused = _unused_columns(lists)
    named_by_user = target != "target"
    return bool(unused) and (named_by_user or bool(difflib.get_close_matches(target, unused, cutoff=0.75)))


def require_follower_lists(source: Source, rows: int, edges: int) -> None:
    """A member's list holds each follower once. A part of an edge list holds them once for each target."""
    if not source.per_member or source.has("weight") or not _unused_columns(source):
        return
    if rows - edges > _MOST_REPEATED * rows:
        layout = source.layouts[0]
        raise InputError(
            f"{missing_column(source, layout.path, [layout.header])} If each file lists one member's followers "
            f"instead, remove the {rows - edges:,} rows that repeat one."
        )
