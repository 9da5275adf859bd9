"""The manual that is installed with bakery: its pages, and the sections of a page."""

import re
from dataclasses import dataclass
from pathlib import Path

from bakery.core import assets
from bakery.core.errors import BadInput, suggest


@dataclass(frozen=True)
class Heading:
    """A heading of a page."""

    line: int
    level: int
    title: str

    @property
    def anchor(self) -> str:
        """The name by which links lead here."""
        return _anchor(self.title)


@dataclass(frozen=True)
class Page:
    """One page, in Markdown."""

    name: str
    lines: tuple[str, ...]

    @classmethod
    def read(cls, path: Path) -> "Page":
        """The page in the file, without the marks round its generated tables."""
        lines = path.read_text(encoding="utf-8").splitlines()
        return cls(path.stem, tuple(line for line in lines if not line.startswith("<!--")))

    @property
    def title(self) -> str:
        """The first heading."""
        return self.headings()[0].title

    def headings(self) -> list[Heading]:
        """All headings. A comment in a block of code looks like one, and is none."""
        found = []
        in_code = False
        for number, line in enumerate(self.lines):
            if line.lstrip().startswith("```"):
                in_code = not in_code
            elif not in_code and (heading := re.fullmatch(r"(#+) (.+)", line)):
                found.append(Heading(number, len(heading[1]), heading[2]))
        return found

    def text(self, section: str = "") -> str:
        """The whole page, or one section with those inside it."""
        if not section:
            return "\n".join(self.lines)
        headings = self.headings()
        wanted = _anchor(section)
        start = next((heading for heading in headings if heading.anchor == wanted), None)
        if start is None:
            anchors = [heading.anchor for heading in headings[1:]]
            raise BadInput(f"The page '{self.name}' has no section '{section}'.", suggest(wanted, anchors))
        later = (heading.line for heading in headings if heading.line > start.line and heading.level <= start.level)
        return "\n".join(self.lines[start.line : next(later, None)]).rstrip()


def _anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def page_names() -> list[str]:
    """The names of all pages."""
    return sorted(path.stem for path in assets.DOCS.glob("*.md"))


def page(name: str) -> Page:
    """The page of this name. The pages link to each other by file, so the name of its file is taken too."""
    stem = name.lower().removeprefix("docs/").removesuffix(".md")
    if stem not in page_names():
        raise BadInput(f"The manual has no page '{name}'.", suggest(stem, page_names()))
    return Page.read(assets.DOCS / f"{stem}.md")
