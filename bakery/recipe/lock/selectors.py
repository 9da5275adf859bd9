"""The selectors with which an environment.yml keeps a line for some platforms: `# [linux]` and `sel(linux):`."""

import ast
import re

from bakery.core.errors import BadInput

_ON_EVERY_IMAGE = {"linux", "linux64", "unix"}
_BY_ARCH = {"x86_64": {"x86", "x86_64"}, "arm64": {"aarch64"}}
# To conda-build, arm64 is Apple's and Windows' name alone.
_ELSEWHERE = {"win", "win32", "win64", "osx", "osx64", "arm64", "linux32", "ppc64le", "s390x"}
_KNOWN = _ON_EVERY_IMAGE | _ELSEWHERE | _BY_ARCH["x86_64"] | _BY_ARCH["arm64"]


def in_comment(line: str) -> str | None:
    """The selector that is a line's comment. Other words in brackets, or a sentence that has one, select nothing."""
    found = re.search(r"\s#\s*\[([^][]+)\]\s*(#.*)?$", line)
    if found is None:
        return None
    words = re.findall(r"\w+", found[1])
    if any(word in _KNOWN or re.fullmatch(r"py\d*k?", word) for word in words):
        return found[1].strip()
    return None


def holds(selector: str, arch: str, where: str) -> bool:
    """Whether the selector is true of a Linux image of this architecture."""
    try:
        return _value(ast.parse(selector, mode="eval").body, _ON_EVERY_IMAGE | _BY_ARCH[arch])
    except (SyntaxError, ValueError):
        remedy = f"Remove it, or use `and`, `or` and `not` with these: {', '.join(sorted(_KNOWN))}."
        raise BadInput(f"{where}: bakery cannot honour the selector [{selector}].", remedy) from None


def _value(node: ast.expr, true_names: set[str]) -> bool:
    match node:
        case ast.Name(id=name) if name in _KNOWN:
            return name in true_names
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _value(operand, true_names)
        case ast.BoolOp(op=operator, values=operands):
            values = [_value(operand, true_names) for operand in operands]
            return all(values) if isinstance(operator, ast.And) else any(values)
    raise ValueError(node)
