"""Which roles and scripts need apt's package lists. A base image has none, and a parent's clean-up has dropped them."""

import re
from collections.abc import Iterable

from bakery.recipe.dependencies import tasks
from bakery.recipe.dependencies.model import Scan, ScannedRole
from bakery.recipe.dependencies.tasks import Task

_MODULES = ("package", "apt")
_COMMANDS = ("shell", "command", "raw")
_APT = r"\bapt(?:-get)?\b[^\n;&|]*?\s"
_INSTALLS = re.compile(_APT + r"(install|build-dep|(dist-|full-)?upgrade)\b")
_UPDATES = re.compile(_APT + r"update\b")
_YES = ("true", "yes", "on", "1")


def places(scan: Scan) -> set[str]:
    """The roles that may install a package before they refresh the lists, themselves or through another role."""
    needy = [role for role in scan.roles if _needs_lists(role)]
    for role in needy:
        needy += [user for user in role.users if user not in needy]
    return {role.place for role in needy}


def script_needs_lists(text: str) -> bool:
    """Whether a script may install a package before it refreshes the lists. An indented refresh may never run."""
    for line in text.replace("\\\n", " ").splitlines():
        if line.lstrip().startswith("#"):
            continue
        if _UPDATES.search(line) and not line[0].isspace():
            return False
        if _INSTALLS.search(line):
            return True
    return False


def _needs_lists(role: ScannedRole) -> bool:
    return any(map(_installs_before_it_refreshes, role.task_files.values()))


def _installs_before_it_refreshes(file: Iterable[Task]) -> bool:
    for task in file:
        if _refreshes(task):
            if not task.optional:
                return False
        elif _installs(task):
            return True
    return False


def _refreshes(task: Task) -> bool:
    """`cache_valid_time` goes by the age of the lists' folder, and so takes a parent's emptied one for fresh."""
    if task.action in _COMMANDS:
        return bool(_UPDATES.search(_command(task)))
    asked = task.arguments.get("update_cache", task.arguments.get("update-cache"))
    return _is_of_packages(task) and str(asked).lower() in _YES and "cache_valid_time" not in task.arguments


def _installs(task: Task) -> bool:
    if task.action in _COMMANDS:
        return bool(_INSTALLS.search(_command(task)))
    return _is_of_packages(task) and task.argument("state") not in ("absent", "removed")


def _is_of_packages(task: Task) -> bool:
    return task.action in _MODULES or "pkg_mgr" in task.module


def _command(task: Task) -> str:
    return " ".join(tasks.texts_in([task.written.get(task.module), task.arguments]))
