"""The collector's memory at two sizes, with made-up replies in place of a service."""

import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import polargpu
from benchmarks.measure import record_parts, time_process
from polargpu.collect.service import Service

_MEMBERS = 100


def collect(edges: int, folder: Path) -> None:
    """Each user follows about four members."""
    pages = edges // _MEMBERS // 100

    def reply(_: Service, method: str, key: str, **asked: Any) -> dict[str, Any]:
        if key == "did":
            return {"did": f"did:plc:{asked['actor']}", "handle": asked["actor"], "followersCount": 100 * pages}
        if key == "profiles":
            return {key: [{"did": did, "description": "A bio. " * 15} for did in asked["actors"]]}
        page = int(asked["cursor"] or 0) + 1
        users = np.random.default_rng([page, int(asked["actor"][8:])]).integers(edges // 4, size=100)
        return {key: [{"did": f"did:plc:{user:024}"} for user in users], "cursor": str(page) if page < pages else None}

    (folder / "accounts.csv").write_text("\n".join(["handle", *map(str, range(_MEMBERS))]))
    with mock.patch.object(Service, "get", reply):
        polargpu.collect_bluesky(folder / "accounts.csv", out=folder / "out", service="http://127.0.0.1")


def memory(_: Path) -> dict[str, Any]:
    row = {}
    for edges in (2_000_000, 20_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            seconds, gigabytes = time_process("-m", "benchmarks.collecting", "child", edges, scratch)
            row[f"{edges} edges"] = {"seconds": seconds, "gigabytes": gigabytes}
    return row


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        collect(int(sys.argv[2]), Path(sys.argv[3]))
    else:
        record_parts(__doc__, {"memory": memory}, Path())
