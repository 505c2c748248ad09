"""Whatever Hypothesis writes, the readers of headers, ids, numbers and dates read it back or refuse it plainly."""

import csv
import gzip
import io
import json
import lzma
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from functools import partial
from unittest.mock import patch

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
from polargpu.io.formats import delimited, records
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


def outcome(read):
    try:
        return read()
    except InputError as error:
        return str(error)


def rows_of(parts):
    return [tuple(row.values()) for part in parts for row in part.to_pylist()]


def members(file, encoding="utf-8"):
    return tables.Source("members", (file,), {"id": "id", "name": "name"}, encoding=encoding)


def read_rows(source):
    return rows_of(pa.table(part.columns) for part in tables.stream(source))


def refuse(*_):
    raise ValueError("this path is closed")
    yield


free_cells = st.text('0a é\ufeff,;"\n\r', max_size=5)
endings = st.sampled_from(["\n", "\r\n", "\r"])


@quick
@given(
    rows=st.lists(st.tuples(free_cells, free_cells), min_size=8, max_size=40),
    delimiter=st.sampled_from(",;\t|"),
    above=st.sampled_from(["", "\ufeff", 'A 5" disk\r\n\r\n']),
    ending=endings,
    encoding=st.sampled_from(["utf-8", "utf-16", "gb18030"]),
    packing=st.sampled_from([("", bytes), (".gz", gzip.compress), (".xz", partial(lzma.compress, preset=0))]),
    size=st.integers(64, 120),
)
def test_a_sound_csv_is_read_in_pieces_alone(file, rows, delimiter, above, ending, encoding, packing, size):
    def written(cell):
        return '"{}"'.format(cell.replace('"', '""')) if set(cell) & set(',;"\n\r') else cell

    lines = [delimiter.join(map(written, row)) for row in [("id", "name"), *rows]]
    file = file.with_suffix(f".csv{packing[0]}")
    file.write_bytes(packing[1]((above + ending.join(lines)).encode(encoding)))
    with patch.multiple(delimited, _PART_BYTES=size, _on_one_thread=refuse, _require_closed_quotes=None):
        assert read_rows(members(file, encoding)) == rows


@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning"
)  # Arrow's, for a bad byte in a ragged row
@quick
@given(
    lines=st.lists(
        st.sampled_from(
            [*[b"1,a", b'2,"b,\nc"', b'3,"d\n"'] * 6, b"", b" ", b",,", b'4,5"', b'"e"f,g', b'5,"h', b"6", b"7,\xff"]
        ),
        min_size=10,
        max_size=60,
    ),
    size=st.integers(24, 64),
)
def test_a_damaged_csv_gives_the_rows_or_the_error_of_one_thread(file, lines, size):
    text = b"\n".join([b"id,name", *lines])
    file.write_bytes(text.replace(b"\xff", b"?"))
    source = members(file)
    assert source.layouts
    file.write_bytes(text)  # now that the header is found, so that the bad byte reaches the reader
    with patch.object(delimited, "_PART_BYTES", size):
        found = outcome(partial(read_rows, source))
        with patch.object(delimited, "pieces", refuse):
            assert found == outcome(partial(read_rows, source))
    if not isinstance(found, str):
        rows = csv.reader(io.StringIO(text.decode(), newline=""))
        assert found == [tuple(row) for row in rows if len(row) == 2][1:]


BARE = ["0", "-7", str(2**70), "1.50", "1E+3", "false", "null"]
json_values = st.one_of(
    st.integers(-2, 9).map(str),
    st.integers(2**63 - 2, 2**65).map(str),
    st.sampled_from(["null", "true", "1.0", "1e3", "-0.50", '"007"', '"2020-01-01"', r'"\/\u0000"']),
    st.builds(json.dumps, st.text('7 é😀"\\{},:\n', max_size=4), ensure_ascii=st.booleans()),
    st.just(json.dumps(',"id":1')),
)
flat_lines = st.builds(
    lambda pairs, gap: "{" + f",{gap}".join(f'"{key}":{gap}{value}' for key, value in pairs.items()) + "}",
    st.dictionaries(st.sampled_from(["id", "name", "other"]), json_values, min_size=1),
    st.sampled_from(["", " ", "\t"]),
)
FIRST_LINE = '{"id": 1, "name": "a", "other": 2}'
ODD_LINES = [
    *("{}", "7", "null", "\x0c", '[{"id": 1}, 2]', '{"data": [{"id": 1}, {"id": 2}]}', '{"limit": 5}'),
    *('{"id": 1, "id_str": "2"}', '{"id": 1, "id": 2}', r'{"\u0069d": 1}', '{"id": -0}', '{"id": NaN}'),
    *('{"id": [1]}', '{"id": {"a": 1}}', r'{"id": "a\ud83d"}', r'{"id": "\ude00"}', '{"id": 1, "other": 1e999}'),
    *('{"id": 1}{"id": 2}', '{"id":\n1}', '{"id": 01}', '{"id": 1,}', '{"id": "\t"}', '{"other": Inf}', '{"id": 1'),
    *('\ufeff{"id": 1}', FIRST_LINE.replace("1", "01"), FIRST_LINE.replace('"a"', '"\t"'), FIRST_LINE + FIRST_LINE),
]


@quick
@given(
    st.lists(flat_lines | st.just(" "), max_size=20), endings, st.sampled_from(["", "\ufeff"]), st.integers(200, 300)
)
def test_flat_json_lines_are_read_by_arrow_alone(file, lines, ending, mark, size):
    lines = [FIRST_LINE, *lines]
    file = file.with_suffix(".jsonl")
    file.write_bytes((mark + ending.join(lines)).encode())
    parsed = [json.loads(line, parse_int=str, parse_float=str) for line in lines if line.strip()]
    expected = [tuple("true" if row.get(key) is True else row.get(key) for key in ("id", "name")) for row in parsed]
    with patch.multiple(records, _PART_BYTES=size, _tables=refuse):
        assert read_rows(members(file)) == expected


@quick
@given(
    rows=st.lists(
        st.tuples(st.text("07 é{}:,", max_size=4) | st.just("null"), st.sampled_from(BARE)), min_size=1, max_size=30
    ),
    form=st.sampled_from(['{"id":"%s","name":%s}', '{ "other" : "id", "id" :\t"%s" , "name": %s , "n": 1 } ']),
    ending=endings,
    size=st.integers(100, 200),
)
def test_json_lines_of_one_form_are_split_at_their_quotes(file, rows, form, ending, size):
    file = file.with_suffix(".jsonl")
    file.write_bytes(ending.join(form % row for row in rows).encode())
    with patch.multiple(records, _PART_BYTES=size, _tables=refuse, _parse=None):
        assert read_rows(members(file)) == [(text, None if bare == "null" else bare) for text, bare in rows]


@pytest.mark.parametrize("odd", ODD_LINES)
@settings(quick, max_examples=5)
@given(st.lists(flat_lines, max_size=8), st.lists(flat_lines, max_size=4), st.integers(100, 200))
def test_odd_json_lines_give_the_rows_or_the_error_of_python(file, odd, before, after, size):
    file = file.with_suffix(".jsonl")
    file.write_bytes("\n".join([FIRST_LINE, *before, odd, *after, ""]).encode())
    with patch.multiple(records, _PART_BYTES=size, _INSPECTED=1):
        found = outcome(partial(read_rows, members(file)))
        with patch.object(records, "pieces", refuse):
            assert found == outcome(partial(read_rows, members(file)))
