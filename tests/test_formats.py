"""Collectors' exports, spreadsheets and frames give the plain file's result."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import polargpu
from polargpu import InputError
from polargpu.core import limits
from polargpu.io import tables
from polargpu.io.follows import read_follows
from polargpu.io.posts import Reading, read_posts
from polargpu.io.profiles import read_profiles
from polargpu.runtime.device import choose
from polargpu.sections.registry import load_study
from polargpu.study.inputs import sources_of
from tests.helpers import assert_same_tables, edit, read_text_table


def run(study):
    return polargpu.run(study, out=study.parent / "out", device="cpu", report=False)


def zipped(path, data):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner", data)


def workbook(table, path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["this file"]}).to_excel(writer, sheet_name="Notes")
        table.to_excel(writer, sheet_name="Data", startrow=2, index=False)


WRITERS = {
    "json": lambda table, path: path.write_text(json.dumps(table.to_dict("records"), indent=1)),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True),
    "csv.bz2": lambda table, path: path.write_bytes(bz2.compress(table.to_csv(index=False).encode())),
    "tsv.xz": lambda table, path: path.write_bytes(lzma.compress(table.to_csv(index=False, sep="\t").encode())),
    "csv.zip": lambda table, path: zipped(path, table.to_csv(index=False)),
    "xlsx": workbook,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_table_in_another_format(study, clean, suffix):
    for name in ("members", "users", "vote", "follows")[: 3 if suffix == "xlsx" else 4]:
        WRITERS[suffix](read_text_table(study.parent / f"{name}.csv"), study.parent / f"{name}.{suffix}")
        edit(study, f"{name}.csv", f"{name}.{suffix}")
    assert_same_tables(run(study), clean)


EDGE_LISTS = {
    "gephi": lambda e: e.set_axis(["Source", "Target"], axis=1).assign(Type="Directed", Weight=1.0).to_csv(index=False),
    "snap": lambda e: "# Nodes: 9\n# FromNodeId\tToNodeId\n" + e.to_csv(index=False, header=False, sep="\t"),
    "comments and spaces": lambda e: "% directed\n" + e.to_csv(index=False, header=False, sep=" "),
}


@pytest.mark.parametrize("kind", EDGE_LISTS)
def test_edge_lists(study, clean, kind):
    path = study.parent / "follows.csv"
    path.write_text(EDGE_LISTS[kind](read_text_table(path)))
    assert_same_tables(run(study), clean)


@pytest.mark.parametrize(
    ("name", "column", "setting"),
    [("part-", "politician", ""), ("a", "targte", ""), ("a", "idol", 'target = "idle"'), ("a", "politician", "")],
)
def test_parts_of_an_edge_list_are_never_read_as_members(study, name, column, setting):
    edges = read_text_table(study.parent / "follows.csv").rename(columns={"target": column})
    (study.parent / "parts").mkdir()
    for part in range(6):
        edges[part::6].to_csv(study.parent / f"parts/{name}{part}.csv", index=False)
    study.write_text(f'[follows]\npath = "parts"\n{setting}')
    with pytest.raises(InputError, match=f"has no column .*{column}.*Set target"):
        polargpu.check(study)


@pytest.mark.parametrize("kind", ["float64", "float32", "int64"])
@pytest.mark.parametrize("ids", ["str", "int64"])
def test_weights_in_parquet_give_the_result_of_csv(study, kind, ids):
    edges = read_text_table(study.parent / "follows.csv").astype({"follower": ids})
    edges["n"] = (1 + edges.index % 3).astype(kind)
    edges.to_csv(study.parent / "weighted.csv", index=False)
    edges.to_parquet(study.parent / "weighted.parquet")
    results = []
    for suffix in ("csv", "parquet"):
        study.write_text(f'[follows]\npath = "weighted.{suffix}"\nweight = "n"')
        results.append(polargpu.run(study, out=study.parent / suffix, device="cpu", report=False))
    assert_same_tables(*results)


def test_a_folder_with_a_file_of_followers_per_member(study, clean):
    folder = study.parent / "lists"
    folder.mkdir()
    (folder / ".DS_Store").write_bytes(b"\xff")
    (folder / "nobody.txt").touch()
    for k, (member, ids) in enumerate(read_text_table(study.parent / "follows.csv").groupby("target")["follower"]):
        lines = "\n".join(ids)
        name, content = [
            (f"{member}.txt", lines.encode()),
            (f"{member}_followers.csv", f"user_id\n{lines}\n".encode()),
            (f"{member}.txt.gz", gzip.compress(lines.encode())),
            (f"{member}.json", json.dumps({"ids": list(map(int, ids)), "next_cursor": 0}).encode()),
        ][k % 4]
        (folder / name).write_bytes(content)
    edit(study, "follows.csv", "lists")
    assert_same_tables(run(study), clean)


def source_of(tmp_path, table, path, *settings):
    (tmp_path / "study.toml").write_text("\n".join([f"[{table}]", f"path = '{path}'", *settings]))
    return sources_of(load_study(tmp_path / "study.toml"))[table]


def graph_in(path):
    return read_follows(source_of(path.parent, "follows", path.name), False, choose("cpu")).graph


def tags_of(tmp_path, records, *settings, **options):
    (tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, records)))
    posts = read_posts(source_of(tmp_path, "posts", "posts.jsonl", *settings), Reading(**options))
    authors = posts.authors.names.take(posts.authors.codes[posts.found.posts]).to_pylist()
    return sorted(zip(authors, posts.found.names.take(posts.found.codes).to_pylist(), strict=True))


def test_twitter_v1_reposts_and_long_posts_keep_all_their_tags(tmp_path):
    long = {"text": "#first #cu…", "extended_tweet": {"full_text": "#first #cut \ud83d #last"}}
    tweets = [long, {"text": "RT @a: #fir…", "retweeted_status": long}, {"full_text": "#own", "quoted_status": long}]
    tweets = [
        tweet | {"id": 1e18, "id_str": str(k), "user": {"id": 9.0e17, "id_str": f"u{k}"}, "created_at": "2020-01-01"}
        for k, tweet in enumerate(tweets)
    ]
    everything = [(f"u{k}", tag) for k in range(3) for tag in ("cut", "first", "last")] + [("u2", "own")]
    assert tags_of(tmp_path, [*tweets, {"limit": {"track": 5}}]) == everything
    assert tags_of(tmp_path, tweets, reposts=False, quotes=False) == [*everything[:3], ("u2", "own")]


def test_twitter_v2_pages_and_flattened(tmp_path):
    original, author = {"id": "9", "text": "#whole #text"}, {"id": "7", "username": "Name"}
    repost = {
        "id": "1",
        "author_id": "7",
        "text": "RT @x: #who…",
        "referenced_tweets": [{"type": "retweeted", "id": "9"}],
    }
    note = {"id": "2", "author_id": "7", "text": "#no…", "note_tweet": {"text": "#note"}}
    page = {"data": [repost, note], "includes": {"tweets": [original], "users": [author]}, "meta": {}}
    flat = repost | {"referenced_tweets": [original | {"type": "retweeted"}], "author": author}
    expected = [("Name", tag) for tag in ("note", "text", "whole")]
    for records in ([page, {"meta": {"result_count": 0}}], [flat, note | {"author": author}]):
        assert tags_of(tmp_path, records, 'author = "author.username"') == expected


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "twitter_v1_tweets.jsonl": 9,
        "twarc2_search_page.jsonl": 20,
        "twarc2_flattened.jsonl": 10,
        "congresstweets_day.json": 50,
        "minet_tweets.csv": 4,
    }.items(),
)
def test_real_exports_of_posts(shared, tmp_path, name, count):
    posts = read_posts(source_of(tmp_path, "posts", shared.parent / "formats" / name), Reading("words"))
    assert len(posts.authors.codes) == np.isfinite(posts.seconds).sum() == count
    assert len(set(posts.found.posts)) >= count - 1  # one is only a link
    assert all(author.isdigit() for author in posts.authors.names.to_pylist())


@pytest.mark.parametrize(
    ("name", "count", "counts"),
    [
        ("twitter_v1_users.jsonl", 3, True),
        ("twarc2_users_page.jsonl", 25, True),
        ("minet_users.csv", 3, True),
        ("bluesky_profile_views.json", 2, False),
        ("minet_bluesky_partial_profiles.csv", 2, False),
    ],
)
def test_real_exports_of_profiles(shared, tmp_path, name, count, counts):
    frame = read_profiles(tables.read(source_of(tmp_path, "users", shared.parent / "formats" / name)), False).frame
    assert len(frame) == count
    assert frame["bio"].str.len().max() > 10
    assert frame.filter(["followers", "posts"]).count().sum() == 2 * count * counts


def test_voteview_members_take_their_latest_congress(tmp_path):
    rows = ["117,Senate,1,200.0,A,0.5", "116,House,1,200,A,0.4", "116,House,2,100,B,-0.3", "117,Senate,3,328,C,"]
    (tmp_path / "m.csv").write_text("\n".join(["congress,chamber,icpsr,party_code,bioname,nominate_dim1", *rows]))
    frame = read_profiles(
        tables.read(source_of(tmp_path, "members", "m.csv", 'benchmark = "nominate_dim1"')), False
    ).frame
    assert frame["party"].to_dict() == {"1": "R", "2": "D", "3": "I"}
    assert frame.loc["1", ["name", "chamber", "benchmark"]].tolist() == ["A", "Senate", 0.5]


def test_numbers_in_a_workbook(tmp_path):
    workbook(pd.DataFrame({"id": [123456789012, 7], "followers": [26.0, None]}), tmp_path / "u.xlsx")
    assert (
        read_profiles(tables.read(source_of(tmp_path, "users", "u.xlsx")), False).frame["followers"]["123456789012"]
        == 26
    )
    workbook(pd.DataFrame({"id": [926268612230381569.0]}), tmp_path / "u.xlsx")
    with pytest.raises(InputError, match=r"data row 1.*floating-point"):
        read_profiles(tables.read(source_of(tmp_path, "users", "u.xlsx")), False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("u.jsonl", b'{"id": 1}\n\n{"id": 2, "bio": "cut', "line 3: not JSON"),
        ("u.json", b'[\n{"id": 1},\n{"id" 2}]', "line 3: not JSON"),
        ("u.json", b'[{"name": 1}]', "no column 'id'"),
        ("u.jsonl", b'{"id": 9.06e+17}', "floating-point"),
        ("u.jsonl", '{"id": 1, "bio": "é"}'.encode("cp1252"), "encoding"),
        ("u.xlsx", b"id\n1\n", "cannot be read"),
        ("u.csv.xz", lzma.compress(b"id\n1\n")[:-9], "cannot be read"),
        ("u.tsv", b'id\tbio\n1\t"Quoted\n2\tlost\n3\tsays "hi"\n4\tok\n', "line 2: a double quote"),
        ("u.csv", b'id,bio\n1,fine\n2,"open\n3,lost\n', "line 3: a double quote"),
        ("u.csv", b"id,bio\n1,ok\n2," + b"x" * 100_001, "data row 2.*limit is 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_files_name_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_profiles(tables.read(source_of(tmp_path, "users", name)), False)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_from_every_format(tmp_path, seed, monkeypatch):
    monkeypatch.setattr("polargpu.io.formats.delimited._PART_BYTES", 400)
    rng, pieces = np.random.default_rng(seed), [*"a7,;\t|\"'\n\\#é中😀", "NA", "null", "\r\n", "id"]
    table = pd.DataFrame({"id": [f"0{k}" for k in range(60)]})
    table["bio"] = ["".join(rng.choice(pieces, rng.integers(8))) for _ in range(60)]
    table["bio"] = table["bio"].replace("NA", "N/A")  # alone and unquoted, it is R's missing value
    name = ["u.csv", "u.csv.gz", "u.jsonl", "u.parquet"][seed % 4]
    if seed % 4 < 2:
        table.to_csv(tmp_path / name, sep=",;\t|"[seed % 3], index=False, lineterminator="\r\n")
    else:
        (WRITERS["jsonl"] if seed % 4 == 2 else pd.DataFrame.to_parquet)(table, tmp_path / name)
    rows = tables.read(source_of(tmp_path, "users", name))
    assert {role: rows.text(role).to_pylist() for role in table} == table.to_dict("list")


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_and_arrow_frames(study, library):
    convert = pytest.importorskip("polars").from_pandas if library == "polars" else pa.Table.from_pandas
    edges = pd.read_csv(study.parent / "follows.csv")
    space = polargpu.embed(convert(edges))
    np.testing.assert_array_equal(space.users, polargpu.embed(edges).users)
    assert space.users.index.tolist() == sorted(edges["follower"].value_counts()[lambda follows: follows >= 3].index)
    positions = convert(space.users.reset_index(drop=True))
    assert polargpu.der(positions["dim1"]) == polargpu.der(positions)[0] == polargpu.der(space.users["dim1"])
    posts = convert(pd.DataFrame({"author": ["a", "b"], "text": ["#x democrat", "#y"]}))
    members = convert(pd.DataFrame({"id": ["a", "b"], "party": ["D", "R"]}))
    assert polargpu.polar_scores(posts, members).tags["score"].tolist() == [-2, 2]
    assert polargpu.issue_groups(posts["text"])["party"].tolist() == [-1, 0]


def test_limits(study, monkeypatch):
    with pytest.raises(InputError, match="members, where the limit is 1,000,000"):
        polargpu.embed(sparse.coo_array((5, 10**10)))
    with pytest.raises(InputError, match="characters"):
        polargpu.score_sentiment(["x" * 100_001])
    for what in ("edges", "rows", "members", "users"):
        with monkeypatch.context() as patch:
            patch.setitem(limits.LIMITS, what, 30)
            with pytest.raises(InputError, match=f"csv: .* {what}, where the limit is 30"):
                run(study)


def test_only_a_list_of_numbers_is_read_without_a_header(tmp_path):
    (tmp_path / "e.csv").write_text("# exported 2022\nmp,user\n1,2\n")
    with pytest.raises(InputError, match="no column 'follower'"):
        source_of(tmp_path, "follows", "e.csv")
    (tmp_path / "e.csv").write_text("1 2\n3 4\n")
    assert tables.read(source_of(tmp_path, "follows", "e.csv")).text("target").to_pylist() == ["2", "4"]
    with pytest.raises(InputError, match="no column 'fan'"):
        source_of(tmp_path, "follows", "e.csv", 'source = "fan"')


def test_a_title_that_mentions_a_column_is_not_the_header(tmp_path):
    (tmp_path / "m.csv").write_text("Members by party, id, and name\nid,name,party\n7,A,D\n")
    assert tables.read(source_of(tmp_path, "members", "m.csv")).text("id").to_pylist() == ["7"]
