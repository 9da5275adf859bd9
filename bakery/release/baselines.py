"""The figures of `stable`, present and past, that a new result is compared with."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from bakery.core import interrupts, progress
from bakery.core.errors import BakeryError
from bakery.registry import ledger, results, verdicts
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict

# The nodes are paid for meanwhile.
_READS_AT_ONCE = 8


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
    with interrupts.side_by_side(_READS_AT_ONCE) as start:
        versions = dict.fromkeys(move.version for move in stack)
        readings = {version: start(partial(_of_version, record, recipe, version, result)) for version in versions}
        for version, reading in readings.items():
            try:
                baseline = reading.result()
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
    has_run = stable_version in found or _has_comparable(record, recipe, stable_version, result)
    return Baselines(found.get(stable_version), best, stable_has_not_run=not has_run)


def _is_comparable(other: Result, result: Result) -> bool:
    """Whether it is another clean result under the same conditions."""
    return other.id != result.id and other.is_comparable_with(result) and not other.problems


def _has_comparable(record: Record, recipe: str, version: str, result: Result) -> bool:
    return any(_is_comparable(other, result) for other in results.read(record, recipe, version))


def _vouches_for_its_figure(verdict: Verdict, version: str) -> bool:
    """An image that is paired with itself passes on however slow nodes."""
    comparison = verdict.comparison
    is_with_itself = comparison is not None and comparison.kind == "paired" and comparison.against == version
    return verdict.passed and not is_with_itself


def _of_version(record: Record, recipe: str, version: str, result: Result) -> Baseline | None:
    """The version's newest figure that passed a gate, so that a bad day does not lower the bar; else its newest."""
    known = verdicts.read(record, recipe, version)
    vouching = [verdict for verdict in known if _vouches_for_its_figure(verdict, version)]
    passed = {results.key_of(recipe, version, verdict.result) for verdict in vouching if verdict.result}
    figure = _newest_figure(record, passed, result)
    if figure is None:
        figure = _newest_figure(record, set(results.keys(record, recipe, version)) - passed, result)
    return None if figure is None else Baseline(version, figure)


def _newest_figure(record: Record, keys: Iterable[str], result: Result) -> float | None:
    """The newest comparable figure among the results under these keys. No older one is read."""
    for key in sorted(keys, reverse=True):
        other = results.at(record, key)
        if other and other.value and _is_comparable(other, result):
            return other.value
    return None
