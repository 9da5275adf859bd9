"""The ways in which a secret may be written: quoted, escaped for JSON, YAML, a shell, a URL or HTML, or encoded."""

import base64
import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from html.entities import codepoint2name

# Escapes that are not made from a character's code.
_OWN_ESCAPES = {
    "'": [r"''", r"""'\\{0,7}"'\\{0,7}"'""", r"'\\{1,8}''", "&apos;"],  # YAML and SQL; shlex; bash; XML
    '"': ['""'],  # CSV
    "$": [r"\$\$"],  # HCL, make and systemd
    "%": ["%%"],
    " ": [r"\+", r"\n[ \t]*", r"\\{1,8}n[ \t]+"],  # a query; a folded line of YAML, also inside JSON
    "\xa0": [r"\\{1,8}_"],  # YAML
    "\t": [r"\\{1,8}t"],
    "\r": [r"\\{1,8}r", ""],
    "\n": [r"\\{1,8}n", r"\r?\n[ \t]*(?:(?:#|;|//) ?)?"],  # lines may be indented, or made a comment
}
_SHORTEST_ENCODING = 8
# Programs wrap encoded text at 60 columns or more, so of two such pieces in a row, one stays whole.
_UNWRAPPED = 28
FRAGMENT = 12


@dataclass(frozen=True)
class Spellings:
    """Finds one value however it is written."""

    value: str

    @cached_property
    def hints(self) -> tuple[str, ...]:
        """Every spelling holds one of these texts. Looking for them is much quicker than the pattern."""
        longest_word = max(re.findall("[A-Za-z0-9]+", self.value), key=len, default="")
        return (longest_word, *self._encodings, *self._middles)

    @cached_property
    def pattern(self) -> str:
        """A regular expression for text. Encoded as UTF-8, it works on bytes too."""
        escaped = "".join(_pattern_of_run(char, len(list(run))) for char, run in itertools.groupby(self.value))
        return "|".join([escaped, *map(re.escape, self._encodings + self._middles)])

    def fragments(self) -> set[str]:
        """Every stretch of `FRAGMENT` characters of the value and its encodings, but for padding and rules."""
        texts = (self.value, *self._encodings)
        stretches = {text[start : start + FRAGMENT] for text in texts for start in range(len(text) - FRAGMENT + 1)}
        return {stretch for stretch in stretches if len(set(stretch)) > 3}

    def may_be_in(self, text: str) -> bool:
        return any(hint in text for hint in self.hints)

    @cached_property
    def _encodings(self) -> list[str]:
        """Hexadecimal, and base64 wherever the value stands in the encoded text, as in a Basic header."""
        raw = _bytes_of(self.value)
        found = [raw.hex(), raw.hex().upper()]
        for offset in range(3):
            for encode in (base64.b64encode, base64.urlsafe_b64encode):
                # The characters at both ends also hold bits of the value's neighbours.
                first = (offset * 8 + 5) // 6
                last = (offset + len(raw)) * 8 // 6
                found.append(encode(bytes(offset) + raw).decode()[first:last])
        return [text for text in dict.fromkeys(found) if len(text) >= _SHORTEST_ENCODING]

    @cached_property
    def _middles(self) -> list[str]:
        """The pieces by which a long encoding is found after it has been wrapped."""
        pieces = []
        for text in self._encodings:
            middle = len(text) // 2
            if middle >= _UNWRAPPED:
                pieces += [text[middle - _UNWRAPPED : middle], text[middle : middle + _UNWRAPPED]]
        return pieces


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # as Python reads the environment


def _pattern_of_run(char: str, count: int) -> str:
    """The pattern of a character that stands `count` times in a row."""
    if char.isascii() and char.isalnum():
        return char * count
    if char == "\\":  # each round of escaping doubles them
        return rf"(?:\\{{{count},{8 * count}}}|(?:{'|'.join(_codes_of(char))}){{{count}}})"
    ways = [*_OWN_ESCAPES.get(char, []), *_codes_of(char), rf"\\{{0,7}}{re.escape(char)}"]
    return f"(?:{'|'.join(ways)}){{{count}}}"


def _codes_of(char: str) -> list[str]:
    """Patterns of the escapes that give a character by its code."""
    code = ord(char)
    raw = _bytes_of(char)
    utf16 = char.encode("utf-16-be", "surrogatepass").hex()
    ways = [
        "".join(f"%(?:25)?{byte:02x}" for byte in raw),
        "".join(rf"\\{{1,8}}x{byte:02x}" for byte in raw),
        "".join(rf"\\{{1,8}}{byte:03o}" for byte in raw),
        "".join(rf"\\{{1,8}}u{unit}" for unit in re.findall("....", utf16)),
        rf"\\{{1,8}}(?:x{code:02x}|U{code:08x})",
        f"&#0*{code};",
        f"&#x0*{code:x};",
    ]
    if code in codepoint2name:
        ways.append(f"&{codepoint2name[code]};")
    return [f"(?i:{way})" for way in ways]
