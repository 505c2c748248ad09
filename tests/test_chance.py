"""The tests against chance, each against an independent reference, and the quick part of the placebo benchmark."""

from collections import Counter
from itertools import islice, product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import polargpu
from benchmarks import placebo
from benchmarks import placebo_studies as studies
from benchmarks.claims import KINDS
from polargpu.analysis import chance
from polargpu.analysis.parties import party_difference_p
from polargpu.numerics import correspondence, gram, significance
from polargpu.numerics.correspondence import tables_in_one_batch
from polargpu.numerics.curveball import same_degrees
from polargpu.numerics.der import normal_index
from polargpu.runtime import trust
from polargpu.runtime.blocks import RowBlocks
from polargpu.runtime.device import choose
from tests.helpers import all_pairs_der, dense_ca, random_follows


def test_shuffles_are_uniform_among_the_graphs_with_those_degrees():
    table = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1], [0, 1, 0, 0]])
    every = np.array(list(product((0, 1), repeat=16))).reshape(-1, 4, 4)
    alike = every[
        (every.sum(axis=1) == table.sum(axis=0)).all(axis=1) & (every.sum(axis=2) == table.sum(axis=1)).all(axis=1)
    ]
    draws = islice(same_degrees(sparse.csr_array(table), np.random.default_rng(0)), 0, 9000, 3)
    counts = Counter(draw.toarray().tobytes() for draw in draws)
    assert set(counts) == {graph.tobytes() for graph in alike}
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("shape", [(301, 25), (70_000, 20), (40, 70_000)])
def test_shuffles_keep_degrees_and_each_members_weights(shape):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array(shape, density=0.15, format="csr", rng=rng)
    shuffled = next(same_degrees(matrix, rng))
    assert shuffled.has_canonical_format
    np.testing.assert_array_equal(shuffled.astype(bool).sum(axis=0), matrix.astype(bool).sum(axis=0))
    np.testing.assert_allclose(shuffled.sum(axis=0), matrix.sum(axis=0))
    assert (shuffled.astype(bool) * matrix.astype(bool)).nnz < 0.4 * matrix.nnz


def test_the_null_mean_is_that_of_independent_shuffles(study):
    edges = studies.read(study).follows
    space, rng = polargpu.embed(edges), np.random.default_rng(0)
    shuffles = (studies.rewired(edges, rng) for _ in range(6))
    expected = np.mean([dense_ca(pd.crosstab(edges["source"], edges["target"]))[0][0] for edges in shuffles])
    table = polargpu.chance(edges, space)
    assert table["null_mean"].tolist() == pytest.approx([expected] * 3, rel=0.03)
    assert table["beyond_chance"].iloc[:2].all()  # the third leads by 4%, which some seeds cannot tell from 2%


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sampled", [False, True])
def test_only_planted_axes_are_beyond_chance(sampled, weighted, monkeypatch):
    if sampled:
        monkeypatch.setattr(chance, "_SAMPLE_EDGES", 15_000)
        monkeypatch.setattr(chance, "_SAMPLE_EDGES_PER_MEMBER", 0)
    rng = np.random.default_rng(0)
    for strengths, axes in {(0.0,): 0, (0.7,): 1, (0.7, 0.5): 3}.items():  # two divisions also have their product
        edges = studies.blocks(rng, 4000, 80, strengths).follows
        edges = edges.assign(weight=rng.zipf(2, len(edges))) if weighted else edges
        table = polargpu.chance(edges, polargpu.embed(edges))
        assert table["beyond_chance"].tolist() == [axis < axes for axis in range(3)]
        assert (table["users"].iloc[0] < 2000) == sampled


@pytest.mark.parametrize("weights", studies.NOISY_WEIGHTS)
@pytest.mark.parametrize("dense", [False, True])
def test_weights_that_tie_no_user_to_a_member_make_no_axis(weights, dense):
    rng = np.random.default_rng(0)
    found = 0
    for _ in range(3):
        edges = studies.weighted_noise(rng, weights, *((200, 20, 0.95) if dense else (3000, 200, 0.05))).follows
        found += polargpu.chance(edges, polargpu.embed(edges))["beyond_chance"].any()
    assert found <= 1  # of three, at a rate of 1%


def test_structure_in_the_counts_of_a_full_table_is_beyond_chance():
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(1, 0.5, 200), rng.lognormal(1, 1, 20))
    counts = rng.poisson(means * np.where(np.arange(200)[:, None] % 2 == np.arange(20) % 2, 1.3, 0.7))
    assert polargpu.chance(counts, polargpu.embed(counts))["beyond_chance"].tolist() == [True, False, False]


def test_a_wide_graph_and_one_that_cannot_be_shuffled():
    wide = random_follows(0, 30, 400)
    assert not polargpu.chance(wide, polargpu.embed(wide))["beyond_chance"].any()
    full = np.ones((9, 9)) + 9 * np.eye(9)
    assert polargpu.chance(full, polargpu.embed(full))["p"].between(0, 1).all()


def test_shuffles_leave_the_graph_alone_and_ignore_the_number_of_cores(monkeypatch):
    matrix = sparse.csr_array(random_follows(0) * np.random.default_rng(0).integers(1, 9, (400, 25)))
    before = matrix.toarray()
    space = polargpu.embed(matrix)
    tables = []
    for count in (1, 8):
        monkeypatch.setattr(chance, "cores", lambda count=count: count)
        tables.append(polargpu.chance(matrix, space))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    np.testing.assert_array_equal(matrix.toarray(), before)


@pytest.mark.parametrize("regularization", [0, 0.25])
@pytest.mark.parametrize("weighted", [False, True])
def test_tables_made_in_one_batch_equal_a_dense_svd(cuda, weighted, regularization, monkeypatch):
    monkeypatch.setattr(gram, "_GPU_TILE", 1)  # so that the rows take several tiles
    rng = np.random.default_rng(0)
    table = random_follows(0, 700, 25) * (rng.integers(1, 9, (700, 25)) if weighted else 1)
    draws = list(islice(same_degrees(sparse.csr_array(table), rng), 3))
    batch = tables_in_one_batch([RowBlocks(draw, choose("cpu")) for draw in draws], regularization, choose(cuda))
    for draw, made in zip(draws, batch, strict=True):
        expected = dense_ca(draw.toarray() + regularization * table.mean())[0][:4]
        np.testing.assert_allclose(made.axes(4, "gram", 0)[0], expected, rtol=1e-10)


@pytest.mark.parametrize("kind", ["plain", "weighted", "wide", "sampled", "iterated"])
def test_the_gpu_gives_the_cpus_answer(cuda, kind, monkeypatch):
    table = random_follows(0, 30, 400) if kind == "wide" else random_follows(0, 600, 60)
    if kind == "weighted":
        table = table * np.random.default_rng(0).integers(1, 9, table.shape)
    if kind == "sampled":
        monkeypatch.setattr(chance, "_SAMPLE_EDGES", table.sum() // 3)
        monkeypatch.setattr(chance, "_SAMPLE_EDGES_PER_MEMBER", 0)
    if kind == "iterated":
        monkeypatch.setattr(chance, "_MAX_GRAM_SIDE", 0)
        monkeypatch.setattr(chance, "cheaper_solver", lambda blocks, count: "randomized")
    space = polargpu.embed(table, device="cpu")
    on_gpu, on_cpu = (polargpu.chance(table, space, device=device) for device in (cuda, "cpu"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=1e-7, atol=1e-12)


@pytest.fixture
def two_camps():
    """A clear case, which six draws settle, and its space."""
    follows = np.random.default_rng(0).random((600, 20)) < np.kron([[0.6, 0.2], [0.2, 0.6]], np.ones((300, 10)))
    return follows, polargpu.embed(follows, dimensions=1, device="cpu")


def test_the_draws_share_one_launch(stand_in, two_camps):
    assert polargpu.chance(*two_camps, device="cuda")["shuffles"].tolist() == [6]
    assert stand_in.launches == ["probe", "fill_tile"]


def test_a_batch_that_does_not_fit_is_drawn_singly(stand_in, two_camps, monkeypatch):
    def full(*arguments):
        raise MemoryError

    monkeypatch.setattr(correspondence, "stacked_half_grams", full)
    pd.testing.assert_frame_equal(polargpu.chance(*two_camps, device="cuda"), polargpu.chance(*two_camps, device="cpu"))
    assert stand_in.launches.count("fill_tile") == 6


@pytest.mark.parametrize(
    ("device", "seconds", "expected"),
    [("cuda", 0, "cuda"), ("auto", 0, "cpu"), ("auto", 1e6, "cuda"), ("cpu", 1e6, "cpu")],
)
def test_the_record_names_where_the_draws_ran(stand_in, study, monkeypatch, device, seconds, expected):
    batches = []
    monkeypatch.setattr(trust, "run_self_check", lambda: None)
    monkeypatch.setattr(chance, "product_seconds", lambda degrees, columns: seconds)
    monkeypatch.setattr(chance, "tables_in_one_batch", lambda *given: batches.append(1) or tables_in_one_batch(*given))
    record = polargpu.run(study, out=study.parent / "out", device=device, report=False).record
    assert [stage["device"] for stage in record["stages"] if stage["stage"] == "chance"] == [expected]
    assert bool(batches) == (expected == "cuda")


def test_nothing_is_said_or_drawn_about_a_shuffled_graph(study):
    edges = studies.rewired(studies.read(study).follows, np.random.default_rng(0))
    edges.set_axis(["follower", "target"], axis=1).to_csv(study.parent / "follows.csv", index=False)
    results = polargpu.run(study, out=study.parent / "out", device="cpu")
    summary = polargpu.summary(results)
    assert "No axis is clearly stronger" in summary
    assert [line for line in summary.split("\n\n") if line.startswith(("Terms", "Issues", "Polar", "Off"))] == []
    assert {path.stem for path in (results.folder / "figures").iterdir()} == {"spectrum"}
    assert "der_standardized" not in (results.folder / "report.html").read_text("utf-8")


def test_adjustments_equal_their_definitions():
    p = np.random.default_rng(0).random((5, 8)) ** 4
    p[0, 0] = np.nan
    tested = p[~np.isnan(p)]
    np.testing.assert_allclose(significance.benjamini_hochberg(p)[~np.isnan(p)], stats.false_discovery_control(tested))
    expected = [min(1, max(q * (tested >= q).sum() for q in tested[tested <= own])) for own in tested]
    np.testing.assert_allclose(significance.holm(p)[~np.isnan(p)], expected)
    assert np.isnan(significance.holm(p)[0, 0])


def test_small_tests_equal_scipys():
    rng = np.random.default_rng(0)
    drawn = rng.integers(0, 51, 200)
    hits = rng.hypergeometric(20, 30, drawn)
    tails = np.minimum(stats.hypergeom.cdf(hits, 50, 20, drawn), stats.hypergeom.sf(hits - 1, 50, 20, drawn))
    np.testing.assert_allclose(significance.fisher_p(hits, drawn, 20, 50), np.minimum(2 * tails, 1))
    x, y, party = pd.Series(rng.integers(9, size=60)), pd.Series(rng.normal(size=60)), pd.Series(list("abc") * 20)
    assert polargpu.validate(x.to_frame(), y)["p"].item() == pytest.approx(stats.pearsonr(x, y).pvalue)
    assert party_difference_p(x, party) == pytest.approx(stats.kruskal(x[::3], x[1::3], x[2::3]).pvalue)


@pytest.mark.parametrize("size", [10, 300, 100_000])
def test_the_tails_of_a_skewed_mean_are_those_of_the_gamma_law(size):
    values, tails = stats.expon.ppf((np.arange(1_000_000) + 0.5) / 1_000_000), np.array([1e-2, 1e-4, 1e-6])
    for means in (stats.gamma.ppf(tails, size) / size, stats.gamma.isf(tails, size) / size):
        np.testing.assert_allclose(significance.mean_p(values, None, np.full(3, size), means), 2 * tails, rtol=0.15)


@pytest.mark.parametrize("alpha", [0.25, 0.5, 1])
def test_the_normal_reference_is_what_normal_samples_give(alpha):
    samples = np.random.default_rng(0).normal(size=(20, 1000))
    expected = np.mean([all_pairs_der(sample / sample.std(ddof=1), alpha)[0] for sample in samples])
    assert normal_index(1000, alpha) == pytest.approx(expected, rel=0.004)


def test_labels_and_terms_of_random_users_do_not_stand_out():
    rng = np.random.default_rng(0)
    positions = rng.standard_t(3, (20_000, 3)) * 0.3
    labels = {f"w{k}": rng.random(20_000) < share for k, share in enumerate(np.geomspace(0.002, 0.1, 300))}
    far = np.hypot(positions[:, 1], positions[:, 2]) > 0.5
    labels["planted"] = far & (positions[:, 0] > 0) & (rng.random(20_000) < 0.2)
    table = polargpu.eccentricity(positions, labels).table
    assert table["label"][table["stands_out"] != 0].tolist() == ["planted"]
    words = pd.DataFrame(labels)
    extremes = polargpu.terms(words.dot(words.columns + ". "), positions).extremes()
    assert set(zip(extremes["term"], extremes["axis"], strict=True)) == {("planted", "dim1")}


def test_a_near_tie_in_der_has_no_winner_and_a_clear_lead_has(clean, tmp_path):
    table = clean.polarization.set_index("direction")
    assert table["above_normal"]["dim1"]
    assert abs(table["der"]["dim1"] - table["der"]["party"]) < 2 * table["der_se"]["dim1"]
    assert not table["most_polarized"].any()
    results = studies.blocks(np.random.default_rng(0), 4000, 80, (0.8, 0.5)).run(tmp_path)
    assert "Users are most polarized along dim1" in polargpu.summary(results)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    network, posts = studies.generated(tmp_path_factory.mktemp("placebo"), 5000, 60)
    return {"generated": network, "generated posts": posts}


def test_placebos_give_no_findings(generated, tmp_path):
    rows = list(placebo.trials(generated, list(placebo.PLACEBOS), 2, tmp_path))
    table = placebo.rates(rows)
    assert set(table["kind"]) == {*KINDS, "unrelated runs compared"} - {placebo.SCALE}  # see test_survey.py
    assert table["found"].sum() <= 1, table


def test_planted_effects_are_found(generated, tmp_path):
    table = placebo.rates(list(placebo.trials(generated, list(placebo.PLANTED), 1, tmp_path))).set_index("kind")
    assert table["rate"]["false among the movers"] < 0.1
    assert (table["rate"].drop("false among the movers") >= 0.5).all(), table
