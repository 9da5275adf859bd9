"""A recipe's `vars` that would replace another value. They are Ansible's extra variables, which win over everything."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bakery.core.errors import BadInput
from bakery.recipe import role_order, variables
from bakery.recipe.model import Recipe
from bakery.recipe.role_order import Role
from bakery.recipe.rule_check import Finding

if TYPE_CHECKING:
    from bakery.recipe.dependencies.tasks import Task


def require_none(recipe: Recipe) -> None:
    """Refuse `vars` of this one recipe that would replace a value of bakery's."""
    names = recipe.written.vars.keys()
    if not names:
        return
    roles = role_order.of_bake(recipe)
    given = {*variables.describing(recipe), *(role.archive_variable for role in roles)}
    if clashes := sorted(names & given):
        cause = f"{recipe.name}: the variable {clashes[0]} comes from the recipe's components."
        raise BadInput(cause, "Remove it from `vars`, where your roles get it anyway, or rename yours.")
    for role in roles:
        if role.kind == "shipped" and (clashes := sorted(names & _set_by_shipped(role))):
            cause = f"{recipe.name}: the variable {clashes[0]} would replace what the role {role.name} finds out."
            raise BadInput(cause, "Remove it from `vars`, or rename yours.")


def with_users_roles(recipe: Recipe) -> Iterator[Finding]:
    """Only warnings, since a recipe may override what a role of someone else's finds out on purpose."""
    roles = role_order.of_bake(recipe)
    if not recipe.written.vars or all(role.kind == "shipped" for role in roles):
        return
    from bakery.recipe.dependencies import scan

    for role in scan.of(roles, recipe.written.vars, recipe.galaxy).roles:
        for file, task, _ in role.tasks():
            for name in sorted(recipe.written.vars.keys() & _set_by(task)):
                if not _expects(task, name):
                    cause = f"{role.spot(file, task.line)}: this task sets {name}, but the recipe's vars.{name} wins."
                    yield Finding("vars", "warning", cause, "Rename one of them, unless that is meant.")


def _set_by_shipped(role: Role) -> set[str]:
    from bakery.recipe.dependencies import tasks

    files = sorted(role.folder.glob("tasks/*.yml"))
    return {name for path in files for task in tasks.of(path.read_bytes()) for name in _set_by(task)}


def _set_by(task: Task) -> set[str]:
    """The variables that a task sets as it runs."""
    from bakery.recipe.dependencies.tasks import as_map

    loop_control = as_map(task.written.get("loop_control"))
    names = [task.written.get("register"), loop_control.get("loop_var"), loop_control.get("index_var")]
    names += as_map(task.written.get("vars"))
    if task.action == "set_fact":
        names += task.arguments
    return {name for name in names if isinstance(name, str)}


def _expects(task: Task, name: str) -> bool:
    """Whether the task only fills in a variable that was not given, as with `when: x is undefined` or `default`."""
    condition = str(task.written.get("when"))
    value = str(task.arguments.get(name) or task.variables.get(name))
    if re.search(rf"\b{name}\s+is\s+(not\s+defined|undefined)", condition):
        return True
    return bool(re.search(rf"\b{name}\s*\|\s*(default|d)\(", value))
