"""Users' text in a form that a terminal only prints. A newline or an escape code in it could fake a line of ours."""

import re
from pathlib import Path

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x1b\(B")


def without_colours(text: str) -> str:
    """A program's output without the codes that colour it or move the cursor."""
    return _COLOUR.sub("", text)


def printable(text: str, spared: str = "") -> str:
    """The text with each character that has no shape written as its escape, such as `\\x1b`, unless it is `spared`."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in spared else char.encode("unicode_escape").decode() for char in text
    )


def short_path(path: Path) -> Path:
    """The path from the working folder, if it lies there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
