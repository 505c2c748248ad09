"""Stance, own labels, the audit trail, subgroups, and matching in any language."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy import special, stats
from sklearn import metrics

import polargpu
from polargpu import InputError, match_labels
from polargpu.analysis import stance as sampling
from polargpu.analysis.labels import Reason
from polargpu.models import classifier, stance
from polargpu.models.snapshots import resolve
from polargpu.runtime import device as backend
from polargpu.text.dictionary import LANGUAGES, Issue, builtin_issues
from tests.helpers import append, assert_same_tables, cli, edit, read_text_table
from tests.test_sentiment import some_texts

CLAIMS = """
[issues.party]
negative = { name = "Left", terms = ["democrat*"], claim = "loves the a" }
positive = { name = "Right", terms = ["republican*"], claim = "hates zebras" }
"""


def run(study, **options):
    return polargpu.run(study, **{"out": study.parent / "out", "device": "cpu", "report": False} | options)


def with_issues(study, text):
    study.write_text(study.read_text().split("[issues.")[0] + text)
    return study


def save_nli(kind, config, tiny_bert, folder):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    labels = dict(enumerate(["neutral", "ENTAILMENT", "contradiction"]))
    shared = {"vocab_size": 100, "max_position_embeddings": 96, "initializer_range": 0.5, "id2label": labels}
    kind(kind.config_class(**shape, **shared, **config)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_deberta(tiny_bert, tmp_path_factory):
    config = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16}
    config |= {"position_biased_input": False, "norm_rel_ebd": "layer_norm", "pooler_hidden_size": 32}
    return save_nli(transformers.DebertaV2ForSequenceClassification, config, tiny_bert, tmp_path_factory.mktemp("nli"))


def their_sides(texts, claims, folder):
    """transformers' own tokenizer and forward pass, one pair at a time."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.inference_mode():
        logits = [
            [
                model(**tokenizer(text, claim, truncation=True, max_length=96, return_tensors="pt")).logits[0]
                for claim in claims
            ]
            for text in texts
        ]
    odds = special.logit(special.softmax(np.array(logits, dtype=float), axis=2)[:, :, 1])
    lead = odds[:, 1] - odds[:, 0]
    sure = (special.expit(np.abs(lead)) >= stance.CONFIDENCE) & (
        special.expit(odds.max(axis=1)) >= stance.LEAST_ENTAILMENT
    )
    return np.sign(lead) * sure


def claimed(*claims):
    return {
        "x": {
            role: {"terms": ["tax"], "claim": claim}
            for role, claim in zip(("negative", "positive"), claims, strict=True)
        }
    }


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", ["deberta", "bert"])
def test_stance_equals_transformers(tiny_bert, tiny_deberta, tmp_path, kind, device, monkeypatch):
    if device == "cuda" and backend.torch_problem():
        pytest.skip(backend.torch_problem())
    monkeypatch.setitem(classifier.BATCH_TOKENS, device, 300)
    monkeypatch.setitem(stance.PORTION_TEXTS, device, 50)
    folder = (
        tiny_deberta
        if kind == "deberta"
        else save_nli(transformers.BertForSequenceClassification, {}, tiny_bert, tmp_path)
    )
    texts = [f"tax {text}".strip() for text in some_texts(120)]
    claims = "Love the a.", "Hate."
    expected = their_sides(texts, claims, folder)
    assert set(expected) == {-1, 0, 1}
    found = polargpu.issue_groups([*texts, "no keyword", None], issues=claimed(*claims), model=folder, device=device)
    assert found["x"].tolist() == [*expected, 0, 0]


def test_debertas_logits_equal_transformers(tiny_deberta):
    ours = classifier.Classifier(resolve(str(tiny_deberta)), "cpu", pairs=True)
    assert isinstance(ours.exact, classifier.Deberta)
    runs = [
        torch.randint(5, 80, shape, generator=torch.Generator().manual_seed(0)) for shape in [(3, 4), (1, 31), (2, 96)]
    ]
    with torch.inference_mode():
        theirs = torch.cat([ours.model(run).logits for run in runs])
        torch.testing.assert_close(ours.exact(runs), theirs, atol=2e-4, rtol=0)


def test_a_noisy_draft_changes_no_side(tiny_deberta, monkeypatch):
    texts = [f"tax {text}" for text in some_texts(200)]
    options = {"issues": claimed("Love the a.", "Hate."), "model": tiny_deberta, "device": "cpu"}
    expected, exact = polargpu.issue_groups(texts, **options), classifier.Deberta

    def noisy(model, dtype, longest):
        forward = exact(model, torch.float32, longest)

        def draft(runs):
            logits = forward(runs)
            logits[0] = np.inf
            return logits + 0.12 * torch.sin(1000 * logits)

        return forward if dtype == torch.float32 else draft

    monkeypatch.setattr(classifier, "draft_precision", lambda device: torch.bfloat16)
    monkeypatch.setattr(classifier, "Deberta", noisy)
    pd.testing.assert_frame_equal(polargpu.issue_groups(texts, **options), expected)


class Reader:
    """Stands in for the model: a bio says its side."""

    def __init__(self):
        self.read = 0

    def score_distinct(self, keys, cases, saved, report):
        texts = cases(np.arange(len(keys))).field("text").to_pylist()
        self.read += len(texts)
        return np.array([9.0 if "right" in text else -9.0 for text in texts])


def sampled(users, strength, most_bios=6000, share_right=0.5):
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(users, 3))
    right = strength * positions[:, 0] + rng.logistic(size=users) > special.logit(1 - share_right)
    issue = Issue.model_validate(claimed("a", "b")["x"])
    reader = Reader()
    judge = sampling.Judge(polargpu.Bios(np.where(right, "right", "left")), {"x": issue}, reader)
    labels = sampling.label_sample(judge, {"x": (np.arange(users),) * 2}, positions, 20, most_bios, 0)["x"]
    assert labels.judged.sum() == reader.read
    return labels, positions


def test_the_sample_grows_until_the_direction_is_settled_and_not_with_the_users():
    counts = []
    for users in (20_000, 200_000):
        labels, positions = sampled(users, 6)
        direction = polargpu.find_direction(positions[labels.judged], labels.sides[labels.judged] > 0)
        assert direction.cone_degrees < 5.5
        assert direction.normal[0] > np.cos(np.radians(7))
        counts.append(labels.judged.sum())
    assert 200 < max(counts) <= 3200
    assert sampled(20_000, 1, most_bios=500)[0].judged.sum() == 400


def test_hopeless_issues_cost_little():
    assert sampled(20_000, 0)[0].judged.sum() <= 800
    assert sampled(20_000, 0, share_right=1e-6)[0].judged.sum() <= 400
    assert set(sampled(30, 5)[0].reasons) == {Reason.TOO_FEW_CANDIDATES}


def test_a_run_with_claims_leaves_its_trail_and_resumes(study, tiny_deberta, monkeypatch):
    monkeypatch.setattr(sampling, "_FIRST_SAMPLE", 20)
    with_issues(study, CLAIMS + f"[stance]\nmodel = '{tiny_deberta}'\nmost_bios = 1\n")
    first = run(study)
    assert (first.labels["reason"] == "not sampled").any()
    assert "The model judged a sample" in polargpu.summary(first)
    assert "tables/labels.parquet" in first.record["private"]
    assert_same_tables(run(study), first, 0)
    whole = run(study, sentiment="all")
    assert 0 < whole.record["stance"]["from_cache"] <= first.record["stance"]["judged"] < len(whole.labels)

    bios = read_text_table(study.with_name("users.csv")).set_index("id")["bio"][whole.users["id"]]
    issues = {"party": Issue.model_validate(whole.record["settings"]["issues"]["party"])}
    expected = polargpu.issue_labels(bios, issues=issues, model=tiny_deberta, device="cpu")
    pd.testing.assert_frame_equal(whole.labels.drop(columns="bio"), expected, atol=1e-4)
    assert set(whole.labels["id"]) == set(bios.index[bios.str.contains(r"(?i)\b(?:democrat|republican)")])
    assert whole.label_counts["users"].sum() == len(whole.labels)
    assert "no claim was judged" in polargpu.summary(run(study, sentiment="none"))


@pytest.mark.parametrize(
    ("issue", "message"),
    [
        ('negative = {terms = ["a"], claim = "b"}\npositive = {terms = ["c"]}', "give one to each side"),
        ('negative = {values = ["a"]}\npositive = {values = ["c"]}', "needs a column"),
        ('negative = {terms = ["*"]}\npositive = {terms = ["c"]}', "can never match"),
        ('column = "boi"\nnegative = {values = [1]}\npositive = {values = [2]}', "has no column 'boi'"),
        ('column = "stars"\nnegative = {values = [1]}\npositive = {values = ["1.0"]}', "on both sides"),
    ],
)
def test_bad_issues_are_named(study, issue, message):
    with pytest.raises(InputError, match=message):
        run(with_issues(study, f"[issues.x]\n{issue}\n"))


def test_a_model_that_is_not_for_entailment_is_refused(study, tiny_bert):
    with pytest.raises(InputError, match="no class called entailment"):
        run(with_issues(study, CLAIMS + f"[stance]\nmodel = '{tiny_bert}'\n"))


def test_own_labels_go_through_the_whole_chain_without_bios(study, clean):
    party = clean.labels.query("issue == 'party'").set_index("id")["side"]
    users = read_text_table(study.with_name("users.csv")).drop(columns="bio")
    users["Mine"] = users["id"].map(party).map({-1: " Against", 1: "FOR", 0: "unsure"})
    users.to_csv(study.with_name("users.csv"), index=False)
    with_issues(
        study,
        '[issues.party]\ncolumn = "mine"\nnegative = {values = ["against"]}\npositive = {values = ["for", "pro"]}\n',
    )
    results = run(study, report=True)
    for name, key in (("directions", "issue"), ("polarization", "direction")):
        ours, theirs = (
            found.tables[name].set_index(key).loc[["party"]].filter(regex="^(dim|n_[np]|auc|der$)")
            for found in (results, clean)
        )
        pd.testing.assert_frame_equal(ours, theirs)
    assert set(results.labels["reason"]) == {"own label"}
    assert [note for note in results.record["notes"] if "'pro'" in note or "could not" in note] == [
        "No user of the sample has 'pro' in mine."
    ]


def test_a_misleading_phrase_shows_up_and_can_be_excluded(study, clean):
    users = read_text_table(study.with_name("users.csv"))
    x = users["id"].map(clean.users.set_index("id")["dim1"])
    draw = np.random.default_rng(0).random(len(users))
    cases = [draw < 0.05, (x < -0.3) & (draw < 0.15), (x < -0.3) & (draw < 0.3), (x > 0.3) & (draw < 0.3)]
    users["bio"] = np.select(cases, ["Local credit union", "Proud union", "Union", "Owner"], "")
    users.to_csv(study.with_name("users.csv"), index=False)
    with_issues(study, '[issues.work]\nnegative = {terms = ["union"]}\npositive = {terms = ["owner"]}\n')
    results = run(study)
    assert results.keywords.set_index("phrase")["misleading"].loc[["credit union", "proud union"]].tolist() == [
        True,
        False,
    ]
    assert '"credit union" may mislead' in polargpu.summary(results)
    edit(study, '["union"]', '["union"], exclude = ["credit union"]')
    assert run(study).directions["n_negative"][0] == (users["bio"][x.notna()].isin(["Proud union", "Union"])).sum()


def test_the_trail_says_who_was_dropped_and_why():
    bios = pd.Series(["#Democrats", "democrat or republican", "Republican", "republican!", "baker"], list("abcde"))
    issue = {"negative": {"terms": ["democrat*"]}, "positive": {"terms": ["republican"], "sentiment": "not_negative"}}
    table = polargpu.issue_labels(bios, sentiment=[1, 3, 1, None, 5], issues={"party": issue})
    assert table[["id", "side", "matched", "reason"]].to_numpy().tolist() == [
        ["a", -1, "democrats", "keywords"],
        ["b", 0, "democrat; republican", "matches both sides"],
        ["c", 0, "republican", "fails the sentiment rule"],
        ["d", 0, "republican", "no sentiment score"],
    ]


def test_a_blind_sample_is_scored_as_scikit_learn_would(clean, tmp_path):
    path = tmp_path / "sheet.csv"
    assert cli("audit", "draw", clean.folder, "--out", path, "--size", "60").returncode == 0
    assert cli("audit", "draw", clean.folder, "--out", path).returncode == 2
    sheet = read_text_table(path).query("issue == 'party'")
    assert (list(sheet), len(sheet)) == (["item", "issue", "bio", "choices", "code"], 60)
    ours = sheet["bio"].map(clean.labels.query("issue == 'party'").drop_duplicates("bio").set_index("bio")["side"])
    rng = np.random.default_rng(0)
    theirs = ours.where(rng.random(60) < 0.7, rng.integers(-1, 2, 60))
    sheet.assign(code=theirs.map({-1: "DEMOCRAT ", 1: "1", 0: "neither"})).to_csv(path, sep=";", index=False)
    scores = polargpu.audit_scores(clean, path, sheet.assign(code=ours))
    first = scores.query("issue == 'party' and labels == 'the run' and coder == @path.as_posix()").set_index("side")
    precision, recall, *_ = metrics.precision_recall_fscore_support(theirs, ours, labels=[-1, 1])
    np.testing.assert_allclose(first.loc[["democrat", "republican"], ["precision", "recall"]].T, [precision, recall])
    assert first["kappa"]["both"] == pytest.approx(metrics.cohen_kappa_score(ours, theirs))
    bounds = stats.binomtest(((ours == 1) & (theirs == 1)).sum(), (ours == 1).sum()).proportion_ci(method="wilson")
    assert first.loc["republican", ["precision_low", "precision_high"]].tolist() == pytest.approx(list(bounds))
    assert scores.query("coder == 'sheet 2' and labels == 'the run'")["agreement"].eq(1).all()
    with pytest.raises(InputError, match="'maybe' is not"):
        polargpu.audit_scores(clean, sheet.assign(code="maybe"))


def test_subgroups_match_pandas_and_hide_small_groups():
    rng = np.random.default_rng(0)
    by = pd.Series(["Women"] * 299 + ["women "] + ["men"] * 200 + [None] * 12 + ["rare"] * 3)
    scores = pd.DataFrame({"x": rng.normal(size=len(by)) + (by == "men"), "y": rng.normal(size=len(by))})
    table = polargpu.subgroups(scores, by).set_index(["direction", "group"])
    assert table.loc["x", "users"].to_dict() == {"Women": 300, "men": 200, "(other)": 15}
    men = scores["x"][by == "men"]
    assert table.loc[("x", "men"), ["low", "high"]].tolist() == pytest.approx(
        stats.ttest_1samp(men, 0).confidence_interval()
    )
    assert table.loc[("x", "men"), "der"] == pytest.approx(polargpu.der(men))
    assert (table["differs"]["x", "men"], table["differs"]["y"].any()) == (True, False)
    ages = polargpu.subgroups(scores[:100], np.arange(100)).query("direction == 'x'")
    assert dict(zip(ages["group"], ages["users"], strict=True)) == dict.fromkeys(
        ["up to 24", "over 24 to 49", "over 49 to 74", "over 74"], 25
    )


def test_a_run_splits_by_any_column_and_names_nobody(study):
    append(study, '[subgroups]\ncolumns = ["id", "location", "followers"]\n')
    results = run(study, report=True)
    assert results.subgroups["users"].min() >= 10
    assert set(results.subgroups.groupby(["column", "direction"])["users"].sum()) == {len(results.users)}
    assert not [note for note in results.record["notes"] if "could not" in note]


@pytest.mark.parametrize(
    ("term", "matching", "others"),
    [
        (
            "democrat",
            ["𝗗𝗲𝗺𝗼𝗰𝗿𝗮𝘁", "ＤＥＭＯＣＲＡＴ", "ᴅᴇᴍᴏᴄʀᴀᴛ", "Democrat™", "私はDemocratです", "a&nbsp;democrat"],
            ["democrats"],
        ),
        ("istanbul", ["İSTANBUL", "İstanbul'da"], ["istanbullu"]),
        ("kadın", ["KADIN", "Kadın"], ["kadınlar"]),
        ("straße", ["STRASSE", "Stra&szlig;e", "STRAẞE"], ["strase"]),
        ("護憲", ["私は護憲の立場です", "東京、護憲"], ["改憲", "護、憲"]),
        ("민주당", ["민주당을 지지"], ["국민의힘"]),
        ("*phob*", ["Homophobia", "phobia"], ["pho"]),
        ("pro lif*", ["Pro-Lifer", "pro life"], ["prolific", "life pro"]),
        ("🇺🇸", ["🇬🇧🇺🇸!", "a🇺🇸", "&#127482;&#127480;"], ["🇦🇺🇸🇪", "us"]),
        ("🌈", ["🌈🌈", "a 🌈"], ["🏳️‍🌈"]),
        ("🏳️‍🌈", ["🏳️‍🌈", "🏳‍🌈 a"], ["🌈", "🏳️"]),
        ("✊", ["✊🏿"], ["a"]),
        ("🌹 left", ["left 🌹"], ["left", "🌹"]),
        ("amp", ["amp"], ["rock &amp; roll"]),
    ],
)
def test_terms_match_as_a_reader_would_expect(term, matching, others):
    found = match_labels([*matching, *others, None], [term])[term].tolist()
    assert found == [True] * len(matching) + [False] * (len(others) + 1)


def test_tags_and_terms_fold_the_same_letters():
    texts = ["#seçim #KADIN #caf&eacute; #Straße", "#SEÇİM #kadın #𝐜𝐚𝐟é #STRASSE"]
    posts = pd.DataFrame({"author": ["a", "b"], "text": texts})
    tags = polargpu.polar_scores(posts, pd.DataFrame({"id": ["a", "b"], "party": ["D", "R"]})).tags
    assert tags["users"].to_dict() == dict.fromkeys(["seçim", "kadın", "café", "strasse"], 2)
    found = polargpu.terms(["Straße", "Straße", "STRASSE", "𝗠𝗼𝗺", "mom"], np.arange(5.0), min_users=2).table
    assert found.set_index("term")["users"].to_dict() == {"straße": 3, "mom": 2}


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_dictionary_finds_its_own_terms(language, tmp_path):
    for name, issue in builtin_issues(language).items():
        for number, side in enumerate(issue.sides):
            bios = [term.replace("*", "x").upper() for term in side.terms]
            assert len(polargpu.find_mentions(bios, issues={name: issue}).rows[name][number]) == len(bios)
    assert cli("init", tmp_path, "--language", language).returncode == 0
    assert "model-written" in (tmp_path / "study.toml").read_text("utf-8")


@pytest.mark.parametrize("case", ["styled_bios", "cjk_bios", "glob_terms"])
def test_reported_cases(shared, tmp_path, case):
    study = shutil.copytree(shared.parent / "cases" / case, tmp_path / case) / "study.toml"
    assert run(study).directions[["n_negative", "n_positive"]].to_numpy().tolist() == [[12, 12]]
