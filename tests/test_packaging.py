"""The extras in pyproject.toml."""

import tomllib

from packaging.requirements import Requirement

from tests.helpers import ROOT


def test_cuda12_brings_its_libraries_without_the_toolkit_that_torch_pins():
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]["cuda12"]
    extras_of = {requirement.name: requirement.extras for requirement in map(Requirement, extra)}
    assert "ctk" not in extras_of["cupy-cuda12x"]
    assert "cuda-toolkit" not in extras_of
    for library in ("cublas", "cuda-nvrtc", "cuda-runtime", "cufft", "curand", "cusolver", "cusparse"):
        assert f"nvidia-{library}-cu12" in extras_of
