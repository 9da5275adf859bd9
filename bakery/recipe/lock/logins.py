"""The servers that let this machine in by a login of its own, which a builder lacks."""

import netrc
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from bakery.core import process, secret_signs
from bakery.core.errors import BakeryError
from bakery.recipe.lock import addresses, build_environment
from bakery.recipe.lock.requirements import PipSpecs

# One with credentials or a variable in its address does not match.
_OPEN_CHECKOUT = re.compile(r" @ git\+(https?://[^@$]+)@[0-9a-f]{40,}")
_SECONDS = 30


def of_this_machine(specs: PipSpecs, pins: Sequence[str], variables: Mapping[str, str]) -> Iterator[str]:
    """A remark for each. It is no error, since a role may give the builder a login too."""
    in_netrc = _hosts_in_netrc()
    places = [(option.line, option.value) for option in specs.options]
    places += [(line, line.address or "") for line in specs.requirements]
    for line, address in places:
        server = urlsplit(addresses.expand(address, variables))
        if server.scheme in ("http", "https") and server.hostname in in_netrc and "@" not in server.netloc:
            yield (
                f"{line.where}: your .netrc has a login for {server.hostname}, and the builder has none. "
                "If the server needs one, put it in the address, with ${NAME} for the token."
            )
    for pin in pins:
        checkout = _OPEN_CHECKOUT.search(pin)
        if checkout and _asks_for_a_login(checkout[1]):
            yield (
                f"{secret_signs.mask(checkout[1])} needs a login, which this machine's git has and the builder lacks. "
                "Name it as git+ssh://, or put the login in the address, with ${NAME} for the token."
            )


def _hosts_in_netrc() -> set[str]:
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        return set(netrc.netrc(os.environ.get("NETRC")).hosts)
    return set()


def _asks_for_a_login(repository: str) -> bool:
    """Whether the server turns away a git that has none of this machine's settings."""
    env = {
        name: value for name, value in build_environment.variables().items() if not re.match("GIT_(?!SSL)|XDG_", name)
    }
    with tempfile.TemporaryDirectory() as home, suppress(BakeryError):
        env |= {"HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        argv = ["git", "-C", home, "ls-remote", "--", repository, "HEAD"]
        return "could not read Username" in process.run(argv, check=False, env=env, timeout=_SECONDS).stderr
    return False
