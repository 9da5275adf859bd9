"""One night's work: build, qualify, publish and prune, with a summary. One recipe's failure stops no other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bakery import aws
from bakery.bake import build
from bakery.bake.plan import in_order
from bakery.catalog.systems import host_arch
from bakery.core import progress, times, units
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.recipe import check
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.registry import channels, diff, images, pointers, prune, publish, resolve, verdicts
from bakery.registry.diff import markdown_cell
from bakery.registry.record import Record
from bakery.release import gate

# GitHub drops a summary of more than 1 MiB.
_LONGEST_DIFF = 60_000


def families(names: Sequence[str], rehearsal: bool = False) -> list[Json]:
    """A job for each root recipe and its descendants, so that a shared parent is baked once."""
    jobs: dict[str, list[str]] = {}
    for name in names:
        try:
            root = load(name).chain[0]
        except BadInput:  # its own job will say why
            jobs.setdefault(name, []).append(name)
            continue
        base = root.spec.base
        if not (rehearsal and (root.target.arch != host_arch() or base.ssm or base.name or base.ami)):
            jobs.setdefault(root.name, []).append(name)
    return [{"name": root, "recipes": " ".join(members)} for root, members in jobs.items()]


@dataclass
class Outcome:
    recipe: str
    image: Json | None = None
    diff: Json | None = None
    verdict: Json | None = None
    gate_cost: float | None = 0
    published: list[str] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        progress.warn(f"{self.recipe}: {message}")

    @contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        try:
            yield
        except aws.FAILURES as error:
            self.errors.append(f"{what}: {aws.explain(error)}")
            progress.warn(f"{self.recipe}: {self.errors[-1]}")

    @property
    def failed(self) -> bool:
        return bool(self.errors) or (self.verdict or {}).get("verdict") == "failed"


def run(cloud: aws.Cloud, names: Sequence[str], qualify: bool, keep: int) -> list[Outcome]:
    outcomes: dict[str, Outcome] = {}
    recipes = []
    for name in names:
        unreadable = Outcome(name)
        with unreadable.attempting("load"):
            recipes.append(load(name))
        if unreadable.errors:
            outcomes[name] = unreadable
    for recipe in in_order(recipes, cloud.is_local):
        outcome = outcomes[recipe.name] = Outcome(recipe.name)
        if recipe.parent and not outcomes[recipe.parent.name].image:
            outcome.errors.append(f"build: its parent {recipe.parent.name} failed.")
            continue
        with outcome.attempting("build"):
            _build_and_qualify(cloud, recipe, outcome, qualify)
        with outcome.attempting("publish"):
            _publish(cloud, outcome)
    # Children first, so that their old parents can go the same night.
    for outcome in reversed(outcomes.values()):
        with outcome.attempting("prune"):
            rows = prune.prune(Record(cloud), outcome.recipe, prune.Policy(keep), act=True) if outcome.image else []
            outcome.pruned = [row["version"] for row in rows if row["done"]]
    return list(outcomes.values())


def _build_and_qualify(cloud: aws.Cloud, recipe: Recipe, outcome: Outcome, qualify: bool) -> None:
    record, earlier = Record(cloud), images.ready(cloud, recipe.name)
    check.require([recipe])
    # A parent has had its turn, and its base must not move again under its children.
    with _noticing_new_pins(outcome):
        image = build.build(cloud, [recipe], build.Options(refresh_base=recipe.parent is None))[-1]
    outcome.image = image.summary()
    if earlier and not image.reused:
        outcome.diff = diff.compare(
            *(record.manifest(recipe.name, each.version).plain() for each in (earlier[-1], image))
        )
    outcome.verdict = verdicts.standing(record, recipe.name, image.version)
    if qualify and recipe.spec.gate:
        with outcome.attempting("qualify"):
            outcome.verdict = gate.qualify(cloud, image, promote=True, again=False)
            outcome.gate_cost = outcome.verdict["cost"] if outcome.verdict["measured"] else 0
            if outcome.verdict["verdict"] == "untested":
                outcome.warn("Its gate did not run, so stable stays where it is.")


@contextmanager
def _noticing_new_pins(outcome: Outcome) -> Iterator[None]:
    """A runner's lock is lost with it, so what a build pins there is chosen afresh every night."""

    def pins() -> dict[str, object]:
        # Without the base, which the nightly moves on purpose.
        stored = lockfile.read(lockfile.FILE).get(outcome.recipe, Pins())
        return {**stored.archives, **stored.environments}

    before = pins()
    try:
        yield
    finally:
        if new := sorted(name for name, pin in pins().items() if before.get(name) != pin):
            outcome.warn(
                f"{lockfile.FILE} did not pin {', '.join(new)}. Until it does, no checksum guards them, and any new "
                f"release causes a bake and a gate. Run `bakery lock --all`, and commit {lockfile.FILE}."
            )


def _publish(cloud: aws.Cloud, outcome: Outcome) -> None:
    regions, grantees = cloud.settings.publish_regions, cloud.settings.share_with
    if (regions or grantees) and (stable := pointers.value(cloud, pointers.parameter(outcome.recipe, channels.STABLE))):
        result = publish.publish(*resolve.at_home(cloud, stable), regions, grantees)
        outcome.published = list(result.regions)
        result.require_success()


def markdown(outcomes: list[Outcome]) -> str:
    lines = ["| Recipe | Image | Why | Verdict | Time | Cost |", "| --- " * 6 + "|"]
    notes = []
    for outcome in outcomes:
        image, verdict = outcome.image or {}, outcome.verdict or {}
        costs = (image.get("cost"), outcome.gate_cost)
        cells = [
            outcome.recipe,
            "{name} ({ami_id})".format(**image) if image else "failed",
            image.get("reason"),
            f"{verdict['verdict']}, and stable" if verdict.get("promoted") else verdict.get("verdict", "none"),
            times.human(image.get("seconds", 0)),
            units.dollars(None if None in costs else sum(filter(None, costs))),
        ]
        lines.append("| " + " | ".join(map(markdown_cell, cells)) + " |")
        said = [*outcome.errors, *outcome.warnings, *verdict.get("reasons", []), *verdict.get("warnings", [])]
        if outcome.published:
            said.append(f"Published in {', '.join(outcome.published)}.")
        if outcome.pruned:
            said.append(f"Pruned {', '.join(outcome.pruned)}.")
        notes += ["", *(f"- {markdown_cell(outcome.recipe)}: {markdown_cell(words)}" for words in said)]
        for changes in filter(None, (outcome.diff, verdict.get("diff"))):
            notes += ["", diff.markdown(changes)[:_LONGEST_DIFF]]
    return "\n".join([*lines, *notes]).rstrip() + "\n"
