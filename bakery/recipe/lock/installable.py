"""What the solvers accept and the builder's pip would not."""

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from bakery.core.errors import BadInput
from bakery.core.versions import at_least, before, numbers
from bakery.recipe.lock import addresses
from bakery.recipe.lock.packages import CondaPackage, pip_name_and_version
from bakery.recipe.lock.specs import Specs, conda_name

_OLDEST_PYTHON = "3.7"
# 20.3 is the first pip that knows wheels such as manylinux_2_28. Before 23.2, pip used modules that Python 3.12 lacks.
_OLDEST_PIP = "20.3"
_OLDEST_PIP_FOR_3_12 = "23.2"


def require_working_pip(specs: Specs, packages: Sequence[CondaPackage]) -> None:
    """Refuse a Python or pip with which the pinned pip packages would not install."""
    by_name = {package.name: package for package in packages}
    python, pip = by_name["python"], by_name["pip"]
    if before(python.version, _OLDEST_PYTHON) or re.search(r"cp\d+t|pypy|graalpy", python.build):
        cause = f"bakery cannot solve pip packages for Python {python.version} ({python.build})."
        remedy = f"Ask for the usual CPython, {_OLDEST_PYTHON} or newer, or install them in a script."
        raise BadInput(_place(specs, "python") + cause, remedy)
    oldest = _OLDEST_PIP_FOR_3_12 if at_least(python.version, "3.12") else _OLDEST_PIP
    if before(pip.version, oldest):
        cause = f"pip {pip.version} is too old to install today's wheels for Python {python.version}."
        raise BadInput(_place(specs, "pip") + cause, f"Ask conda for pip>={oldest}, or leave its version out.")


def _place(specs: Specs, name: str) -> str:
    places = [line.where for line in specs.conda if conda_name(line.text) == name and line.folder]
    return f"{places[0]}: " if places else ""


def require_trusted_indexes(specs: Specs, variables: Mapping[str, str]) -> None:
    """pip passes over an index without TLS, unless it is on loopback or is trusted by name."""
    trusted = {addresses.expand(host, variables) for host in specs.pip.values_of("--trusted-host")}
    for option in specs.pip.options:
        address = addresses.expand(option.value, variables)
        if not address.startswith("http://"):
            continue
        parts = urlsplit(address)
        host = parts.hostname or ""
        if not (_is_loopback(host) or trusted & {host, parts.netloc.rpartition("@")[2]}):
            cause = f"{option.line.where}: the builder's pip would pass over this index, which has no TLS."
            raise BadInput(cause, f"Use https://, or add the line `--trusted-host {host}`.")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def wheels_for_another_torch(conda: Sequence[CondaPackage], pip: Sequence[str]) -> Iterator[str]:
    """A remark for each wheel whose name, as in flash_attn-2.8.3+cu12torch2.8, is not for the env's torch."""
    versions = dict(map(pip_name_and_version, pip))
    torch = versions.get("torch") or next((package.version for package in conda if package.name == "pytorch"), "")
    if not torch[:1].isdigit():
        return
    for name, version in versions.items():
        built_for = re.search(r"\+\w*torch(\d+\.\d+)", unquote(version))
        if built_for and numbers(built_for[1])[:2] != numbers(torch)[:2]:
            yield f"The wheel of {name} is for torch {built_for[1]}, and may not load with {torch}. Pin torch to match."
