"""What a collector's file states about a post is used, so each export of the same posts gives the same tags."""

import json

import pandas as pd
import pytest

import polargpu
from polargpu import InputError
from polargpu.io import tables
from polargpu.io.posts import Reading, read_posts
from polargpu.io.profiles import read_profiles
from tests.helpers import append, edit
from tests.test_formats import graph_in, source_of

TIME = "2024-05-01T10:00:00Z"
# Account 1 writes, 2 reposts it, and 3 quotes it.
TEXT = "Vote today\n#turnout and #ballots"
OWN = [("1", "ballots"), ("1", "turnout")]
REPOSTED = [("2", "ballots"), ("2", "turnout")]
QUOTED = [("3", "ballots"), ("3", "turnout")]
COMMENT = [("3", "agreed")]


def twitter_json():
    def post(author, text, **original):
        references = [{"type": kind, "id": "11", "text": text} for kind, text in original.items()]
        return {
            "id": author * 2,
            "author_id": author,
            "created_at": TIME,
            "text": text,
            "referenced_tweets": references,
        }

    return [post("1", TEXT), post("2", "RT @a: Vote today #tur…", retweeted=TEXT), post("3", "#agreed", quoted=TEXT)]


def minet():
    texts = [TEXT, f"RT @a: {TEXT}", f"#agreed « a: {TEXT} — https://example.org/a/status/11 »"]
    return {"user_id": list("123"), "timestamp_utc": 1714557600, "text": texts, "retweeted_id": ["", "11", ""]}


def academictwitter():
    return {
        "tweet_id": ["11", "22", "33"],
        "author_id": list("123"),
        "created_at": TIME,
        "text": [TEXT, "RT @a: Vote today #tur…", "#agreed"],
        "sourcetweet_type": [None, "retweeted", "quoted"],
        "sourcetweet_text": [None, TEXT, TEXT],
    }


def rtweet():
    return {
        "status_id": ["11", "22", "33"],
        "user_id": list("123"),
        "created_at": TIME,
        "text": [TEXT, TEXT, "#agreed"],
        "is_retweet": ["FALSE", "TRUE", "FALSE"],
        "quoted_text": [None, None, TEXT],
    }


def bluesky_post(author, text, *tags, **more):
    facets = [{"features": [{"$type": "app.bsky.richtext.facet#tag", "tag": tag}]} for tag in tags]
    record = {"text": text, "createdAt": TIME, "facets": facets}
    return {"uri": f"at://{author}/post/1", "author": {"did": author}, "record": record, **more}


def bluesky():
    original = bluesky_post("1", TEXT, "turnout", "ballots")
    quote = bluesky_post("3", "#agreed", "agreed", embed={"record": {"value": original["record"]}})
    return [{"post": original}, {"post": original, "reason": {"by": {"did": "2"}, "indexedAt": TIME}}, {"post": quote}]


def read_tags(tmp_path, export, **options):
    name = "posts.jsonl" if isinstance(export, list) else "posts.csv"
    if isinstance(export, list):
        (tmp_path / name).write_text("\n".join(map(json.dumps, export)))
    else:
        pd.DataFrame(export).to_csv(tmp_path / name, index=False, na_rep="NA")
    posts = read_posts(source_of(tmp_path, "posts", name), Reading(**options))
    return uses_in(posts), posts.remarks


def uses_in(posts):
    authors = posts.authors.names.take(posts.authors.codes[posts.found.posts]).to_pylist()
    return sorted(zip(authors, posts.found.names.take(posts.found.codes).to_pylist(), strict=True))


@pytest.mark.parametrize("export", [twitter_json, minet, academictwitter, rtweet, bluesky])
def test_every_export_of_the_same_posts_gives_the_same_tags(tmp_path, export):
    assert read_tags(tmp_path, export()) == (sorted(OWN + REPOSTED + COMMENT + QUOTED), [])
    assert read_tags(tmp_path, export(), reposts=False) == (sorted(OWN + COMMENT + QUOTED), [])
    assert read_tags(tmp_path, export(), quotes=False) == (sorted(OWN + REPOSTED + COMMENT), [])


def test_twarc_csv_spells_out_line_breaks_and_marks_reposts_in_a_column(tmp_path):
    text = TEXT.replace("\n", "\\n")
    export = {"Author_ID": list("12"), "text": [text, text], "referenced_tweets.retweeted.id": [" ", "11"]}
    assert read_tags(tmp_path, export)[0] == OWN + REPOSTED
    assert read_tags(tmp_path, export, reposts=False)[0] == OWN


def test_half_a_tag_is_dropped_and_counted(tmp_path):
    uses, (remark,) = read_tags(tmp_path, {"author": ["1", "2"], "text": ["RT @a: #whole #ha…", "#mine…"]})
    assert uses == [("1", "whole"), ("2", "mine")]
    assert remark.startswith("1 reposts were cut short")


def test_blueskys_tags_are_those_that_it_states(tmp_path):
    post = bluesky_post("1", "#Net-Zero by #2050, the #1 goal #unlinked", "Net-Zero", "2050")
    post["record"]["tags"] = ["climate"]
    assert read_tags(tmp_path, [post])[0] == [("1", "2050"), ("1", "climate"), ("1", "net-zero")]


def test_mastodons_html(tmp_path):
    content = '<p>Q&amp;A<br><a href="https://example.org/tags/rail#x">#<span>Rail</span></a></p><p>#bus</p>'
    status = {"id": "1", "account": {"id": "1"}, "created_at": TIME, "content": content, "reblog": None}
    boost = {"id": "2", "account": {"id": "2"}, "created_at": TIME, "content": "", "reblog": status}
    assert read_tags(tmp_path, [status, boost])[0] == [(author, tag) for author in "12" for tag in ("bus", "rail")]
    assert read_tags(tmp_path, [status, boost], reposts=False)[0] == [("1", "bus"), ("1", "rail")]


def test_minets_followers_files_describe_the_follower(tmp_path):
    rows = ["id,screen_name,description,follower_id,screen_name,description,tweets", "9,mp,An MP,1,fan,A nurse,120"]
    (tmp_path / "followers.csv").write_text("\n".join(rows))
    frame = read_profiles(tables.read(source_of(tmp_path, "users", "followers.csv")), False).frame
    assert frame[["bio", "posts"]].to_dict("index") == {"1": {"bio": "A nurse", "posts": 120}}


def test_a_setting_that_matches_nothing_says_so(tmp_path):
    (tmp_path / "posts.csv").write_text("author,text\n1,#a\n2,#b\n")
    (tmp_path / "members.csv").write_text("id,party\n1,D\n2,R\n")
    study = tmp_path / "study.toml"
    study.write_text(
        '[posts]\npath = "posts.csv"\n[members]\npath = "members.csv"\n'
        '[hashtags]\nreposts = false\nquotes = false\ntags = ["a", "b", "absent"]'
    )
    notes = " ".join(polargpu.run(study, out=tmp_path / "out", report=False).record["notes"])
    for words in ("reposts = false changed nothing", "quotes = false changed nothing", "chosen tags: absent"):
        assert words in notes


def test_rs_na_is_nobody_and_no_party(study, clean):
    member = clean.members["id"].iloc[0]
    append(study.parent / "follows.csv", f"NA,{member}\n" * 3 + "17,NA\n")
    results = polargpu.run(study, out=study.parent / "out", device="cpu", report=False)
    pd.testing.assert_frame_equal(results.members, clean.members)
    pd.testing.assert_frame_equal(results.users, clean.users)

    (study.parent / "few.csv").write_text('id,party\n1,NA\n2,"NA"\nNA,D\n')
    frame = read_profiles(tables.read(source_of(study.parent, "members", "few.csv")), False).frame
    assert frame["party"].to_dict() == {"1": "", "2": "NA"}


def test_ids_rounded_to_15_digits_are_refused(tmp_path):
    whole = [1234567890123456789 + 7919**3 * k for k in range(40)]
    (tmp_path / "f.csv").write_text("follower,target\n" + "".join(f"{number},a\n" for number in whole))
    assert len(graph_in(tmp_path / "f.csv").users) == 40
    (tmp_path / "f.csv").write_text("follower,target\n" + "".join(f"{round(number, -4)},a\n" for number in whole))
    with pytest.raises(InputError, match=r"f.csv.*rounded to 15 digits"):
        graph_in(tmp_path / "f.csv")


def test_the_advice_on_swapped_columns_gives_the_right_result(study, clean):
    edit(study.parent / "follows.csv", '"follower","target"', '"target","follower"')
    with pytest.raises(InputError, match="Set source = 'target' and target = 'follower'"):
        polargpu.run(study, out=study.parent / "out", device="cpu", report=False)
    edit(study, "[follows]", "[follows]\nsource = 'target'\ntarget = 'follower'")
    results = polargpu.run(study, out=study.parent / "out", device="cpu", report=False)
    pd.testing.assert_frame_equal(results.members, clean.members)
