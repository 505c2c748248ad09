"""The default memory budget, on made-up machines of 64 GB."""

import os
from types import SimpleNamespace

import psutil
import pytest

from polargpu.runtime import memory

JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """As on Windows, it has no control groups and no sysconf."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64e9))
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_the_budget_is_half_of_the_machine():
    assert memory.default_memory() == 32e9


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        (f"0::/{JOB}/step_0", {f"{JOB}/step_0/memory.max": "max", f"{JOB}/memory.max": 8_000_000_000}, 8e9),
        (f"0::/{JOB}", {f"{JOB}/memory.high": 6_000_000_000, f"{JOB}/memory.max": 8_000_000_000}, 6e9),
        ("0::/", {"memory.max": 2_000_000_000}, 2e9),
        ("0::/mine", {"mine/memory.max": "max", "other/memory.max": 1000}, 64e9),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/other/memory.limit_in_bytes": 1000,
                "memory/slurm/job_7/memory.limit_in_bytes": 8_000_000_000,
            },
            8e9,
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 2_000_000_000}, 2e9),
    ],
    ids=["v2 job", "v2 throttled", "v2 container", "v2 unlimited", "v1 job", "v1 container"],
)
def test_control_groups_limit_it(tmp_path, membership, files, limit):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.default_memory() == limit / 2


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ({"MEM_PER_NODE": "4096"}, 4 << 30),
        ({"MEM_PER_CPU": "1024", "CPUS_ON_NODE": "6"}, 6 << 30),
        ({"MEM_PER_GPU": "8192", "GPUS_ON_NODE": "2"}, 16 << 30),
        ({"MEM_PER_NODE": "0"}, 64e9),
        ({"MEM_PER_NODE": "", "MEM_PER_CPU": "1024"}, 64e9),
    ],
)
def test_a_slurm_job_limits_it(monkeypatch, variables, limit):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.default_memory() == limit / 2
