"""Mistakes that only a recipe's roles and files show: clashing variables, malformed tasks or checks, missing inputs."""

from collections.abc import Sequence

from bakery.bake import clashes, input_lint
from bakery.core import progress, settings
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import rule_check
from bakery.recipe.model import Recipe


def findings(recipe: Recipe) -> list[rule_check.Finding]:
    """What `bakery check` reports beyond the rules."""
    # An unchanged build needs neither.
    from bakery.bake import role_lint
    from bakery.checks import load

    found: list[rule_check.Finding] = []
    if recipe.galaxy.is_pending:
        recipe, found = _with_cached_galaxy(recipe)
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


def _with_cached_galaxy(recipe: Recipe) -> tuple[Recipe, list[rule_check.Finding]]:
    """`check` uses no network, so it reads the roles of `galaxy` only if the lock and the cache have them."""
    from bakery.recipe.galaxy import pinning, resolver

    try:
        return pinning.from_the_cache(recipe, settings.load().cache), []
    except resolver.NeedsNetwork as error:
        cause = f"{error.message} So the roles are checked only in part."
        return recipe, [rule_check.Finding("galaxy", "warning", cause, f"Run `bakery lock {recipe.name}`.")]
    except BakeryError as error:
        cause = "\n".join(filter(None, [error.message, error.details]))
        return recipe, [rule_check.Finding("galaxy", "error", cause, error.remedy)]


def _without_repeats(found: list[rule_check.Finding]) -> list[rule_check.Finding]:
    """One broken link, say, stops each reader of its role."""
    return list({finding.message: finding for finding in found}.values())


def require(recipes: Sequence[Recipe]) -> None:
    """Refuse recipes that break a rule or whose variables clash, and warn of the rest."""
    rule_check.require(list(recipes))
    for recipe in recipes:
        require_no_clash(recipe)
    links = {link.name: link for recipe in recipes for link in recipe.chain}
    require_roles(list(links.values()))


def require_roles(recipes: Sequence[Recipe]) -> None:
    """The part of `require` that reads the recipes' own roles. One with `galaxy` waits until that is fetched."""
    require_inputs(recipes)
    for recipe in recipes:
        if recipe.galaxy.is_pending:
            continue
        for finding in clashes.with_users_roles(recipe):
            progress.warn(f"{recipe.name}: [{finding.rule}] {finding.message} {finding.fix}")


def require_inputs(recipes: Sequence[Recipe]) -> None:
    """Refuse references that would fail on the builder, and warn of inputs that the fingerprint cannot cover."""
    named = {}  # recipes may share a parent or a role
    for recipe in {recipe.name: recipe for recipe in recipes if not recipe.galaxy.is_pending}.values():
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
