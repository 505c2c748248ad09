"""The shape that docs/architecture.md describes."""

import ast
import inspect
import re
import runpy
from graphlib import TopologicalSorter

import pandas as pd
import pytest

import polargpu
from polargpu.commands import run
from polargpu.report import page, summary
from polargpu.results.tables import ALWAYS, Table
from polargpu.sections.base import Listing, Section
from polargpu.sections.registry import SECTIONS
from polargpu.sections.space.fit import fitted
from polargpu.synthetic import generate
from tests.helpers import ROOT, append, edit
from tests.test_survey import write_country

LAYERS = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "polargpu").rglob("*.py")
}
PUBLIC_FUNCTIONS = [name for name in polargpu.__all__ if inspect.isfunction(getattr(polargpu, name))]


def imports(module):
    """Those inside functions too, but not those that are only for the type checker."""
    tree = ast.parse(MODULES[module].read_text("utf-8"))
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found & MODULES.keys() - {"polargpu", module}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_imports_run_one_way():
    graph = {module: imports(module) for module in MODULES.keys() - {"polargpu", "polargpu.__main__"}}
    assert len(set(map(layer, graph))) == len(LAYERS) > 10
    assert [
        (module, other) for module, others in graph.items() for other in others if layer(other) < layer(module)
    ] == []
    TopologicalSorter(graph).prepare()  # raises on a cycle, also within a layer


def test_the_run_and_the_report_know_no_section_by_name():
    for module in [name for name in MODULES if name.startswith(("polargpu.report", "polargpu.commands.run"))]:
        assert {other.split(".")[2] for other in imports(module) if ".sections." in other} <= {
            "registry",
            "base",
            "scene",
        }


def test_a_new_section_needs_only_to_be_registered(study, monkeypatch):
    extremes = Table("extremes", "end of dim1", {"id": "", "AXIS": "where the user lies"}, ALWAYS)

    def analyse(job):
        dim1 = fitted(job).space.users["dim1"]
        yield extremes, dim1[[dim1.idxmin(), dim1.idxmax()]].reset_index()

    section = Section(
        heading="Extremes",
        needs=("follows",),
        tables=(extremes,),
        analyse=analyse,
        findings=lambda results: [f"There are {len(results.extremes)} ends."],
        listings=lambda results: [Listing("Ends", results.extremes[["dim1"]], extremes)],
        methods=lambda results: ["We took both ends."],
    )
    for module in (run, page, summary):
        monkeypatch.setattr(module, "SECTIONS", (*SECTIONS, section))
    out = study.parent / "out"
    (out / "tables").mkdir(parents=True)
    (out / "tables/extremes.csv").write_text("mine")
    with pytest.raises(polargpu.InputError, match="in the way"):
        polargpu.run(study, out=out, device="cpu")
    assert not (out / ".polargpu/cache").exists()

    (out / "tables/extremes.csv").unlink()
    results = polargpu.run(study, out=out, device="cpu")
    assert results.extremes["dim1"].tolist() == results.users["dim1"].agg(["min", "max"]).tolist()
    assert "Extremes\n  There are 2 ends." in polargpu.summary(results)
    assert "extremes.csv" in (out / ".gitignore").read_text()
    html = (out / "report.html").read_text("utf-8")
    assert all(text in html for text in ('id="extremes"', "Dim1: where the user lies.", "We took both ends."))


def test_tables_describe_just_the_columns_that_they_have(tmp_path):
    study = generate(tmp_path, users=2500, members=40, posts=4000, days=10, suffix="csv").study
    text = study.read_text().split("[issues.urban_rural]")[0]
    members = pd.read_csv(tmp_path / "members.csv")
    study.write_text(text + "[uncertainty]\nbootstrap = 20\n")
    runs = [polargpu.run(study, out=tmp_path / "first", device="cpu", report=False)]
    members.assign(party=members["party"].mask(members.index < 8, "G"), chamber="House").to_csv(
        tmp_path / "members.csv", index=False
    )
    study.write_text(text + '[space]\nmodel = "likelihood"\n[hashtags]\nparties = ["D", "R", "G"]\n')
    runs.append(polargpu.run(study, out=tmp_path / "second", device="cpu", report=False))
    runs.append(polargpu.compare(*runs, out=tmp_path / "change", report=False))
    country = write_country(tmp_path / "country")
    append(country, '[space]\nmodel = "ca"\nsupplementary = ["m0"]\n')
    runs.append(polargpu.run(country, out=tmp_path / "third", device="cpu", report=False))
    runs.append(polargpu.compare(runs[-1], runs[-1], out=tmp_path / "same", report=False))

    append(country, '[subgroups]\ncolumns = ["bio"]\n[debates]\n')
    edit(country, '"follows.csv"', '"follows.csv"\nby = "half"')
    pd.read_csv(country.with_name("follows.csv")).assign(half=lambda rows: rows.index % 2).to_csv(
        country.with_name("follows.csv")
    )
    runs.append(polargpu.run(country, out=tmp_path / "debates", device="cpu", report=False))
    edit(country, '\nby = "half"', "")
    runs.append(polargpu.run(country, out=tmp_path / "groups", device="cpu", report=False))

    unseen = set()
    for table in (table for section in SECTIONS for table in section.tables):
        columns = {column for results in runs for column in results.tables.get(table.name, ())}
        assert [column for column in columns if not table.entry(column)] == [], table.name
        unseen |= {(table.name, key) for key in set(table.columns) - set(map(table.entry, columns))}
    assert unseen == {("contributions", "score_AXIS")}  # only on a thin graph


def test_the_generated_pages_are_up_to_date():
    for name, page_text in runpy.run_path(str(ROOT / "docs/make_pages.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text("utf-8") == page_text()


def test_the_manual_names_every_public_function():
    rows = " ".join(re.findall(r"^\|.*", (ROOT / "docs/python.md").read_text("utf-8"), re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", rows)) == sorted(PUBLIC_FUNCTIONS)


def test_whatever_a_section_shows_has_its_methods():
    silent = Section()
    for section in SECTIONS:
        if section.findings != silent.findings or section.exhibits:
            assert section.methods != silent.methods, section.heading


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_functions_describe_each_parameter_and_give_an_example(name):
    function = getattr(polargpu, name)
    text = inspect.getdoc(function)
    assert re.findall(r"^    \**(\w+): ", text.split("Args:")[1], re.MULTILINE) == list(
        inspect.signature(function).parameters
    )
    assert f"{name}(" in text.split(">>>", 1)[1]


def test_cleaned_bios_stand_in_for_texts_everywhere():
    texts = pd.Series(["Macon, GA. Democrat", "Missouri teacher", None], index=list("abc"))
    calls = [
        lambda bios: polargpu.match_regions(["GA", "MO"], bio=bios),
        lambda bios: polargpu.match_regions(["GA", "MO"], location=["", "", "GA"], bio=bios),
        lambda bios: polargpu.terms(bios, [1, 2, 3], min_users=1).table,
        polargpu.issue_groups,
        polargpu.match_labels,
    ]
    assert all(call(polargpu.Bios(texts)).equals(call(texts)) for call in calls)


def test_a_table_that_no_section_reads_is_listed_as_skipped(tmp_path):
    study = generate(tmp_path, users=200, members=20, posts=300, suffix="csv").study
    study.write_text("[members]" + study.read_text().split("[members]")[1])
    skipped = polargpu.run(study, out=tmp_path / "out", report=False).record["skipped"]
    assert skipped["regions"] == skipped["space"] == "the study has no [follows] table"
