"""The manual names only pages, headings and tests that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples/team/README.md",
]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_each_promise_names_tests_that_exist():
    promises = (ROOT / "docs/promises.md").read_text().split("\n## Never ")[1:]
    assert len(promises) == 6
    for promise in promises:
        named = re.findall(r"`((?:unit|e2e)/\w+\.py)`", promise)
        assert named
        assert [name for name in named if not (ROOT / "tests" / name).is_file()] == []
