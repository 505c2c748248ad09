"""Hub models, from a made-up cache and a made-up hub on loopback. The hub's client reads its settings on import."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import polargpu
from polargpu.runtime.fingerprints import key_of
from tests.helpers import ROOT, append, edit

NAME = "someone/tiny"
COMMIT = "a" * 40
NEWER = "b" * 40
TEXTS = ["love the", "hate", "zebra a1"]
NO_CONNECTIONS = """
import os, sys
sys.addaudithook(lambda event, _: event == "socket.connect" and os._exit(9))
"""


def cache(home, commit, files):
    """Makes this the revision that was last downloaded."""
    repository = home / "hub/models--someone--tiny"
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(commit)
    for file in files:
        shutil.copy(file, repository / "snapshots" / commit)


def python(script, home, port):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "TRANSFORMERS_"))}
    environment |= {"HF_HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT, env=environment)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@pytest.fixture
def hub(tiny_bert):
    """The port of a hub that serves the model at COMMIT alone."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = tiny_bert / self.path.rpartition("/")[2]
            found = self.path == f"/{NAME}/resolve/{COMMIT}/{file.name}" and file.is_file()
            body = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_a_downloaded_model_needs_no_hub_and_its_revision_is_recorded(study, tiny_bert, tmp_path, closed_port):
    cache(tmp_path, COMMIT, tiny_bert.iterdir())
    edit(study, 'sentiment = "stars"', "")
    append(study, f"[sentiment]\nmodel = '{NAME}'\n")
    out = tmp_path / "out"
    run = f"import polargpu; polargpu.run({str(study)!r}, out={str(out)!r}, device='cpu', report=False)"
    python(NO_CONNECTIONS + run, tmp_path, closed_port)
    facts = polargpu.load(out).record["sentiment"]
    assert facts["revision"] == COMMIT
    assert facts["scored"] > 0
    # Scores that earlier releases saved have this key.
    assert [path.name for path in (out / ".polargpu/cache/sentiment").iterdir()] == [key_of(NAME, COMMIT)]


def test_a_worker_downloads_the_revision_that_the_command_resolved(tiny_bert, tmp_path, hub):
    """The worker's own cache holds another, and the command's holds only the config."""
    cache(tmp_path / "command", COMMIT, [tiny_bert / "config.json"])
    cache(tmp_path / "worker", NEWER, tiny_bert.iterdir())
    calls = str(tmp_path / "calls.pickle")
    send = f"""
import pickle, pathlib, types, pyarrow
from polargpu.models.sentiment import SentimentModel
each = lambda function, calls: pickle.dumps((function, *calls))
cluster = types.SimpleNamespace(torch_device="cpu", device="cpu", each=each)
pathlib.Path({calls!r}).write_bytes(SentimentModel({NAME!r}, "cpu", cluster).score([pyarrow.array({TEXTS})]))
"""
    python(NO_CONNECTIONS + send, tmp_path / "command", hub)
    work = f"""
import pickle, pathlib
function, arguments = pickle.loads(pathlib.Path({calls!r}).read_bytes())
print(function(*arguments).tolist())
"""
    scores = json.loads(python(work, tmp_path / "worker", hub))
    assert scores == polargpu.score_sentiment(TEXTS, model=tiny_bert, device="cpu").tolist()
    assert (tmp_path / f"worker/hub/models--someone--tiny/snapshots/{COMMIT}/model.safetensors").exists()
