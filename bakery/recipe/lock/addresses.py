"""The addresses of pip packages: as the user wrote them, as the solver saw them, and as the lock keeps them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from bakery.core import redact, secret_signs
from bakery.core.errors import BadInput
from bakery.recipe.lock.packages import pip_name_and_version
from bakery.recipe.secret_values import REFERENCE

_REQUIREMENT = re.compile(r"(?:[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*)?(?P<address>(?:[\w+]+://|\$\{)\S+)")
_PARTS = re.compile(r"(?P<scheme>[\w+]+://)(?:[^/]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """The text with each `${NAME}` replaced, as pip does it. One without a value stays."""
    return REFERENCE.sub(lambda found: variables.get(found[1], found[0]), text)


def for_lock(pin: str, lines: Sequence[str], variables: Mapping[str, str]) -> str:
    """A pin with its address as `lines` spell it: `${NAME}` stays a name, and a written-out secret is masked."""
    name, address = pip_name_and_version(pin)
    if " @ " not in pin:
        return pin
    kept = address
    for written in _written(lines):
        if _identity(expand(written, variables)) == _identity(address) and _is_private(written):
            kept = secret_signs.mask(_at_commit_of(address, written))
    if redact.result(kept) != kept:
        cause = f"The address of {name} holds a secret that the lock must not: {redact.text(kept)}."
        raise BadInput(cause, f"Name it in the requirements as `{name} @ ADDRESS`, with ${{NAME}} for the secret.")
    return pin.replace(address, kept)


def for_solver(pin: str, lines: Sequence[str], variables: Mapping[str, str]) -> str:
    """A pin with the credentials that `lines` give its address."""
    return expand(for_builder(for_lock(pin, lines, variables), lines), variables)


def for_builder(pin: str, lines: Sequence[str]) -> str:
    """A pin of the lock with the written-out secret that `for_lock` masked in it."""
    if redact.MASK not in pin:
        return pin
    name, address = pip_name_and_version(pin)
    for written in _written(lines):
        whole = _at_commit_of(address, written)
        if secret_signs.mask(whole) == address:
            return pin.replace(address, whole)
    raise BadInput(f"The lock's address of {name} is not among the requirements.", "Run `bakery lock --update`.")


def _written(lines: Sequence[str]) -> Iterator[str]:
    """The address of each requirement that has one."""
    for line in lines:
        if found := _REQUIREMENT.match(line):
            yield found["address"].removesuffix(";")


def _is_private(written: str) -> bool:
    return bool(REFERENCE.search(written)) or secret_signs.mask(written) != written


def _identity(address: str) -> tuple[str, str] | None:
    """What stays of an address when the solver drops its credentials, escapes it, or pins its branch."""
    parts = _PARTS.match(address)
    if parts is None:
        return None
    path = parts["path"].partition("@")[0] if address.startswith("git+") else parts["path"]
    host = re.sub(r":(80|443)$", "", parts["host"].lower())
    return host, unquote(path).removesuffix("/").removesuffix(".git")


def _at_commit_of(pinned: str, written: str) -> str:
    """The written address without its fragment. That of a checkout gets the commit and folder of the pinned one."""
    written = written.partition("#")[0]
    if not pinned.startswith("git+"):
        return written
    parts = _PARTS.match(written)
    start_of_path = parts.start("path") if parts else 0
    repository = written[:start_of_path] + written[start_of_path:].partition("@")[0]
    return f"{repository}@{pinned.rpartition('@')[2]}"
