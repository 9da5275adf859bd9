"""The inputs of a bake that are not in its BuildSpec: an error if it would fail for lack of one, else a warning."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bakery.bake import file_links, script_lint, secret_inputs
from bakery.core import redact
from bakery.core.errors import BadInput
from bakery.recipe import role_order
from bakery.recipe.model import Recipe
from bakery.recipe.rule_check import Finding

if TYPE_CHECKING:
    from bakery.recipe.dependencies.model import Problem


def findings(recipe: Recipe) -> list[Finding]:
    """What the roles and files of the recipe's own bake refer to, and the BuildSpec would not hold."""
    try:
        found = [*file_links.findings(recipe), *script_lint.findings(recipe), *_of_requirements(recipe)]
        return [*found, *map(_finding, _problems_of_roles(recipe))]
    except BadInput as error:
        return [Finding("inputs", "error", error.message, error.remedy)]


def _of_requirements(recipe: Recipe) -> list[Finding]:
    found = []
    for name in secret_inputs.unseen(recipe):
        cause = f"The pip packages read ${{{name}}} from the environment: an image is reused even after that changes."
        remedy = "Write the value out, or run `bakery lock --update` when it changes. List a secret under `secrets`."
        found.append(Finding("inputs", "warning", cause, remedy))
    return found


def _problems_of_roles(recipe: Recipe) -> list[Problem]:
    roles = role_order.of_bake(recipe)
    if all(role.kind == "shipped" for role in roles):
        return []
    from bakery.bake import role_inputs
    from bakery.recipe.dependencies import scan

    found = scan.of(roles, recipe.written.vars, recipe.galaxy)
    worst: dict[tuple[str, int, str], Problem] = {}
    for problem in [*found.problems, *role_inputs.problems(found, secret_inputs.names(recipe))]:
        key = (str(problem.spot.path), problem.spot.line, problem.cause)
        if key not in worst or problem.is_fatal:
            worst[key] = problem
    return [worst[key] for key in sorted(worst)]


def _finding(problem: Problem) -> Finding:
    message = redact.text(f"{problem.spot}: {problem.cause}")
    return Finding("inputs", "error" if problem.is_fatal else "warning", message, redact.text(problem.remedy))
