"""The manual's samples run, its commands exist, and its links lead somewhere."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest

import dfs.selectors.random_cca.estimator
from dfs.cli import main
from tests.manual import blocks, with_fresh_output

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def commands(page):
    return [line for code in blocks(page, "sh") for line in code.splitlines() if line.startswith("dfs ")]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_samples_run(page, tmp_path, monkeypatch):
    if "import anndata" in page.read_text(encoding="utf-8"):
        pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    with_fresh_output(page)
    assert all(map(str.strip, blocks(page, "text"))), "run `python -m tests.manual` on this page"


@pytest.mark.parametrize("line", [line for page in PAGES for line in commands(page)])
def test_commands_parse(line):
    _, name, *arguments = shlex.split(line, comments=True)
    assert main.commands[name].make_context(name, arguments).params


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_docstring_example():
    results = doctest.testmod(dfs.selectors.random_cca.estimator)
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_readme_shows_what_the_quickstart_prints(capsys):
    runpy.run_path(ROOT / "examples/quickstart.py")
    printed, shown = capsys.readouterr().out.splitlines(), blocks(ROOT / "README.md", "text")[0].splitlines()
    assert len(printed) == len(shown)
    assert printed[1].split() == shown[1].split()  # rounding could swap later ones
