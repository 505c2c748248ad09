"""Arrays in temporary files, for edge lists larger than memory. The files vanish with the process."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

STEP = 1 << 22  # entries that a pass over a whole matrix handles at once


def row_spans(indptr: np.ndarray, entries: int = 0) -> Iterator[slice]:
    """Runs of rows with about this many entries each."""
    marks = np.searchsorted(indptr, np.arange(0, indptr[-1], entries or STEP, dtype=indptr.dtype))
    return (slice(*ends) for ends in pairwise(np.unique([0, *marks, len(indptr) - 1]).tolist()))


def spill(values: np.ndarray, folder: str | None) -> np.ndarray:
    """The values from a file in `folder`, or as they are if there is none."""
    if folder is None or not values.size:
        return values
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(np.ascontiguousarray(values).data)
        file.flush()
        return np.memmap(file, values.dtype, "r+")


def stack_rows(parts: Iterable[csr_array], columns: int, most_entries: int, folder: str | None) -> csr_array:
    """The parts one below another, in files if there is a `folder`."""
    index = np.int32 if most_entries < 1 << 31 else np.int64
    degrees = [np.zeros(1, dtype=int)]
    done = 0
    arrays = [np.zeros(0, dtype=np.int8), np.zeros(0, dtype=index)]
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in arrays] if folder else []
        for part in parts:
            if not done and not files:
                arrays = [np.empty(most_entries, dtype=part.dtype), np.empty(most_entries, dtype=index)]
            for k, values in enumerate((part.data, part.indices.astype(index, copy=False))):
                if files:
                    files[k].write(values.data)  # unlike a write through the mapping, this reports a full disk
                    arrays[k] = values[:0]
                else:
                    arrays[k][done : done + part.nnz] = values
            degrees.append(np.diff(part.indptr))
            done += part.nnz
        for k, file in enumerate(files if done else []):
            file.flush()
            arrays[k] = np.memmap(file, arrays[k].dtype, "r+")
    indptr = np.cumsum(np.concatenate(degrees), dtype=index)
    return csr_array((arrays[0][:done], arrays[1][:done], indptr), (len(indptr) - 1, columns))
