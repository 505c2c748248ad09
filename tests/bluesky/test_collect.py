"""Collecting from a mock AppView, with every fault that the real one is known to have."""

import json
import subprocess
import sys
import threading
import time
from collections import Counter

import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from polargpu.collect import bluesky, service
from tests.bluesky.mock import AppView, name_of, serving
from tests.bluesky.planted import assert_recovered, planted
from tests.helpers import ROOT, append, cli, snapshot

NETWORK = planted()


@pytest.fixture
def view(monkeypatch):
    monkeypatch.setattr(service, "FIRST_WAIT_SECONDS", 0.001)
    view = AppView(NETWORK)
    with serving(view) as view.address:
        yield view


@pytest.fixture
def accounts(tmp_path):
    return NETWORK.write_accounts(tmp_path / "accounts.csv")


def collect(view, accounts, out, **options):
    return polargpu.collect_bluesky(accounts, out=out, service=view.address, **{"rate": 5000} | options)


def edges_in(folder):
    return sorted(pd.read_parquet(folder / "follows.parquet").map(name_of).itertuples(index=False, name=None))


def test_from_handles_to_a_result(view, accounts, tmp_path):
    out = tmp_path / "out"
    done = cli("collect", "bluesky", accounts, "--out", out, "--service", view.address, "--posts", "--rate", 1000)
    assert done.returncode == 0, done.stderr
    assert "calls and 0:00:0" in done.stderr
    assert "one-sided" not in done.stdout
    assert {agent.split("/")[0] for *_, agent in view.calls} == {"polargpu"}
    assert out.stat().st_mode & 0o077 == 0
    assert (out / ".gitignore").read_text().endswith("\n*\n")
    results = polargpu.run(out / "study.toml", out=tmp_path / "results", report=False)
    assert_recovered(NETWORK, out, results, {f"did:plc:{name}": name for name in NETWORK.accounts})

    asked = [did for query in view.asked("getProfiles") for did in query["actors"]]
    assert sorted(asked) == sorted(pd.read_parquet(out / "users.parquet")["id"])
    everything = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"plc:u025" not in everything  # who asks not to be shown
    shown = Counter(member for _, member in NETWORK.shown_follows())
    coverage = [shown[member] / len(NETWORK.followers(member)) for member in NETWORK.parties]
    assert pd.read_csv(out / "members.csv")["coverage"].tolist() == pytest.approx(coverage)


def test_two_collections_compare(view, accounts, tmp_path):
    for name, seed in (("before", 0), ("after", 1)):
        view.network = planted(seed=seed)
        collect(view, accounts, tmp_path / name)
        polargpu.run(tmp_path / name / "study.toml", out=tmp_path / name / "results", report=False)
    change = polargpu.compare(tmp_path / "before/results", tmp_path / "after/results", out=tmp_path / "change")
    assert change.moves["id"].nunique() == 12


def test_passing_faults_lose_nothing(view, accounts, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "TIMEOUT_SECONDS", 0.5)
    tries = Counter()

    def fault(number, method, query):
        tries[key := json.dumps([method, query])] += 1
        if number == 30:
            time.sleep(1)
        if tries[key] > 1:
            return None
        replies = [(502, b"<html>"), (200, b'{"foll'), (200, {}), (503, {"error": "Busy"})]
        if method == "getFollowers" and "cursor" in query:
            cursor = query["cursor"][0]
            repeated = view.answer(method, query | {"cursor": ["0"]})[1] | {"cursor": cursor}
            replies = [(200, {"followers": [], "cursor": cursor}), (200, repeated)]
        return replies[number % len(replies)]

    view.fault = fault
    collect(view, accounts, tmp_path / "out")
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())


def test_cursors_that_go_round_for_ever_end(view, accounts, tmp_path):
    def endless(_, method, query):
        return (200, {"cursor": "0"} | view.answer(method, query)[1]) if method == "getFollowers" else None

    view.fault = endless
    collect(view, accounts, tmp_path / "out")
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())


@pytest.mark.parametrize("header", ["RateLimit-Reset", "Retry-After"])
def test_a_rate_limit_pauses_every_thread(view, accounts, tmp_path, header):
    def limited(number, *_):
        wait = {"RateLimit-Reset": time.time() + 1.5, "Retry-After": 1.5}[header]
        return (429, {}, {header: wait}) if number == 20 else None

    view.fault = limited
    collect(view, accounts, tmp_path / "out", rate=200)
    times = [moment for moment, *_ in view.calls]
    assert sum(times[19] < moment < times[19] + 1.4 for moment in times) < 3 * bluesky.THREADS  # those under way
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())


def test_the_rate_is_kept(view, accounts, tmp_path):
    start = time.monotonic()
    collect(view, accounts, tmp_path / "out", rate=50)
    assert time.monotonic() - start >= (len(view.calls) - 1) / 50


def test_accounts_that_cannot_be_had_are_named(view, accounts, tmp_path):
    append(accounts, "renamed.test,Left\n@M03x.test,Left\ndid:plc:m04x,Left\nu025.test,Left\n")
    view.suspended = {"m00x"}
    view.fault = lambda _, method, query: view.suspended.add("m01x") if method == "getFollowers" else None
    record = collect(view, accounts, tmp_path / "out")
    reasons = {"m00x.test": "suspended", "m01x.test": "suspended", "renamed.test": "not found"}
    reasons |= {"did:plc:m04x": "same account", "u025.test": "not to be shown"}
    assert record["left_out"].keys() == reasons.keys()
    assert all(words in record["left_out"][actor] for actor, words in reasons.items())
    assert edges_in(tmp_path / "out") == sorted(edge for edge in NETWORK.shown_follows() if edge[1] > "m01x")


def test_a_killed_collection_goes_on_where_it_was(view, accounts, tmp_path):
    reached = threading.Event()
    killed = threading.Event()

    def hold(number, *_):
        if number >= 25 + bluesky.THREADS - 1:  # so each thread has saved what it was given
            reached.set()
        if number >= 25:
            killed.wait()

    view.fault = hold
    command = ["collect", "bluesky", accounts, "--out", tmp_path / "out", "--service", view.address, "--rate", "1000"]
    with subprocess.Popen([sys.executable, "-m", "polargpu", *command], cwd=ROOT) as process:
        try:
            assert reached.wait(120)
            with pytest.raises(InputError, match="Another collection"):
                collect(view, accounts, tmp_path / "out")
        finally:
            process.kill()
            killed.set()
    finished = [call[1:3] for call in view.calls[:24]]
    view.fault = lambda *_: None
    view.calls.clear()
    collect(view, accounts, tmp_path / "out")
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())
    assert not [call for call in view.calls if call[1:3] in finished]


def test_an_outage_stops_it_and_the_next_try_finishes(view, accounts, tmp_path):
    view.fault = lambda number, *_: (500, {}) if number > 30 else None
    with pytest.raises(OSError, match="did not answer"):
        collect(view, accounts, tmp_path / "out")
    assert not (tmp_path / "out/study.toml").exists()
    view.fault = lambda *_: None
    collect(view, accounts, tmp_path / "out")
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())


def test_running_it_again_keeps_the_users_edits(view, accounts, tmp_path):
    collect(view, accounts, tmp_path / "out")
    append(tmp_path / "out/study.toml", "# mine\n")
    members = pd.read_csv(tmp_path / "out/members.csv").assign(party="Mine", benchmark=1.5)
    members.to_csv(tmp_path / "out/members.csv", index=False)
    accounts.write_text("\n".join(["handle", *members["handle"]]))
    view.calls.clear()
    collect(view, accounts, tmp_path / "out")
    assert not view.calls
    assert (tmp_path / "out/study.toml").read_text().endswith("# mine\n")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/members.csv"), members)


@pytest.mark.parametrize(
    "address",
    [
        "https://bsky.app/profile/m00x.test/lists/all",
        "https://bsky.app/starter-pack/m00x.test/pack",
        "at://did:plc:m00x/app.bsky.graph.list/all",
    ],
)
def test_lists_and_starter_packs(view, tmp_path, address):
    record = collect(view, address, tmp_path / "out")
    assert edges_in(tmp_path / "out") == sorted(NETWORK.shown_follows())
    assert "No member has a party" in record["cautions"][0]
    assert len(polargpu.run(tmp_path / "out/study.toml", out=tmp_path / "results", report=False).members) == 12


def test_a_one_sided_list_is_called_so(view, accounts, tmp_path):
    accounts.write_text("\n".join(accounts.read_text().splitlines()[:8]))
    assert "one-sided: Left has 86%" in collect(view, accounts, tmp_path / "out")["cautions"][0]


def test_bad_input_is_refused_and_loses_nothing(view, accounts, tmp_path):
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="not empty"):
        collect(view, accounts, tmp_path)
    assert snapshot(tmp_path) == before
    for content, message in (("who\na\n", "handle"), ("handle\n", "no "), ("handle\nnobody\n", "not found")):
        accounts.write_text(content)
        with pytest.raises(InputError, match=message):
            collect(view, accounts, tmp_path / "out")
