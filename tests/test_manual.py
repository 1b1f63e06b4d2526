"""The manual's generated parts are current, and its commands parse."""

import re
import shlex

import pytest
import typer.main

from easthaven_env import __version__
from easthaven_experiments.cli import app
from helpers import ROOT
from tools.studies import redrawn_pages

PAGES = {page.name: page.read_text("utf-8") for page in ROOT.glob("docs/*.md")}
README = (ROOT / "README.md").read_text("utf-8")


def test_the_tables_are_the_stored_results_and_the_commands_page_is_the_parsers():
    pages = redrawn_pages(ROOT)
    assert "<!-- table: headline -->" in pages[ROOT / "README.md"]
    assert "| `--deals` |" in pages[ROOT / "docs/reference/commands.md"]
    assert [page.name for page, text in pages.items() if page.read_text("utf-8") != text] == []


def test_the_pages_that_the_code_names_exist():
    sources = (
        path
        for part in ("easthaven_env", "agents", "experiments")
        for path in (ROOT / part).rglob("*.py")
    )
    text = "".join(path.read_text("utf-8") for path in sources)
    named = set(re.findall(r"docs/(\w+\.md)", text))
    assert named and named <= PAGES.keys()


def test_every_command_in_the_manual_parses():
    blocks = "".join(re.findall(r"```sh\n(.*?)```", README + "".join(PAGES.values()), re.S))
    lines = re.findall(r"^easthaven (.*)", blocks.replace("\\\n", " "), re.M)
    commands = typer.main.get_command(app).commands
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        commands[name].make_context(name, words)
    assert len(lines) > 30


def test_the_notebook_is_the_tutorial():
    jupytext = pytest.importorskip("jupytext")
    page, notebook = (jupytext.read(ROOT / f"docs/tutorial.{kind}") for kind in ("md", "ipynb"))
    assert [cell.source for cell in page.cells] == [cell.source for cell in notebook.cells]


def test_the_citations_name_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"version = {{{__version__}}}" in README
