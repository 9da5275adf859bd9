"""The places where bakery sends a person to its manual."""

import re

from tests.project import ROOT

_SHIPPED = ("ansible", "aws", "bakery", "packer", "recipes", ".github/workflows")


def shipped_texts():
    """The text of each file that an installed bakery has, but for the manual, by its path."""
    files = [path for folder in _SHIPPED for path in (ROOT / folder).rglob("*") if path.is_file()]
    return {path.relative_to(ROOT): path.read_text() for path in files if "__pycache__" not in path.parts}


def cited():
    """The arguments of each `bakery docs` that a message, a help text, a starter file or the manual suggests."""
    texts = [*shipped_texts().values(), *(path.read_text() for path in ROOT.glob("docs/*.md"))]
    commands = {words for text in texts for words in re.findall(r"`bakery docs ([a-z][^`{]*)`", text)}
    return sorted(tuple(words.split(maxsplit=1)) for words in commands)
