"""The manual's generated parts are current, and what 0.2.0 linked to is still there."""

import re
import shlex

import pytest
import typer.main

from easthaven_env import __version__
from easthaven_experiments.cli import app
from helpers import ROOT
from tools.pages import PAGE, command_page

PAGES = {page.name: page.read_text("utf-8") for page in ROOT.glob("docs/*.md")}
README = (ROOT / "README.md").read_text("utf-8")


def test_the_page_of_commands_is_what_the_parser_gives():
    page = (ROOT / PAGE).read_text("utf-8")
    assert page == command_page() and "| `--deals` |" in page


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


def test_the_pages_that_released_code_names_remain():
    named = (
        "agents environment experiments files internals luck network search solver speed training"
    )
    assert {f"{name}.md" for name in named.split()} <= PAGES.keys()
    assert "\n## Learners without masks\n" in PAGES["integrations.md"]


def test_the_manual_stays_short():
    words = {name: len(page.split()) for name, page in PAGES.items()}
    figures = words.pop("results.md") + words.pop("methods.md")
    assert sum(words.values()) + len(README.split()) <= 17_000 and figures <= 3_600
