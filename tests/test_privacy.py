"""Nothing that is meant for sharing says where a private person stands."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import polargpu
from polargpu.sections.space.view import LEAST_CROWD, made_up_dots
from polargpu.synthetic import generate
from tests.conftest import need
from tests.helpers import ROOT, append, read_text_table


def run(study):
    results = polargpu.run(study, out=study.parent / "out", device="cpu")
    assert not [note for note in results.record["notes"] if "could not be" in note]
    return results


def view_of(results):
    page = (results.folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["view"]


def published(folder):
    """The bytes of all that git would add."""
    need(shutil.which("git"), "git")
    subprocess.run(["git", "init", "-q", folder], check=True)
    listing = ["git", "-C", folder, "ls-files", "--others", "--exclude-standard"]
    names = subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split()
    return b"".join((folder / name).read_bytes() for name in names)


@pytest.mark.parametrize("with_members", [False, True])
@pytest.mark.parametrize("in_the_sample", [False, True])
def test_a_follower_who_is_also_followed_is_neither_named_nor_placed(study, clean, with_members, in_the_sample):
    private = clean.users["id"][0] if in_the_sample else "Aunt_Private"
    rows = [f"{fan},{private}" for fan in clean.users["id"][1:31]] + [f"@{private.lower()},member_000001"]
    append(study.parent / "follows.csv", "\n".join(rows))
    study.write_text('[follows]\npath = "follows.csv"\n' + '[members]\npath = "members.csv"\n' * with_members)
    results = run(study)
    assert private in set(results.members["id"])
    assert view_of(results)["names"] == clean.members["id"].tolist()
    assert private.encode() not in published(results.folder)
    assert "tables/members.csv" in polargpu.summary(results)

    change = polargpu.compare(results, results, out=study.parent / "change")
    assert private.encode() not in published(change.folder)


def test_a_study_of_public_members_publishes_them_and_no_user(study):
    results = run(study)
    files = published(results.folder)
    assert results.record["private"] == ["tables/labels.parquet", "tables/users.parquet", "tables/sample.npz"]
    assert b"contribution_dim1" in files
    assert not set(re.findall(rb"\d{18}", files)) & {user.encode() for user in results.users["id"]}


def test_where_everyone_follows_no_one_is_shown(tmp_path):
    sides = np.arange(200) % 2
    source, target = np.nonzero(np.random.default_rng(0).random((200, 200)) < 0.03 + 0.2 * (sides[:, None] == sides))
    pd.DataFrame({"follower": source, "target": target}).to_csv(tmp_path / "follows.csv", index=False)
    (tmp_path / "study.toml").write_text('[follows]\npath = "follows.csv"\n')
    assert view_of(run(tmp_path / "study.toml"))["members"] == []


def test_no_dot_is_a_user():
    users = np.random.default_rng(0).normal(size=(4000, 3)) + np.outer(np.arange(4000) % 2, (5, 0, 0))
    dots = made_up_dots(users)
    strangers = np.random.default_rng(1).normal(size=(4000, 3)) + np.outer(np.arange(4000) % 2, (5, 0, 0))
    near_users, near_strangers = (np.median(KDTree(dots).query(cloud)[0]) for cloud in (users, strangers))
    assert near_users > 0.9 * near_strangers
    np.testing.assert_allclose(np.cov(dots.T), np.cov(users.T), atol=0.15)
    # So the order of the ids says nothing.
    np.testing.assert_allclose(made_up_dots(users[::-1]), dots, atol=1e-9)
    assert not len(made_up_dots(users[: LEAST_CROWD - 1]))


def test_unlisted_authors_scores_are_private(tmp_path):
    study = generate(tmp_path, users=500, members=30, posts=3000, days=20, suffix="csv").study
    study.write_text('[posts]\npath = "posts.csv"\n[members]\npath = "members.csv"\n')
    assert run(study).record["private"] == []
    posts = read_text_table(tmp_path / "posts.csv")
    pd.concat([posts, posts[::20].assign(author="aunt_private")]).to_csv(tmp_path / "posts.csv", index=False)
    append(study, "[hashtags]\nscore_unlisted = true\n")
    results = run(study)
    assert results.authors.set_index("id")["score"].notna()["aunt_private"]
    assert b"aunt_private" not in published(results.folder)


@pytest.mark.parametrize("earlier", ["format 1", "the user's own lists"])
def test_private_files_are_ignored_in_a_folder_that_had_other_lists(study, earlier):
    out = shutil.copytree(ROOT / "tests/stored/format1", study.parent / "out")
    if earlier == "format 1":
        (out / ".gitignore").write_text("# Inferred politics of private people: do not publish.\nusers.parquet\n")
    else:
        (out / ".gitignore").write_text("mine")
        (out / "tables/.gitignore").write_text("mine")
    polargpu.run(study, out=out, device="cpu", report=False)
    assert not re.search(rb"indptr\.npy|PAR1", published(out))


def test_an_account_that_is_private_in_one_wave_stays_so_in_the_comparison(study, clean):
    study.write_text('[follows]\npath = "follows.csv"\n')
    append(study.parent / "follows.csv", "".join(f"{fan},aunt_private\n" for fan in clean.users["id"][:40]))
    later = polargpu.run(study, out=study.parent / "later", device="cpu", report=False)
    append(study.parent / "follows.csv", "aunt_private,member_000001\n")
    change = polargpu.compare(run(study), later, out=study.parent / "change")
    assert "aunt_private" in set(change.moves["id"])
    assert b"aunt_private" not in published(change.folder)


def test_an_account_of_a_dropped_component_is_not_published(study):
    append(study.parent / "follows.csv", "".join(f"7,aunt_private{k}\n" for k in range(3)))
    results = run(study)
    assert "aunt_private0" in set(results.components["first_member"])
    assert b"aunt_private" not in published(results.folder)
