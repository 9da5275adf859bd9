"""The `download` of a component.yml: a URL with placeholders for options and for facts of the target."""

import re
from collections.abc import Collection
from urllib.parse import quote

from bakery.catalog.systems import DEBIAN_ARCH, MACHINE
from bakery.catalog.target import Target
from bakery.core import redact
from bakery.core.errors import suggest
from bakery.core.files import Json

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_TARGET_FACTS = ("arch", "deb", "machine", "os")


def problem(template: str, prefix: str, options: Collection[str], secrets: Collection[str]) -> str | None:
    """Why the template cannot be used by a component with these options, if it cannot."""
    if "{{" in template:
        return "a placeholder has single braces and no prefix, such as {version}."
    if "${" in template:
        return "a placeholder has no $ before it. Write it as {version}."
    bare = _PLACEHOLDER.sub("x", template)
    if re.search(r"[{}]", bare):
        return "a brace has no partner."
    if not re.fullmatch(r"(https://|file:)\S+", bare):
        return f"'{redact.text(template)}' is not an https:// or file:// URL."
    known = {*options, *_TARGET_FACTS}
    if "version" in options:
        known.add("short_version")
    for name in _PLACEHOLDER.findall(template):
        if name in secrets:
            return f"{{{name}}} is secret, and the address goes into the lock. Let recipes give a `url` instead."
        if name not in known:
            hint = suggest(name.removeprefix(prefix), known)
            return f"{{{name}}} is not an option in meta/argument_specs.yml that holds one value. {hint}"
    return None


def options_in(template: str) -> list[str]:
    """The names in the template that may be options."""
    return ["version" if name == "short_version" else name for name in _PLACEHOLDER.findall(template)]


def varying_query(template: str) -> str:
    """The parameters of the template's query that hold a placeholder, and so tell one download from another."""
    parameters = template.partition("?")[2].split("&")
    return "&".join(parameter for parameter in parameters if _PLACEHOLDER.search(parameter))


def fill(template: str, options: Json, target: Target) -> str:
    """The URL for these options. An option hides a fact of the same name."""
    values = {
        "arch": target.arch,
        "deb": DEBIAN_ARCH[target.arch],
        "machine": MACHINE[target.arch],
        "os": target.system.name,
        "short_version": _short(str(options.get("version"))),
        **options,
    }

    def value_of(placeholder: re.Match[str]) -> str:
        value = values.get(placeholder[1], "")  # an option may be unset where a recipe gives a `url`
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return quote(text, safe="/+:=,")

    return _PLACEHOLDER.sub(value_of, template)


def _short(version: str) -> str:
    """Some projects tag the first release of a series v2.5, not v2.5.0."""
    return version.removesuffix(".0") if version.count(".") == 2 else version
