"""Every snippet, docstring example and example script runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import polars as pl
import pytest

import polars_lgbin as lgbin

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benches" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(lgbin.__path__, "polars_lgbin.")]


def snippets(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in snippets(page, "python"):
        exec(code, {})
    for text in snippets(page, "json"):
        assert lgbin.Binner.from_json(text).columns
    session = doctest.DocTestParser().get_doctest(
        "\n".join(snippets(page, "pycon")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner().run(session).failed == 0


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / file if file else page
        assert linked.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [
        doctest.testmod(
            importlib.import_module(name), extraglobs={"pl": pl, "Binner": lgbin.Binner}
        )
        for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


def test_the_reference_names_everything_public():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "api.md").read_text()))
    owners = [lgbin.Binner, lgbin.NumberBins, lgbin.CategoryBins]
    owners += [each.lgbin for each in (pl.col("x"), pl.Series(), pl.DataFrame(), pl.LazyFrame())]
    members = {name for owner in owners for name in dir(owner) if not name.startswith("_")}
    assert {*lgbin.__all__, *members} - named == set()


def test_the_path_of_a_call_names_what_is_there():
    names = re.findall(r"`(_[a-z]+(?:\.\w+)+)`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(names) > 5
    for name in names:
        pkgutil.resolve_name(f"polars_lgbin.{name}")


def test_only_the_knobs_name_private_modules():
    files = [*(ROOT / "tests").glob("*.py"), *(ROOT / "examples").glob("*.py"), *PAGES]
    private = [file.name for file in files if re.search(r"lgbin\._[a-z]", file.read_text())]
    assert private == ["knobs.py"]


@pytest.mark.parametrize(
    ("script", "argument", "expected"),
    [
        (
            "flights",
            "",
            r"all +\| \(-inf, -5.5\] +\| 69588.*lgbin.bin fills 10\n(  bin_quantiles fills 1\n)?$",
        ),
        ("categories", "", "32 destinations kept, led by ORD; 20%.*79 destinations.* 1% "),
        ("same_model", "", "336,776 flights: True.*predicts the same: True"),
        ("monitoring", ".", "worst_psi.*in the week of 2013.*drift.html"),
        (
            "scorecard",
            "",
            r"1500.0.*new_gini.*reasons.*True\nGini: 0\.3.*, 0\.3.* held out.*bins: 0\.3",
        ),
        ("picture", ".", "The pictures are in"),
    ],
)
@pytest.mark.filterwarnings("ignore:::optbinning")
def test_examples(script, argument, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, argument])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    assert re.search(expected, capsys.readouterr().out, re.S)
    assert bool(argument) == any(tmp_path.iterdir())
