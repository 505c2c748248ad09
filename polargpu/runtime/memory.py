"""How much memory this process may use."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def default_memory() -> float:
    """Half of the machine's bytes, or of what a container or a SLURM job allows."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()]
    return min(limit for limit in limits if limit > 0) / 2


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and of each above it, since a job's limit is not on its steps."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            root, names = _GROUPS, ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            root, names = _GROUPS / "memory", ["memory.limit_in_bytes"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield from (_number(_text(root / folder / name)) for name in names)


def _slurm_limits() -> Iterator[int]:
    """A site may enforce these without control groups. They are in MiB."""

    def setting(name: str) -> int:
        return _number(os.environ.get(name, ""))

    yield setting("SLURM_MEM_PER_NODE") * 2**20
    yield setting("SLURM_MEM_PER_CPU") * setting("SLURM_CPUS_ON_NODE") * 2**20
    yield setting("SLURM_MEM_PER_GPU") * setting("SLURM_GPUS_ON_NODE") * 2**20


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _number(text: str) -> int:
    """0 where there is no limit: "max", or nothing."""
    return int(text) if text.strip().isdecimal() else 0
