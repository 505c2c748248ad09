import os
import shutil
import sys
from pathlib import Path

import pytest

import polargpu
from polargpu.analysis import self_check
from polargpu.runtime import device as backend
from polargpu.runtime import trust
from polargpu.synthetic import generate

SHARED = Path(__file__).parents[2] / "shared" / "data"


def need(condition, what):
    """Skips on a user's machine. CI and the GPU check must have everything, so there it fails."""
    if not condition:
        (pytest.fail if "POLARGPU_NO_SKIPS" in os.environ else pytest.skip)(f"needs {what}")


def forget_probes():
    for probe in (backend.cupy_problem, backend.rapids_problem, backend._trusted):
        probe.cache_clear()


@pytest.fixture
def stand_in(monkeypatch, tmp_path_factory):
    """Makes device="cuda" run on the strict CuPy stand-in and the kernel emulator."""
    need(sys.platform == "linux" and shutil.which("g++"), "Linux with g++")
    need(backend.importlib.util.find_spec("cupy"), "CuPy, from the test extra")
    from tests.cuda import strict_cupy

    for name, module in {**strict_cupy.MODULES, "cudf": None, "cuml": None}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
    monkeypatch.setattr(trust, "run_self_check", self_check.first_difference)  # another process has no stand-in
    strict_cupy.launches.clear()
    strict_cupy.allocators.clear()
    forget_probes()
    yield strict_cupy
    forget_probes()


@pytest.fixture
def rapids_stand_in(stand_in, monkeypatch):
    from tests.cuda import strict_rapids

    for name, module in strict_rapids.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)


def _device(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif request.param == "gpu" and backend.cupy_problem():
        (pytest.fail if "POLARGPU_REQUIRE_GPU" in os.environ else pytest.skip)(backend.cupy_problem())
    return "cpu" if request.param == "cpu" else "cuda"


_CUDA = ["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.fixture(params=["cpu", *_CUDA])
def device(request):
    return _device(request)


@pytest.fixture(params=_CUDA)
def cuda(request):
    return _device(request)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's truth and its results."""
    planted = generate(tmp_path_factory.mktemp("demo"))
    return planted, polargpu.run(planted.study, out=planted.study.parent / "results", device="cpu")


@pytest.fixture(scope="session")
def _small_study(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("small"), users=2500, members=40, seed=1, suffix="csv").study


@pytest.fixture
def study(_small_study, tmp_path):
    """A small study in CSV files that a test may edit."""
    return shutil.copytree(_small_study.parent, tmp_path / "study") / "study.toml"


@pytest.fixture(scope="session")
def clean(_small_study, tmp_path_factory):
    """The results of the small study as generated."""
    return polargpu.run(_small_study, out=tmp_path_factory.mktemp("clean"), device="cpu", report=False)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of a small BERT classifier with seeded random weights."""
    import torch
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "love", "hate", "the", "中", *letters]
    pieces += [f"##{letter}" for letter in letters]
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=96,
        num_labels=5,
        initializer_range=0.12,
    )
    folder = tmp_path_factory.mktemp("tiny_bert")
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder)
    return folder
