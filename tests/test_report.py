import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from PIL import Image

import polargpu
from polargpu.drawing import canvas
from polargpu.drawing.render import in_any_script
from polargpu.report import page as report_page
from polargpu.report import summary
from polargpu.report.references import cited_in
from polargpu.results.sample_file import read_sample
from polargpu.sections.base import Exhibit
from polargpu.sections.hashtags.exhibits import tag_search
from polargpu.sections.issues import exhibits
from polargpu.sections.polarization import figures, section
from polargpu.sections.scene import Scene
from polargpu.synthetic import generate
from tests.conftest import need
from tests.firefox import in_firefox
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
    members = members.assign(name=HOSTILE, chamber=HOSTILE)
    members.loc[7, "name"] = "Müller, Straße"
    members.loc[40] = members.loc[1].replace({"member_000001": "unfollowed"})
    members.to_csv(study.parent / "members.csv", index=False)
    users.loc[:8, "bio"] = "zyzzyva"
    users.to_csv(study.parent / "users.csv", index=False)
    text = study.read_text().replace("{ terms", f"{{ name = '{HOSTILE}', terms")
    text = text.replace("[eccentricity]", '[eccentricity]\nlabels = "terms"\nmin_label_users = 1')
    study.write_text(text + "[terms]\nmin_users = 1\n", "utf-8")
    return run(study)


def test_every_figure_is_written_for_print(full):
    folder = full.folder / "figures"
    assert {path.name for path in folder.iterdir()} == {
        f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf", "csv")
    }
    for name in FIGURES:
        with Image.open(folder / f"{name}.png") as image:
            assert image.width == canvas.WIDTH * 300
            assert len(image.getcolors(1 << 24)) > 50
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_the_page_is_safe_to_share(full):
    page = re.sub(r"base64,[^\"]+", "", (full.folder / "report.html").read_text("utf-8"))
    assert "<img src=x" not in page
    assert "zyzzyva" in set(full.terms["term"])
    page += "".join(path.read_text("utf-8") for path in (full.folder / "figures").glob("*.csv"))
    assert "zyzzyva" not in page
    assert not set(re.findall(r"\d{18}", page)) & set(full.users["id"])
    assert str(full.folder.parent) not in page
    assert "class weights" in page


@pytest.fixture(scope="module")
def chromium():
    need(shutil.which("chromium"), "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def opened(full, chromium, tmp_path):
    """Opens a copy of the page that has no file beside it. No page may log an error or call out."""
    path = shutil.copy(full.folder / "report.html", tmp_path / "report.html")
    problems = []

    def open_page(**options):
        page = chromium.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    assert problems == []


def test_the_page_opens_with_what_was_found(opened):
    page = opened()
    assert page.text_content("h1") == "A generated study"
    assert "These data are generated" in page.text_content("#findings")
    lead = page.text_content(".lead")
    assert "separates the parties, with D at one end and R at the other" in lead
    assert not re.search(r"dim\d|AUC|DER", lead)
    assert {"AUC.", "DER.", "Inertia."} <= set(page.locator("dt").all_text_contents())
    assert not [heading for heading in page.locator("thead th").all_text_contents() if re.search(r"\w_\w", heading)]
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).length") == len(FIGURES)


def test_every_citation_has_its_reference(full):
    paragraphs = summary.methods(full)
    years = set(re.findall(r"(?<=[ (])(?:19|20)\d\d(?=[);])", " ".join(paragraphs)))
    assert years == set(re.findall(r"\((\d{4})\)", " ".join(cited_in(paragraphs))))
    assert len(years) > 5


def test_a_member_is_found_by_keyboard_and_marked_in_the_view(full, opened):
    page = opened()
    view = page.locator("#view canvas")
    unmarked = view.screenshot()
    page.focus("nav a:last-child")
    page.keyboard.press("Tab")
    page.keyboard.type("strasse MULLER")
    dim1 = full.members.set_index("id")["dim1"]
    interval = full.member_intervals.set_index("id").loc["member_000007"]
    assert page.locator("#people tbody tr:first-child td").all_text_contents()[:4] == [
        "Position on the main axis",
        f"{dim1['member_000007']:.2f}",
        f"{interval.low_dim1:.2f} to {interval.high_dim1:.2f}",
        f"{(dim1 <= dim1['member_000007']).sum()} of 40",
    ]
    assert "Lean of their tags" in page.text_content("#people")
    marked = view.screenshot()
    view.press("ArrowLeft")
    assert len({unmarked, marked, view.screenshot()}) == 3

    page.fill("#person", "onerror")
    assert page.locator("#people tbody th").first.text_content().startswith(HOSTILE)
    page.fill("#person", "unfollowed")
    assert "no user of the sample follows them" in page.text_content("#people")


def test_the_search_puts_an_exact_match_first_and_survives_back(full, opened):
    page = opened()
    weakest = full.hashtags.set_index("tag")["score"].abs().filter(regex=r"^left\d$").idxmin()
    page.fill("#search", f"#{weakest.upper()}")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert page.input_value("#search") == f"#{weakest.upper()}"
    cells = page.locator("#tags tbody tr:first-child td").all_text_contents()
    assert cells[:2] == [weakest, f"{full.hashtags.set_index('tag')['score'][weakest]:.1f}"]
    assert page.evaluate("caseless('İSTANBUL ＳTRAẞE kadın ΟΔΟΣ')") == "istanbul strasse kadin οδοσ"
    page.fill("#search", "")
    assert page.locator("#tags tbody svg").count()


def test_a_gap_in_a_tags_chart_is_a_window_without_it(tmp_path):
    study = generate(tmp_path, users=200, members=40, posts=3000, days=20, suffix="csv").study
    series = []
    for top in (5, 10_000):
        study.write_text(f'[posts]\npath = "posts.csv"\n[members]\npath = "members.csv"\n[hashtags]\ntop = {top}')
        series.append(dict(tag_search(polargpu.run(study, out=tmp_path / "out", report=False)).data["series"]))
    assert 5 < len(series[0]) <= 10
    assert series[0] == {tag: series[1][tag] for tag in series[0]}


def test_a_figure_downloads_with_its_data(full, opened):
    page = opened()
    for name in ("member_intervals.pdf", "member_intervals.csv"):
        with page.expect_download() as download:
            page.press(f"a[download='{name}']", "Enter")
        assert download.value.path().read_bytes() == (full.folder / "figures" / name).read_bytes()
    np.testing.assert_allclose(pd.read_csv(download.value.path())["dim1"], full.members["dim1"].sort_values())
    density = pd.read_csv(full.folder / "figures/space.csv").query("part == 'marginals / dim1'")
    assert (density["value"] * (density["to"] - density["from"])).sum() == pytest.approx(1, abs=0.01)


def test_on_a_phone_and_on_paper(opened):
    page = opened(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
    page.fill("#person", "member")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    view = page.locator("#view canvas")
    for across in range(60, 300, 20):
        if page.is_hidden("#tip"):
            view.tap(position={"x": across, "y": 180})
    assert re.search(r"\): [+-]\d\.\d\d on dim1$", page.text_content("#tip"))

    page = opened(viewport={"width": 680, "height": 900})  # A4 within its margins
    page.emulate_media(media="print")
    assert page.evaluate("Math.max(...[...document.querySelectorAll('table')].map(table => table.offsetWidth))") <= 680


def test_the_page_works_in_firefox(full, tmp_path):
    need(shutil.which("firefox-esr"), "firefox-esr")
    script = """(() => {
        const box = document.getElementById("person");
        box.value = "müller";
        box.dispatchEvent(new Event("input"));
        const view = document.querySelector("#view canvas");
        const drawn = view.getContext("2d").getImageData(0, 0, view.width, view.height).data.some(Boolean);
        const images = [...document.images].filter(image => image.naturalWidth > 500).length;
        const fits = document.documentElement.scrollWidth <= 360;
        return JSON.stringify([document.querySelector("#people tbody td").textContent, drawn, images, fits]);
    })()"""
    found = in_firefox((full.folder / "report.html").as_uri(), script, tmp_path, width=360)
    assert json.loads(found) == ["Position on the main axis", True, len(FIGURES), True]


def test_each_figure_is_a_function_of_stored_results(full):
    assert set(polargpu.figures.available(full.folder)) == FIGURES
    for name in ("label_places", "issue_groups", "author_scores"):  # the first two need the users' groups
        figure = getattr(polargpu.figures, name)(full.folder)
        assert isinstance(figure, Figure)
        figure.canvas.draw()  # a missing glyph would warn, and so fail
        with Image.open(full.folder / f"figures/{name}.png") as written:
            differ = np.asarray(figure.canvas.buffer_rgba())[..., :3] != np.asarray(written)
        assert differ.mean() < 0.02  # the files' font may be kerned otherwise
    with pytest.raises(polargpu.InputError, match=r"nothing clear to show in moves.*spectrum"):
        polargpu.figures.moves(full)


def test_a_script_without_a_font_is_romanized(monkeypatch):
    bundled = [font for font in fontManager.ttflist if font.name.startswith("DejaVu")]
    monkeypatch.setattr(fontManager, "ttflist", bundled)
    names = ["김민", "Ελένη", "Müller"]
    with in_any_script({"names": names}):
        assert list(map(canvas.short, names)) == ["GimMin", "Ελένη", "Müller"]


def test_results_show_in_a_notebook(full):
    shown = full._repr_html_()
    assert "the parties stand at" in shown
    assert "<img" not in shown
    assert full.users["id"][0] not in shown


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
