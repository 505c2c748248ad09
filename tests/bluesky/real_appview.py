"""The collector against Bluesky's own AppView, on loopback. Run it through real_appview.sh."""

import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pytest

import polargpu
from tests.bluesky.planted import assert_recovered, planted
from tests.helpers import append, cli

NETWORK = planted(users=400)  # so that members have several pages of followers


@pytest.fixture(scope="module")
def appview(tmp_path_factory):
    plan = tmp_path_factory.mktemp("appview") / "plan.json"
    plan.write_text(json.dumps(asdict(NETWORK)))
    command = ["node", Path(__file__).with_name("appview.mjs"), os.environ["APPVIEW_FOLDER"], plan]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield json.loads(next(line for line in server.stdout if line.startswith('{"address"')))


def test_the_planted_graph_is_recovered(appview, tmp_path):
    accounts = NETWORK.write_accounts(tmp_path / "accounts.csv")
    append(accounts, "nobody.test,Left\nnot a handle,Left\nu025.test,Left\n")
    out = tmp_path / "out"
    done = cli("collect", "bluesky", accounts, "--out", out, "--service", appview["address"], "--posts", "--rate", 100)
    assert done.returncode == 0, done.stderr
    assert list(json.loads((out / "collection.json").read_text())["left_out"]) == [
        "nobody.test",
        "not a handle",
        "u025.test",
    ]
    results = polargpu.run(out / "study.toml", out=tmp_path / "results")
    assert_recovered(NETWORK, out, results, {did: name for name, did in appview["dids"].items()})


@pytest.mark.parametrize("kind", ["list", "pack"])
def test_a_list_and_a_starter_pack(appview, tmp_path, kind):
    polargpu.collect_bluesky(appview[kind], out=tmp_path / "out", service=appview["address"], rate=100)
    handles = pd.read_csv(tmp_path / "out/members.csv")["handle"]
    assert sorted(handles) == [f"{name}.test" for name in NETWORK.parties]
