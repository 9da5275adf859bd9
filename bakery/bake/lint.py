"""Mistakes that only a recipe's roles and files show: clashing variables, malformed tasks or checks, missing inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bakery.bake import input_lint
from bakery.core import ansible_yaml, progress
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
        of_inputs = input_lint.findings(link)
        # Ansible would only say again, and less plainly, that something is missing.
        is_complete = not any(finding.severity == "error" for finding in of_inputs)
        found += of_inputs + role_lint.findings(link, ask_ansible=is_complete)
    return _without_repeats(found)


def _without_repeats(found: list[rule_check.Finding]) -> list[rule_check.Finding]:
    """One broken link, say, stops each reader of its role."""
    return list({finding.message: finding for finding in found}.values())


def require(recipes: Sequence[Recipe]) -> None:
    """Refuse recipes that break a rule or whose variables clash, and warn of the rest."""
    rule_check.require(list(recipes))
    for recipe in recipes:
        require_no_clash(recipe)
    require_inputs([link for recipe in recipes for link in recipe.chain])


def require_inputs(recipes: Sequence[Recipe]) -> None:
    """Refuse references that would fail on the builder, and warn of inputs that the fingerprint cannot cover."""
    named = {}  # recipes may share a parent or a role
    for recipe in {recipe.name: recipe for recipe in recipes}.values():
        for finding in input_lint.findings(recipe):
            named[finding] = recipe.name
    refused = []
    for finding, name in named.items():
        if finding.severity == "error":
            refused.append(f"{name}: {finding}")
        else:
            progress.warn(f"{name}: [{finding.rule}] {finding.message} {finding.fix}")
    if refused:
        cause = "The bake would not have all that it refers to; nothing was launched."
        raise BadInput(cause, "Apply the fixes.", "\n".join(refused))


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
