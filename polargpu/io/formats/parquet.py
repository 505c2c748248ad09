"""Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from polargpu.core.limits import require_at_most
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column, plain, refuse_float_ids

_ROWS = 1 << 16


def inspect(wanted: Wanted, path: Path) -> Layout:
    with ParquetFile(path) as file:
        schema = file.schema_arrow
        require_at_most("edges" if wanted.name == "follows" else "rows", file.metadata.num_rows, path)
    found = find_columns(wanted, path, schema.names)
    if not is_complete(wanted, found):
        raise missing_column(wanted, path, [schema.names])
    for role, index in found.items():
        refuse_float_ids(path, role, schema.names[index], schema.types[index])
    return Layout(path, "parquet", schema.names, found)


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    with ParquetFile(layout.path, pre_buffer=False) as file:
        for batch in file.iter_batches(_ROWS, columns=list(set(layout.names.values()))):
            yield pa.table({role: plain(batch[name]) for role, name in layout.names.items()})
