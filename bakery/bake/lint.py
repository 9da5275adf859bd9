"""Mistakes in a recipe that only its roles show: a variable that clashes with ours, and malformed tasks or checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bakery.core import ansible_yaml
from bakery.core.errors import BadInput
from bakery.recipe import role_order, rule_check, variables
from bakery.recipe.model import Recipe


def findings(recipe: Recipe) -> list[rule_check.Finding]:
    """What `bakery check` reports beyond the rules."""
    # An unchanged build needs neither.
    from bakery.bake import role_lint
    from bakery.checks import load

    found = []
    for name, test in (("vars", require_no_clash), ("checks", load.of)):
        try:
            test(recipe)
        except BadInput as error:
            found.append(rule_check.Finding(name, "error", error.message, error.remedy))
    for link in recipe.chain:
        found += role_lint.findings(link)
    return found


def require(recipes: Sequence[Recipe]) -> None:
    """Refuse recipes that break a rule or whose variables clash, and warn of the rest."""
    rule_check.require(list(recipes))
    for recipe in recipes:
        require_no_clash(recipe)


def require_no_clash(recipe: Recipe) -> None:
    """Refuse `vars` that would replace a value of ours. Ansible gives them precedence over everything."""
    for link in recipe.chain:
        if not link.written.vars:
            continue
        roles = role_order.of_bake(link)
        given = {*variables.describing(link), *(role.archive_variable for role in roles)}
        if clashes := sorted(link.written.vars.keys() & given):
            cause = f"{link.name}: the variable {clashes[0]} comes from the recipe's components."
            raise BadInput(cause, "Remove it from `vars`, where your roles get it anyway, or rename yours.")
        for role in roles:
            if role.kind == "shipped" and (clashes := sorted(link.written.vars.keys() & _set_by(role.folder))):
                cause = f"{link.name}: the variable {clashes[0]} would replace what the role {role.name} finds out."
                raise BadInput(cause, "Remove it from `vars`, or rename yours.")


def _set_by(role: Path) -> set[str]:
    """The variables that a role's tasks set as they run."""
    task_files = sorted(role.glob("tasks/*.yml"))
    return {name for path in task_files for name in _set_in(ansible_yaml.load(path.read_bytes(), path) or [])}


def _set_in(tasks: list[dict[str, Any]]) -> Iterator[str]:
    for task in tasks:
        yield from task.get("ansible.builtin.set_fact", {})
        yield from task.get("vars", {})
        if "register" in task:
            yield task["register"]
        for key, name in task.get("loop_control", {}).items():
            if key in ("loop_var", "index_var"):
                yield name
        for section in ("block", "rescue", "always"):
            yield from _set_in(task.get(section, []))
