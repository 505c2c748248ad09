"""Temporary files under the limits that a system sets on a process."""

import errno
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest

from polargpu.io import edges, follows, tables
from polargpu.io.formats import delimited
from polargpu.runtime.device import choose

resource = pytest.importorskip("resource")


@contextmanager
def limited(kind, limit):
    soft, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(kind, (soft, hard))


@pytest.fixture(params=[0, 15_000, 20_000], ids=["texts", "numbers, then texts", "numbers"])
def read(request, tmp_path, monkeypatch):
    """Reads some 200 pieces of edges within a budget."""
    monkeypatch.setattr(delimited, "_PART_BYTES", 1000)
    monkeypatch.setattr(edges, "PART", 50)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, [900, 30, 5], (20_000, 3)), columns=["source", "target", "weight"]).astype(str)
    table.loc[request.param :, "source"] += "u"
    table.to_csv(tmp_path / "f.csv", index=False)
    source = tables.Source("follows", (tmp_path / "f.csv",), {role: role for role in table})
    return lambda memory: follows.read_follows(source, False, choose("cpu"), memory, str(tmp_path)).graph


def test_many_pieces_need_few_descriptors_and_leave_no_file(read, tmp_path):
    expected = read(1e9)
    before = psutil.Process().num_fds()
    with limited(resource.RLIMIT_NOFILE, before + 12):
        graph = read(10_000)
    assert graph.scratch
    assert graph.users.equals(expected.users)
    assert (graph.matrix != expected.matrix).nnz == 0
    # The matrix's two files are open, but have no name that could outlive the process.
    assert psutil.Process().num_fds() <= before + 2
    assert [path.name for path in tmp_path.iterdir()] == ["f.csv"]


def test_a_file_that_cannot_grow_is_an_os_error(read):
    with pytest.raises(OSError, match="too large") as caught, limited(resource.RLIMIT_FSIZE, 50_001):
        read(10_000)
    assert caught.value.errno == errno.EFBIG
