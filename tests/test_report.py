import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import polargpu
from polargpu.drawing import canvas
from polargpu.report import page as report_page
from polargpu.results.sample_file import read_sample
from polargpu.sections.base import Exhibit
from polargpu.sections.issues import exhibits
from polargpu.sections.polarization import figures, section
from polargpu.sections.scene import Scene
from polargpu.synthetic import generate
from tests.conftest import need
from tests.helpers import append, assert_same_tables, read_text_table

HOSTILE = "</script><img src=x onerror=alert(1)> $\\bad{$ 中"
PARTY_TERMS = {"negative": "democrat", "positive": "republican"}
FIGURES = {
    *("spectrum", "space", "term_skewness", "issue_groups", "axis_fits", "angles", "members_on_directions"),
    *("polarization", "eccentric_labels", "label_places", "regions", "member_intervals"),
    *("classifiers", "tag_scores", "over_time", "author_scores", "against_benchmark"),
}


def run(study):
    results = polargpu.run(study, out=study.parent / "out", device="cpu")
    assert not [note for note in results.record["notes"] if "could not be" in note]
    return results


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A study of both kinds, with markup for names and a few rare words in its bios."""
    study = generate(tmp_path_factory.mktemp("full"), users=4000, members=40, posts=4000, days=20, suffix="csv").study
    members, users = (read_text_table(study.parent / name) for name in ("members.csv", "users.csv"))
    members.loc[0, "party"] = "_" + HOSTILE
    members.assign(name=HOSTILE, chamber=HOSTILE).to_csv(study.parent / "members.csv", index=False)
    users.loc[:8, "bio"] = "zyzzyva"
    users.to_csv(study.parent / "users.csv", index=False)
    text = study.read_text().replace("{ terms", f"{{ name = '{HOSTILE}', terms")
    text = text.replace("[eccentricity]", '[eccentricity]\nlabels = "terms"\nmin_label_users = 1')
    study.write_text(text + "[terms]\nmin_users = 1\n", "utf-8")
    return run(study)


def test_every_figure_is_written_for_print(full):
    folder = full.folder / "figures"
    assert {path.name for path in folder.iterdir()} == {f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")}
    for name in FIGURES:
        with Image.open(folder / f"{name}.png") as image:
            assert image.width == canvas.WIDTH * 300
            assert len(image.getcolors(1 << 24)) > 50
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_is_safe_to_share(full):
    page = re.sub(r"base64,[^\"]+", "", (full.folder / "report.html").read_text("utf-8"))
    assert "zyzzyva" in set(full.terms["term"])
    assert "zyzzyva" not in page
    assert not set(re.findall(r"\d{18}", page)) & set(full.users["id"])
    assert "<img src=x" not in page
    assert str(full.folder.parent) not in page
    assert "class weights" in page


def test_the_page_works_offline_in_chromium(full):
    need(shutil.which("chromium"), "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, problems = browser.new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request))
        page.goto((full.folder / "report.html").as_uri())
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") == len(FIGURES)

        view = page.locator("#view canvas")
        before = view.screenshot()
        view.press("ArrowLeft")
        assert view.screenshot() != before
        page.evaluate("""() => {
            const canvas = document.querySelector("#view canvas"), tip = document.getElementById("tip");
            for (let k = 0; k < 1e4 && tip.hidden; k++) canvas.onpointermove({offsetX: k % 100 * 9, offsetY: k / 16});
        }""")
        assert page.text_content("#tip") == f"{HOSTILE} (D)"

        page.fill("#search", "#LEFT1")
        tags = page.locator("#tags tbody td:first-child").all_text_contents()
        assert "left1" in tags
        assert all("left1" in tag for tag in tags)
        assert page.locator("#tags tbody canvas").count()
        assert len(json.loads(page.text_content("#data"))["view"]["members"]) == 40
        browser.close()
    assert problems == []


def test_a_bare_study_of_one_dimension_has_a_report(study):
    study.write_text('[follows]\npath = "follows.csv"\n[space]\ndimensions = 1\n')
    assert {path.stem for path in (run(study).folder / "figures").iterdir()} == {
        "spectrum",
        "space",
        "member_intervals",
        "debate_sides",
    }


def test_three_parties_two_dimensions_and_three_posts_have_a_report(study):
    members = read_text_table(study.parent / "members.csv")
    members.assign(party=(["Green", "Red", "Blue"] * 14)[:40]).to_csv(study.parent / "members.csv", index=False)
    rows = "".join(f"member_00000{k},#tag{k},2020-01-0{k + 1}\n" for k in range(3))
    (study.parent / "posts.csv").write_text("author,text,time\n" + rows)
    append(
        study, '[space]\ndimensions = 2\n[posts]\npath = "posts.csv"\n[hashtags]\nparties = ["Green", "Red", "Blue"]'
    )
    assert "do not clearly differ more than" in (run(study).folder / "report.html").read_text("utf-8")


def test_labels_do_not_overlap():
    figure, (axes,) = canvas.page(2)
    axes.set(xlim=(-1, 1), ylim=(-1, 1))
    canvas.label_points(axes, [(k / 100, 0, f"label {k}") for k in range(30)])
    boxes = [text.get_window_extent(figure.canvas.get_renderer()) for text in axes.texts]
    assert len(boxes) > 5
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_first_kept_issue_may_be_the_weakest_of_thirty(study):
    text = (
        study.read_text().split("[issues.")[0]
        + '[issues.weak]\nnegative.terms = ["democrat"]\npositive.terms = ["republican"]\n'
    )
    sides = [f'{side} = {{ terms = ["{term}"], sentiment = "not_negative" }}' for side, term in PARTY_TERMS.items()]
    study.write_text(text + "".join(f"[issues.party{k}]\n" + "\n".join(sides) + "\n" for k in range(29)))
    results = run(study)
    assert results.directions["kept"].all()
    assert results.directions["auc"].idxmin() == 0
    assert (results.folder / "figures/members_on_directions.png").exists()


def test_groups_called_all_or_regions_stay_apart_from_the_pooled_rows(tmp_path):
    study = generate(tmp_path, users=1500, members=40, posts=4000, days=10, suffix="csv").study
    members = read_text_table(tmp_path / "members.csv")
    members.assign(chamber=np.repeat(["all", "regions", "D"], [14, 14, 12])).to_csv(
        tmp_path / "members.csv", index=False
    )
    results = run(study)
    assert results.party_gaps.set_index("chamber")["n_negative"].to_dict() == {
        "all": 20,
        "D": 6,
        "all (chamber)": 7,
        "regions": 7,
    }
    assert not results.validation.duplicated(["score", "against", "group"]).any()
    assert (results.folder / "figures/over_time.png").exists()


@pytest.mark.parametrize("part", ["exhibit", "figure", "page"])
def test_a_fault_in_the_report_costs_no_table(study, clean, monkeypatch, part):
    def faulty(title, caption, data):
        if title != "Alignment":
            return Exhibit(title, caption, data)
        return 1 / 0 if part == "exhibit" else Exhibit(title, caption, {"unknown": 1})

    if part == "page":
        monkeypatch.setattr(report_page, "methods", None)
    else:
        monkeypatch.setattr(exhibits, "Exhibit", faulty)
    polargpu.run(study, out=study.parent / "out", device="cpu")
    results = polargpu.load(study.parent / "out")
    assert_same_tables(results, clean)
    assert ("report.html could not" if part == "page" else "figure angles could not") in polargpu.summary(results)
    assert (results.folder / "report.html").exists() == (part != "page")
    assert (results.folder / "figures/space.png").exists()


def test_the_der_figure_shows_the_bootstraps_interval(study):
    study.write_text(study.read_text().split("[issues.religion]")[0] + "[uncertainty]\nbootstrap = 20\n")
    results = polargpu.run(study, out=study.parent / "out", device="cpu", report=False)
    groups = dict(
        zip(
            [("issue", "party", "negative"), ("issue", "party", "positive")],
            read_sample(results)[1]["party"],
            strict=True,
        )
    )
    data = section.polarization(Scene(results, groups)).data
    bars = figures.polarization(**data).axes[1].containers[0].lines[2][0].get_segments()
    np.testing.assert_allclose(np.ptp(bars, axis=1)[:, 1], 2 * 1.96 * data["table"]["der_bootstrap_se"], rtol=1e-4)
