"""The lookups, filters, tests, secrets and other templates that a Jinja template uses. Nothing is rendered."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import jinja2
from jinja2 import nodes

from bakery.core.ansible_yaml import Unsafe

# It takes the syntax that Ansible takes, and only parses.
PARSER = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_LOOKUP_FUNCTIONS = ("lookup", "query", "q")
_LOOKUP = re.compile(r"""\b(?:lookup|query|q)\(\s*['"]([\w.]+)['"]""")
# What is inside these may never be evaluated.
_BRANCHES = (nodes.If, nodes.CondExpr, nodes.For, nodes.And, nodes.Or, nodes.Macro)
# Filters that take the name of a filter or a test, and the place of that name among their arguments.
_APPLIES: dict[str, tuple[Literal["filter", "test"], int]] = {
    "map": ("filter", 0),
    "select": ("test", 0),
    "reject": ("test", 0),
    "selectattr": ("test", 1),
    "rejectattr": ("test", 1),
}


@dataclass(frozen=True, eq=False)
class Use:
    """One use of a plugin or of a secret, or one `include` or `import` of a template."""

    kind: Literal["lookup", "filter", "test", "include", "secret"]
    name: str  # empty for an include, and for a lookup whose name is an expression
    terms: tuple[Any, ...]  # Jinja's nodes, or a task's data
    line: int
    optional: bool  # it may not be evaluated, or may fail without harm


def is_template(text: str) -> bool:
    """Whether Ansible would render a text."""
    return not isinstance(text, Unsafe) and ("{{" in text or "{%" in text)


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> nodes.Template | None:
    """A template's syntax tree, or None if it has a mistake or delimiters of its own."""
    try:
        return PARSER.parse(text)
    except (jinja2.TemplateSyntaxError, RecursionError):
        return None


def uses(text: str) -> list[Use]:
    """All that a template uses, with lines that count from its start."""
    template = parse(text)
    if template is not None:
        return list(_uses(template, False))
    return [Use("lookup", call[1], (), text.count("\n", 0, call.start()) + 1, True) for call in _LOOKUP.finditer(text)]


def _uses(node: nodes.Node, optional: bool) -> Iterator[Use]:
    if lookup := lookup_of(node, optional):
        yield lookup
    elif isinstance(node, nodes.Filter):
        yield Use("filter", node.name, (node.node,), node.lineno, optional)
        if node.name in _APPLIES:
            kind, place = _APPLIES[node.name]
            if name := _constant(node.args[place:]):
                yield Use(kind, name, (), node.lineno, True)
    elif isinstance(node, nodes.Test):
        yield Use("test", node.name, (node.node,), node.lineno, optional)
    elif isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
        may_be_missing = isinstance(node, nodes.Include) and node.ignore_missing
        if not may_be_missing and not isinstance(node.template, nodes.List):
            yield Use("include", "", (node.template,), node.lineno, optional)
    elif name := _secret_of(node):
        yield Use("secret", name, (), node.lineno, optional)
    for child in node.iter_child_nodes():
        if not (_secret_of(child) and _allows_undefined(node)):
            yield from _uses(child, optional or isinstance(node, _BRANCHES))


def _secret_of(node: nodes.Node) -> str:
    """The NAME of `bakery_secrets.NAME` or `bakery_secrets['NAME']`. Empty for any other node."""
    if not isinstance(node, nodes.Getattr | nodes.Getitem) or node.node != nodes.Name("bakery_secrets", "load"):
        return ""
    if isinstance(node, nodes.Getitem):
        return _constant([node.arg])
    return "" if hasattr(dict, node.attr) else node.attr


def _allows_undefined(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Filter | nodes.Test) and node.name in ("default", "d", "defined", "undefined")


def lookup_of(node: nodes.Node, optional: bool = False) -> Use | None:
    """The lookup that a node calls, if it is such a call."""
    if not (isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name) and node.node.name in _LOOKUP_FUNCTIONS):
        return None
    options = {keyword.key: keyword.value for keyword in node.kwargs}
    terms = (*node.args[1:], *(options[key] for key in ("file", "files", "paths") if key in options))
    return Use("lookup", _constant(node.args), terms, node.lineno, optional or "errors" in options)


def _constant(arguments: list[nodes.Expr]) -> str:
    """The first argument if it is written out."""
    return str(arguments[0].value) if arguments and isinstance(arguments[0], nodes.Const) else ""
