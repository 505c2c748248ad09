"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from polargpu.io import tables
from polargpu.io.follows import read_follows
from polargpu.io.numbers import numbers
from polargpu.io.profiles import read_profiles
from polargpu.runtime.device import choose
from tests.helpers import append, assert_same_tables, edit, read_text_table

FILES = ("follows.csv", "members.csv", "users.csv", "vote.csv")
SAVED_AS = {
    "semicolons and decimal commas": lambda t: t.replace(r"^(-?\d+)\.(\d+)$", r"\1,\2", regex=True).to_csv(
        index=False, sep=";"
    ),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda t: "Export, January 2021\n\n" + t.to_csv(index=False),
    "blank rows": lambda t: t.to_csv(index=False).replace("\n", "\n\n  \n" + "," * (t.shape[1] - 1) + "\n", 3),
    "header case": lambda t: t.rename(columns=lambda name: f" {name.replace('_', ' ').upper()} ").to_csv(index=False),
    "other order, with row numbers": lambda t: t.iloc[::-1, ::-1].to_csv(),
    "padded cells": lambda t: (" " + t + " ").to_csv(index=False),
    "party names": lambda t: t.replace({"D": "democratic", "R": "Republican"}).to_csv(index=False),
    "line breaks in bios": lambda t: t.replace(r"\. ", ".\n", regex=True).to_csv(index=False),
    "handles": lambda t: (t.replace("^member", "@Member", regex=True) if "target" in t else t).to_csv(index=False),
}


def run(study):
    return polargpu.run(study, out=study.parent / "out", device="cpu", report=False)


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_another_way(study, clean, form):
    for name in FILES:
        path = study.parent / name
        path.write_bytes(SAVED_AS[form](read_text_table(path)).encode())
    results = run(study)
    assert_same_tables(results, clean, but=["labels"])
    pd.testing.assert_frame_equal(results.labels.drop(columns="bio"), clean.labels.drop(columns="bio"))


def test_globs_parquet_gzip_and_encodings(study, clean):
    edges = read_text_table(study.parent / "follows.csv")
    edges[:5000].astype({"follower": "int64", "target": "category"}).to_parquet(study.parent / "part1.parquet")
    edges[5000:].to_csv(study.parent / "part2.csv.gz", index=False)
    (study.parent / "part3.csv").write_text("follower,target")
    edit(study, "follows.csv", "part*")
    read_text_table(study.parent / "users.csv").to_csv(study.parent / "users.csv", index=False, encoding="utf-16")
    with pytest.raises(InputError, match=r"users\.csv is not utf-8 text.*encoding in \[users\]"):
        run(study)
    edit(study, "[users]", '[users]\nencoding = "utf-16"')
    assert_same_tables(run(study), clean)


def follows_of(tmp_path, content, name="edges.csv", exact=False, device="cpu", **columns):
    path = tmp_path / name
    if isinstance(content, pd.DataFrame):
        content.to_parquet(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    source = tables.Source("follows", (path,), {"source": "a", "target": "b", **columns})
    return read_follows(source, exact, choose(device))


@pytest.fixture(params=["pyarrow", "cudf"])
def reader(request):
    if request.param == "cudf":
        request.getfixturevalue("rapids_stand_in")
    return "cuda" if request.param == "cudf" else "cpu"


@pytest.mark.parametrize(
    "ids",
    [
        ["926268612230381568", "926268612230381569"],
        ["007", "7"],
        ["0x10", "16"],
        ["+5", "5"],
        ["18446744073709551616", "18446744073709551617"],
        ["nan", "null"],
    ],
)
def test_ids_are_text(tmp_path, reader, ids):
    follows = follows_of(tmp_path, "a,b\n" + "".join(f"{id},m\n" for id in ids), device=reader)
    assert sorted(follows.graph.users) == sorted(ids)
    assert follows.library == ("cudf" if reader == "cuda" else "pyarrow")


def test_blank_ids_are_counted(tmp_path, reader):
    follows = follows_of(tmp_path, "a,b\n1,m\n,m\n2,\n,\n1,m\n", device=reader)
    assert (follows.counts.rows, follows.counts.blank_rows, follows.graph.matrix.nnz) == (4, 2, 1)
    nulls = pd.DataFrame({"a": pd.array([2**62 + 1, None], "Int64"), "b": "m"})
    follows = follows_of(tmp_path, nulls, device=reader)
    assert (follows.graph.users.tolist(), follows.counts.blank_rows) == ([str(2**62 + 1)], 1)


def test_case_joins_ids_unless_exact(tmp_path):
    text = "a,b\nAb,m\n@ab,n\n"
    assert follows_of(tmp_path, text).graph.matrix.shape == (1, 2)
    assert follows_of(tmp_path, text, exact=True).graph.matrix.shape == (2, 2)


def test_both_encodings_of_an_accent_are_one_id(tmp_path):
    text = "a,b\nJos\u00e9,m\nJose\u0301,n\nJose,n\n"
    assert follows_of(tmp_path, text).graph.matrix.toarray().tolist() == [[0, 1], [1, 1]]


def test_weights_add_up(tmp_path, reader):
    follows = follows_of(tmp_path, "a,b,n\nx,m,2\nx,m,0.5\ny,m,0\n", device=reader, weight="n")
    assert follows.graph.matrix.toarray().tolist() == [[2.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,m\n9.06E+17,m\n", r"data row 2, column 'a'.*9\.06E\+17"),
        ("a,b\n12.0,m\n", "floating-point"),
        (pd.DataFrame({"a": [1.0], "b": "m"}), "column 'a'.*floating-point"),
        ("a,b\n1,m\n2,m,extra\n", "row 3: 3 fields where the header has 2"),
        ("a,b\n1,m\n2\n", "row 3: 1 fields"),
        ("a,c\n1,m\n", "no column 'b'; its columns are 'a', 'c'. Set target in"),
        ("a,b,b\n1,m,n\n", "2 columns named 'b'"),
        ("a,b\n", "no edges"),
        ("a,b\n,\n", "no edges"),
        ("", "no column 'a'"),
        (b"PAR1 cut short", "cannot be read"),
    ],
)
def test_bad_edge_lists(tmp_path, reader, content, message):
    with pytest.raises(InputError, match=f"edges.csv.*{message}"):
        follows_of(tmp_path, content, device=reader)


@pytest.mark.parametrize("strays", [{501}, {501, 700}])
def test_a_stray_quote_in_the_last_column_loses_no_edges(tmp_path, reader, strays):
    rows = [f'{k},1,"Big Al' if k in strays else f"{k},1,Al" for k in range(1, 1001)]
    with pytest.raises(InputError, match="line 502: a double quote opens"):
        follows_of(tmp_path, "\n".join(["a,b,name", *rows]), device=reader)


def test_closed_quotes_are_read(tmp_path, reader):
    follows = follows_of(tmp_path, 'a,b,name\r\n"1","m","Al, ""Big"""\r\n2,m,6" tall\r\n', device=reader)
    assert follows.graph.users.tolist() == ["1", "2"]
    assert follows.library == ("cudf" if reader == "cuda" else "pyarrow")
    assert follows_of(tmp_path, 'a,b,name\n1,m,"Big\nAl"\n2,m,Bo\n', device=reader).graph.users.tolist() == ["1", "2"]


@pytest.mark.parametrize("name", ["follows[1].csv", "follows[1].parquet", "wave[1]/follows.csv"])
def test_brackets_in_a_path_are_no_pattern(tmp_path, reader, name):
    for user, file in {"other": name.replace("[1]", "1"), "wanted": name}.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        content = f"a,b\n{user},m\n" if file.endswith("csv") else pd.DataFrame({"a": [user], "b": "m"})
        assert follows_of(tmp_path, content, file, device=reader).graph.users.tolist() == [user]


def test_truncated_gzip(tmp_path):
    whole = gzip.compress(b"a,b\n" + b"".join(b"%d,m\n" % number for number in range(200_000)))
    with pytest.raises(InputError, match=r"edges\.csv\.gz cannot be read"):
        follows_of(tmp_path, whole[:-2000], "edges.csv.gz")


@pytest.mark.parametrize(("weight", "message"), [("-1", "from 0"), ("", "missing"), ("many", "not a number")])
def test_bad_weights(tmp_path, weight, message):
    with pytest.raises(InputError, match=f"data row 2, column 'n'.*{message}"):
        follows_of(tmp_path, f"a,b,n\nx,m,1\ny,m,{weight}\n", weight="n")


def numbers_of(tmp_path, cells, separator=",", decimal=None, **options):
    pd.DataFrame({"id": "x", "n": cells}).to_csv(tmp_path / "t.csv", sep=separator, index=False)
    source = tables.Source("users", (tmp_path / "t.csv",), {"id": "id", "n": "n"}, decimal=decimal)
    return numbers(tables.read(source), "n", **options)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "NA", "", "-2e3"], {}, [1.234, np.nan, np.nan, -2000]),
        (["1,234.5", "+7"], {}, [1234.5, 7]),
        (["1.234,5", "−0,25"], {}, [1234.5, -0.25]),
        (["1,234", "12"], {"whole": True}, [1234, 12]),
        (["1.234", "1 234"], {"whole": True}, [1234, 1234]),
        (["3.0", "12.0"], {"whole": True}, [3, 12]),
        (["1,234"], {"decimal": ","}, [1.234]),
    ],
)
def test_numbers(tmp_path, cells, options, expected):
    np.testing.assert_array_equal(numbers_of(tmp_path, cells, **options), expected)


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1.234", ";")])
def test_ambiguous_numbers_name_the_setting(tmp_path, cell, separator):
    with pytest.raises(InputError, match=r"data row 2.*two ways.*decimal"):
        numbers_of(tmp_path, ["5", cell], separator)


def test_repeated_profiles(tmp_path):
    def profiles(text, **options):
        (tmp_path / "t.csv").write_text("id,bio\n" + text)
        return read_profiles(
            tables.read(tables.Source("t", (tmp_path / "t.csv",), {"id": "id", "bio": "bio"})), False, **options
        )

    assert profiles('a,"NA"\na,"NA"\nb,null\n').frame["bio"].to_dict() == {"a": "NA", "b": "null"}
    latest = profiles("a,old\na,new\n,nobody\n", last_wins=True)
    assert (latest.frame["bio"].tolist(), latest.superseded, latest.blank_ids) == (["new"], 1, 1)
    with pytest.raises(InputError, match=r"data row 2.*other values"):
        profiles("a,old\na,new\n")
    with pytest.raises(InputError, match="exact_ids"):
        profiles("a,one\nA,another\n", last_wins=True)


def test_unlisted_targets_are_kept_or_dropped_as_asked(study):
    members = read_text_table(study.parent / "members.csv")
    members[2:].to_csv(study.parent / "members.csv", index=False)
    kept = run(study)
    assert (kept.members["affiliation"] == "").sum() == 2
    assert "2 followed accounts" in kept.record["notes"][0]
    append(study, "[sample]\nlisted_members_only = true\n")
    assert run(study).attrition.set_index("step")["members"][1:3].to_dict() == {
        "distinct edges": 40,
        "listed_members_only": 38,
    }


@pytest.mark.parametrize("name", ["members", "users"])
def test_tables_that_match_no_id_show_one_from_each_side(study, name):
    table = read_text_table(study.parent / f"{name}.csv")
    table.assign(id="other" + table["id"]).to_csv(study.parent / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=rf"{name}\.csv matches only 0 .*'other\w+'.*'(member_000000|\d+)'"):
        run(study)
