"""A real Dask scheduler and worker processes on loopback, and graphs past the memory budget."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import polargpu
from polargpu import DeviceError
from polargpu.io.formats import delimited
from polargpu.numerics import correspondence
from polargpu.runtime import blocks, scratch
from polargpu.runtime.cluster import connect
from polargpu.sections.space import fit
from tests.conftest import need
from tests.helpers import ROOT, append, assert_same_tables, cli, edit, random_follows, read_text_table

# Slows each portion of sentiment, so that a test can strike while the run is under way.
SLOW = """
import time
from polargpu.models import sentiment
score = sentiment.Scorer.__call__
sentiment.Scorer.__call__ = lambda *arguments: time.sleep(0.3) or score(*arguments)
"""


def configured(variables):
    """A context in which Dask behaves as if it had been imported with these variables set."""
    import dask.config
    import distributed  # noqa: F401  (it adds the defaults)

    keys = {name: name.removeprefix("DASK_").lower().replace("__", ".") for name in variables}
    return dask.config.set({keys[name]: dask.config.interpret_value(value) for name, value in variables.items()})


@contextmanager
def cluster(folder, *preludes, tls=None):
    """Yields the address, the scheduler's process and the workers'. `tls` holds Dask's variables."""
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | (tls or {})
    with ExitStack() as stack:

        def start(prelude, *arguments):
            command = [sys.executable, "-c", f"{prelude}\nfrom dask.__main__ import main; main()", *arguments]
            options = {"cwd": ROOT, "stderr": subprocess.DEVNULL, "env": environment}
            process = stack.enter_context(
                subprocess.Popen([*command, "--host", "127.0.0.1", "--no-dashboard"], **options)
            )
            stack.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        listening = ["--protocol", "tls" if tls else "tcp", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
        scheduler = start("", "scheduler", *listening, "--scheduler-file", file)
        workers = [
            start(prelude, "worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny") for prelude in preludes
        ]
        from distributed import Client

        with configured(tls or {}), Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=60)
        yield json.loads(file.read_text())["address"], scheduler, workers


def run(study, out="out", **options):
    return polargpu.run(study, out=study.parent / out, device="cpu", report=False, **options)


@pytest.fixture
def with_model(study, tiny_bert):
    edit(study, 'sentiment = "stars"', "")
    append(study, f"[sentiment]\nmodel = '{tiny_bert}'\nscope = 'all'\n")
    return study


@contextmanager
def killed_during_sentiment(study, process):
    stop = threading.Event()

    def watch():
        while not stop.wait(0.02):
            if any(study.parent.glob("out/.polargpu/cache/sentiment/*/*.npz")):
                return process.kill()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_two_workers_give_the_local_tables_and_outlive_a_kill(with_model, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BLOCK", (8000, 8000))
    append(with_model, '[space]\nmodel = "likelihood"\n')
    expected, edges = run(with_model, "local"), with_model.parent / "follows.csv"
    with cluster(with_model.parent, SLOW, SLOW) as (address, _, workers):
        # So the graph's cannot run in this process, as that of its shuffles does.
        monkeypatch.setattr(correspondence, "half_gram", None)
        monkeypatch.setattr(fit, "chance", lambda *arguments, **options: expected.chance.set_index("axis"))
        with killed_during_sentiment(with_model, workers[0]):
            results = run(with_model, scheduler=address)
        assert workers[0].poll() is not None
        placed = polargpu.project(results, edges, scheduler=address)
    assert_same_tables(results, expected, 1e-8)
    assert {stage["stage"] for stage in results.record["stages"] if stage["library"] == "dask"} == {
        "space",
        "sentiment",
    }
    pd.testing.assert_frame_equal(placed, polargpu.project(expected, edges), atol=1e-8)


def test_workers_draw_a_debates_random_graphs(tmp_path, monkeypatch):
    edges = {"path": ROOT / "examples/debates/reposts.csv", "source": "reposter", "target": "author", "by": "topic"}
    expected = polargpu.run({"follows": edges}, out=tmp_path / "local", report=False)
    with cluster(tmp_path, "") as (address, *_):
        monkeypatch.setattr("polargpu.analysis.divisions.swapped", None)  # so none can be made here
        results = polargpu.run({"follows": edges}, out=tmp_path / "out", scheduler=address, report=False)
    np.testing.assert_allclose(results.divisions["score"], expected.divisions["score"], atol=1e-6)
    assert_same_tables(results, expected, 0.005)  # float32's rounding can send a random walk another way


def test_a_lost_scheduler_is_named_and_finished_sentiment_kept(with_model):
    with cluster(with_model.parent, SLOW) as (address, scheduler, _), killed_during_sentiment(with_model, scheduler):
        lost = cli("run", with_model, "--out", with_model.parent / "out", "--scheduler", address, "--quiet", timeout=90)
    assert (lost.returncode, lost.stderr.count("\n")) == (2, 1), lost.stderr
    assert "was lost" in lost.stderr
    assert run(with_model).record["sentiment"]["from_cache"] > 0


def test_a_worker_of_another_version_is_refused(study):
    refusal = pytest.raises(DeviceError, match=r"worker at .* has polargpu 0\.0\.1")
    with cluster(study.parent, "import polargpu; polargpu.__version__ = '0.0.1'") as (address, *_), refusal:
        run(study, scheduler=address)


def test_an_unreachable_scheduler(study, monkeypatch):
    monkeypatch.setattr("polargpu.runtime.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceError, match="cannot be reached"):
            run(study, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_the_cluster_knows_the_size_of_a_block(tmp_path):
    matrix = csr_array(2.0 * random_follows(0, 3000, 25))
    size = matrix.indptr.nbytes + matrix.indices.nbytes + matrix.data.nbytes
    with cluster(tmp_path, "") as (address, *_), connect(address, "cpu") as backend:
        held = blocks.RowBlocks(matrix, backend)
        held.times(np.ones(25))
        client = backend.cluster._client
        key = held._blocks[0].key
        (on_worker,) = client.run(lambda dask_worker: dask_worker.state.tasks[key].nbytes).values()
        assert client.nbytes(summary=False)[key] == on_worker == pytest.approx(size, rel=0.01)


def documented_tls(home):
    """Makes a key as docs/scaling.md says, and returns the variables that it sets."""
    need(sys.platform != "win32" and shutil.which("openssl"), "a shell and openssl")
    home.mkdir(exist_ok=True)
    key, settings = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/scaling.md").read_text("utf-8"), re.DOTALL)[:2]
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    output = subprocess.check_output(["sh", "-ec", key + settings + "env"], env=environment, text=True)
    return dict(re.findall(r"^(DASK_\w+)=(.*)", output, re.MULTILINE))


@pytest.fixture(scope="module")
def tls_cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("tls")
    variables = documented_tls(home)
    with cluster(home, "", tls=variables) as (address, *_):
        assert address.startswith("tls://127.0.0.1:")
        yield address, variables


def test_a_tls_cluster_serves_only_a_client_with_the_certificate(tls_cluster, study, clean):
    address, variables = tls_cluster
    command = ["run", study, "--out", study.parent / "out", "--scheduler", address, "--device", "cpu", "--quiet"]
    refused = cli(*command)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1), refused.stderr
    assert "needs a certificate" in refused.stderr

    served = cli(*command, "--no-report", env=os.environ | variables)
    assert served.returncode == 0, served.stderr
    results = polargpu.load(study.parent / "out")
    assert "dask" in {stage["library"] for stage in results.record["stages"]}
    assert_same_tables(results, polargpu.load(clean.folder), 1e-8)


def test_mistakes_with_tls_are_named(tls_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("polargpu.runtime.cluster.CONNECT_SECONDS", 1)
    address, variables = tls_cluster
    plain = address.replace("tls://", "tcp://")
    other = documented_tls(tmp_path)
    own = "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT"
    for where, settings, message in [
        (address, other, "same certificate"),
        (address, variables | {own: other[own]}, "same certificate"),
        (address, variables | {own: str(tmp_path / "absent.pem")}, "TLS settings do not load"),
        (plain, variables, "require encryption"),
        (plain, {}, "needs tls://"),
    ]:
        with configured(settings), pytest.raises(DeviceError, match=message), connect(where, "cpu"):
            pass


def test_no_documented_recipe_goes_without_tls():
    recipes = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/scaling.md").read_text("utf-8"), re.DOTALL))
    for line in re.findall(r".*\bdask (?:scheduler|worker|cuda) .*", recipes):
        assert "--protocol tls" in line or "tls://" in line
        assert "--dashboard-address 127.0.0.1:" in line
    assert "tcp://" not in recipes


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("memory_gb", [0.0001, 0.002])
def test_a_graph_past_the_memory_budget_gives_the_same_tables(study, monkeypatch, weighted, memory_gb):
    monkeypatch.setattr(delimited, "_PART_BYTES", 40_000)
    monkeypatch.setattr(scratch, "STEP", 3000)
    edges = read_text_table(study.parent / "follows.csv")
    others = pd.DataFrame({"follower": ["@Fan", "fan", "FAN", ""], "target": [f"member_00000{k}" for k in range(4)]})
    pd.concat([others[:1], edges, edges[::7], others[1:]]).assign(n=1).to_csv(study.parent / "follows.csv", index=False)
    edit(study, "[follows]", "[follows]" + '\nweight = "n"' * weighted)
    expected = run(study, "whole")
    edit(study, "[follows]", f"memory_gb = {memory_gb}\n[follows]")
    results = run(study)
    assert_same_tables(results, expected, 1e-12)
    assert (results.folder / ".polargpu/cache/sample").exists() == (memory_gb > 0.001)


def test_a_graph_past_the_gpus_memory_visits_it_in_blocks(stand_in, monkeypatch):
    table, build, held = random_follows(0, 3000, 25), stand_in.SparseMatrix.__init__, []

    def scarce(self, parts, shape=None):
        if isinstance(parts, tuple):
            if len(parts[0]) > 5000:
                raise MemoryError
            held.append(len(parts[0]))
        build(self, parts, shape)

    monkeypatch.setattr(stand_in.SparseMatrix, "__init__", scarce)
    np.testing.assert_allclose(
        polargpu.embed(table, solver="randomized", device="cuda").users,
        polargpu.embed(table, device="cpu").users,
        atol=1e-7,
    )
    assert sum(held) > 3 * table.sum()
