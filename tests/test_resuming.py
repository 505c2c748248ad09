"""The cache, and real kills: earlier results stay whole and the same command reaches the same answer."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import polargpu
from polargpu.models import classifier
from polargpu.numerics import der
from polargpu.report.painter import Painter
from polargpu.results.cache import Cache
from polargpu.runtime import fingerprints
from polargpu.study import inputs
from tests.helpers import ROOT, append, assert_same_tables, edit, snapshot
from tests.test_sentiment import some_texts

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def run(study, out="out", **options):
    return polargpu.run(study, out=study.parent / out, device="cpu", report=False, **options)


def from_cache(results):
    return {stage["stage"] for stage in results.record["stages"] if stage["library"] == "cache"}


@pytest.fixture
def with_model(study, tiny_bert):
    edit(study, 'sentiment = "stars"', "")
    append(study, f"[sentiment]\nmodel = '{shutil.copytree(tiny_bert, study.parent / 'model')}'\nscope = 'all'\n")
    return study


def test_editing_an_issue_reuses_the_slow_stages(with_model):
    (with_model.parent / "posts.csv").write_text("author,text,time\nmember_000000,#a,2020-01-01\nmember_000001,#b,\n")
    append(with_model, '[posts]\npath = "posts.csv"\n')
    first = run(with_model)
    edit(with_model, '["democrat"]', '["democrat", "atheist"]')
    second = run(with_model)
    assert (from_cache(first), from_cache(second)) == (
        set(),
        {"sample", "space", "chance", "words", "sentiment", "terms", "posts"},
    )
    assert_same_tables(second, run(with_model, "fresh"), 0)
    assert second.record["notes"] == first.record["notes"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("follows.csv", "member_000000", "member_000001"),
        ("users.csv", "Democrat.", "Demagoga."),
        ("members.csv", '"D"', '"R"'),
        ("study.toml", "[regions]", "[sample]\nmin_follows = 5\n[regions]"),
        ("study.toml", "[regions]", "[space]\nregularization = 0.5\n[regions]"),
        ("study.toml", "[regions]", '[parties]\nnegative = "R"\npositive = "D"\n[regions]'),
        ("study.toml", "[users]", '[users]\nbio = "location"'),
        ("study.toml", "[regions]", "[terms]\ntop = 9\n[regions]"),
    ],
)
def test_an_edit_is_never_served_stale(study, name, old, new):
    run(study)
    path = study.parent / name
    stamp = path.stat()
    edit(path, old, new)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert_same_tables(run(study), run(study, "fresh"), 0)


def test_only_files_that_were_touched_are_hashed_again(study, monkeypatch):
    hashed = []
    monkeypatch.setattr(inputs, "_CLOCK_TICK_NS", 0)
    monkeypatch.setattr(inputs, "file_digest", lambda path: hashed.append(path.name) or fingerprints.file_digest(path))
    run(study)
    path = study.parent / "members.csv"
    stamp = path.stat()
    edit(path, '"D"', '"R"')
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    hashed.clear()
    described = run(study).record["inputs"]
    assert hashed == ["members.csv"]
    assert described == run(study, "fresh").record["inputs"]


def test_only_figures_that_change_are_drawn_again(study, monkeypatch):
    drawn, submit = [], Painter.submit

    def figures(out):
        drawn.clear()
        folder = polargpu.run(study, out=study.parent / out, device="cpu").folder
        return {path.name: path.read_bytes() for path in (folder / "figures").iterdir()}

    monkeypatch.setattr(
        Painter, "submit", lambda self, name, *a, **k: drawn.append(name) or submit(self, name, *a, **k)
    )
    before = figures("out")
    edit(study, '["democrat"]', '["democrat", "atheist"]')
    after = figures("out")
    assert 0 < len(drawn) < len(before) / 3
    assert before != after == figures("fresh")


def test_sentiment_is_keyed_by_text_and_model(with_model):
    distinct = run(with_model).record["sentiment"]["scored"]
    edit(with_model.parent / "users.csv", "Democrat.", "Demagoga.")
    assert 0.9 * distinct < run(with_model).record["sentiment"]["from_cache"] < distinct
    append(with_model.parent / "model/config.json", "\n")
    assert run(with_model).record["sentiment"]["from_cache"] == 0


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-50], lambda data: data[:700] + b"\xff" * 40 + data[740:], lambda _: b""]
)
def test_damaged_entries_are_recomputed(with_model, damage):
    expected = run(with_model)
    for path in (expected.folder / ".polargpu/cache").rglob("*.*"):
        path.write_bytes(damage(path.read_bytes()))
    results = run(with_model)
    assert not from_cache(results)
    assert_same_tables(results, expected, 0)


def start(study, prelude="pass", *options):
    script = f"{prelude}\nfrom polargpu.cli import main; main()"
    command = [sys.executable, "-c", script, "run", study, "--out", study.parent / "out", "--device", "cpu", *options]
    return subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )


SLOW_PORTIONS = """
import time
from polargpu.models import sentiment
sentiment.PORTION_TEXTS["cpu"], score = 100, sentiment.Scorer.__call__
sentiment.Scorer.__call__ = lambda *arguments: time.sleep(0.2) or score(*arguments)
"""


@posix
@pytest.mark.parametrize(
    ("kill", "when"),
    [
        (signal.SIGINT, "cache/sentiment/*/*.npz"),
        ("SIGKILL", "cache/sentiment/*/*.npz"),
        ("SIGKILL", "draft/figures/*.png"),
    ],
)
def test_a_killed_run_resumes(with_model, clean, kill, when):
    out = shutil.copytree(clean.folder, with_model.parent / "out")
    with start(with_model, SLOW_PORTIONS * ("sentiment" in when)) as process:
        while not any((out / ".polargpu").glob(when)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        # Ctrl-C reaches the whole group; a scheduler may kill the main process alone.
        os.killpg(process.pid, kill) if kill == signal.SIGINT else process.kill()
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode
    assert snapshot(out) == snapshot(clean.folder)
    resumed = run(with_model)
    assert resumed.record["sentiment"]["from_cache"] > 0
    assert_same_tables(resumed, run(with_model, "fresh"), 0)


@posix
@pytest.mark.parametrize("moves", [0, 3, 18])
def test_a_kill_while_the_files_are_moved(study, clean, moves):
    out = shutil.copytree(clean.folder, study.parent / "out")
    append(study, "[space]\ndimensions = 2\n")
    prelude = f"""
import os, pathlib
move, allowed = pathlib.Path.replace, iter(range({moves}))
pathlib.Path.replace = lambda a, b: move(a, b) if "ready" not in a.parts or next(allowed, -1) >= 0 else os.kill(0, 9)
"""
    with start(study, prelude, "--no-report") as process:
        assert process.wait() == -9
    expected = run(study, "fresh")
    assert_same_tables(polargpu.load(out), expected, 0)
    assert_same_tables(run(study), expected, 0)


@posix
@pytest.mark.parametrize("cached", [False, True])
def test_a_full_disk(study, clean, cached):
    out = shutil.copytree(clean.folder, study.parent / "out")
    if not cached:
        shutil.rmtree(out / ".polargpu")
    with start(
        study, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2)", "--quiet"
    ) as process:
        error = process.communicate()[1].decode()
    assert (process.returncode, error.count("\n")) == (1, 1), error
    assert snapshot(out) == snapshot(clean.folder)
    assert_same_tables(run(study), clean, 0)


def test_batches_shrink_when_memory_runs_short(tiny_bert, monkeypatch):
    texts, upload = some_texts(), classifier._upload
    expected = polargpu.score_sentiment(texts, model=tiny_bert, device="cpu")

    def scarce(run, device):
        if run.size > 100:
            raise torch.OutOfMemoryError
        return upload(run, device)

    monkeypatch.setattr(classifier, "_upload", scarce)
    np.testing.assert_array_equal(polargpu.score_sentiment(texts, model=tiny_bert, device="cpu"), expected)


def test_directions_are_split_when_gpu_memory_runs_short(stand_in, monkeypatch):
    x, measure = np.random.default_rng(0).normal(size=(300, 5)), der._measure

    def scarce(rows, *arguments):
        if len(rows) > 2:
            raise MemoryError
        return measure(rows, *arguments)

    monkeypatch.setattr(der, "_measure", scarce)
    np.testing.assert_allclose(polargpu.der(x, device="cuda"), polargpu.der(x, device="cpu"))


def test_the_fingerprint_covers_the_kernels(monkeypatch):
    before, read = fingerprints.code_fingerprint.__wrapped__(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b" " * (path.suffix == ".cu"))
    assert fingerprints.code_fingerprint.__wrapped__() != before


def test_a_cache_from_someone_else_runs_no_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    cache = Cache(tmp_path)
    cache.put("stage", "key", Hostile())
    cache.finish()
    assert (tmp_path / "stage/key.entry").exists()
    assert cache.get("stage", "key") is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("space", ['model = "likelihood"', "regularization = 0.2"])
def test_every_kind_of_entry_comes_back_from_the_cache(study, space):
    study.write_text(study.read_text().split("[issues.religion]")[0])
    append(study, f"[uncertainty]\nbootstrap = 20\n[sample]\nmin_follows = 15\n[space]\n{space}\n")
    first, second = run(study), run(study)
    assert from_cache(second) == {"sample", "space", "chance", "words", "terms", "bootstrap"}
    assert_same_tables(second, first, 0)
