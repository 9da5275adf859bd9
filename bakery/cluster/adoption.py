"""Finding clusters: launched ones by their tags, adopted ones in BAKERY_HOME."""

import getpass
import re
from collections.abc import Sequence
from pathlib import Path

from bakery.cluster.model import DEFAULT_GROUP, ClusterState, check_name
from bakery.core import files, times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.remote import ssh
from bakery.remote.node import Node


def _adopted_file(settings: Settings, name: str) -> Path:
    return settings.home / "adopted" / check_name(name) / "cluster.json"


def adopted(settings: Settings, name: str | None = None) -> list[ClusterState]:
    paths = [_adopted_file(settings, name)] if name else sorted(settings.home.glob("adopted/*/cluster.json"))
    return [_of_hosts(path.parent, files.load_versioned(path.read_text(), path)) for path in paths if path.exists()]


def _of_hosts(folder: Path, stored: Json) -> ClusterState:
    key, nodes = Path(stored["key"]) if stored["key"] else None, []
    for rank, (address, private) in enumerate(stored["hosts"]):
        host = ssh.Host(address, stored["port"], stored["user"], key, (), folder / "known_hosts", address)
        nodes.append(Node(rank, DEFAULT_GROUP, address, private, host, gpus=stored["gpus"]))
    return ClusterState(folder.name, getpass.getuser(), tuple(nodes), folder, stored["created"], size=len(nodes))


def describe_hosts(
    settings: Settings,
    name: str,
    hosts: Sequence[str],
    private: Sequence[str],
    user: str,
    key: Path | None,
    port: int,
    gpus: int,
) -> tuple[ClusterState, Json]:
    """A cluster of existing hosts, and the document that `remember` stores once they have answered."""
    if private and len(private) != len(hosts):
        raise BadInput(f"There are {len(hosts)} hosts and {len(private)} private addresses.", "List one for each.")
    if key and not key.is_file():
        raise BadInput(f"The key {key} does not exist.", "Check the path, or leave it out to use your SSH agent.")
    for word in (*hosts, *private, user):
        if not re.fullmatch(r"\w[\w.:-]*", word, re.ASCII):
            raise BadInput(f"'{word}' is not a host name, address or user name.", "Correct it.")
    stored: Json = {
        "user": user,
        "key": key and str(key.absolute()),
        "port": port,
        "gpus": gpus,
        "created": times.iso(),
    }
    stored |= {"hosts": list(zip(hosts, private or hosts, strict=True))}
    return _of_hosts(_adopted_file(settings, name).parent, stored), stored


def remember(cluster: ClusterState, stored: Json) -> None:
    files.write_atomic(cluster.folder / "cluster.json", files.dump_versioned(stored))


def read_addresses(path: Path) -> list[str]:
    """Separated by white space or commas, with # comments."""
    seen: dict[str, int] = {}
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        for word in line.partition("#")[0].replace(",", " ").replace(";", " ").split():
            word = word.strip("\"'").lower()
            if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", word):
                raise BadInput(f"{path}:{number}: '{word}' is not a host name or address.", "List only addresses.")
            if word in seen:
                raise BadInput(f"{path}:{number}: {word} is also on line {seen[word]}.", "List each host once.")
            seen[word] = number
    if not seen:
        raise BadInput(f"{path}:1: there is no address.", "List the hosts, separated by white space.")
    return list(seen)
