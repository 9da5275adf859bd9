"""`bakery check`: every finding of every rule, for a recipe and its parents."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bakery import progress
from bakery.errors import BadInput, suggest
from bakery.recipe.load import load, load_all
from bakery.recipe.model import Recipe
from bakery.recipe.rules import RULES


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
    waived = {name for link in recipe.chain for name in link.spec.waive}
    found = [
        Finding("waive", "error", f"There is no rule '{name}' to waive.", suggest(name, names))
        for name in sorted(waived - set(names))
    ]
    for link in recipe.chain:  # a parent is baked as it stands, even where a child replaces a part
        for rule in RULES:
            for problem in rule.test(link):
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
    refused = []
    for recipe in recipes:
        found = findings(recipe)
        refused += [f"{recipe.name}: {finding}" for finding in found if finding.severity == "error"]
        for finding in found:
            if finding.severity == "warning":
                progress.warn(f"{recipe.name}: [{finding.rule}] {finding.message} {finding.fix}")
    if refused:
        remedy = "Apply the fixes, or waive a rule that does not hold for you: `waive: [RULE]`."
        raise BadInput("These versions do not go together; nothing was launched.", remedy, "\n".join(refused))
