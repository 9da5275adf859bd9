"""Mistakes that only a recipe's roles and files show: clashing variables, malformed tasks or checks, missing inputs."""

from collections.abc import Sequence

from bakery.bake import clashes, input_lint
from bakery.core import progress
from bakery.core.errors import BadInput
from bakery.recipe import rule_check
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
        if is_complete:
            found += clashes.with_users_roles(link)
    return _without_repeats(found)


def _without_repeats(found: list[rule_check.Finding]) -> list[rule_check.Finding]:
    """One broken link, say, stops each reader of its role."""
    return list({finding.message: finding for finding in found}.values())


def require(recipes: Sequence[Recipe]) -> None:
    """Refuse recipes that break a rule or whose variables clash, and warn of the rest."""
    rule_check.require(list(recipes))
    for recipe in recipes:
        require_no_clash(recipe)
    links = {link.name: link for recipe in recipes for link in recipe.chain}
    require_inputs(list(links.values()))
    for name, link in links.items():
        for finding in clashes.with_users_roles(link):
            progress.warn(f"{name}: [{finding.rule}] {finding.message} {finding.fix}")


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
        cause = "The bake would fail on what it reads or runs; nothing was launched."
        raise BadInput(cause, "Apply the fixes.", "\n".join(refused))


def require_no_clash(recipe: Recipe) -> None:
    """Refuse `vars` that would replace a value of ours. Ansible gives them precedence over everything."""
    for link in recipe.chain:
        clashes.require_none(link)
