"""The rules that a component declares under `rules` in its component.yml."""

from collections.abc import Iterator
from functools import partial

from bakery.catalog.definition import Definition, VersionRule
from bakery.core.versions import at_least, before
from bakery.recipe.rules.rule import Problem, Rule
from bakery.recipe.rules.stack import Stack


def rules_of(definition: Definition) -> list[Rule]:
    return [
        Rule(rule.name, rule.description, rule.source, partial(_problems, definition.name, rule))
        for rule in definition.meta.rules
    ]


def _problems(component: str, rule: VersionRule, stack: Stack) -> Iterator[Problem]:
    version = stack.version(component)
    if before(version, rule.min_version) and _applies(rule, stack):
        fix = f"Use {rule.min_version} or newer."
        yield Problem(f"{component} {version} {rule.cause}.", fix, warning=at_least(version, rule.warn_from))


def _applies(rule: VersionRule, stack: Stack) -> bool:
    if rule.from_cuda is None and rule.from_capability is None:
        return True
    if at_least(stack.cuda, rule.from_cuda):
        return True
    return rule.from_capability is not None and any(gpu.capability >= rule.from_capability for gpu in stack.gpus)
