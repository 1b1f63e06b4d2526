"""The public interface is listed, documented and the only thing that the docs teach."""

import graphlib
import importlib
import inspect
import re
from pathlib import Path

import pytest

from helpers import ROOT
from releases.offered import import_or_skip, public_modules, public_objects

PUBLIC = public_modules()
PACKAGES = "easthaven_env", "easthaven_agents", "easthaven_experiments"
_IMPORT = re.compile(r"from (easthaven_[\w.]+) import (?:\(([^)]*)\)|([\w, ]+))")
_DOTTED = re.compile(r"(?<![\w/])easthaven_(?:env|agents|experiments)(?:\.\w+)+")


def lacks_docstring(value):
    value = getattr(value, "__func__", value)  # Class methods and static methods.
    if inspect.isclass(value):  # Dataclasses and named tuples make one up from their fields.
        return not value.__doc__ or value.__doc__.startswith(f"{value.__name__}(")
    return (inspect.isroutine(value) or isinstance(value, property)) and not value.__doc__


def test_the_page_lists_exactly_the_modules_in_the_reference():
    page = (ROOT / "docs" / "public.md").read_text("utf-8")
    listed = re.findall(r"^\| \[`([\w.]+)`\]\(reference/(\w+\.md)\)", page, re.MULTILINE)
    assert sorted(path for path, _ in listed) == sorted(PUBLIC)
    for path, name in listed:
        assert f"::: {path}\n" in (ROOT / "docs" / "reference" / name).read_text("utf-8")


@pytest.mark.parametrize("path", PUBLIC)
def test_a_public_module_lists_its_names_and_documents_each(path):
    module = import_or_skip(path)
    found = public_objects(module)
    assert module.__doc__
    assert [name for name, value in found.items() if lacks_docstring(value)] == []


def test_the_docs_and_examples_name_only_public_paths():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    private = []
    for page in pages:
        if page.name in ("internals.md", "public.md"):
            continue
        text = page.read_text("utf-8")
        names = set(_DOTTED.findall(text))
        for module, wrapped, plain in _IMPORT.findall(text):
            words = (wrapped or plain).split(",")
            names |= {f"{module}.{word.split()[0]}" for word in words if word.strip()}
        private += [f"{page.name}: {name}" for name in sorted(names) if not is_public(name)]
    assert private == []


def is_public(name):
    """Read `__all__` from the source, so that no extra is needed."""
    module = max((m for m in PUBLIC if f"{name}.".startswith(f"{m}.")), key=len, default=None)
    if module is None:
        return False
    rest = name.removeprefix(module).split(".")[1:]
    package, *folders = module.split(".")
    stem = Path(importlib.import_module(package).__file__).parent.joinpath(*folders)
    source = (stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")).read_text("utf-8")
    exported = re.search(r"__all__ = \[[^\]]*\]", source)
    return not rest or rest == ["__version__"] or bool(exported and f'"{rest[0]}"' in exported[0])


def test_no_module_imports_itself_by_any_route():
    """`make lint` checks the layers, but cannot see a cycle through a package's `__init__`."""
    graph = pytest.importorskip("grimp").build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100
