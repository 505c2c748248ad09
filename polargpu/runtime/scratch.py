"""Arrays in temporary files, for edge lists larger than memory. The files vanish with the process."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

STEP = 1 << 22  # entries that a pass over a whole matrix handles at once


def row_spans(indptr: np.ndarray, entries: int = 0) -> Iterator[slice]:
    """Runs of rows with about this many entries each."""
    marks = np.searchsorted(indptr, np.arange(0, indptr[-1], entries or STEP, dtype=indptr.dtype))
    return (slice(*ends) for ends in pairwise(np.unique([0, *marks, len(indptr) - 1]).tolist()))


class ScratchFile:
    """Any number of arrays in one file. They share one mapping too, since each mapping holds a file descriptor."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._mapping: mmap.mmap | None = None
        self._lock = threading.Lock()

    def append(self, values: np.ndarray) -> "Spilled":
        unwritten = np.ascontiguousarray(values).data.cast("B")
        with self._lock:
            start = self._size + -self._size % values.itemsize  # aligned
            self._file.seek(start)
            while unwritten:  # unlike a write through the mapping, this reports a full disk
                unwritten = unwritten[self._file.write(unwritten) :]
            self._size = start + values.nbytes
        return Spilled(self, start, values.dtype, len(values))

    def mapping(self) -> mmap.mmap:
        """Of the whole file. An earlier, shorter one closes with the last array that uses it."""
        with self._lock:
            if self._mapping is None or len(self._mapping) < self._size:
                self._mapping = mmap.mmap(self._file.fileno(), self._size)
            return self._mapping


@dataclass(frozen=True)
class Spilled:
    """An array's place in a file. `np.asarray` gives a writable view of it."""

    file: ScratchFile
    start: int
    dtype: np.dtype
    size: int

    def __len__(self) -> int:
        return self.size

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(np.frombuffer(self.file.mapping(), self.dtype, self.size, self.start), dtype, copy=copy)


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
