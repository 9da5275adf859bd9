"""What ansible/bake.yml is told to run. A step is one task file of one role."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from bakery.core.files import Json
from bakery.recipe.role_order import Role

# Users' roles lie apart from ours, so that names cannot clash. Ansible finds a dependency beside its role.
_FOLDERS = {"shipped": "roles", "component": "components", "before": "own", "own": "own"}
# The playbook names these itself.
_ALWAYS_RUN = ("prepare", "cleanup")


def folder_of(role: Role) -> str:
    """The place of a role, relative to the playbook."""
    return f"{_FOLDERS[role.kind]}/{role.name}"


def file_name(url: str) -> str:
    """The last part of a download's address, in characters that need no quoting."""
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII).lstrip(".")[-200:] or "download"


def variables(roles: Sequence[Role], file_names: Mapping[str, str]) -> Json:
    """The playbook's three lists of steps, and `NAME_archive` for each component with a download."""
    archives = {}
    component_steps = []
    if any(role.kind == "before" for role in roles):
        component_steps.append(_playbook_step("prefetch"))
    has_facts = False
    for role in roles:
        if role.kind in ("before", "own") or (role.kind == "shipped" and role.name in _ALWAYS_RUN):
            continue
        if role.kind == "component" and not has_facts:
            component_steps.append(_playbook_step("facts"))
            has_facts = True
        if role.archive_variable:
            path = f"/var/tmp/bakery/named/{role.name}/{file_names[role.name]}"
            archives[role.archive_variable] = path
            component_steps.append(_playbook_step("download") | {"download": role.name, "path": path})
        component_steps.append(_role_step(role))
    return {
        **archives,
        "bakery_before_steps": _after_facts([role for role in roles if role.kind == "before"]),
        "bakery_component_steps": component_steps,
        "bakery_own_steps": _after_facts([role for role in roles if role.kind == "own"]),
    }


def _after_facts(roles: list[Role]) -> list[Json]:
    if not roles:
        return []
    return [_playbook_step("facts"), *map(_role_step, roles)]


def _role_step(role: Role) -> Json:
    # As under a play's `roles`, later roles see the variables of a user's role. Ours stay private, since a user's
    # role may use the same names.
    return {"role": folder_of(role), "tasks": "main", "public": role.kind != "shipped"}


def _playbook_step(tasks: str) -> Json:
    return {"role": "playbook", "tasks": tasks, "public": False}
