"""What ansible-core brings, read from its files. Importing it would take longer than a build that bakes nothing."""

import functools
import importlib.util
import os
import re
from pathlib import Path

import jinja2.filters
import jinja2.tests


@functools.cache
def _package() -> Path:
    spec = importlib.util.find_spec("ansible")
    assert spec and spec.origin
    return Path(spec.origin).parent


@functools.cache
def names(kind: str) -> frozenset[str]:
    """Its plugins of a kind, such as `modules` or `filter`. Every filter and test has a file of documentation."""
    folder = _package() / "modules" if kind == "modules" else _package() / "plugins" / kind
    of_jinja = {"filter": list(jinja2.filters.FILTERS), "test": list(jinja2.tests.TESTS)}
    return frozenset([*(name.partition(".")[0] for name in os.listdir(folder)), *of_jinja.get(kind, ())])


@functools.cache
def _routes(kind: str) -> str:
    """One section of its table of moved plugins, as text: to parse all the YAML takes a third of a second."""
    table = (_package() / "config" / "ansible_builtin_runtime.yml").read_text("utf-8")
    _, _, rest = table.partition(f"\n  {kind}:")
    return re.split(r"\n {0,2}\w", rest, maxsplit=1)[0]


def redirect(kind: str, name: str) -> str | None:
    """The full name of a plugin that has left ansible-core, such as community.general.timezone for `timezone`."""
    entry = re.search(rf"\n    {re.escape(name)}:(?:\n(?: {{6}}.*| *#.*))*?\n      redirect: ([\w.]+)", _routes(kind))
    return entry[1] if entry else None
