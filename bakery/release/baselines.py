"""The figures of `stable`, present and past, that a new result is compared with."""

from dataclasses import dataclass

from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.registry import ledger, results, verdicts
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict


@dataclass(frozen=True)
class Baseline:
    """One version's figure under the same conditions as the new result."""

    version: str
    value: float


@dataclass(frozen=True)
class Baselines:
    """The figure of the present `stable`, and the best of any that no rollback has undone. Either may be missing."""

    stable: Baseline | None = None
    best: Baseline | None = None
    image_is_stable: bool = False  # so its figure is the image's own earlier one
    stable_has_not_run: bool = False  # there is another image that is `stable`, and it has no comparable result at all
    title: str = STABLE  # what the sentences call that image, since a bisection puts another in its place


def require_readable(record: Record, recipe: str) -> None:
    """Raise an error if `stable`'s results or verdicts are damaged, so that no nodes are paid for in vain."""
    target = ledger.read(record, recipe).target(STABLE)
    if target:
        results.read(record, recipe, target.version)
        verdicts.read(record, recipe, target.version)


def read(record: Record, image: Image, result: Result) -> Baselines:
    """The baselines for an image's result. Damage to `stable`'s is an error: without it, a regression would pass."""
    recipe = image.recipe
    stack = ledger.read(record, recipe).stack(STABLE)
    if not stack:
        return Baselines()
    stable_version = stack[-1].version
    found: dict[str, Baseline] = {}
    for version in dict.fromkeys(move.version for move in stack):
        try:
            baseline = _of_version(record, recipe, version, result)
        except BakeryError as error:
            if version == stable_version:
                raise
            progress.warn(f"The past stable {version} is left out of the comparison. {error.message}")
            continue
        if baseline:
            found[version] = baseline
    best = max(found.values(), key=lambda baseline: baseline.value, default=None)
    if stable_version == image.version:
        return Baselines(found.get(stable_version), best, image_is_stable=True)
    has_run = stable_version in found or bool(_comparable(record, recipe, stable_version, result))
    return Baselines(found.get(stable_version), best, stable_has_not_run=not has_run)


def _comparable(record: Record, recipe: str, version: str, result: Result) -> list[Result]:
    """The version's other clean results under the same conditions, oldest first."""
    others = [other for other in results.read(record, recipe, version) if other.id != result.id]
    return [other for other in others if other.is_comparable_with(result) and not other.problems]


def _vouches_for_its_figure(verdict: Verdict, version: str) -> bool:
    """An image that is paired with itself passes on however slow nodes."""
    comparison = verdict.comparison
    is_with_itself = comparison is not None and comparison.kind == "paired" and comparison.against == version
    return verdict.passed and not is_with_itself


def _of_version(record: Record, recipe: str, version: str, result: Result) -> Baseline | None:
    """The version's newest figure that passed a gate, so that a bad day does not lower the bar; else its newest."""
    known = verdicts.read(record, recipe, version)
    passed = {verdict.result for verdict in known if _vouches_for_its_figure(verdict, version)}
    newest = None
    for other in reversed(_comparable(record, recipe, version, result)):
        if not other.value:
            continue
        if other.id in passed:
            return Baseline(version, other.value)
        if newest is None:
            newest = Baseline(version, other.value)
    return newest
