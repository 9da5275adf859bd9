"""`bakery check`: every finding of every rule, for a recipe and its parents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bakery.core import progress
from bakery.core.errors import BadInput, suggest
from bakery.recipe import env_libraries
from bakery.recipe.load import load, load_all
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.recipe.rules import RULES, envs
from bakery.recipe.rules.rule import Rule
from bakery.recipe.rules.stack import Stack


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Literal["error", "warning", "waived"]
    message: str
    fix: str
    source: str = ""

    def __str__(self) -> str:
        source = f"\n  source: {self.source}" if self.source else ""
        return f"{self.severity} [{self.rule}] {self.message}\n  fix: {self.fix}{source}"


def findings(recipe: Recipe) -> list[Finding]:
    names = [rule.name for rule in RULES]
    misspelt = [
        Finding("waive", "error", f"There is no rule '{name}' to waive.", suggest(name, names))
        for name in sorted(_waived(recipe) - set(names))
    ]
    return misspelt + _apply(RULES, recipe, _locked(recipe))


def _waived(recipe: Recipe) -> set[str]:
    return {name for link in recipe.chain for name in link.spec.waive}


def _locked(recipe: Recipe) -> Mapping[str, Pins]:
    """Rules look at the pins of envs alone, so other recipes are checked without reading the lock."""
    conda = recipe.components.conda
    return lockfile.read(lockfile.FILE) if conda and conda.envs else {}


def _apply(rules: Sequence[Rule], recipe: Recipe, pins: Mapping[str, Pins]) -> list[Finding]:
    waived = _waived(recipe)
    found = []
    for link in recipe.chain:  # a parent is baked as it stands, even where a child replaces a part
        stack = Stack(link, env_libraries.of(link, pins))
        for rule in rules:
            for problem in rule.test(stack):
                if rule.name in waived:
                    found.append(Finding(rule.name, "waived", problem.message, problem.fix, rule.source))
                elif not problem.warning:
                    found.append(Finding(rule.name, "error", problem.message, problem.fix, rule.source))
                elif link is recipe:
                    found.append(Finding(rule.name, "warning", problem.message, problem.fix, rule.source))
    return list(dict.fromkeys(found))


def by_name(names: Sequence[str], sets: Sequence[str]) -> dict[str, list[Finding]]:
    """A recipe that does not load is a finding, so that it does not hide the others'."""
    if sets or not names:
        return {recipe.name: findings(recipe) for recipe in load_all(names, sets)}
    results = {}
    for name in names:
        try:
            recipe = load(name)
        except BadInput as error:
            results[Path(name).name.removesuffix(".yaml")] = [Finding("recipe", "error", error.message, error.remedy)]
        else:
            results[recipe.name] = findings(recipe)
    return results


def text(name: str, found: list[Finding]) -> str:
    return "\n".join(f"{name}: {finding}" for finding in found) or f"{name}: ok"


def require(recipes: list[Recipe]) -> None:
    """Warn of warnings, and refuse errors."""
    _enforce([(recipe.name, finding) for recipe in recipes for finding in findings(recipe)])


def require_pinned(recipe: Recipe, pins: Mapping[str, Pins]) -> None:
    """As `require`, for what fresh pins show and the lock did not."""
    fresh = _apply(envs.RULES, recipe, pins)
    if fresh:
        known = _apply(envs.RULES, recipe, _locked(recipe))
        _enforce([(recipe.name, finding) for finding in fresh if finding not in known])


def warn_of_envs(recipe: Recipe, pins: Mapping[str, Pins]) -> None:
    """Say what is wrong with the envs as pinned, and refuse nothing."""
    for finding in _apply(envs.RULES, recipe, pins):
        if finding.severity == "error":
            progress.warn(f"{_one_line(recipe.name, finding)} Until then, a build is refused.")
        elif finding.severity == "warning":
            progress.warn(_one_line(recipe.name, finding))


def _one_line(name: str, finding: Finding) -> str:
    return f"{name}: [{finding.rule}] {finding.message} {finding.fix}"


def _enforce(found: list[tuple[str, Finding]]) -> None:
    refused = []
    for name, finding in found:
        if finding.severity == "error":
            refused.append(f"{name}: {finding}")
        elif finding.severity == "warning":
            progress.warn(_one_line(name, finding))
    if refused:
        remedy = "Apply the fixes, or waive a rule that does not hold for you: `waive: [RULE]`."
        raise BadInput("These versions do not go together; nothing was launched.", remedy, "\n".join(refused))
