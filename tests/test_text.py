import unicodedata

import numpy as np
import pandas as pd
import pytest

from polargpu import InputError, issue_groups, match_labels
from polargpu.text import tokens
from polargpu.text.dictionary import builtin_issues, builtin_labels
from polargpu.text.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("#MAGA, he/him!", "maga he him"),
        ("  non-profit\n\tCEO_2020 ", "non profit ceo 2020"),
        ("❤️Democrat🇺🇸mom 1️⃣", "democrat mom 1"),
        ("भारत อนิเมะ 中文", "भारत อนิเมะ 中文"),
        ("Cafe\u0301 CAFÉ ΟΔΟΣ", "café café οδος"),
        ("no\u00a0break", "no break"),
        ("NA", "na"),
        ("!!!", ""),
        (None, ""),
        (np.nan, ""),
    ],
)
def test_cleaning(text, cleaned):
    assert tokenize([text]).texts().to_pylist() == [cleaned]


def clean_slowly(text):
    kept = " "
    for character in unicodedata.normalize("NFC", unicodedata.normalize("NFKC", text).replace("İ", "i").lower()):
        kind = unicodedata.category(character)
        mark = kind in ("Mn", "Mc") and character != "\ufe0f" and kept[-1] != " "
        kept += character if kind[0] in "LN" or mark else " "
    return " ".join(kept.split())


@pytest.mark.parametrize("seed", range(5))
def test_random_texts_against_a_character_loop(seed, monkeypatch):
    monkeypatch.setattr(tokens, "_TEXTS_PER_PART", 70)
    rng, alphabet = np.random.default_rng(seed), [*"abAB  \n.,'#_1²ÉİßЖ中भा\u0301\ufe0f\u200d❤😀\u3000", "\0"]
    texts = ["".join(alphabet[i] for i in rng.integers(len(alphabet), size=rng.integers(12))) for _ in range(400)]
    cleaned = list(map(clean_slowly, texts))
    assert tokenize(pd.Series(texts)).texts().to_pylist() == cleaned
    fingerprints = tokenize(texts).fingerprints().tolist()
    assert len(set(fingerprints)) == len(set(cleaned)) == len(set(zip(fingerprints, cleaned, strict=True)))


@pytest.mark.parametrize("seed", range(5))
def test_terms_match_whole_words_within_one_text(seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(["a", "b", "ab", "c"], rng.integers(5))) for _ in range(300)]
    terms = ["a", "a b", "b b", "ab c a", "absent", "a absent"]
    expected = [[f" {term} " in f" {text} " for term in terms] for text in texts]
    assert match_labels(texts, terms).to_numpy().tolist() == expected


def test_sentiment_rules():
    def side(term, rule):
        return {"terms": [term], "sentiment": rule}

    issues = {
        "signed": {"negative": side("tax", "negative"), "positive": side("tax", "positive")},
        "plain": {"negative": side("tax", "not_negative"), "positive": side("cut", "any")},
    }
    bios, stars = ["tax"] * 6 + ["tax cut", "tax cut", "taxes"], [1, 2, 3, 4, 5, None, 1, 5, 5]
    groups = issue_groups(bios, sentiment=stars, issues=issues)
    assert groups["signed"].tolist() == [-1, 0, 0, 0, 1, 0, -1, 1, 0]
    assert groups["plain"].tolist() == [0, -1, -1, -1, -1, 0, 1, 0, 0]
    assert issue_groups(bios, issues=issues).to_dict("list") == {"plain": [-1] * 6 + [0] * 3}


def test_every_builtin_side_can_have_users():
    stars = {"any": 3, "not_negative": 3, "negative": 1, "positive": 5}
    for name, issue in builtin_issues().items():
        for sign, side in zip((-1, 1), issue.sides, strict=True):
            assert set(issue_groups(side.terms, sentiment=[stars[side.sentiment]] * len(side.terms))[name]) == {sign}
    assert len(set(tokenize(builtin_labels()).texts().to_pylist())) == len(builtin_labels())


def test_bad_input():
    with pytest.raises(InputError, match="no letter, digit or emoji"):
        match_labels(["x"], ["?!"])
    with pytest.raises(InputError, match="1 to 5"):
        issue_groups(["x"], sentiment=[0.5])
    with pytest.raises(InputError, match="not one string"):
        tokenize("text")
    assert len(tokenize([])) == 0
