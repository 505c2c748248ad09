import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import regex
from scipy.stats import chi2_contingency
from sklearn.feature_selection import chi2
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import MultinomialNB

import polargpu
from benchmarks import placebo, placebo_studies
from polargpu import InputError, compare_classifiers, polar_scores, scores_over_time, talk_and_vote, wordfish
from polargpu.analysis.classifiers import naive_bayes
from polargpu.numerics import association
from polargpu.sections.hashtags.tables import ALL
from polargpu.synthetic import generate
from polargpu.text import features
from tests.helpers import append, assert_same_tables, edit, read_text_table


def found_in(texts, kind="hashtags"):
    found = features.features(features.candidates(pa.array(["#before", *texts]).slice(1), kind), kind)
    names = found.names.take(found.codes).to_pylist()
    return [[name for name, post in zip(names, found.posts, strict=True) if post == row] for row in range(len(texts))]


TAGS = {
    "#Vote, #VOTE! (#2020Census) #a_b": ["vote", "vote", "2020census", "a_b"],
    "#भारत #อนิเมะ ＃東京、#Straße": ["भारत", "อนิเมะ", "東京", "strasse"],
    "#Cafe\u0301 #CAFÉ": ["café", "café"],
    "#1 #2020 &#39; &#x27; &amp;#x27; # #_ C#sharp #️⃣": [],
    "https://a.org/b?c=#frag www.a.org/#x a.org/b/#y": [],
    "done.#go❤️#next\n#line&amp;#amp": ["go", "next", "line", "amp"],
    "#می\u200cخواهم #col·legi": ["می\u200cخواهم", "col·legi"],
    "x" * 100 + "!#" + "y" * 100: ["y" * 100],
    "#": [],
    "": [],
}


def test_hashtags_as_platforms_define_them():
    assert found_in(list(TAGS)) == list(TAGS.values())
    assert found_in([None, "no tags"]) == [[], []]


@pytest.mark.parametrize("seed", range(5))
def test_scanning_bytes_finds_what_the_pattern_finds_in_whole_texts(seed):
    rng, pieces = np.random.default_rng(seed), [*"##＃  \n.&aB1_é中", "http://x", "y" * 40]
    texts = ["".join(rng.choice(pieces, rng.integers(10))) for _ in range(500)]
    whole = [features._TAG.findall(features.plain_letters(text)) for text in texts]
    assert found_in(texts) == [list(map(features.fold, tags)) for tags in whole]


def test_words_and_phrases():
    text = "RT @a: Health care, now &amp; https://t.co/x #Vote\nearly voting"
    assert found_in([text], "words") == [["health", "care", "now", "vote", "early", "voting"]]
    assert found_in([text, "too"], "phrases")[0][6:] == ["health care", "early voting"]


def random_study(seed, parties="DR", authors=30, count=700):
    rng = np.random.default_rng(seed)
    members = pd.DataFrame(
        {"party": [*(parties * authors)[: authors - 2], "I", ""]}, [f"m{i:02d}" for i in range(authors)]
    )
    members["chamber"] = rng.choice(["house", "senate"], authors)
    author = rng.integers(authors, size=count)
    tags = (rng.zipf(1.4, (count, 2)) * (1 + author[:, None] % len(parties))) % 90
    seconds = 1_600_000_000 + rng.integers(20 * 86_400, size=count)
    return pd.DataFrame(
        {"author": members.index[author], "text": [f"#t{a} #t{b}" for a, b in tags], "time": seconds}
    ), members


def binary_table(posts):
    uses = posts.assign(tag=posts["text"].str.findall(r"#(\w+)")).explode("tag", ignore_index=True)
    return (pd.crosstab(uses["author"], uses["tag"]) > 0).astype(int)


def pearson(column, party):
    table = pd.crosstab(party, column)
    return chi2_contingency(table, correction=False).statistic if table.shape[1] == 2 else 0.0


def test_scores_equal_scipy_and_sum_over_distinct_tags():
    posts, members = random_study(0)
    scores, table = polar_scores(posts, members), binary_table(posts)
    fitted = table[members["party"].isin(["D", "R"])].loc[:, lambda t: t.any()]
    party = members["party"][fitted.index]
    rates = fitted.groupby(party).mean()
    expected = fitted.apply(pearson, party=party) * np.sign(rates.loc["R"] - rates.loc["D"])
    pd.testing.assert_series_equal(scores.tags["score"].sort_index(), expected, check_names=False, atol=1e-12)
    np.testing.assert_allclose(scores.authors["score"], table[expected.index] @ expected, atol=1e-10)
    assert scores.authors["fitted"].tolist() == [True] * 28 + [False] * 2
    explained = scores.explain("m03")
    assert explained["score"].sum() == pytest.approx(scores.authors["score"]["m03"])
    assert explained["score"].abs().is_monotonic_decreasing


def test_purpletag_statistic_equals_scikit_learn():
    posts, members = random_study(1)
    fitted = binary_table(posts)[:28].loc[:, lambda t: t.any()]
    party = members["party"][:28]
    rates = (1 + fitted.groupby(party).sum()).div(fitted.shape[1] + party.value_counts(), axis=0)
    expected = chi2(fitted, party)[0] * np.where(rates.loc["R"] > rates.loc["D"], 1, -1)
    np.testing.assert_allclose(polar_scores(posts, members, statistic="purpletag").tags["score"].sort_index(), expected)


@pytest.mark.parametrize("statistic", ["chi2", "purpletag"])
def test_held_out_scores_equal_a_fit_without_the_members_party(statistic):
    posts, members = random_study(2)
    authors = polar_scores(posts, members, statistic=statistic).authors
    for member in ("m00", "m07"):
        hidden = members.assign(party=members["party"].where(members.index != member, ""))
        refit = polar_scores(posts, hidden, statistic=statistic).authors.loc[member]
        held_out = authors.loc[member, ["score_loo", "log_odds_loo", "lean"]].tolist()
        assert held_out == pytest.approx(refit[["score", "log_odds", "lean"]].tolist())


def test_several_parties():
    posts, members = random_study(3, "ABC")
    scores, table = polar_scores(posts, members, parties=list("ABC")), binary_table(posts)[:28]
    party, tags = members["party"][:28], scores.tags.sort_index()
    np.testing.assert_allclose(tags["score"], table[tags.index].apply(pearson, party=party), atol=1e-10)
    np.testing.assert_allclose(tags["score_B"].abs(), table[tags.index].apply(pearson, party=party == "B"), atol=1e-10)
    assert scores.authors.groupby("party")["lean_B"].mean()[list("ABC")].idxmax() == "B"
    assert scores_over_time(scores).gaps.empty


def test_bootstrap_intervals_cover_the_population_value():
    rng, party = np.random.default_rng(0), np.repeat([0, 1], 100)
    uses = rng.random((200, 300)) < np.where(party, 0.5, 0.2)[:, None]
    posts = pd.DataFrame(
        {"author": range(200), "text": [" ".join(f"#t{k}" for k in np.flatnonzero(row)) for row in uses]}
    )
    tags = polar_scores(posts, pd.Series(np.array(["D", "R"])[party]), bootstrap=1000).tags
    truth = chi2_contingency([[20, 80], [50, 50]], correction=False).statistic
    assert 0.9 <= ((tags["low"] <= truth) & (truth <= tags["high"])).mean() <= 0.98


def test_missing_scores_have_a_reason():
    posts = pd.DataFrame({"author": [*"abcde", "stranger"], "text": ["#x", "#y", "#z", "plain", "#x #q", "#x"]})
    members = pd.Series([*"DRIDI", "R"], list("abcdef"))
    scores = polar_scores(posts, members)
    assert scores.authors["reason"].tolist() == ["", "", "no fitted member uses these tags", "no tags", "", "no posts"]
    assert scores.authors["score"].isna().tolist() == [False, False, True, True, False, True]
    assert scores.authors.loc["e", ["score", "coverage", "thin"]].tolist() == [-2, 0.5, True]
    assert scores.usage.excluded == {"author not in the members": 1}
    assert polar_scores(posts, members, score_unlisted=True).authors.loc["stranger", "score"] == -2


def test_accounts_of_one_person_count_once():
    posts = pd.DataFrame({"author": ["@A1", "a2", "b"], "text": ["#x", "#x", "#y"]})
    members = pd.DataFrame({"id": ["a1", "a2", "b"], "person": ["a", "a", None], "party": list("DDR")})
    scores = polar_scores(posts, members)
    assert scores.authors["accounts"].to_dict() == {"a": 2, "b": 1}
    assert scores.tags.loc["x", ["users", "uses"]].tolist() == [1, 2]
    with pytest.raises(InputError, match="person 'a' have different parties"):
        polar_scores(posts, members.assign(party=list("DRR")))


def test_reposts_quotes_topics_and_joint_tags():
    posts = pd.DataFrame({"author": list("aabc"), "text": ["RT @z #rt", "#own QT @z #quoted", "#own #h", "#own #s"]})
    members = pd.DataFrame({"party": list("DRR"), "chamber": ["house", "house", "senate"]}, list("abc"))

    def tags(**options):
        return set(polar_scores(posts, members, **options).tags.index)

    assert tags() - tags(reposts=False) == {"rt"}
    assert tags() - tags(quotes=False) == {"quoted"}
    assert tags(tags=["#RT", "h", "absent"]) == {"rt", "h"}
    assert tags(joint=True) == {"own"}


@pytest.mark.parametrize("window", [1, 3, 40, "week"])
def test_each_window_equals_a_fit_on_its_posts_alone(window):
    posts, members = random_study(4, count=250)
    timeline = scores_over_time(polar_scores(posts, members), windows=[window], top=1000)
    for (start, end), authors in timeline.authors.groupby(["start", "end"]):
        inside = pd.to_datetime(posts["time"], unit="s").between(start, end, inclusive="left")
        refit = polar_scores(posts[inside], members, bootstrap=0)
        pd.testing.assert_frame_equal(refit.tags, polar_scores(posts, members, start=start, end=end, bootstrap=0).tags)
        expected = refit.authors["score"].dropna()
        assert authors.set_index("id")["score"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-9)
        assert authors["rank"].tolist() == expected.round(9).rank(method="min", ascending=False).tolist()
        tags = timeline.tags[timeline.tags["end"] == end].set_index("tag")["score"]
        assert tags[tags != 0].to_dict() == pytest.approx(refit.tags["score"][lambda s: s != 0].to_dict())
        lean = refit.authors["lean"].dropna()
        assert authors.set_index("id")["lean"].dropna().to_dict() == pytest.approx(lean.to_dict())
        means = lean.groupby(members["party"]).mean().reindex(["D", "R"])
        gap = timeline.gaps.set_index(["end", "chamber"])["gap"].get((end, "all"), np.nan)
        assert gap == pytest.approx(means["R"] - means["D"], nan_ok=True)
    assert timeline.authors["end"].nunique() + timeline.unscored == (4 if window == "week" else 21)


def test_classifier_parts_equal_scikit_learn():
    posts, members = random_study(5)
    x, y = binary_table(posts)[:28].to_numpy(), (members["party"][:28] == "R").to_numpy()
    users, sizes = np.array([x[~y].sum(axis=0), x[y].sum(axis=0)]), np.array([[14], [14]])
    gains = [mutual_info_score(column, y) for column in x.T]
    np.testing.assert_allclose(association.information_gain(users, sizes), gains, atol=1e-12)
    tested = np.random.default_rng(0).random((50, x.shape[1])) < 0.3
    np.testing.assert_array_equal(naive_bayes(users, sizes[:, 0], tested), MultinomialNB().fit(x, y).predict(tested))


def test_selection_inside_the_folds_learns_nothing_from_noise():
    rng = np.random.default_rng(0)
    posts = pd.DataFrame(
        {"author": np.arange(20_000) % 200, "text": [f"#t{k}" for k in rng.integers(2000, size=20_000)]}
    )
    scores = polar_scores(posts, pd.Series(["D", "R"] * 100), bootstrap=0)
    table = compare_classifiers(scores, classifiers=["naive_bayes", "logistic", "svm"], sizes=[100])
    assert len(table) == 9
    assert table["accuracy"].between(0.35, 0.65).all()


def test_talk_and_vote():
    posts = pd.DataFrame({"author": list("abcdef"), "text": ["#l", "#l", "#r", "#r", "#r", "#r"]})
    members = pd.DataFrame({"party": list("DDDRRR"), "benchmark": [-0.5, -0.4, -0.1, 0.2, 0.3, 0.4]}, list("abcdef"))
    for scale in (members["benchmark"], 50 - 100 * members["benchmark"]):
        assert talk_and_vote(polar_scores(posts, members.assign(benchmark=scale)))["rank_difference"].to_dict() == {
            "c": -1.5
        }


def test_wordfish_recovers_planted_positions():
    rng, theta = np.random.default_rng(0), np.linspace(-1.6, 1.6, 40)
    fit = wordfish(rng.poisson(np.exp(rng.normal(1, 1, 200) + np.outer(theta, rng.normal(0, 0.5, 200)))))
    assert (np.abs(fit.documents["theta"] - theta / theta.std(ddof=1)) < 4 * fit.documents["se"]).all()


def test_wordfish_reproduces_quanteda(shared):
    def table(name):
        return pd.read_csv(shared / f"reference/wordfish/{name}.csv", index_col=0)

    fit = wordfish(table("lbg_counts"))
    np.testing.assert_allclose(fit.documents[["theta", "alpha"]], table("lbg_published_documents"), atol=1e-5)
    np.testing.assert_allclose(fit.features, table("lbg_published_features"), atol=1e-5)
    words = table("irish_budget_2010")["text"].str.lower().map(regex.compile(r"\w+(?:['’.,-]\w+)*").findall).explode()
    fit, published = wordfish(pd.crosstab(words.index, words.to_numpy())), table("irish_published_theta")
    theta = fit.documents["theta"][published.index]
    np.testing.assert_allclose(theta * np.sign(theta.iloc[0]), published["theta"], atol=0.025)
    np.testing.assert_allclose(fit.documents["se"][published.index], published["se"], atol=0.003)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda posts: posts.assign(text="plain"), {}, "hold no tag"),
        (lambda posts: posts[posts["author"] == "m00"], {}, "No member of the party 'R' uses a tag"),
        (lambda posts: posts.assign(author="x"), {}, "like 'x' and the members like 'm00'"),
        (lambda posts: posts.assign(author=1.0), {}, "floating-point"),
        (lambda posts: posts.assign(time="soon"), {}, "'soon' is not a date"),
        (lambda posts: posts[:0], {}, "no post"),
        (lambda posts: posts[["text"]], {}, "author and text"),
        (lambda posts: posts, {"parties": ["D", "Whig"]}, "no member has the party 'Whig'"),
        (lambda posts: posts, {"start": "2031-01-01"}, "No post lies"),
        (lambda posts: posts, {"end": "1/2/20"}, "not a date"),
    ],
)
def test_bad_input(change, options, message):
    posts, members = random_study(0)
    with pytest.raises(InputError, match=message):
        polar_scores(change(posts), members, **options)


@pytest.fixture
def posted(tmp_path):
    study = generate(tmp_path, users=500, members=30, posts=3000, days=20, suffix="csv").study
    study.write_text('[posts]\npath = "posts.csv"\n[members]\npath = "members.csv"\nbenchmark = "planted_dim1"\n')
    return study


def run(study):
    return polargpu.run(study, out=study.parent / "out", device="cpu", report=False)


def test_posts_alone_are_a_study(posted):
    results = run(posted)
    assert set(results.tables) == {*[table.name for table in ALL], "validation"}
    assert_same_tables(polargpu.load(results.folder), results, 0)
    assert results.hashtags["tag"].iloc[[0, -1]].str[:4].tolist() == ["left", "righ"]
    assert results.validation.set_index(["score", "group"])["r"]["lean", "all"] > 0.95
    assert "Most R: #right" in polargpu.summary(results)
    assert "3,000 posts" in polargpu.check(posted)


@pytest.mark.parametrize("with_ids", [False, True])
def test_the_same_post_in_two_files_counts_once(posted, with_ids):
    expected, posts = run(posted), read_text_table(posted.parent / "posts.csv")
    posts[:2000].to_csv(posted.parent / "part1.csv", index=with_ids, index_label="id")
    posts[1500:].to_csv(posted.parent / "part2.csv", index=with_ids, index_label="id")
    edit(posted, "posts.csv", "part*.csv")
    results = run(posted)
    assert_same_tables(results, expected)
    assert results.record["posts"]["excluded"] == {"repeated": 500}


def test_unreadable_dates_are_counted_and_small_side_analyses_skipped(posted):
    expected = run(posted)
    edit(posted.parent / "posts.csv", "2020-01-01 ", "unknown ")
    results = run(posted)
    pd.testing.assert_frame_equal(results.hashtags, expected.hashtags)
    assert list(results.record["posts"]["excluded"].values()) == [1]
    (posted.parent / "posts.csv").write_text("author,text\nmember_000000,#a\nmember_000001,#b\n")
    results = run(posted)
    assert results.hashtags["score"].tolist() == [-2, 2]
    assert set(results.record["skipped"]) >= {"over time", "classifiers", "wordfish"}


def test_purpletag_files(posted):
    (posted.parent / "day.30.tags").write_text("member_000000 aca:3 jobs:1\n\nMember_000001 tcot:2 Jobs:5\n")
    edit(posted, "posts.csv", "*.tags")
    append(posted, '[hashtags]\nstatistic = "purpletag"\n')
    assert run(posted).hashtags[["tag", "score", "uses"]].to_numpy().tolist() == [
        ["aca", -1, 3],
        ["jobs", 0, 6],
        ["tcot", 1, 2],
    ]
    append(posted.parent / "day.30.tags", "member_000002 aca\n")
    with pytest.raises(InputError, match="line 4: 'aca' is not tag:count"):
        run(posted)


def test_hashtag_scores_are_compared_with_network_positions(tmp_path):
    validation = run(generate(tmp_path, users=1500, members=30, posts=3000).study).validation
    assert validation.set_index(["score", "against", "group"])["r"]["lean", "dim1", "all"] > 0.9


def test_tweets_2020(shared, tmp_path):
    results = polargpu.run(shared / "tweets-2020/study.toml", out=tmp_path, report=False)
    scores, r = results.hashtags.set_index("tag")["score"], results.validation.set_index(["score", "group"])["r"]
    assert len(scores) == pytest.approx(9590, abs=10)
    assert scores.iloc[[0, -1]].to_dict() == pytest.approx({"2020census": -159.5, "confirmacb": 127.7}, abs=0.05)
    assert r["score"][["house", "senate"]].tolist() == pytest.approx([0.79, 0.845], abs=0.005)
    assert r["lean", "all"] > 0.9
    assert results.classifiers.query("selection == 'chi2' and features == 1000")["accuracy"].item() > 0.955


@pytest.mark.parametrize(("post_id", "repeats"), [([1, 1, 1], 1), ([1, 2, 3], 0), (["", "", ""], 0)])
def test_posts_with_different_texts_are_never_repeats(post_id, repeats):
    posts = pd.DataFrame(
        {"id": [*post_id, post_id[0]], "author": list("aaab"), "text": ["#x", "#y", "#x", "#x"], "time": "2020-01-01"}
    )
    scores = polar_scores(posts, pd.Series(["D", "R"], list("ab")))
    assert scores.usage.excluded.get("repeated", 0) == repeats
    with pytest.raises(InputError, match="floating-point"):
        polar_scores(posts.assign(id="1.25E+18"), pd.Series(["D", "R"], list("ab")))


def test_spellings_of_a_party_are_one_party_and_a_missing_person_is_nobody():
    members = pd.DataFrame({"party": ["Dem", "Democratic", "Green", "GREEN"], "person": "NA"}, list("abcd"))
    scores = polar_scores(pd.DataFrame({"author": list("abcd"), "text": "#x"}), members, parties=["D", "green"])
    assert scores.authors["party"].tolist() == ["Dem", "Dem", "GREEN", "GREEN"]
    assert scores.authors["fitted"].all()


@pytest.mark.parametrize(("stray", "named"), [("1970-01-02", "1970-01-02"), ("2199-12-31",) * 2, ("1970-01-01",) * 2])
def test_a_stray_date_is_named_and_costs_no_memory(tmp_path, stray, named):
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-10-01") + rng.integers(10, size=6000)
    texts = [f"#t{k}" for k in rng.integers(50, size=6000)]
    posts = pd.DataFrame({"author": np.arange(6000) % 2000, "text": texts, "time": [stray, *days[1:].astype(str)]})
    posts.to_csv(tmp_path / "posts.csv", index=False)
    pd.DataFrame({"id": range(2000), "party": ["D", "R"] * 1000}).to_csv(tmp_path / "members.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'posts.path = "posts.csv"\nmembers.path = "members.csv"\nhashtags.wordfish = false'
    )
    tracemalloc.start()
    results = run(tmp_path / "study.toml")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a cell for each author on each day would take 300 MB
    assert named in " ".join(results.record["notes"])


def test_wordfish_is_skipped_where_all_write_alike(tmp_path):
    with pytest.raises(InputError, match="same proportions"):
        wordfish(np.outer([1, 2, 3, 4], [5, 1, 2]))
    (tmp_path / "posts.csv").write_text("author,text\n" + "".join(f"{k},#a #b #c\n" for k in range(4)))
    (tmp_path / "members.csv").write_text("id,party\n0,D\n1,D\n2,R\n3,R\n")
    (tmp_path / "study.toml").write_text('posts.path = "posts.csv"\nmembers.path = "members.csv"')
    results = run(tmp_path / "study.toml")
    assert "same proportions" in results.record["skipped"]["wordfish"]
    assert "wordfish" not in results.authors


def test_with_three_parties_a_signed_score_is_set_against_dim1(tmp_path):
    study = generate(tmp_path, users=1500, members=45, posts=3000, suffix="csv").study
    members = read_text_table(tmp_path / "members.csv")
    members["party"] = np.where(members["planted_dim1"].astype(float) < -1.2, "Green", members["party"])
    members.to_csv(tmp_path / "members.csv", index=False)
    append(study, '[hashtags]\nparties = ["R", "Green", "D"]\n')
    results = run(study)
    assert "score" not in set(results.validation["score"])
    assert "The sum of tag scores for R against dim1: r = 0." in polargpu.summary(results)


def test_shuffled_parties_leave_no_gap_in_tweets_2020(shared, tmp_path):
    data = placebo_studies.read(shared / "tweets-2020/study.toml")
    assert not any(placebo.parties_shuffled(placebo.Trial(data, np.random.default_rng(0), tmp_path)).values())
    gaps = polargpu.load(tmp_path / "out").gaps_over_time.query("window == '1d' and chamber == 'all'")
    assert abs(gaps["standardized_gap"].mean()) < 0.2


def test_a_blank_benchmark_leaves_nothing_to_validate(posted):
    members = read_text_table(posted.parent / "members.csv")
    members.assign(planted_dim1="").to_csv(posted.parent / "members.csv", index=False)
    results = polargpu.run(posted, out=posted.parent / "out", device="cpu")
    assert "Validation" not in polargpu.summary(results)
    assert (results.record["notes"], (results.folder / "report.html").exists()) == ([], True)
