"""Each benchmark: our call, the peers' recipes, and how their answers are compared.

A side is a function of the workload. It loads its inputs, then returns the call to be timed, which
returns an array.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import polargpu
from benchmarks import peers
from benchmarks.measure import worst_degrees
from benchmarks.workload import Workload
from polargpu.runtime.device import choose
from polargpu.synthetic import PAPER_USERS

Side = Callable[[Workload], Callable[[], Any]]
SENTIMENT_BIOS = 2000


def relative_difference(theirs: np.ndarray, ours: np.ndarray) -> float:
    return float(np.nanmax(np.abs(theirs - ours)) / np.nanmax(np.abs(ours)))


@dataclass(frozen=True)
class Case:
    title: str
    ours: Side
    peers: dict[str, Side]
    difference: Callable[[np.ndarray, np.ndarray], float] | None = relative_difference
    repeats: int = 3  # 1 where starting up is part of the job
    scales: bool = True  # False where the size is the case's own
    shape: dict[str, Any] = field(default_factory=dict)  # how its workload differs from the usual
    files: tuple[str, ...] = ()  # of the workload, which the timed call reads
    traffic: Callable[[Workload], float] | None = None  # without files, the bytes that any method must move


def reading(title: str, numbers: bool) -> Case:
    def path(work: Workload) -> Path:
        return work.study.with_name("follows.csv") if numbers else work.handles

    def ours(work: Workload) -> Callable[[], Any]:
        from polargpu.io.follows import read_follows
        from polargpu.io.tables import Source

        source = Source("follows", (path(work),), {"source": "follower", "target": "target"})
        return lambda: np.bincount(read_follows(source, False, choose("cpu")).graph.degrees)

    def peer(recipe: Callable[..., Any], **options: Any) -> Side:
        return lambda work: lambda: np.bincount(np.diff(recipe(path(work), **options)[0].indptr))

    recipes = {
        "pandas": peer(peers.read_edges),
        "pandas, PyArrow engine": peer(peers.read_edges, engine="pyarrow"),
        "Polars": peer(peers.read_edges_polars, numbers=numbers),
    }
    return Case(title, ours, recipes, files=("follows.csv" if numbers else "handles.csv",))


def from_json_lines(work: Workload) -> Callable[[], Any]:
    from polargpu.io.follows import read_follows
    from polargpu.io.tables import Source

    source = Source("follows", (work.json_lines,), {"source": "follower", "target": "target"})
    return lambda: np.bincount(read_follows(source, False, choose("cpu")).graph.degrees)


def ca(title: str, dimensions: int, **options: Any) -> Case:
    def ours(work: Workload) -> Callable[[], Any]:
        matrix, embed = work.matrix, polargpu.embed
        return lambda: embed(matrix, dimensions=dimensions, regularization=0, device="cpu").users.to_numpy()

    def svds(work: Workload) -> Callable[[], Any]:
        matrix = work.matrix
        return lambda: peers.ca(matrix, dimensions)[0]

    def traffic(work: Workload) -> float:
        return 2 * 4 * work.matrix.nnz + 8 * dimensions * work.users

    return Case(title, ours, options.pop("peers", {"SciPy svds": svds}), worst_degrees, traffic=traffic, **options)


def eccentricity(work: Workload) -> Callable[[], Any]:
    from polargpu.analysis.groups import LabelRows

    floors = {"min_bin_users": work.bin_floor, "min_label_users": 1}
    call = partial(polargpu.eccentricity, work.positions, LabelRows(work.labels), **floors, device="cpu")
    return lambda: call().table.set_index("label")["eccentricity"].reindex(work.labels).to_numpy()


def terms(work: Workload) -> Callable[[], Any]:
    bios = work.bios.reset_index(drop=True)
    stars = np.random.default_rng(0).integers(1, 6, len(bios))
    return partial(polargpu.terms, bios, work.positions[: len(bios)], sentiment=stars)


def with_ctranslate2(work: Workload) -> Callable[[], Any]:
    from polargpu.models.sentiment import DEFAULT_MODEL

    return partial(peers.sentiment_ctranslate2, work.bios[:SENTIMENT_BIOS], DEFAULT_MODEL, work.converted_model)


def with_pipeline(work: Workload) -> Callable[[], Any]:
    from polargpu.models.sentiment import DEFAULT_MODEL

    return partial(peers.sentiment_pipeline, work.bios[:SENTIMENT_BIOS], DEFAULT_MODEL)


def whole_run(work: Workload, report: bool = True) -> Callable[[], Any]:
    study, options = work.study, {"device": "cpu", "report": report}
    return lambda: polargpu.run(study, **options, out=work.fresh("results")).polarization["der"][:3].to_numpy()


def chained(work: Workload) -> Callable[[], Any]:
    from polargpu.text.dictionary import builtin_labels

    return partial(peers.whole_run, work.study, builtin_labels(), work.fresh("chained") / "users.parquet")


def sliding(work: Workload, extras: bool = False) -> Callable[[], Any]:
    """The purpletag statistic is the one that scikit-learn has."""
    study = work.study.with_name("posts.toml")
    tables = '[posts]\npath = "posts.csv"\n[members]\npath = "members.csv"\n'
    settings = '[hashtags]\nstatistic = "purpletag"\nwindows = [30]\n'
    study.write_text(tables + settings + ("" if extras else "bootstrap = 0\nclassifiers = []\nwordfish = false\n"))

    def call() -> np.ndarray:
        authors = polargpu.run(study, out=work.fresh("results"), device="cpu").authors_over_time
        return authors["score"][authors["end"] == authors["end"].max()].to_numpy()

    return call


def likelihood(work: Workload) -> Callable[[], Any]:
    matrix, path = work.matrix, work.study.with_name("objective.txt")

    def call() -> float:
        model = polargpu.embed(matrix, regularization=0, model="likelihood", device="cpu").spatial
        path.write_text(repr(model.objective))
        return model.objective

    return call


def with_autograd(work: Workload) -> Callable[[], Any]:
    matrix = work.matrix
    return lambda: peers.likelihood(matrix, float(work.study.with_name("objective.txt").read_text()))


def embed_files(work: Workload, memory_gb: float | None = None) -> Callable[[], Any]:
    study = work.study.with_name("edges.toml")
    study.write_text((f"memory_gb = {memory_gb}\n" if memory_gb else "") + '[follows]\npath = "follows.csv"\n')
    return lambda: polargpu.run(study, out=work.fresh("results"), device="cpu", report=False)


def on_workers(work: Workload, workers: int) -> Callable[[], Any]:
    """One core each. The shortest of two runs counts, which is the one with the model already loaded."""
    from distributed import LocalCluster

    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    study = work.study.with_name("scored.toml")
    study.write_text(
        work.study.read_text().replace('sentiment = "stars"', '[sentiment]\nscope = "all"\n[terms]\ntop = 0')
    )

    def call() -> np.ndarray:
        results = polargpu.run(
            study, out=work.fresh("results"), device="cpu", scheduler=cluster.scheduler_address, report=False
        )
        return results.users["sentiment"].fillna(0).to_numpy(int)

    return call


_POSTS = {
    "repeats": 1,
    "scales": False,
    "shape": {"users": 1000, "posts": 5_000_000},
    "files": ("posts.csv",),
}
CASES = {
    "control": Case("Control: filling 200 new bytes a user", lambda work: partial(np.ones, 25 * work.users), {}, None),
    "read": reading("Edge CSV to a matrix", numbers=True),
    "handles": reading("The same with text for ids", numbers=False),
    "jsonl": Case(
        "Edges in JSON Lines to a matrix",
        from_json_lines,
        {"our own reading of the CSV": reading("", numbers=True).ours},
        files=("follows.jsonl",),
    ),
    "ca3": ca("CA, 3 dimensions", 3),
    "ca10": ca("CA, 10 dimensions", 10),
    "prince": ca(
        "CA, 200,000 users",
        3,
        peers={"prince": lambda work: partial(peers.ca_prince, work.matrix)},
        scales=False,
        shape={"users": 200_000},
    ),
    "heavy": ca("CA, 200,000 users who follow 100 each", 3, scales=False, shape={"users": 200_000, "follows": 100}),
    "members5k": ca("CA, 200,000 x 5,000", 3, scales=False, shape={"users": 200_000, "members": 5000, "follows": 30}),
    "members50k": ca(
        "CA, 100,000 x 50,000", 3, scales=False, shape={"users": 100_000, "members": 50_000, "follows": 60}
    ),
    "der": Case(
        "DER, 16 directions",
        lambda work: partial(polargpu.der, work.projections, device="cpu"),
        {"KDEpy": lambda work: partial(peers.der, work.projections)},
        traffic=lambda work: 16 * 8 * work.users,
    ),
    "eccentricity": Case(
        "Eccentricity, 172 labels",
        eccentricity,
        {"histogramdd": lambda work: partial(peers.eccentricity, work.positions, work.labels, work.bin_floor)},
        traffic=lambda work: 24 * work.users + sum(rows.nbytes for rows in work.labels.values()),
    ),
    "terms": Case(
        "Terms, from raw bios, signed and unsigned",
        terms,
        {"CountVectorizer, counting only": lambda work: partial(peers.count_ngrams, work.bios)},
        None,
        repeats=2,
        traffic=lambda work: int(work.bios.str.len().sum()),
    ),
    "sentiment": Case(
        f"Sentiment, {SENTIMENT_BIOS:,} bios, with loading",
        lambda work: partial(polargpu.score_sentiment, work.bios[:SENTIMENT_BIOS], device="cpu"),
        {"transformers pipeline": with_pipeline, "CTranslate2, float32": with_ctranslate2},
        lambda theirs, ours: float((theirs != ours).mean()),
        repeats=1,
        scales=False,
        shape={"users": 20_000},
    ),
    "run": Case(
        "Whole run, sentiment supplied",
        whole_run,
        {"the recipes chained": chained},
        repeats=1,
        files=("follows.csv", "users.csv"),
    ),
    "bare": Case(
        "The same without its report, 20,000 users",
        partial(whole_run, report=False),
        {"the recipes chained": chained},
        repeats=1,
        scales=False,
        shape={"users": 20_000},
    ),
    "files": Case("Edge CSV to stored positions", embed_files, {}, None, repeats=1, files=("follows.csv",)),
    "budget": Case(
        "The same with memory_gb = 1, 18.2M users",
        partial(embed_files, memory_gb=1),
        {},
        None,
        repeats=1,
        scales=False,
        shape={"users": 10 * PAPER_USERS},
        files=("follows.csv",),
    ),
    "likelihood": Case(
        "Likelihood fit, 100,000 users",
        likelihood,
        {"torch autograd, to within 1e-6": with_autograd},
        repeats=1,
        scales=False,
        shape={"users": 100_000},
    ),
    "likelihood_full": Case("Likelihood fit", likelihood, {}, repeats=1, scales=False, shape={"users": PAPER_USERS}),
    "workers": Case(
        "A run that scores 3,200 bios, on two Dask workers",
        partial(on_workers, workers=2),
        {"one worker": partial(on_workers, workers=1)},
        repeats=2,
        scales=False,
        shape={"users": 4000, "members": 60},
    ),
    "posts": Case(
        "5M posts, 365 windows of 30 days",
        sliding,
        {"pandas and scikit-learn": lambda work: partial(peers.sliding_scores, work.study, 30, work.fresh("peer"))},
        **_POSTS,
    ),
    "posts_all": Case("The same with bootstrap, classifiers and Wordfish", partial(sliding, extras=True), {}, **_POSTS),
}
