"""Which work may start before its role's turn.

A user's role may set up what later ones rely on, such as a mirror or a mount, and the kernel's roles may reboot. So no
work is moved ahead of either.
"""

from itertools import groupby

from bakery.bake.spec import BuildSpec, FrozenRole
from bakery.core.frozen import FrozenTree

_TASKS = "tasks/ahead.yml"
_MAY_REBOOT = ("kernel", "local_kernel")


def roles_by_leader(spec: BuildSpec) -> dict[str, list[FrozenRole]]:
    """By the name of a shipped role, the later ones whose tasks/ahead.yml run just before it."""
    # A mix of `bisect` may have today's roles and the playbook of an older bakery.
    if not _has_tasks(spec.playbook["playbook"]):
        return {}
    found = {}
    # The playbook runs `prepare` before any step.
    roles = [role for role in spec.roles if role.name != "prepare"]
    for is_open, stretch in groupby(roles, _may_be_overtaken):
        leader, *later = stretch
        early = [role for role in later if _has_tasks(role.files)]
        if is_open and early:
            found[leader.name] = early
    return found


def _has_tasks(files: FrozenTree) -> bool:
    return any(file.name == _TASKS for file in files)


def _may_be_overtaken(role: FrozenRole) -> bool:
    return role.kind == "shipped" and role.name not in _MAY_REBOOT


def may_refresh_package_lists(spec: BuildSpec) -> bool:
    """Whether devtools will need the lists before a user's component can use the package manager or change it."""
    for role in spec.roles:
        if role.kind == "component":
            return False
        if role.kind == "shipped" and role.name == "devtools":
            return True
    return False
