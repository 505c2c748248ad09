"""Whatever Hypothesis writes, the readers of headers, ids, numbers and dates read it back or refuse it plainly."""

import csv
import io
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import polargpu
from polargpu import InputError
from polargpu.core import ids
from polargpu.io import tables
from polargpu.io.follows import read_follows
from polargpu.io.numbers import numbers
from polargpu.io.times import seconds
from polargpu.runtime.device import choose

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
cells = st.text("ab é中,;|\t\"'", max_size=6).map(lambda text: f"x{text}x")
some_ids = st.one_of(
    st.integers(0, 2**65).map(str),
    st.text("0127", min_size=1, max_size=3),
    st.text("aAbé@_", max_size=3).map("u{}".format),
)
spelt_ids = st.builds("{}{}{}".format, st.sampled_from(["", "@", " "]), some_ids, st.sampled_from(["", " "]))
moments = st.datetimes(datetime(1974, 1, 1), datetime(2068, 1, 1)).map(lambda at: at.replace(microsecond=0, tzinfo=UTC))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "table.csv"


@quick
@given(
    rows=st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=4),
    order=st.permutations(range(3)),
    delimiter=st.sampled_from(",;\t|"),
    case=st.sampled_from([str.lower, str.upper, str.title, " {} ".format]),
    above=st.sampled_from(["", "\ufeff", "Export of 3 May\n", "\n\n", "Members; all, of them\n\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_the_header_is_found_however_it_is_saved(file, rows, order, delimiter, case, above, newline):
    text = io.StringIO()
    header = [case(name) for name in ("user id", "party", "other")]
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([row[k] for k in order] for row in [header, *rows])
    file.write_bytes((above + text.getvalue()).encode())
    read = tables.read(tables.Source("members", (file,), {"id": "user_id"}, {"party": "party"}))
    assert list(zip(read.text("id").to_pylist(), read.text("party").to_pylist(), strict=True)) == [
        row[:2] for row in rows
    ]


@quick
@given(st.one_of(st.binary(max_size=40), st.text('id,;"\n\r\0 #{[1', max_size=30).map(str.encode)))
def test_any_bytes_are_read_or_refused_plainly(file, data):
    file.write_bytes(data)
    with suppress(InputError):
        assert "id" in tables.read(tables.Source("members", (file,), {"id": "id"})).columns


@quick
@given(st.lists(spelt_ids, min_size=1, max_size=12), st.booleans())
def test_two_ids_share_a_code_just_when_they_are_one_account(written, exact):
    def account(text):
        return text.strip() if exact else unicodedata.normalize("NFD", text.strip().lstrip("@").lower())

    coded, _ = ids.tidy(ids.encode(pa.chunked_array([written])), exact, str)
    assert [account(coded.names[code].as_py()) for code in coded.codes] == list(map(account, written))
    assert len(coded.ids) == len(set(map(account, written)))
    trimmed = pa.array([text.strip() for text in written])
    np.testing.assert_array_equal(ids.lookup(trimmed, coded.ids, exact), coded.codes)


@quick
@given(
    st.lists(st.tuples(spelt_ids, spelt_ids, st.integers(1, 3)), min_size=1, max_size=12), st.booleans(), st.booleans()
)
def test_a_frame_gives_the_graph_of_its_file(file, rows, exact, weighted):
    roles = ["source", "target", "weight"] if weighted else ["source", "target"]
    frame = pd.DataFrame(rows, columns=["source", "target", "weight"])[roles]
    frame.to_csv(file, index=False)
    expected = read_follows(
        tables.Source("follows", (file,), {role: role for role in roles}), exact, choose("cpu")
    ).graph
    graph = polargpu.as_graph(frame, exact_ids=exact)
    np.testing.assert_array_equal(graph.matrix.toarray(), expected.matrix.toarray())
    assert list(graph.users.str.strip()) == list(expected.users)
    assert set(graph.members) <= set(frame["target"])


def read_numbers(texts):
    return numbers(tables.from_frame("members", pd.DataFrame({"value": texts}, dtype="str")), "value")


@quick
@given(
    st.lists(st.decimals(-(10**10), 10**10, places=4), min_size=1, max_size=5),
    st.integers(0, 4),
    st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u202f", ",")]),
)
def test_numbers_come_back_in_any_countrys_spelling(values, places, marks):
    values = [value.quantize(Decimal(10) ** -places) for value in values]
    texts = [f"{value:,f}".translate({ord(","): marks[0], ord("."): marks[1]}) for value in values]
    two_ways = places in (0, 3) and not any(text.count(".") + text.count(",") > 1 for text in texts)
    assume(not (two_ways and marks == (".", ",") and places == 0))  # 1.234 in a file without commas is a decimal
    try:
        read = read_numbers(texts)
    except InputError:
        assert two_ways
    else:
        assert read.tolist() == list(map(float, values))


@quick
@given(st.lists(st.text("019.,-+e na−", max_size=7), min_size=1, max_size=3))
def test_any_text_is_a_number_or_refused_plainly(texts):
    with suppress(InputError):
        assert not np.isinf(read_numbers(texts)).any()


@quick
@given(
    st.lists(moments, min_size=1, max_size=4),
    st.sampled_from(
        [
            *("%Y-%m-%dT%H:%M:%S%z", "%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z", "%Y/%m/%d %H:%M:%S"),
            *("%d.%m.%Y %H:%M:%S", "%B %d, %Y at %I:%M:%S %p", "%m/%d/%y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S"),
        ]
    ),
    st.integers(-48, 56),
)
def test_times_come_back_in_any_spelling_and_zone(times, form, quarters):
    zone = timezone(timedelta(minutes=15 * quarters)) if "%z" in form else UTC
    texts = [at.astimezone(zone).strftime(form) for at in times]
    day_first = {"%d/": True, "%m/": False}.get(form[:3])
    assert seconds(pa.chunked_array([texts]), day_first, str).tolist() == [at.timestamp() for at in times]


@quick
@given(st.lists(st.text("0129-/.:T+ Zapm", max_size=22), min_size=1, max_size=3))
def test_any_text_is_a_plausible_time_or_none(texts):
    with suppress(InputError):
        read = seconds(pa.chunked_array([texts]), None, str)
        assert (np.isnan(read) | ((read > 0) & (read < 8e9))).all()
