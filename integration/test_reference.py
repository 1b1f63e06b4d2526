"""The site that `make docs` built."""

import inspect
import re
from pathlib import Path

import pytest

from releases.offered import import_or_skip, public_modules, public_objects

SITE = Path(__file__).parent.parent / "site"


@pytest.mark.parametrize("path", public_modules())
def test_the_reference_shows_every_public_name(path: str) -> None:
    pages = "".join(page.read_text("utf-8") for page in SITE.glob("reference/*.html"))
    found = public_objects(import_or_skip(path))

    def is_shown(name: str) -> bool:
        owner, _, member = name.rpartition(".")
        if f'id="{path}.{name}"' in pages:
            return True
        if not owner:  # A constant may stand in its page's table.
            return not callable(found[name]) and f"<code>{name}</code>" in pages
        # Fields, and the properties generated for an env's arguments, are described by their class.
        code = getattr(found[name], "fget", found[name])
        return not inspect.isroutine(code) or code.__name__ != member

    assert [name for name in found if not is_shown(name)] == []


def test_no_page_loads_anything_from_another_host() -> None:
    pages = {page.name: page.read_text("utf-8") for page in SITE.rglob("*.html")}
    outside = re.compile(r'(?:\bsrc|<link[^>]*\bhref)="(?:https?:)?//')
    assert "index.html" in pages
    assert [name for name, text in pages.items() if outside.search(text)] == []
