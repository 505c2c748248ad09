"""The kernels compile for real GPUs, and their own text agrees with their NumPy twins."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from polargpu.numerics import binning, density, gram, sweep
from polargpu.numerics.binning import bin_labels, bin_users
from polargpu.numerics.density import kernel_sums, merge_close
from polargpu.runtime import device as backend
from polargpu.runtime.blocks import Block
from tests.conftest import need
from tests.helpers import ROOT

CPU = backend.choose("cpu")
SOURCES = sorted(backend.KERNEL_DIR.glob("*.cu"))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_nvrtc_compiles(source, architecture):
    need(backend.importlib.util.find_spec("cupy"), "CuPy, from the test extra")
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source.read_text(), source.name, [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}"])
    finally:
        assert not nvrtc.getProgramLog(program).strip()
    binary = nvrtc.getCUBIN(program)
    names = [name for name, (path, _) in backend.kernel_table().items() if path == source]
    assert names
    assert all(f".text.{name}".encode() in binary for name in names)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_nvcc_compiles_each_file_alone(source, tmp_path):
    subprocess.run(["nvcc", "-arch=sm_90", "-ptx", source, "-o", tmp_path / "out.ptx"], check=True)
    assert ".entry" in (tmp_path / "out.ptx").read_text()


@pytest.mark.parametrize("n", [1, 31, 257, 1500])
def test_twin_density(cuda, n):
    rng, gpu = np.random.default_rng(n), backend.choose(cuda)
    x = np.sort([rng.normal(size=n), rng.integers(3, size=n), rng.standard_cauchy(n), np.zeros(n)])
    weights, bandwidths = rng.integers(3, size=x.shape) * 1.0, np.array([0.2, 0.7, 3.0, 1.0])
    sums = gpu.to_host(kernel_sums(*map(gpu.xp.asarray, (x, weights, bandwidths)), gpu))
    np.testing.assert_allclose(sums, kernel_sums(x, weights, bandwidths, CPU), rtol=1e-7, atol=1e-9)
    exact = np.exp(-(((x[:, :, None] - x[:, None]) / bandwidths[:, None, None]) ** 2) / 2) @ weights[:, :, None]
    np.testing.assert_allclose(sums, exact[:, :, 0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("n", [999, 70_001], ids=["a narrow window", "the real window"])
def test_twin_merge(cuda, monkeypatch, n):
    rng, gpu = np.random.default_rng(0), backend.choose(cuda)
    edge = density._WINDOW_CELLS // 2
    if n == 999:
        monkeypatch.setattr(density, "_WINDOW_CELLS", 64)
        monkeypatch.setattr(density, "CHUNK", 50)
        edge = 32
    x = np.array([rng.normal(size=n), rng.choice([-edge, 0.5 - edge, 0, edge], n), np.zeros(n)])
    sizes = np.array([0.05, 1, 1])
    centres, factors = np.array([0, 4.0, -8]), np.array([1, 0.5, 4])
    arguments = x / factors[:, None] + centres[:, None], centres, factors, sizes
    points, weights = merge_close(*arguments, CPU)
    for actual, expected in zip(merge_close(*map(gpu.xp.asarray, arguments), gpu), (points, weights), strict=True):
        np.testing.assert_allclose(gpu.to_host(actual), expected, rtol=1e-14)
    for row, size, merged, counts in zip(x, sizes, points, weights.astype(int), strict=True):
        assert np.abs(np.repeat(merged, counts) - np.sort(row)).max() < size
        assert merged @ counts == pytest.approx(row.sum(), abs=1e-9 * n)
    assert np.count_nonzero(weights[0]) < 200


@pytest.mark.parametrize("axes", [2, 3])
def test_twin_binning(cuda, axes, monkeypatch):
    monkeypatch.setattr(binning, "_CHUNK", 64)
    monkeypatch.setattr(binning, "_BLOCK", 256)
    rng, gpu = np.random.default_rng(axes), backend.choose(cuda)
    points = np.asfortranarray(rng.normal(0, 2, (1000, axes)))
    points[:4] = np.array([-3, 3, 0, 1e30])[:, None]
    cells, totals, distances = bin_users(points, 3.0, 10, CPU)
    np.testing.assert_array_equal(totals, np.histogramdd(points, 10, [(-3, 3)] * axes)[0].ravel())
    np.testing.assert_allclose(distances, np.linalg.norm(points[:, 1:], axis=1))
    on_gpu = bin_users(gpu.xp.asarray(points), 3.0, 10, gpu)
    for actual, expected in zip(on_gpu, (cells, totals, distances), strict=True):
        np.testing.assert_allclose(gpu.to_host(actual), expected, rtol=1e-15)

    labels = [np.sort(rng.choice(1000, size, replace=False)) for size in (0, 300, 0, 0, 1, 700, 0)]
    kept = np.flatnonzero(totals > 1)
    counts, sums = bin_labels(labels, cells, kept, 10**axes, distances, CPU)
    np.testing.assert_array_equal(counts, [[(cells[rows] == cell).sum() for cell in kept] for rows in labels])
    np.testing.assert_allclose(sums, [distances[rows].sum() for rows in labels])
    for actual, expected in zip(
        bin_labels(labels, on_gpu[0], kept, 10**axes, on_gpu[2], gpu), (counts, sums), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
def test_twin_gram(device, weighted, monkeypatch):
    monkeypatch.setattr(gram, "_CPU_TILE", 1)
    monkeypatch.setattr(gram, "_GPU_TILE", 1)
    rng, chosen = np.random.default_rng(0), backend.choose(device)
    table = (rng.random((1300, 40)) < rng.random((1300, 1)) ** 2) * (rng.random((1300, 40)) if weighted else 1.0)
    matrix, weights = sparse.csr_array(table), rng.random(1300)
    block = Block(matrix.indptr, matrix.indices, matrix.data if weighted else None, 40, device)
    half = chosen.to_host(gram.half_gram(block, chosen.xp.asarray(weights)))
    off_diagonal = ~np.eye(40, dtype=bool)
    np.testing.assert_allclose((half + half.T)[off_diagonal], ((table.T * weights) @ table)[off_diagonal])
    for width in (1, 3, 4, 6):
        x, y = rng.random((40, width)), rng.random((1300, width))
        np.testing.assert_allclose(chosen.to_host(block.times(chosen.xp.asarray(x))), table @ x)
        np.testing.assert_allclose(chosen.to_host(block.transpose_times(chosen.xp.asarray(y))), table.T @ y)


@pytest.mark.parametrize(("size", "others", "spread"), [(4, 1, 1), (4, 700, 0.5), (4, 700, 2), (3, 67, 1)])
def test_twin_sweep(device, size, others, spread):
    rng, chosen = np.random.default_rng(others), backend.choose(device)
    rows, other = rng.normal(0, spread, (9, size)), rng.normal(0, spread, (others, size))
    design = np.column_stack([np.ones(others), other[:, 1:]])

    def dense(rows):
        log_odds = rows @ design.T + other[:, 0]
        p = expit(log_odds)
        return (
            np.logaddexp(0, log_odds).sum(axis=1),
            p @ design,
            np.einsum("ij,ja,jb->iab", p * (1 - p), design, design),
        )

    for found, expected in zip(sweep.sums(*map(chosen.xp.asarray, (rows, other)), chosen), dense(rows), strict=True):
        np.testing.assert_allclose(chosen.to_host(found), expected, rtol=1e-7, atol=1e-8)
    followed = (rng.random((9, others)) < 0.2) @ design
    arguments = map(chosen.xp.asarray, (rows / 4, other, followed, np.full(9, 0.7)))
    best = chosen.to_host(sweep.fit_rows(*arguments, 0.04, 1e-10, chosen)[0])
    level = best[:, :1] + (best[:, 1:] ** 2).sum(axis=1, keepdims=True) / 2
    prior = 0.04 * level * np.column_stack([np.ones(9), best[:, 1:]]) + 0.7 * best * (np.arange(size) > 0)
    np.testing.assert_allclose(dense(best)[1] - followed + prior, 0, atol=1e-6)


def test_launch_refuses_wrong_arguments(cuda):
    gpu = backend.choose(cuda)
    for wrong in (np.zeros(1, np.uint64), gpu.xp.zeros(1), gpu.xp.zeros(4, dtype=np.uint64)[::2]):
        with pytest.raises(TypeError, match="contiguous uint64 device array"):
            gpu.launch("probe", 1, wrong)
    with pytest.raises(ValueError, match="shorter"):
        gpu.launch("probe", 1)


def sanitized(*arguments):
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    need(all(map(os.path.exists, libraries)), "g++'s AddressSanitizer")
    settings = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0", "POLARGPU_SANITIZE": "1"}
    return subprocess.run([sys.executable, *arguments], env=os.environ | settings, cwd=ROOT, capture_output=True)


def test_sanitizers_find_nothing_in_the_kernels(stand_in):
    run = sanitized("-m", "pytest", "-qs", "-p", "no:cacheprovider", __file__, "-k", "twin and stand-in")
    assert run.returncode == 0, (run.stdout + run.stderr).decode()[-3000:]


def test_sanitizers_catch_a_planted_over_read(stand_in):
    script = """
import numpy as np
from tests.cuda.emulator import launch
code = 'extern "C" __global__ void copy(double* x) { x[0] = x[threadIdx.x]; }'
launch(code, "copy", 1, 256, [np.zeros(255)])
"""
    assert b"heap-buffer-overflow" in sanitized("-c", script).stderr


def test_emulator_catches_a_missing_barrier(stand_in):
    code, heights = (backend.KERNEL_DIR / "density.cu").read_text(), np.zeros((2, 256))
    for text, out in zip((code, code.replace("__syncthreads();", "")), heights, strict=True):
        arguments = [np.full(256, 2**32, np.uint64), np.int64(256), np.ones(2), np.int32(1), out]
        stand_in.emulator.launch(text, "smooth", 1, 256, arguments)
    assert (heights[:, 1:-1] == 3).all(axis=1).tolist() == [True, False]


def test_stand_in_refuses_what_cupy_refuses(stand_in):
    xp = backend.choose("cuda").xp
    x = xp.ones(3)
    for mistake in (
        lambda: np.asarray(x),
        lambda: x + np.ones(3),
        lambda: np.ones(3) * x,
        lambda: xp.sqrt(np.ones(3)),
        lambda: xp.sum(x, where=x > 0),
        lambda: x.sum(where=x > 0),
    ):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(AttributeError):
        xp.busday_count  # noqa: B018
