import itertools
import re
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import skew

import polargpu
from polargpu import match_regions, terms
from polargpu.text import phrases
from polargpu.text.runs import split_runs
from tests.helpers import append


def names(bios, **options):
    return set(terms(bios, np.zeros(len(bios)), min_users=1, **options).table["term"])


@pytest.mark.parametrize(
    ("bio", "expected"),
    [
        ("Proud Democrat and retired teacher", {"proud democrat", "retired teacher"}),
        ("Mom, wife | dogs\ncats", {"mom", "wife", "dogs", "cats"}),
        ("I don't do it in 2020", set()),
        ("the teacher is happy", {"teacher", "happy"}),
        ("writer @SomeOne me@mail.org https://t.co/abc", {"writer"}),
        ("#voteblue", {"voteblue"}),
    ],
)
def test_what_counts_as_a_term(bio, expected):
    assert names([bio]) == expected


@pytest.mark.parametrize("top", [1, 4, 15])
@pytest.mark.parametrize("paired", [0, 0.5, 1])
def test_a_short_list_is_the_start_of_a_long_one(top, paired):
    rng, words = np.random.default_rng(top), [f"w{k}x" for k in range(120)]
    phrases = [f"{words[2 * k]} {words[2 * k + 1]}" if rng.random() < paired else words[2 * k] for k in range(60)]
    chances = 1 / np.arange(3, 63)
    bios = [", ".join(rng.choice(phrases, 3, p=chances / chances.sum())) for _ in range(1500)]
    options = {"sentiment": rng.integers(1, 6, len(bios)), "min_users": 3}
    short, long = (terms(bios, np.zeros(len(bios)), top=count, **options).table for count in (top, 10_000))
    expected = long.groupby(long["sentiment"] == "any").head(top).reset_index(drop=True)
    pd.testing.assert_frame_equal(short, expected)


def first_entries(keys, values):
    return dict(zip(keys.to_pylist()[::-1], values.to_pylist()[::-1], strict=True))


def test_the_singulars_are_lemminflects():
    from lemminflect import getAllLemmas

    ours = first_entries(*phrases._singulars())
    assert ours["women"] == "woman"
    words = np.random.default_rng(0).choice(sorted(ours), 300).tolist()
    theirs = {word: getAllLemmas(word, "NOUN").get("NOUN") for word in words}
    common = {word: lemmas[0] for word, lemmas in theirs.items() if lemmas}  # the rest are proper nouns
    assert len(common) > 200
    assert {word: ours[word] for word in common} == common


@pytest.mark.parametrize("letters", [2, 26])  # with 26, nearly every run is new, and the table must grow
def test_runs_against_a_regular_expression(letters):
    rng = np.random.default_rng(0)
    alphabet = [*"aBcdefghijklmnopqrstuvwxyz"[:letters], *"é \t \n "]
    texts = ["".join(rng.choice(alphabet, rng.integers(30))) for _ in range(500)]
    runs = split_runs(pa.array(texts, pa.large_string()).slice(3))
    distinct = runs.distinct.to_pylist()
    assert len(set(distinct)) == len(distinct)
    found = [[distinct[code] for code in codes] for codes in np.split(runs.codes, runs.offsets[1:-1])]
    assert found == [re.findall(r"\n|\S+", text.lower()) for text in texts[3:]]


def test_the_lexicon_is_textblobs():
    from textblob.en import lexicon

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # it leaves its file open
        theirs = dict(lexicon.items())
    ours = first_entries(*phrases._lexicon())
    assert ours.keys() == set(map(str.lower, theirs))
    assert all(ours[word] == tag for word, tag in theirs.items() if word.islower())


def test_plurals_join_their_singular_under_the_commonest_form():
    bios = ["dogs", "Dogs, dog, dogs", "dog", "women", "woman", "woman", "Americans", "american"]
    table = terms(bios, np.zeros(8), min_users=1).table
    assert table.set_index("term")["users"].to_dict() == {"dogs": 3, "woman": 3, "american": 2}


@pytest.mark.parametrize("seed", range(4))
def test_c_values_and_moments_against_a_plain_count(seed):
    rng, nouns, adjectives = np.random.default_rng(seed), ["dog", "teacher", "music", "maga"], ["proud", "happy"]
    bios = [list(rng.choice([*nouns, *adjectives, "the", "and", ","], rng.integers(7))) for _ in range(400)]
    positions, stars = rng.exponential(size=(400, 2)), rng.integers(1, 6, 400)
    users = defaultdict(set)
    for row, words in enumerate(bios):
        found = [word for word in words if word in nouns + adjectives]
        found += [f"{a} {b}" for a, b in itertools.pairwise(words) if a in nouns + adjectives and b in nouns]
        for term in found:
            for sign in ("any", ["negative", "neutral", "positive"][np.sign(stars[row] - 3) + 1]):
                users[term, sign].add(row)
    result = terms(list(map(" ".join, bios)), positions, sentiment=stars, min_users=4)
    assert len(result.table) == sum(len(rows) >= 4 for rows in users.values())
    for row, rows in zip(result.table.itertuples(), result.rows, strict=True):
        assert rows.tolist() == sorted(users[row.term, row.sentiment])
        longer = [
            len(v) for (t, s), v in users.items() if s == row.sentiment and t != row.term and row.term in t.split()
        ]
        assert row.c_value == pytest.approx(np.log2(len(row.term.split()) + 1) * (len(rows) - np.mean(longer or [0])))
        assert (row.mean_dim2, row.skew_dim2) == pytest.approx((positions[rows, 1].mean(), skew(positions[rows, 1])))


def test_signed_terms_need_every_score_and_leave_the_unsigned_alone():
    bios, x = ["dog", "dog", "cat", ""], np.arange(4.0)
    unsigned = terms(bios, x, min_users=1).table
    pd.testing.assert_frame_equal(terms(bios, x, sentiment=[1, None, 5, 3], min_users=1).table, unsigned)
    signed = terms(bios, x, sentiment=[1, 4, 5, None], min_users=1).table
    pd.testing.assert_frame_equal(signed[:2], unsigned)
    assert len(signed) == 5
    assert names(bios, top=1) == {"dog"}


def test_planted_keywords_are_the_extreme_terms(demo):
    ends = demo[1].extreme_terms.query("not signed and measure == 'mean' and axis == 'dim1' and users > 300")
    assert set(ends.query("end == 'low'")["term"]) >= {"democrat", "liberal"}
    assert set(ends.query("end == 'high'")["term"]) >= {"republican", "conservative"}


def test_terms_can_be_the_eccentricity_labels(study):
    append(study, "[terms]\ntop = 50\n")
    study.write_text(study.read_text().replace("[eccentricity]", '[eccentricity]\nlabels = "terms"'))
    results = polargpu.run(study, out=study.parent / "out", report=False)
    assert 20 < len(results.eccentricity) <= 50
    assert set(results.eccentricity["label"]) <= set(results.terms["term"])


STATES = ["CA", "DC", "GA", "IN", "MD", "ME", "MO", "NY", "OK", "PA", "TX", "VA", "WA", "WV"]
LOCATIONS = {
    "TX": ["TX", "tx", " Texas ", "Austin, TX", "austin,tx", "Dallas, Texas, USA", "Deep in the heart of Texas"],
    "GA": ["Georgia", "Atlanta, Georgia"],
    "MO": ["Kansas City, MO", "Kansas City, Missouri"],
    "DC": ["Washington, D.C.", "Washington DC", "District of Columbia"],
    "WA": ["Washington State", "Seattle, Washington", "Seattle, WA"],
    "PA": ["Indiana, PA", "Washington, Pennsylvania"],
    "WV": ["West Virginia"],
    "IN": ["IN", "Gary, IN"],
    "OK": ["Oklahoma City"],
    "": ["Tbilisi, Georgia", "Kansas City", "Washington", "in", "me", "Texas and Maine", "Perth, WA", "Ohio", "Earth"],
}


@pytest.mark.parametrize("state", LOCATIONS)
def test_locations(state):
    assert set(match_regions(STATES, location=LOCATIONS[state]).astype(object).fillna("")) == {state}


def test_bios_stand_in_only_for_an_empty_location():
    bios = ["Dad from Texas", "Dad from Texas", "A. Name, MD", "New York Times writer", "Living in Erie, NY. Mom", None]
    regions = match_regions(["Texas", "New York", "Maryland"], location=["Paris", "", None, "", "", ""], bio=bios)
    assert regions.astype(object).fillna("").tolist() == ["", "Texas", "", "", "New York", ""]


def test_other_regions_match_by_id_alone():
    regions = match_regions(["Île-de-France", "Bas Rhin", "Georgia"], location=["île-de-france", "BAS\u00a0RHIN", "GA"])
    assert regions.astype(object).fillna("").tolist() == ["Île-de-France", "Bas Rhin", ""]


def test_diagnostics_find_an_arch_and_ties():
    band = np.abs(np.arange(400)[:, None] // 10 - np.arange(40)) <= 6
    table = polargpu.diagnose(polargpu.embed(band))
    assert table.loc["dim2", "arch_r2"] > 0.9
    assert table.loc["dim3", "arch_r2"] < 0.01
    assert table.loc["dim1", "tied_users"] == 1
    assert 20 < table.loc["dim1", "effective_members"] < 40
