"""`bakery check`: every finding of every rule, for a recipe and its parents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bakery.catalog import components, loader, role_files, tables
from bakery.core import progress
from bakery.core.errors import BadInput, suggest
from bakery.recipe import env_libraries, rules
from bakery.recipe.load import load, load_all
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.recipe.rules import envs
from bakery.recipe.rules.rule import Problem, Rule
from bakery.recipe.rules.stack import Stack

Severity = Literal["error", "warning", "waived"]


@dataclass(frozen=True)
class Finding:
    """One problem of a recipe, with the rule that found it and where that rule's facts come from."""

    rule: str
    severity: Severity
    message: str
    fix: str
    source: str = ""

    def __str__(self) -> str:
        source = f"\n  source: {self.source}" if self.source else ""
        return f"{self.severity} [{self.rule}] {self.message}\n  fix: {self.fix}{source}"


def findings(recipe: Recipe) -> list[Finding]:
    """What the rules find in the recipe and its parents."""
    applicable = rules.with_those_of(component.definition for component in recipe.components.in_order)
    return _misnamed_catalog() + _misspelt_waivers(recipe, applicable) + _apply(applicable, recipe, _locked(recipe))


def errors(recipe: Recipe, libraries: list[env_libraries.EnvLibraries]) -> list[Finding]:
    """What the rules refuse in this one recipe, if its image's envs have these libraries. The lock is not read."""
    waived = _waived(recipe)
    stack = Stack(recipe, libraries)
    return [
        Finding(rule.name, "error", problem.message, problem.fix, rule.source)
        for rule in rules.with_those_of(component.definition for component in recipe.components.in_order)
        for problem in rule.test(stack)
        if _severity(problem, rule.name in waived) == "error"
    ]


def of_env(recipe: Recipe, env: env_libraries.EnvLibraries) -> list[Finding]:
    """What the rules would find in an env with these libraries, on the recipe's image."""
    waived = _waived(recipe)
    return [
        Finding(rule.name, _severity(problem, rule.name in waived), problem.message, problem.fix, rule.source)
        for rule in envs.RULES
        for problem in rule.test(Stack(recipe, [env]))
    ]


def _misnamed_catalog() -> list[Finding]:
    """Only a warning, since the file may belong to another tool."""
    misnamed = tables.FILE.with_suffix(".yml")
    if not misnamed.exists():
        return []
    return [Finding("catalog", "warning", f"{misnamed} is not read.", f"If it is for bakery, name it {tables.FILE}.")]


def _misspelt_waivers(recipe: Recipe, applicable: Sequence[Rule]) -> list[Finding]:
    unused = _waived(recipe) - {rule.name for rule in applicable}
    if not unused:
        return []
    # A waiver may name the rule of a component that this recipe does not have.
    kinds, _ = loader.load_all()
    names = {rule.name for rule in rules.with_those_of(kind.definition for kind in kinds.values())}
    return [
        Finding("waive", "error", f"There is no rule '{name}' to waive.", suggest(name, names))
        for name in sorted(unused - names)
    ]


def _waived(recipe: Recipe) -> set[str]:
    return {name for link in recipe.chain for name in link.written.waive}


def _locked(recipe: Recipe) -> Mapping[str, Pins]:
    """Rules look at the pins of envs alone, so other recipes are checked without reading the lock."""
    conda = recipe.components.conda
    return lockfile.read(lockfile.FILE) if conda and conda.envs else {}


def _apply(applicable: Sequence[Rule], recipe: Recipe, pins: Mapping[str, Pins]) -> list[Finding]:
    waived = _waived(recipe)
    found = []
    for link in recipe.chain:  # a parent is baked as it stands, even where a child replaces a part
        stack = Stack(link, env_libraries.of(link, pins))
        own_rows = _described_by_the_project(link)
        for rule in applicable:
            for problem in rule.test(stack):
                severity = _severity(problem, is_waived=rule.name in waived)
                if severity != "warning" or link is recipe:
                    source = _source(problem, rule, own_rows)
                    found.append(Finding(rule.name, severity, problem.message, problem.fix, source))
    return list(dict.fromkeys(found))


def _described_by_the_project(recipe: Recipe) -> list[str]:
    """The recipe's instance types and system, as far as the project's catalog adds or corrects them."""
    shipped = tables.shipped()
    names = [kind.name for kind in recipe.target.types if kind != shipped.instance_type(kind.name)]
    if recipe.system != shipped.systems.get(recipe.system.name):
        names.append(recipe.system.name)
    return names


def _source(problem: Problem, rule: Rule, own_rows: Sequence[str]) -> str:
    """Where a problem's facts come from."""
    if problem.source:
        return problem.source
    if rule.source and own_rows:
        return f"{rule.source}; for {', '.join(own_rows)}, your {tables.FILE}"
    return rule.source


def _severity(problem: Problem, is_waived: bool) -> Severity:
    if is_waived:
        return "waived"
    return "warning" if problem.warning else "error"


def by_name(
    names: Sequence[str],
    sets: Sequence[str],
    *,
    everything: bool = False,
    more: Callable[[Recipe], list[Finding]] | None = None,
) -> dict[str, list[Finding]]:
    """The findings of each recipe, with those that `more` adds, and of each component folder that has some.

    A recipe that does not load is a finding, so that it does not hide the others'. A mistake in a component that none
    of the recipes uses is only a warning, unless `everything` is checked.
    """

    def all_findings(recipe: Recipe) -> list[Finding]:
        return findings(recipe) + (more(recipe) if more else [])

    results = {}
    if sets or not names:
        results = {recipe.name: all_findings(recipe) for recipe in load_all(names, sets)}
    else:
        for name in names:
            try:
                recipe = load(name)
            except BadInput as error:
                stem = Path(name).name.removesuffix(".yaml")
                results[stem] = [Finding("recipe", "error", error.message, error.remedy)]
            else:
                results[recipe.name] = all_findings(recipe)

    reported = {finding.message for found in results.values() for finding in found}
    of_unused_components = _of_components("error" if everything else "warning")
    for name, finding in of_unused_components.items():
        if finding.message not in reported:
            reported.add(finding.message)
            results[str(loader.FOLDER / name)] = [finding]
    return results


def _of_components(severity: Severity) -> dict[str, Finding]:
    """The first mistake in each of the project's component folders that has one, by the folder's name."""
    found = {}
    for name, folder in loader.project_folders().items():
        if loader.folders()[name] != folder:
            cause = f"{role_files.shown(folder)} has no meta/component.yml, so recipes get the shipped {name}."
            found[name] = Finding("component", "warning", cause, "Add that file, or rename the folder.")
            continue
        try:
            components.install_order(loader.with_requirements(name))
        except BadInput as error:
            found[name] = Finding("component", severity, error.message, error.remedy)
    return found


def text(name: str, found: list[Finding]) -> str:
    """One recipe's findings as `check` prints them."""
    if not found:
        return f"{name}: ok"
    return "\n".join(f"{name}: {finding}" for finding in found)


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
