"""Output that is too long to keep whole. Every excerpt says where something is left out."""

import re
from pathlib import Path

from bakery.core import redact
from bakery.core.files import MIB

LARGEST_STORED_LOG = 16 * MIB
# A cut moves this far at most in order to fall between two lines.
_LONGEST_LINE = 4096
_INSIDE_A_CHARACTER = bytes(range(0x80, 0xC0))
GAP = re.compile(r"\[bakery left out [\d,]+ bytes here\]")


class Excerpt:
    """A stream's bytes, or if there are more than `limit`, its start and its end."""

    def __init__(self, limit: int) -> None:
        self._room_at_start = limit // 8
        self._room_at_end = limit - self._room_at_start
        self._start = bytearray()
        self._end = bytearray()
        self._size = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        room = self._room_at_start - len(self._start)
        self._start += chunk[:room]
        self._end += chunk[room:]
        del self._end[: -self._room_at_end]

    @property
    def is_cut(self) -> bool:
        return self._size > self._room_at_start + self._room_at_end

    def text(self) -> str:
        """What is kept, with a note in place of the rest. Bytes that are not UTF-8 are replaced."""
        if not self.is_cut:
            return (self._start + self._end).decode(errors="replace")
        start = _to_last_line_end(self._start)
        end = memoryview(self._end)[_first_line_start(self._end) :]  # not a copy, which would be large
        note = f"[bakery left out {self._size - len(start) - len(end):,} bytes here]"
        if start.endswith(b"\n"):
            note += "\n"
        return "".join([start.decode(errors="replace"), note, str(end, errors="replace")])


def _to_last_line_end(raw: bytearray) -> bytearray:
    newline = raw.rfind(b"\n", -_LONGEST_LINE)
    if newline >= 0:
        return raw[: newline + 1]
    without_rest_of_character = raw[:-4] + raw[-4:].rstrip(_INSIDE_A_CHARACTER)
    return without_rest_of_character if raw[-1:].isascii() else without_rest_of_character[:-1]


def _first_line_start(raw: bytearray) -> int:
    newline = raw.find(b"\n", 0, _LONGEST_LINE)
    if newline >= 0:
        return newline + 1
    return len(raw[:3]) - len(raw[:3].lstrip(_INSIDE_A_CHARACTER))


def of_log(path: Path) -> str:
    """What the record and W&B get of a log that is masked already. The file itself stays whole."""
    excerpt = Excerpt(LARGEST_STORED_LOG)
    with path.open("rb") as log:
        while chunk := log.read(MIB):
            excerpt.add(chunk)
    return excerpt.text()


def beginning(text: str, length: int) -> str:
    """The text if it has at most `length` characters, else as many with `[...]` last. No secret is cut in two."""
    if len(text) <= length:
        return text
    mark = " [...]"
    return text[: redact.safe_cut(text, length - len(mark))] + mark


def ending(text: str, length: int) -> str:
    """About the last `length` characters, after `[...]` if there are more. No secret is cut in two."""
    if len(text) <= length:
        return text
    cut = redact.safe_cut(text, len(text) - length)
    return f"[...] {text[cut:]}" if cut else text
