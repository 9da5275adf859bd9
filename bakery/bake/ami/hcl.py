"""Values as HCL2 literals."""

import re
from collections.abc import Mapping

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def string(text: str) -> str:
    # A run of $ or % before a brace is spelt in escapes: HCL would read `$$${` in more than one way.
    def escape(found: re.Match[str]) -> str:
        return "".join(_ESCAPES.get(char) or f"\\u{ord(char):04x}" for char in found[0])

    return '"' + re.sub(r'[\\"\x00-\x1f\x7f]|[$%]+(?=\{)', escape, text) + '"'


def literal(value: object) -> str:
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
    """Packer's plugins run strings through Go templates once more, and no escape holds everywhere."""
    return "{{" not in text
