"""One night's work: build, scan, qualify, publish and prune. One recipe's failure stops no other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bakery import aws
from bakery.audit.scanning.scanner import Scanner
from bakery.bake import family, image_diff, pipeline
from bakery.bake.pipeline import BuildResult
from bakery.catalog.systems import host_arch
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.registry import gates, ledger, listing, pointers, promotion, prune, publish, resolve, stable_policy
from bakery.registry.record import Record
from bakery.registry.retention import Policy
from bakery.registry.stable_policy import Candidate, Run
from bakery.registry.verdicts import Verdict
from bakery.release import gate_report, nightly_scans, retries
from bakery.release.qualify import Request, qualify_in_run
from bakery.release.recipe_night import RecipeNight


def families(names: Sequence[str], rehearsal: bool = False) -> list[Json]:
    """A CI job for each root recipe and its descendants, so that a shared parent is baked once.

    With `rehearsal`, only those that the local cloud can bake on this machine.
    """
    jobs: dict[str, list[str]] = {}
    for name in names:
        try:
            root = load(name).chain[0]
        except BadInput:  # its own job will say why
            jobs.setdefault(name, []).append(name)
            continue
        if not rehearsal or _can_be_baked_locally(root):
            jobs.setdefault(root.name, []).append(name)
    return [{"name": root, "recipes": " ".join(members)} for root, members in jobs.items()]


def _can_be_baked_locally(root: Recipe) -> bool:
    return root.target.arch == host_arch() and not root.on_own_base


def run(cloud: aws.Cloud, names: Sequence[str], run_gates: bool, keep: int) -> list[RecipeNight]:
    """Do the night's work for these recipes and their parents. A prune spares the newest `keep` images of each."""
    nights: dict[str, RecipeNight] = {}
    recipes = []
    for name in names:
        night = RecipeNight(name)
        with night.attempting("load"):
            recipes.append(load(name))
        if night.errors:
            nights[name] = night
    recipes = family.with_parents(recipes, cloud.is_local)
    nights |= {recipe.name: RecipeNight(recipe.name) for recipe in recipes}
    runs = _begin_runs(cloud, recipes, nights) if run_gates else {}
    scanner = Scanner(cloud.settings)
    for recipe in recipes:
        night = nights[recipe.name]
        if recipe.parent and nights[recipe.parent.name].image is None:
            night.errors.append(f"build: its parent {recipe.parent.name} failed.")
            continue
        with night.attempting("build"):
            image = _build(cloud, recipe, night)
            image = _with_new_fixes(cloud, scanner, recipe, image, night)
            with night.attempting("qualify"):
                _qualify(cloud, scanner, recipe, image, runs.get(recipe.name), night)
        with night.attempting("publish"):
            _publish_stable(cloud, night)
    # Children first, so that their old parents can go the same night.
    for night in reversed(nights.values()):
        if night.image:
            with night.attempting("prune"):
                rows = prune.prune(Record(cloud), night.recipe, Policy(keep), act=True)
                night.pruned = [row.image.version for row in rows if row.done]
    for recipe in recipes:
        with nights[recipe.name].attempting("read stable"):
            _note_stable(cloud, nights[recipe.name])
        nightly_scans.scan_image_and_stable(Record(cloud), scanner, recipe, nights[recipe.name])
    return list(nights.values())


def _begin_runs(cloud: aws.Cloud, recipes: Sequence[Recipe], nights: dict[str, RecipeNight]) -> dict[str, Run]:
    """Note each `stable` before the first bake, since somebody may move one in the hours until its recipe's turn."""
    runs = {}
    for recipe in recipes:
        if recipe.written.all_gates:
            with nights[recipe.name].attempting("qualify"):
                runs[recipe.name] = promotion.begin_run(Record(cloud), recipe.name)
    return runs


def _build(cloud: aws.Cloud, recipe: Recipe, night: RecipeNight, why_forced: str | None = None) -> BuildResult:
    record = Record(cloud)
    earlier = [image for image in listing.ready(cloud, recipe.name) if not image.resumed]
    # A parent has had its turn, and its base must not move again under its children.
    options = pipeline.Options(refresh_base=recipe.parent is None)
    if why_forced:
        options = pipeline.Options(force=True, why_forced=why_forced)
    with _noticing_new_pins(night):
        image = pipeline.build(lambda: cloud, [recipe], options)[-1]
    night.image = image
    if earlier and not image.reused:
        try:
            before = record.manifest(recipe.name, earlier[-1].version)
        except BakeryError as error:  # the new image is sound, and goes on to its gate
            night.warn(f"The changes since {earlier[-1].version} are unknown. {error.message}")
        else:
            night.diff = image_diff.compare(record, before, record, record.manifest(recipe.name, image.version))
    return image


def _with_new_fixes(
    cloud: aws.Cloud, scanner: Scanner, recipe: Recipe, image: BuildResult, night: RecipeNight
) -> BuildResult:
    """The image, or a new one if `upgrade` has fixes to take. The fingerprint cannot know of those."""
    if recipe.written.upgrade == "none":
        return image
    record = Record(cloud)
    fixes = []
    if image.reused:
        with night.scanning(is_asked_for=True):
            fixes = nightly_scans.fixes_to_bake_with(record, scanner, recipe, image.version)
    if fixes:
        with night.attempting("build with fixes"):
            image = _build(cloud, recipe, night, nightly_scans.reason_to_bake(fixes))
            night.scans.rebaked_for = fixes
    with night.scanning(is_asked_for=True):
        if not image.reused:
            nightly_scans.note_missed_fixes(record, scanner, recipe, image.version)
        if warning := nightly_scans.warning_about_missed_fixes(record, scanner, recipe, image.version):
            night.warn(warning)
    return image


@contextmanager
def _noticing_new_pins(night: RecipeNight) -> Iterator[None]:
    """Warn if the block adds to the lock. A runner's lock is lost with it, so those pins are new every night."""

    def pins() -> dict[str, object]:
        # Without the base, which the nightly moves on purpose.
        stored = lockfile.read(lockfile.FILE).get(night.recipe, Pins())
        of_galaxy = stored.galaxy.by_label() if stored.galaxy else {}
        return {**stored.archives, **stored.environments, **of_galaxy}

    before = pins()
    try:
        yield
    finally:
        new = sorted(name for name, pin in pins().items() if before.get(name) != pin)
        if new:
            night.warn(
                f"{lockfile.FILE} did not pin {', '.join(new)}. Until it does, no checksum guards them, and any new "
                f"release causes a bake and a gate. Run `bakery lock --all`, and commit {lockfile.FILE}."
            )


def _qualify(
    cloud: aws.Cloud, scanner: Scanner, recipe: Recipe, image: BuildResult, run: Run | None, night: RecipeNight
) -> None:
    """Gate the image that this checkout gave, wherever `latest` is by now. Without a `run`, no gate runs."""
    with_gate = recipe if gates.is_the_projects(recipe.path) else None
    night.verdict = _earlier_verdict(gates.candidate(Record(cloud), image, with_gate))
    if run is None:
        return
    report = qualify_in_run(cloud, image, with_gate, run, Request(if_needed=True, with_retries=True), scanner)
    night.qualification = report
    night.verdict = report.verdict
    night.scans.note(report.screening, report.refusal)
    if report.given_up:
        night.warn(" ".join(report.given_up))
    elif retries.other_nodes_may_decide(night.verdict):
        night.warn("Its gate decided nothing, so stable stays where it is. The next night tries again.")
    elif night.verdict.verdict == "untested":
        night.warn("Its gate did not run, so stable stays where it is.")
    if report.yielded:
        night.warn(report.yielded)


def _earlier_verdict(candidate: Candidate) -> Verdict | None:
    """What the recipe's gates have found, if that is a failure or a pass of them all."""
    standing = {}
    for name in candidate.gates:
        if verdict := stable_policy.reusable_verdict(candidate, name):
            standing[name] = verdict
    if not standing:
        return None
    if len(candidate.gates) == 1:
        return standing.popitem()[1]
    verdict = gate_report.overall(standing)
    return verdict if verdict.failed or standing.keys() == candidate.gates.keys() else None


def _note_stable(cloud: aws.Cloud, night: RecipeNight) -> None:
    night.stable = ledger.read(Record(cloud), night.recipe).target(pointers.STABLE)
    parameter = pointers.parameter(night.recipe, pointers.STABLE)
    launched = pointers.value(cloud, parameter)
    recorded = night.stable.ami_id if night.stable else None
    if launched != recorded:
        night.warn(
            f"Launchers read {launched or 'nothing'} from {parameter}, but the ledger has {recorded or 'nothing'}. "
            f"See `bakery history {night.recipe} stable`, and promote the image that is meant."
        )


def _publish_stable(cloud: aws.Cloud, night: RecipeNight) -> None:
    settings = cloud.settings
    if not (settings.publish_regions or settings.share_with):
        return
    stable = pointers.value(cloud, pointers.parameter(night.recipe, pointers.STABLE))
    if stable is None:
        return
    record, image = resolve.at_home(cloud, stable)
    publication = publish.publish(record, image, settings.publish_regions, settings.share_with)
    night.published = list(publication.regions)
    publication.require_success()
