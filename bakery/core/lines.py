"""A program's output as lines, in bounded memory however long a line is."""

from typing import TextIO

from bakery.core import redact

LONGEST_PART = 1 << 20


class UnfinishedLine(str):
    """A part of a very long line. The next part follows it, and the last one is a plain `str`."""


def terminated(line: str) -> str:
    """The line with its newline, which a part that is not the last does not get."""
    return line if isinstance(line, UnfinishedLine) else f"{line}\n"


def masked(line: str) -> str:
    """The line or part with its secrets masked."""
    words = redact.text(line)
    return UnfinishedLine(words) if isinstance(line, UnfinishedLine) else words


def log(line: str, file: TextIO) -> None:
    """Write the line or part to a log, masked."""
    file.write(terminated(masked(line)))


class Splitter:
    """Makes lines of text that comes in chunks. A very long line comes in parts, which can each be masked alone."""

    def __init__(self) -> None:
        self._waiting: list[str] = []  # the start of a line whose end has not come
        self._length = 0

    def feed(self, chunk: str) -> list[str]:
        """The lines that this chunk completes, without their newlines."""
        *lines, rest = chunk.split("\n")
        if lines:
            lines[0] = self._take_waiting() + lines[0]
        self._wait(rest)
        if self._length >= LONGEST_PART:
            text = self._take_waiting()
            # What stays behind shows whether a secret goes on beyond the cut.
            cut = redact.safe_cut(text, len(text) - redact.REACH)
            lines.append(UnfinishedLine(text[:cut]))
            self._wait(text[cut:])
        return lines

    def finish(self) -> list[str]:
        """The last line, if it has no newline."""
        return [self._take_waiting()] if self._length else []

    def _wait(self, text: str) -> None:
        self._waiting.append(text)
        self._length += len(text)

    def _take_waiting(self) -> str:
        text = "".join(self._waiting)
        self._waiting.clear()
        self._length = 0
        return text
