"""The secrets of a bake. A recipe has only their names, and their values come from the environment."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from bakery.core import redact
from bakery.core.errors import BadInput

# Several secrets as one JSON object, which a workflow can pass on without knowing their names.
BUNDLE = "BAKERY_SECRETS"

# As pip reads them in a requirements file.
REFERENCE = re.compile(r"\$\{([A-Z0-9_]+)\}")
# The places of an address in which a variable is a secret whatever its name: the password, a lone token, the query.
_IN_A_SECRET_PLACE = re.compile(rf"(?::|://){REFERENCE.pattern}@|[?&][\w.-]+={REFERENCE.pattern}")
_AS_A_PASSWORD = re.compile(rf"://(?:[^/@\s]*:)?{REFERENCE.pattern}@")


def available(names: Iterable[str]) -> dict[str, str]:
    """The values of those names that are set. A workflow passes a secret that it lacks as an empty variable."""
    found = {}
    for name in names:
        if value := os.environ.get(name) or _bundled().get(name):
            found[name] = value
    return found


def _bundled() -> dict[str, str]:
    try:
        bundled = json.loads(os.environ.get(BUNDLE) or "{}")
    except ValueError:
        bundled = None
    if not isinstance(bundled, dict) or not all(isinstance(value, str) for value in bundled.values()):
        raise BadInput(f"{BUNDLE} is not a JSON object of texts.", 'Write it as {"PYPI_TOKEN": "...", "OTHER": "..."}.')
    return bundled


def remember(names: Iterable[str]) -> None:
    """Mask the values of these secrets from now on."""
    for value in available(names).values():
        redact.remember_declared(value)


def remember_those_in(lines: Sequence[str]) -> None:
    """Mask the secrets that lines of a requirements file name, or write out in an address."""
    redact.remember(*available(referenced_as_secrets(lines)).values())
    redact.remember(*redact.secrets_in(list(lines)))


def require(names: Iterable[str], needed_by: str) -> dict[str, str]:
    """The value of each name. `needed_by` starts the sentence of the error, as in `The bake`."""
    wanted = sorted(set(names))
    found = available(wanted)
    if missing := [name for name in wanted if name not in found]:
        verb = "is" if len(missing) == 1 else "are"
        cause = f"{needed_by} needs {', '.join(missing)} from the environment, which {verb} not set."
        remedy = f"Export {missing[0]}; sudo passes it on only with -E. In a workflow, add it to the secret {BUNDLE}."
        raise BadInput(cause, remedy)
    return found


def require_fit_for_addresses(lines: Iterable[str], values: Mapping[str, str]) -> None:
    """Refuse a password that would end the address's host, since pip would take a part of it for a server's name."""
    for name in _AS_A_PASSWORD.findall("\n".join(lines)):
        if re.search(r"[/?#\s]", values[name]):
            cause = f"The value of {name} has a `/`, `?`, `#` or space, which the password of an address cannot hold."
            raise BadInput(cause, "Percent-encode it, as in %2F for `/`.")


def referenced(lines: Iterable[str]) -> list[str]:
    """The variables that lines of a requirements file name."""
    return sorted({name for line in lines for name in REFERENCE.findall(line)})


def referenced_as_secrets(lines: Iterable[str]) -> list[str]:
    """Of those variables, the ones that a name or a place shows to be secret. A host or a user name is not."""
    text = "\n".join(lines)
    by_place = {password or parameter for password, parameter in _IN_A_SECRET_PLACE.findall(text)}
    return [name for name in referenced([text]) if name in by_place or redact.is_secret_name(name)]
