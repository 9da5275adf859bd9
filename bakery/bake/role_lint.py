"""What `bakery check` finds in a user's roles: wrong YAML, and templates that would fail only on the builder."""

import difflib
from collections.abc import Collection, Iterator
from pathlib import Path

import jinja2
import jinja2.nodes
import yaml

from bakery.bake import role_syntax
from bakery.catalog import role_files
from bakery.catalog.definition import variable_prefix
from bakery.core import ansible_yaml, files, redact
from bakery.core.errors import BadInput
from bakery.recipe import role_order, variables
from bakery.recipe.dependencies import templates
from bakery.recipe.model import Recipe
from bakery.recipe.role_order import Role
from bakery.recipe.rule_check import Finding

_READ_BY_ANSIBLE = ("tasks", "handlers", "defaults", "vars", "meta")


def findings(recipe: Recipe, ask_ansible: bool = True) -> list[Finding]:
    """The mistakes in the roles that the recipe's own bake runs."""
    roles = role_order.of_bake(recipe)
    users_roles = [role for role in roles if role.kind != "shipped"]
    given = {*variables.describing(recipe), *recipe.written.vars}
    given |= {role.archive_variable for role in roles if role.archive_variable}
    found: list[Finding] = []
    try:
        for role in users_roles:
            found += _unused_files(role)
            found += _wrong_templates(role, given)
        if users_roles and ask_ansible and not recipe.galaxy.is_pending:
            role_syntax.require_in_project(roles, recipe.written.vars, recipe.galaxy)
    except BadInput as error:
        message = "\n".join(filter(None, [error.message, error.details]))
        found.append(Finding("roles", "error", redact.text(message), error.remedy))  # Ansible quotes the line
    return found


def _yaml_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix in (".yml", ".yaml") and path.is_file())


def _unused_files(role: Role) -> Iterator[Finding]:
    """A warning for tasks or checks that never run, since their folder has no main.yml."""
    for part in ("tasks", "checks"):
        others = _yaml_files(role.folder / part)
        if others and not role_files.find(role.folder, f"{part}/main"):
            cause = f"{role_files.shown(others[0])} is not run, since {part}/main.yml is missing."
            yield Finding("roles", "warning", cause, "Rename it to main.yml.")


def _wrong_templates(role: Role, given: Collection[str]) -> Iterator[Finding]:
    """A warning for each template that does not parse, or that misspells one of the role's variables."""
    paths = [path for part in _READ_BY_ANSIBLE for path in _yaml_files(role.folder / part)]
    scalars = {path: _scalars(path) for path in paths}
    # A role declares a variable by writing its name alone: as a key, or after `register`.
    known = {*given, *(scalar.value for found in scalars.values() for scalar in found)}
    for path, found in scalars.items():
        if path.parent.name == "meta":  # its descriptions are not templates
            continue
        for scalar in found:
            if problem := _problem_of(scalar, variable_prefix(role.name), known):
                place = f"{role_files.shown(path)}:{scalar.start_mark.line + 1 if scalar.start_mark else 1}"
                yield Finding("roles", "warning", f"{place}: {problem}", "Correct it, or the bake will fail there.")


def _scalars(path: Path) -> list[yaml.ScalarEvent]:
    """Every key and value of a file. Raises with the line if Ansible could not read it."""
    content = files.read_bytes(path)
    ansible_yaml.load(content, role_files.shown(path))
    return [event for event in yaml.parse(content, yaml.CSafeLoader) if isinstance(event, yaml.ScalarEvent)]


def _problem_of(scalar: yaml.ScalarEvent, prefix: str, known: Collection[str]) -> str | None:
    text = scalar.value
    if scalar.tag or not ("{{" in text or "{%" in text):  # a tag such as !unsafe marks plain text
        return None
    try:
        template = templates.PARSER.parse(text)
    except jinja2.TemplateSyntaxError as error:
        return f"this template does not parse: {str(error.message).rstrip('.')}."
    if "default" in text or "defined" in text:  # it may expect a variable to be missing
        return None
    for node in template.find_all(jinja2.nodes.Name):
        if node.name.startswith(prefix) and node.name not in known:
            own = [name for name in known if name.startswith(prefix)]
            if near := difflib.get_close_matches(node.name, own, n=1, cutoff=0.9):
                return f"there is no variable {node.name}. Did you mean {near[0]}?"
    return None
