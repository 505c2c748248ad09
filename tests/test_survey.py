"""Many parties: the survey's scales, supplementary members, colours, and parties across waves."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats
from sklearn.linear_model import Ridge

import polargpu
from benchmarks import placebo_studies
from polargpu import InputError
from polargpu.analysis.survey import within
from polargpu.numerics import ridge
from polargpu.sections.change.parties import party_fates
from polargpu.sections.colours import party_styles
from tests.helpers import append, cli, edit

AXES = ["dim1", "dim2", "dim3"]
NAMES = ["Rouge", "Écolo", "Rose", "Centre", "Libre", "Droite", "Nation", "Terre"]
PLACES = np.array([[-1.5, 0.5], [-1, -1], [-0.7, 0], [0, -0.6], [0.8, -1], [1, 0.2], [1.3, 1.3], [0.1, 0.9]])
STUDY = """
[follows]
path = "follows.csv"
[members]
path = "members.csv"
[users]
path = "users.csv"
[sentiment]
scope = "none"
[issues.side]
negative = { terms = ["comrade"] }
positive = { terms = ["patriot"] }
[survey]
path = "survey.csv"
scales = ["lr", "order", "luck"]
where = { country = 6 }
parties = { Nation = "RN" }
"""


def write_country(folder, seed=0, places=PLACES):
    """Follows by the paper's Eq. 1. The scales lr and order are its two dimensions, and luck is noise."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    party = np.repeat(np.arange(8), 10)
    seats = places[party] + fixed.normal(0, 0.2, (80, 2))
    users = rng.normal(0, 0.9, (3000, 2))
    source, target = np.nonzero(rng.random((3000, 80)) < special.expit(-((users[:, None] - seats) ** 2).sum(axis=2)))
    ids, people = np.char.add("m", np.arange(80).astype(str)), np.char.add(f"u{seed}_", np.arange(3000).astype(str))
    bios = np.select([users[:, 0] < -1, users[:, 0] > 1], ["comrade", "patriot"], "gardener")
    survey = pd.DataFrame(5 + 3 * PLACES, columns=["lr", "order"]).assign(luck=[1, 9, 2, 8, 1, 9, 3, 2], country=6)
    survey["party"] = ["ROUGE", "ECOLO", *NAMES[2:6], "RN", "Terre"]
    abroad = survey.assign(country=7, lr=10 - survey["lr"]).head(3)
    tables = {
        "follows": pd.DataFrame({"follower": people[source], "target": ids[target]}),
        "members": pd.DataFrame({"id": ids, "party": np.array(NAMES)[party], "lr": 5 + 3 * seats[:, 0]}),
        "users": pd.DataFrame({"id": people, "bio": bios, "x": users[:, 0]}),
        "survey": pd.concat([abroad, survey]),
    }
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def run(study, report=False):
    return polargpu.run(study, out=study.parent / "out", device="cpu", report=report)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    return run(write_country(tmp_path_factory.mktemp("country")), report=True)


@pytest.fixture
def country(mapped, tmp_path):
    return shutil.copytree(mapped.folder.parent, tmp_path / "country") / "study.toml"


@pytest.mark.parametrize("seed", range(3))
def test_ridge_is_scikit_learns_averaged_by_the_marginal_likelihood(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(7, 3)) * [3, 1, 0.2]
    y = x @ rng.normal(size=3) + rng.normal(size=7)
    contrasts = linalg.null_space(np.ones((1, 7))).T
    slopes, evidence = [], []
    for penalty in ridge._PENALTIES * ((x - x.mean(axis=0)) ** 2).sum():
        slopes.append(Ridge(penalty).fit(x, y).coef_)
        shape = np.eye(6) + contrasts @ x @ x.T @ contrasts.T / penalty
        evidence.append(stats.multivariate_t(shape=shape, df=1e-9).logpdf(contrasts @ y))
    np.testing.assert_allclose(ridge.ridge(x, y[:, None])[1][:, 0], special.softmax(evidence) @ slopes, rtol=1e-6)


def test_a_held_out_partys_value_has_no_say_in_its_prediction():
    rng = np.random.default_rng(0)
    parties = pd.DataFrame(rng.normal(size=(8, 3)), columns=AXES)
    survey = (5 + parties @ [1, 0, -1]).to_frame("lr")
    first, second = (
        polargpu.survey_map(parties, table, ends={"lr": (0, 10)}).held_out["lr"]
        for table in (survey, survey.mask(survey.index.to_series() == 0, 10, axis=0))
    )
    assert first[0] == pytest.approx(second[0])
    assert (first[1:] != second[1:]).all()


def test_scales_of_noise_are_rarely_usable_and_get_no_scores():
    rng = np.random.default_rng(0)
    usable = 0
    for _ in range(100):
        parties = pd.DataFrame(rng.normal(size=(7, 3)), columns=AXES)
        found = polargpu.survey_map(parties, pd.DataFrame(rng.uniform(0, 10, (7, 2)), columns=["a", "b"]))
        usable += found.table["usable"].any()
        assert list(found.apply(parties)) == list(found.usable.index)
    assert usable <= 5
    assert list(found.apply(parties, unchecked=True)) == ["a", "b"]


def test_scores_keep_their_order_and_stay_on_the_scale():
    scores = np.sort(np.random.default_rng(0).normal(5, 100, 1000))
    assert (np.diff(within(scores, 1, 7), prepend=1, append=7) > 0).all()
    assert within(np.array([1.3, 4, 6.7]), 1, 7).tolist() == pytest.approx([1.3, 4, 6.7])


def test_planted_scales_are_recovered_and_noise_is_withheld(mapped):
    table = mapped.survey_map.set_index("scale")
    assert table["usable"].to_dict() == {"lr": True, "order": True, "luck": False}
    assert table["parties"].tolist() == [8] * 3
    assert mapped.record["space"]["likelihood"]
    members = pd.read_csv(mapped.folder.parent / "members.csv", index_col="id")
    scores = mapped.members.set_index("id")["survey_lr"]
    assert (scores - members["lr"]).abs().mean() < 0.35
    users = mapped.users.set_index("id")["survey_lr"]
    assert users.corr(pd.read_csv(mapped.folder.parent / "users.csv", index_col="id")["x"]) > 0.85
    edges = pd.read_csv(mapped.folder.parent / "follows.csv")
    followed = edges["target"].map(scores).groupby(edges["follower"]).mean()[users.index]
    assert np.polyfit(users, followed, 1).tolist() == pytest.approx([1, 0], abs=0.15)
    for frame in mapped.tables.values():
        assert not frame.filter(like="survey_luck").shape[1]
    assert "luck gets no scores" in polargpu.summary(mapped)


def test_a_scale_has_what_an_axis_has(mapped):
    means = mapped.parties.set_index("affiliation")["survey_lr"]
    assert means[NAMES].tolist() == pytest.approx(5 + 3 * PLACES[:, 0], abs=0.4)
    rated = mapped.survey_parties
    assert rated["expert"].between(rated["low"], rated["high"]).mean() > 0.85
    bounds = mapped.member_intervals
    assert mapped.members["survey_lr"].between(bounds["low_survey_lr"], bounds["high_survey_lr"]).all()
    der = mapped.polarization.set_index("direction").loc["survey_lr"]
    assert der["der"] == pytest.approx(polargpu.der(mapped.users["survey_lr"]), rel=0.03)
    angles = mapped.angles.set_index("direction")["side"]
    assert angles["survey_lr"] < 35 < 70 < angles["survey_order"]
    ends = mapped.extreme_terms.query("axis == 'survey_lr' and measure == 'mean'")
    assert dict(zip(ends["end"], ends["term"], strict=True)) == {"low": "comrade", "high": "patriot"}
    assert {path.stem for path in (mapped.folder / "figures").glob("survey_*.pdf")} == {
        "survey_plane",
        "survey_fit",
        "survey_distributions",
    }
    again = polargpu.project(mapped, mapped.folder.parent / "follows.csv").loc[mapped.users["id"]]
    np.testing.assert_allclose(again["survey_lr"], mapped.users["survey_lr"], atol=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("where = { country = 6 }", "", r"probably where = \{ country = 6 \}"),
        ("country = 6", "country = 8", "no row where country is '8'.*'7', '6'"),
        ("country = 6", "countyr = 6", "Set where in .*perhaps 'country'"),
        ("country = 6", "country = 7", "(?s)'RN' is not among the survey's"),
        ("Nation =", "Natoin =", "Did you mean 'Nation'"),
        ('"luck"]', '"luck"]\nends = { lr = [1, 7] }', "not within its ends"),
        ("[sentiment]", '[space]\nsupplementary = ["Rouje"]\n[sentiment]', "Did you mean 'Rouge'"),
        ("[sentiment]", '[parties]\ncolours = { Rose = "url(x)" }\n[sentiment]', "is no colour"),
    ],
)
def test_mistakes_are_named(country, old, new, message):
    edit(country, old, new)
    with pytest.raises(InputError, match=message):
        run(country)


def test_unmatched_parties_are_named_on_both_sides(country):
    edit(country, 'parties = { Nation = "RN" }', "")
    edit(country.with_name("survey.csv"), "Droite", "La Droite")
    said = polargpu.check(country)
    assert re.search('map: Droite, Nation.*no member: La Droite, RN.*"Droite" = "La Droite"', said, re.DOTALL)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_where_keeps_the_same_rows_of_any_table(study, clean, suffix):
    edges = pd.read_csv(study.with_name("follows.csv"), dtype=str)
    strays = edges.head(300).assign(target=edges["target"].iloc[0], year=np.nan, kind="follow")
    kinds = np.resize([" Follow", "LIKE"], len(edges))
    both = pd.concat([strays, edges.assign(year=2020.0, kind=kinds), strays.assign(year=2020.0, kind="block")])
    path = study.with_name(f"all.{suffix}")
    writers = {"csv": both.to_csv, "parquet": both.to_parquet, "xlsx": both.to_excel}
    writers.get(suffix, lambda path, index: both.to_json(path, orient="records", lines=True))(path, index=False)
    edit(study, '"follows.csv"', f'"{path.name}"\nwhere = {{ year = 2020, kind = ["follow", "like"] }}')
    assert clean.attrition.to_string(index=False).splitlines()[1] in polargpu.check(study)


def test_supplementary_members_are_placed_and_shape_nothing(country):
    append(country, '[space]\nmodel = "ca"\nsupplementary = ["nation", "M0"]\n')
    results = run(country)
    members = results.members.set_index("id")
    aside = members.index[members["supplementary"]]
    assert set(aside) == {"m0", *(f"m{k}" for k in range(60, 70))}
    edges = pd.read_csv(country.with_name("follows.csv"))
    space = polargpu.embed(edges[~edges["target"].isin(aside)], model="ca")
    np.testing.assert_allclose(members.loc[space.members.index, AXES], space.members, atol=1e-8)
    followers = space.users.reindex(edges["follower"]).groupby(edges["target"].to_numpy()).mean()
    np.testing.assert_allclose(members.loc[aside, AXES], followers.loc[aside] / space.singular_values, atol=1e-8)
    assert len(polargpu.stored_space(results).members) == 69
    assert len(polargpu.compare(results, results, out=country.with_name("change"), report=False).moves) == 69


def test_an_axis_that_one_party_captures_is_named(tmp_path):
    places = np.vstack([PLACES[:6] / 2, [2.2, 1.2], PLACES[7] / 2])
    study = write_country(tmp_path, places=places)
    append(study, '[space]\nmodel = "ca"\n')
    results = run(study)
    first = results.diagnostics.iloc[0]
    share = results.members["dim1"].corr(results.members["affiliation"] == "Nation") ** 2
    assert (first["lone_party"], first["lone_share"]) == ("Nation", pytest.approx(share))
    assert "dim1 mostly sets Nation against everyone else" in polargpu.summary(results)


def test_waves_follow_a_renamed_party_and_its_move_on_a_scale(mapped, tmp_path):
    places = PLACES.copy()
    places[3, 0] += 0.5
    study = write_country(tmp_path, seed=1, places=places)
    study.write_text(STUDY.partition("[survey]")[0])
    members = pd.read_csv(study.with_name("members.csv")).replace({"Centre": "Avenir"})
    members.loc[70:, "party"] = ["Mer", "Ciel"] * 5
    members.to_csv(study.with_name("members.csv"), index=False)
    later = run(study)
    change = polargpu.compare(mapped, later, out=tmp_path / "change", report=False)
    fates = change.party_fates.query("fate != 'kept'")[["before", "after", "fate"]].to_numpy().tolist()
    assert fates == [
        ["Centre", "Avenir", "renamed, by its members"],
        ["Terre", "", "vanished"],
        ["", "Ciel", "new"],
        ["", "Mer", "new"],
    ]
    moved = change.party_changes.query("axis == 'survey_lr' and part == 'movement'").set_index("party")
    assert moved.loc["Avenir", "change"] == pytest.approx(1.5, abs=0.5)
    assert moved.loc["Avenir", "before"] == pytest.approx(5, abs=0.7)
    assert moved["changed"]["Avenir"]
    assert moved["change"].drop("Avenir").abs().max() < 0.75  # its neighbours' audiences change too
    done = cli("compare", mapped.folder, later.folder, "--out", tmp_path / "change", "--party", "terre=Mer")
    assert "Terre is taken as renamed to Mer." in done.stdout


def test_a_split_or_a_merger_is_no_renaming():
    before = pd.Series(["A"] * 10 + ["B"] * 10)
    for after in (["C"] * 20, ["C", "D"] * 5 + ["B"] * 10):
        assert not party_fates(before, pd.Series(after), {})["fate"].str.startswith("renamed").any()
    assert party_fates(before, pd.Series(["C"] * 20), {"A": "C", "B": "C"})["fate"].tolist() == ["renamed"] * 2


def test_fifteen_parties_get_their_own_colours_and_none_suggests_a_side():
    party = pd.Series([f"party {k}" for k in range(15) for _ in range(k + 1)])
    colours = [style["color"] for style in party_styles(party, {}).values()]
    assert len(set(colours)) == 15
    american = party_styles(pd.Series(["R", "R", "D"]), {})
    assert (american["D"]["color"], american["R"]["color"]) == ("#0072B2", "#D55E00")
    assert not {"#0072B2", "#D55E00"} & set(colours)


def test_a_chosen_colour_reaches_the_page(country):
    append(country, '[parties]\ncolors = { rouge = "red" }\n')
    page = (run(country, report=True).folder / "report.html").read_text("utf-8")
    view = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])["view"]
    assert view["colours"][view["parties"].index("Rouge")] == "#FF0000"


@pytest.mark.parametrize(("name", "least"), [("france-2019", 0.8), ("germany-2019", 0.6)])
def test_real_countries_on_the_chapel_hill_scales(shared, tmp_path, name, least):
    data = placebo_studies.read(shared / placebo_studies.REAL[name])
    data = placebo_studies.with_survey(data, shared / "ches/CHES2019V3.csv", *placebo_studies.SURVEYED[name])
    results = data.run(tmp_path)
    assert results.survey_map["r2_held_out"].mean() > least
    for table in (results.users, results.members):
        assert table.filter(like="survey_").stack().between(0, 10).all()


def test_plain_correspondence_analysis_of_france_is_rs(shared):
    party = pd.read_csv(shared / "france/members2019.csv", index_col="id")["party"]
    space = polargpu.embed(pd.read_parquet(shared / "france/follows2019.parquet"), model="ca", party=party)
    expected = pd.read_csv(shared / "france/r_ca2019.csv", index_col="id")
    standard = (space.members / space.singular_values).loc[expected.index].iloc[:, :2]
    np.testing.assert_allclose(standard * np.sign((standard * expected.to_numpy()).sum()), expected, atol=1e-6)
