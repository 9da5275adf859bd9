"""The folders of this machine in which roles, collections and plugins are looked for."""

import configparser
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakery.core.errors import BadInput
from bakery.recipe.galaxy.fetched import Fetched

# From ansible-core's config/base.yml and config/manager.py.
_SYSTEM = Path("/usr/share/ansible")
_SYSTEM_SETTINGS = Path("/etc/ansible")


@dataclass(frozen=True)
class Search:
    """Each list is in the order of precedence, and the recipe's `galaxy` comes before them."""

    galaxy: Fetched
    roles: tuple[Path, ...]
    collections: tuple[Path, ...]  # each holds NAMESPACE/NAME
    plugins: tuple[Path, ...]  # each holds `modules`, `filter` and so on

    def collection(self, name: str) -> Path | None:
        """The folder of a collection such as `community.general`."""
        if name in self.galaxy.collections:
            return self.galaxy.collections[name]
        return first_folder(root.joinpath(*name.split(".")) for root in self.collections)


def of(listed: Sequence[Path], galaxy: Fetched) -> Search:
    """Where the user's own Ansible would look, for a project that has these roles.

    A setting adds to Ansible's default folders and does not replace them, since earlier releases searched only those.
    """
    settings = _Settings.read()
    homes = [*settings.paths("ANSIBLE_HOME", "home"), Path(os.path.expanduser("~/.ansible")), _SYSTEM]
    roles = [*settings.paths("ANSIBLE_ROLES_PATH", "roles_path"), *(home / "roles" for home in homes)]
    # Ansible looks beside the playbook, which in a user's project is beside the folder of roles.
    beside = [folder for role in listed for folder in role.parents[:2]] + [Path.cwd()]
    collections = [
        *settings.paths("ANSIBLE_COLLECTIONS_PATH", "collections_path"),
        *(folder / "collections" for folder in beside),
        *(home / "collections" for home in homes),
        *(Path(entry) for entry in sys.path if entry),
    ]
    roots = [path if path.name == "ansible_collections" else path / "ansible_collections" for path in collections]
    return Search(
        galaxy=galaxy,
        roles=_existing([*roles, _SYSTEM_SETTINGS / "roles"]),
        collections=_existing(roots),
        plugins=_existing(home / "plugins" for home in homes),
    )


def first_folder(candidates: Iterable[Path]) -> Path | None:
    """The first of these that is a folder."""
    return next((path for path in candidates if os.path.isdir(path)), None)


def expanded(path: str) -> str:
    """A path with `~` and environment variables filled in, as Ansible does."""
    return os.path.expanduser(os.path.expandvars(path))


def _existing(folders: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(folder.absolute() for folder in folders if os.path.isdir(folder)))


@dataclass(frozen=True)
class _Settings:
    """The `defaults` of the user's own ansible.cfg, which is where `ansible-galaxy` learns where to install."""

    folder: Path
    values: dict[str, str]

    @staticmethod
    def read() -> "_Settings":
        named = expanded(os.environ.get("ANSIBLE_CONFIG", "."))
        candidates = [named, f"{named}/ansible.cfg", "ansible.cfg", expanded("~/.ansible.cfg")]
        path = next(filter(os.path.isfile, candidates), _SYSTEM_SETTINGS / "ansible.cfg")
        parser = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None, strict=False)
        try:
            parser.read(path, "utf-8")
        except (configparser.Error, UnicodeDecodeError):
            # The parser's message would quote a line, and such a file may hold a token.
            cause = f"{path} is not a valid ansible.cfg, and may say where your roles and collections are."
            raise BadInput(cause, "Correct it; `ansible-config dump` names the line.") from None
        return _Settings(Path(path).parent, dict(parser["defaults"]) if parser.has_section("defaults") else {})

    def paths(self, variable: str, key: str) -> list[Path]:
        if variable in os.environ:
            base, listed = Path.cwd(), os.environ[variable]
        else:
            base, listed = self.folder, self.values.get(key, "")
        return [base / expanded(entry.strip()) for entry in listed.split(os.pathsep) if entry.strip()]
