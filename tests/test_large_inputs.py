"""The code that works in parts, with parts so small that little inputs have many, against plain Python."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import polargpu
from polargpu.core import factorize, ids, spellings
from polargpu.io import edges, follows, profiles, tables
from polargpu.io.formats import delimited
from polargpu.runtime.device import choose
from polargpu.text import tokens
from tests.helpers import assert_same_tables


@pytest.fixture
def small_parts(monkeypatch):
    for module, name, size in [
        (factorize, "RUN", 300),
        (factorize, "_ROWS_PER_RUN", 4),
        (edges, "RUN", 300),
        (ids, "RUN", 70),
        (spellings, "PART", 50),
        (edges, "PART", 50),
        (follows, "_WEIGHTED_PIECE_EDGES", 900),
        (follows, "_PIECE_EDGES", 500),
        (delimited, "_PART_BYTES", 4000),
        (profiles, "_PART_ROWS", 100),
        (tokens, "_TEXTS_PER_PART", 200),
        (tokens, "_WORDS_PER_PART", 900),
    ]:
        monkeypatch.setattr(module, name, size)


def random_texts(rng, count):
    """With long shared starts, empty texts, zero bytes and several scripts."""
    starts = ["", "did:plc:", "https://example.org/users/", "a" * 7, "a" * 14]
    return [rng.choice(starts) + "".join(rng.choices("ab\0é中", k=rng.randrange(5))) for _ in range(count)]


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
@pytest.mark.parametrize("highs", [[1], [50], [2**63 - 1], [40, 2**63 - 1]], ids=str)
def test_integers_sort_and_factorize_as_numpy_does(small_parts, count, highs):
    rng = np.random.default_rng(count)
    values = rng.choice(rng.integers(0, rng.choice(highs, 700)), count)
    ascending, order = factorize.sorted_with_order(values - 1)
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(ascending, np.sort(values) - 1)
    np.testing.assert_equal(factorize.factorize(values)[::-1], np.unique(values, return_inverse=True))


def test_ranges_are_about_equal_where_runs_are_many_and_alike():
    runs = [(np.sort(keys),) for keys in np.random.default_rng(0).integers(2**60, size=(100, 2000))]
    sizes = list(factorize.by_range(lambda keys, places: len(places), runs, 10_000))
    assert sum(sizes) == 200_000
    assert max(sizes) < 15_000


@pytest.mark.parametrize("count", [0, 1, 40, 900])
def test_texts_sort_as_python_does(count):
    rng = random.Random(count)
    texts, groups = random_texts(rng, count), rng.choices(range(3), k=count)
    order = spellings.text_order(pa.array(["cut off", *texts], pa.large_string())[1:], np.array(groups, dtype=int))
    assert order.tolist() == sorted(range(count), key=lambda row: (groups[row], texts[row].encode()))


@pytest.mark.parametrize("seed", range(3))
def test_known_spellings_keep_their_codes(small_parts, seed):
    rng, known = random.Random(seed), spellings.NONE
    for count in (0, 30, 700, 0, 400):
        texts = [rng.choice([text] * 9 + [None]) for text in random_texts(rng, count)]
        column = pa.chunked_array([texts[:11], [], texts[11:]], pa.string())
        codes, distinct = spellings.encode_after(known, column.dictionary_encode() if seed == 2 else column)
        names = distinct.to_pylist()
        assert names[: len(known)] == known.to_pylist()
        assert sorted(names) == sorted({*known.to_pylist(), *texts} - {None})
        assert [[*names, None][code] for code in codes] == texts
        known = distinct


@pytest.mark.parametrize("odd", ["007", "+7", "-7", "-0", "00", "0x7", "7 ", "٧", str(2**63)])
def test_only_ids_that_spell_the_same_become_integers(odd):
    plain = ["7"] * 20 + ["0", "", str(2**63 - 1)]
    assert ids.as_integers(pa.array(plain)).to_pylist() == [7] * 20 + [0, None, 2**63 - 1]
    assert ids.as_integers(pa.array([*plain, odd])).to_pylist() == [*plain, odd]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("text_from", [0, 1700, 9999])
@pytest.mark.parametrize("memory", [None, 50_000, 240_000])
def test_edges_equal_a_plain_count(small_parts, tmp_path, weighted, text_from, memory):
    rng = random.Random(text_from)
    numbers = [str(rng.randrange(10 ** rng.choice([1, 3, 18]))) for _ in range(500)] + [""]
    handles = [*numbers, "@7", " 7", "Ann", "@ann", "ANN ", "bob", "007", "@"]
    rows = [
        (rng.choice(numbers if k < text_from else handles), rng.choice([f"m{rng.randrange(1 + k // 15)}"] * 30 + [" "]))
        for k in range(3000)
    ]
    table = pd.DataFrame(rows, columns=["source", "target"]).assign(weight=rng.choices(range(4), k=len(rows)))
    table.to_csv(tmp_path / "f.csv", index=False)
    source = tables.Source("follows", (tmp_path / "f.csv",), {role: role for role in table.columns[: 2 + weighted]})
    read = follows.read_follows(source, False, choose("cpu"), memory, str(tmp_path))

    def key(text):
        return text.strip().lstrip("@").lower()

    expected, named = Counter(), [(key(user), key(member)) for user, member in rows]
    for edge, weight in zip(named, table["weight"], strict=True):
        if all(edge):
            expected[edge] = expected[edge] + weight if weighted else 1
    graph, cells = read.graph, read.graph.matrix.todok()
    assert {(key(graph.users[i]), graph.members[j]): value for (i, j), value in cells.items()} == +expected
    users = list(map(key, graph.users))
    assert users == sorted({user for user, _ in +expected}, key=lambda k: (len(k) if k.isdigit() else 99, k))
    assert (read.counts.rows, read.counts.rows - read.counts.blank_rows) == (sum(map(any, named)), sum(map(all, named)))
    written = {user.strip() for user, _ in rows if key(user)}
    assert read.counts.joined_spellings == len(written) - len(set(map(key, written)))
    assert (graph.scratch is None) == (memory != 50_000)


@pytest.mark.parametrize(
    ("row", "message"),
    [("1.2E+17,m1,1", "data row 2001, column 'source'.*floating"), ("5,m1,", "data row 2001.*missing")],
)
def test_a_fault_in_a_late_piece_names_its_row(small_parts, tmp_path, row, message):
    lines = ["source,target,weight", *(f"{k},m{k % 9},1" for k in range(2000)), row, "3,m2,1"]
    (tmp_path / "f.csv").write_text("\n".join(lines))
    source = tables.Source("follows", (tmp_path / "f.csv",), {role: role for role in lines[0].split(",")})
    with pytest.raises(polargpu.InputError, match=message):
        follows.read_follows(source, False, choose("cpu"))


def test_lookup_finds_the_first_match(small_parts):
    rng = random.Random(0)
    table, sought = random_texts(rng, 300), random_texts(rng, 300)
    expected = [table.index(text) if text in table else -1 for text in sought]
    assert ids.lookup(pa.array(sought), pa.array(table), True).tolist() == expected


def test_a_study_in_small_parts_gives_the_same_tables(clean, small_parts, study):
    assert_same_tables(polargpu.run(study, out=study.parent / "out", device="cpu", report=False), clean, 1e-12)
