"""Where a path that a role reads on this machine leads during a bake, which has only copies of the roles."""

import fnmatch
import glob
import os
import posixpath
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from bakery.recipe.dependencies.guess import PLAYBOOK_DIR, UNKNOWN
from bakery.recipe.dependencies.model import Scan, ScannedRole

# The bake has these beside the roles.
_OF_THE_PLAYBOOK = ("ansible.cfg", "bake.yml", "variables.yml")


class Lead(Enum):
    """Where a path leads."""

    COPY = auto()  # to a file in the BuildSpec
    MACHINE = auto()  # by an absolute path, to a file of this machine
    NOT_ON_MACHINE = auto()  # by an absolute path, to nothing
    OUTSIDE = auto()  # out of the role, to a file that the bake has no copy of
    MISSING = auto()  # to nothing, inside the role
    UNKNOWN = auto()  # a variable decides


@dataclass(frozen=True)
class Origin:
    """The file of a role in which a path is written, and the role's folder for such paths, such as `templates`."""

    scan: Scan
    role: ScannedRole
    file: str
    subfolder: str

    def lead(self, path: str) -> Lead:
        """Where a path leads. Any part of it may be `UNKNOWN`."""
        if path.startswith(PLAYBOOK_DIR):
            return self._lead_of([path.removeprefix(PLAYBOOK_DIR).lstrip("/")])
        if path.startswith(("/", "~")) or self._climbs_to_the_root(path):
            absolute = os.path.expanduser(path) if path.startswith("~") else posixpath.join("/", path)
            return Lead.MACHINE if UNKNOWN in path or os.path.exists(absolute) else Lead.NOT_ON_MACHINE
        if path.startswith(UNKNOWN):
            return self._lead_from_anywhere(path)
        return self._lead_of([posixpath.join(start, path) for start in self._starts()])

    def _climbs_to_the_root(self, path: str) -> bool:
        depth = len(self.role.contents.folder.parts)
        return path.startswith("../" * depth) and UNKNOWN not in path and os.path.exists(f"/{path}")

    def _lead_from_anywhere(self, path: str) -> Lead:
        """A variable may hold a fact such as `Debian`, or a folder of this machine."""
        if not path.strip(UNKNOWN):
            return Lead.UNKNOWN
        fits = fnmatch.filter(self.role.contents.files, _as_pattern(path))
        return Lead.COPY if fits or "/" not in path else Lead.UNKNOWN

    def _starts(self) -> list[str]:
        """Ansible looks in the role, then in those that led to it, and last beside the playbook."""
        roles = [self.role]
        for role in roles:
            roles += [user for user in role.users if user not in roles]
        starts = [f"{self.role.place}/{folder}" for folder in self.role.searched(self.file, self.subfolder)]
        for role in roles:
            # A file of tasks may be included from any other, and paths then start beside that one too.
            for file in {posixpath.dirname(file): file for file in role.task_files}.values():
                starts += [f"{role.place}/{folder}" for folder in role.searched(file, self.subfolder)]
        return [*dict.fromkeys(starts), "."]

    def _lead_of(self, places: list[str]) -> Lead:
        places = [posixpath.normpath(place) for place in places]
        for place in places:
            source = self.scan.source_of(place)
            if place in _OF_THE_PLAYBOOK or (source and _exists(source)):
                return Lead.COPY
        is_inside = f"{places[0]}/".startswith(f"{self.role.place}/")
        return Lead.MISSING if is_inside else Lead.OUTSIDE


def _as_pattern(path: str) -> str:
    return glob.escape(path).replace(UNKNOWN, "*")


def _exists(path: Path) -> bool:
    if UNKNOWN not in str(path):
        return os.path.exists(path)
    return any(glob.iglob(_as_pattern(str(path))))
