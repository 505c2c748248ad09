"""The manual's commands and examples run as they are written, and give what its text says."""

import re
import shlex
import shutil

import pytest

import polargpu
from tests.bluesky.mock import AppView, serving
from tests.bluesky.planted import planted
from tests.helpers import ROOT, cli

PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
GUIDES = dict(part.split("\n", 1) for part in PAGES["guides.md"].split("\n## ")[1:])


@pytest.fixture
def follow(tmp_path, monkeypatch):
    def run_blocks(text, *collect_options):
        if folder := re.search(r"`(examples/[\w-]+)`", text):
            shutil.copytree(ROOT / folder[1], tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        names = {}
        for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "toml":
                (tmp_path / "study.toml").write_text(block)
            elif language == "python":
                exec(block, names)
            else:
                for _, *words in map(shlex.split, block.splitlines()):
                    done = cli(*words, *(collect_options if words[0] == "collect" else ()), cwd=tmp_path)
                    assert done.returncode == 0, done.stderr
        results = polargpu.load("results")
        assert not [note for note in results.record["notes"] if "could not be" in note]
        return results

    return run_blocks


def test_the_tutorial(follow, tmp_path):
    results = follow(PAGES["tutorial.md"])
    assert results.chance["beyond_chance"].tolist() == [True, True]
    assert results.directions.set_index("issue")["cluster"].to_dict() == {"taxes": 1, "place": 2}
    assert results.polarization.query("above_normal")["direction"].tolist() == ["dim1", "taxes"]
    assert all((tmp_path / name).stat().st_size for name in ("figure1.pdf", "table1.tex", "users.dta"))


def test_another_country(follow):
    assert follow(GUIDES["Another country"]).survey_map["usable"].tolist() == [True, True]


def test_a_debate(follow):
    divided = follow(GUIDES["A debate"]).divisions.set_index("debate")["divided"]
    assert divided.to_dict() == {"election": True, "weather": False}


def test_bluesky(follow, tmp_path):
    network = planted()
    network.write_accounts(tmp_path / "accounts.csv")
    with serving(AppView(network)) as address:
        assert len(follow(GUIDES["Bluesky"], "--service", address, "--rate", 1000).members) == 12


def test_every_other_python_example(follow):
    assert {name for name, text in PAGES.items() if "```python" in text} == {"tutorial.md", "python.md"}
    assert len(follow(PAGES["python.md"]).members) == 40


def test_links_lead_somewhere():
    def anchors(text):
        return {re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall(r"(?m)^#+ (.*)", text)}

    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target.read_text("utf-8")), (page.name, file, anchor)


def test_every_figure_is_explained_and_the_citation_is_current():
    assert [name for name in polargpu.figures.__all__[1:] if f"`{name}`" not in PAGES["reading.md"]] == []
    assert f"version: {polargpu.__version__}\n" in (ROOT / "CITATION.cff").read_text()
