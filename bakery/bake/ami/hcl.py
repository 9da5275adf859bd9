"""Values as HCL2 literals."""

import re
from collections.abc import Mapping

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def string(text: str) -> str:
    """Text as a quoted string in which nothing is interpolated."""

    # A run of $ or % before a brace is spelt in escapes: HCL would read `$$${` in more than one way.
    def escape(found: re.Match[str]) -> str:
        return "".join(_ESCAPES.get(char, f"\\u{ord(char):04x}") for char in found[0])

    return '"' + re.sub(r'[\\"\x00-\x1f\x7f]|[$%]+(?=\{)', escape, text) + '"'


def literal(value: object) -> str:
    """A bool, number, map or list as such, and anything else as a string."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Mapping):
        width = max((len(string(key)) for key in value), default=0)
        return "{\n" + "".join(f"    {string(k):{width}} = {literal(v)}\n" for k, v in value.items()) + "  }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return string(str(value))


def survives_plugins(text: str) -> bool:
    """Whether Packer's plugins leave the text alone. They run it through Go templates, and no escape always holds."""
    return "{{" not in text
