"""How "auto" comes to trust a GPU, and when it uses one. Also the compiled loops on a read-only install."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import polargpu
from polargpu.analysis import self_check
from polargpu.runtime import device as backend
from polargpu.runtime import trust
from tests.helpers import ROOT, append, assert_same_tables, dense_ca


@pytest.fixture
def checks(stand_in, monkeypatch):
    """Counts the self-checks, which pass."""
    calls = []
    monkeypatch.setattr(trust, "run_self_check", lambda: calls.append(1))
    return calls


def test_the_self_check_passes(cuda):
    assert self_check.first_difference() is None


def test_the_self_check_launches_every_kernel(stand_in):
    self_check.first_difference()
    assert set(stand_in.launches) == set(backend.kernel_table())


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("scales[k] * weights[entry]", "scales[k]", "gram"),
        ("gradient[a] += p * d[a]", "gradient[a] += 1.01 * p * d[a]", "likelihood"),
        ("sqrt(squares)", "squares", "eccentricity"),
    ],
)
def test_a_card_with_a_wrong_kernel_is_not_used(stand_in, monkeypatch, right, wrong, named):
    launch = stand_in.emulator.launch
    monkeypatch.setattr(stand_in.emulator, "launch", lambda code, *rest: launch(code.replace(right, wrong), *rest))
    chosen = backend.choose("auto").for_work(1e6)
    assert chosen.name == "cpu"
    assert named in chosen.reason
    assert not os.listdir(os.environ["CUPY_CACHE_DIR"])


def test_a_pass_is_remembered_for_its_driver_only(stand_in, checks, monkeypatch):
    assert trust.self_check_problem() is trust.self_check_problem() is None
    assert len(checks) == 1
    monkeypatch.setattr(stand_in.MODULES["cupy"].cuda.runtime, "driverGetVersion", lambda: 13010)
    trust.self_check_problem()
    assert len(checks) == 2


def test_a_self_check_that_fails_in_its_own_process_gives_its_reason(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "Device cuda is unusable" in trust.run_self_check()


def test_auto_leaves_the_gpu_alone_in_a_small_run(stand_in, checks, study, clean):
    results = polargpu.run(study, out=study.parent / "out", report=False)
    assert_same_tables(results, clean, 0)
    assert stand_in.launches == checks == []


def test_auto_sends_only_the_long_stage_to_the_gpu(stand_in, checks, study, monkeypatch):
    append(study, '[space]\nmodel = "likelihood"\n')
    monkeypatch.setattr("polargpu.analysis.embedding.likelihood_seconds", lambda graph: 1e6)
    record = polargpu.run(study, out=study.parent / "out", report=False).record
    assert [stage["stage"] for stage in record["stages"] if stage["device"] == "cuda"] == ["space"]
    assert set(stand_in.launches) == {"probe", "newton", "sweep"}
    assert (record["device"]["chosen"], record["device"]["gpu"]) == ("cuda", "stand-in")


def test_auto_frees_the_gpu_that_an_earlier_stage_used(stand_in, checks, monkeypatch):
    freed = []
    pool = SimpleNamespace(free_all_blocks=lambda: freed.append(1))
    monkeypatch.setattr(stand_in.MODULES["cupy"], "get_default_memory_pool", lambda: pool)
    auto = backend.choose("auto")
    auto.free_memory()
    assert not freed
    auto.for_work(1e6)
    auto.free_memory()
    assert freed


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX paths")
def test_loops_compile_where_nothing_can_be_written(tmp_path):
    """A file in the place of each cache folder stops even root."""
    copy = shutil.copytree(ROOT / "polargpu", tmp_path / "polargpu", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [copy, *filter(os.path.isdir, list(copy.rglob("*")))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    table = [[4, 2, 3], [4, 3, 7], [25, 10, 12], [18, 24, 33]]
    script = f"import polargpu; print(polargpu.embed({table}, dimensions=1).singular_values[0], polargpu.__file__)"
    environment = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path, text=True).split()
    np.testing.assert_allclose(float(printed[0]), dense_ca(table)[0][0])
    assert printed[1].startswith(str(tmp_path))
    assert not list(tmp_path.rglob("*.nbi"))
