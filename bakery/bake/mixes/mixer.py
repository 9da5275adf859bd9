"""Checking and baking mixes of two images."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal

from bakery import aws
from bakery.aws import prices
from bakery.bake import clashes, fingerprint, secret_inputs
from bakery.bake.ami.attempt import Attempt
from bakery.bake.ami.start import begin
from bakery.bake.job import Job
from bakery.bake.mixes import changes, parts, side
from bakery.bake.mixes.blend import Blend
from bakery.bake.mixes.changes import Change, Comparison, Cut
from bakery.bake.mixes.checkout import Checkout
from bakery.bake.mixes.errors import CannotMix, MixFailed, Stage
from bakery.bake.mixes.recovery import is_lacking, is_masked, pin_of
from bakery.bake.plan import Step
from bakery.bake.spec import BuildSpec
from bakery.checks import load, stored
from bakery.checks.model import Check
from bakery.checks.stored import GateChecks
from bakery.core import assets, frozen, progress, redact, trees
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import env_libraries, rule_check
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from bakery.recipe.model import Recipe
from bakery.registry import claims, trial_images
from bakery.registry.images import Image
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record
from bakery.registry.trial_images import TrialMark

_HOW_TO_SUPPLY = (
    "The record keeps no secret and no large or binary file: run this in the project's folder, "
    "with those files and values as they were then."
)


@dataclass(frozen=True)
class Obstacle:
    """Why a mix cannot be baked: `check` refuses it, or a piece of it is missing."""

    kind: Literal["refused", "missing"]
    reason: str


@dataclass(frozen=True)
class Estimate:
    """What one bake takes."""

    seconds: float
    cost: float | None  # in US dollars; None if no price is known


@dataclass(frozen=True)
class Trial:
    """A trial image, with the checks that a gate runs on it. The record has nothing of it."""

    image: Image
    checks: GateChecks
    seconds: float = 0
    cost: float | None = 0
    reused: bool = False


def between(cloud: aws.Cloud, good: Image, bad: Image) -> "Mixer":
    """The mixes of two images of one recipe. `cloud` is their home region, in which this changes nothing."""
    if good.recipe != bad.recipe:
        raise CannotMix(f"{good.name} and {bad.name} are of different recipes.", "Name two versions of one recipe.")
    record = Record(cloud)
    manifests = [record.manifest(image.recipe, image.version) for image in (good, bad)]
    if manifests[0].arch != manifests[1].arch:
        raise CannotMix(f"{good.name} is for {manifests[0].arch} and {bad.name} for {manifests[1].arch}.")
    specs = [side.stored_spec(record, manifest) for manifest in manifests]
    commits = list(dict.fromkeys(manifest.git.commit for manifest in manifests if manifest.git))
    checkout = Checkout(bad.recipe, cloud.settings.cache, commits)
    sides = [side.read(record, manifest, spec, checkout) for manifest, spec in zip(manifests, specs, strict=True)]
    return Mixer(cloud, changes.compare(*sides))


@dataclass
class Mixer:
    """The changes between two images, and the good image with any of them. Changes are given by their names."""

    cloud: aws.Cloud
    comparison: Comparison
    _obstacles: dict[frozenset[str], Obstacle | None] = field(default_factory=dict)

    @property
    def changes(self) -> list[Change]:
        return list(self.comparison.changes.values())

    def blend(self, names: Collection[str]) -> Blend:
        """The mix as a recipe and a BuildSpec."""
        by_title = {change.name: part for part, change in self.comparison.changes.items()}
        return Blend(self.comparison, {by_title[name] for name in names})

    def obstacle(self, names: Collection[str]) -> Obstacle | None:
        """Why this mix cannot be baked, or None if it can. It asks AWS nothing."""
        key = frozenset(names)
        if key not in self._obstacles:
            self._obstacles[key] = self._find_obstacle(self.blend(names))
        return self._obstacles[key]

    def warnings(self) -> list[str]:
        """What is missing and which mixes that rules out, and what else may mislead a bisection."""
        good, bad = self.comparison.good, self.comparison.bad
        found = []
        for cut, other, which in ((good, bad, "without"), (bad, good, "with")):
            for name, part in cut.parts.items():
                if not part.lacks:
                    continue
                if change := self.comparison.changes.get(name):
                    found.append(f"{_lack(name, cut)} So no mix {which} the change '{change.name}' can be tried.")
                elif name not in other.parts:
                    found.append(f"{_lack(name, cut)} So no mix that uses it can be tried.")
                elif cut is good and other.parts[name].lacks:
                    found.append(f"{_lack(name, cut)} So no mix can be tried.")
        if any(name != parts.BASE and part.lacks for cut in (good, bad) for name, part in cut.parts.items()) and found:
            found.append(_HOW_TO_SUPPLY)
        for cut in (good, bad):
            try:
                secret_inputs.require(cut.side.recipe, _pip_lines(cut.side.spec))
            except BadInput as error:
                found.append(f"{error.message} So no mix that needs it can be tried. {error.remedy}")
            if cut.side.manifest.resumed:
                found.append(f"{cut.side.manifest.name} was resumed, so it may hold what no mix does.")
            if cut.side.recipe.written.upgrade != "none":
                found.append("A mix with `upgrade` takes today's updates, which may be newer than either image's.")
        return list(dict.fromkeys(found))

    def estimate(self) -> Estimate:
        """The time and cost of one bake, from the longer of the two images' own."""
        recipe = self.comparison.bad.side.recipe
        timings = [cut.side.manifest.timings for cut in (self.comparison.good, self.comparison.bad)]
        seconds = max(each.packer + each.boot_test for each in timings)
        cost = prices.of_instances(self.cloud, [recipe.instance_type], seconds, recipe.written.builder.spot)
        return Estimate(round(seconds), cost)

    def bake(self, names: Collection[str], bisection: str) -> Trial:
        """The mix as a trial image that has passed its boot test: the one that the bisection has, or a new one."""
        if obstacle := self.obstacle(names):
            raise CannotMix(obstacle.reason)
        blend = self.blend(names)
        checks = _checks(blend.spec)
        images = [cut.side.manifest.ami_id for cut in (self.comparison.good, self.comparison.bad)]
        mark = TrialMark(bisection, trees.digest_of_data([images, sorted(blend.chosen)])[:32])
        if image := trial_images.find(self.cloud, mark):
            return Trial(image, stored.for_gate_among(checks), reused=True)
        with frozen.big_files() as big_files:
            job = self._job(blend, checks, big_files, mark)
            with claims.holding(self.cloud, job.step.parent) if job.step.parent else nullcontext():
                image, attempt = _bake(self.cloud, job)
        attempt.log_path.unlink(missing_ok=True)
        return Trial(image, stored.for_gate_among(checks), attempt.timings().total, attempt.cost())

    def _find_obstacle(self, blend: Blend) -> Obstacle | None:
        try:
            spec = blend.spec
        except BadInput as error:
            return Obstacle("refused", error.message)
        except CannotMix as error:
            return Obstacle("missing", error.message)
        if errors := self._new_errors(blend):
            return Obstacle("refused", " ".join(f"[{each.rule}] {each.message}" for each in errors))
        lacks = [_lack(name, cut) for name, cut in blend.taken.items() if name in cut.parts and cut.parts[name].lacks]
        if lacks:
            return Obstacle("missing", " ".join(lacks))
        if not _is_whole(spec):
            return Obstacle("missing", f"This mix needs a file or a masked value that is missing. {_HOW_TO_SUPPLY}")
        try:
            clashes.require_none(blend.recipe)
            _checks(spec)
        except BadInput as error:
            return Obstacle("refused", redact.text(error.message))
        try:
            secret_inputs.require(blend.recipe, _pip_lines(spec))
        except BadInput as error:
            return Obstacle("missing", f"{error.message} {error.remedy}")
        return None

    def _new_errors(self, blend: Blend) -> list[rule_check.Finding]:
        """What the rules refuse in the mix alone. A rule or a catalog may be newer than the images."""
        sides = [self.comparison.good.side, self.comparison.bad.side]
        known = [error for each in sides for error in _errors(each.recipe, each.spec, each.manifest)]
        found = _errors(blend.recipe, blend.spec, blend.cut_for(parts.BASE).side.manifest)
        return [error for error in found if error not in known]

    def _job(self, blend: Blend, checks: list[Check], big_files: frozen.BigFiles, mark: TrialMark) -> Job:
        recipe = blend.recipe
        # This plugin only writes the log, in the form that this release reads.
        reporter = {"callback_plugins": frozen.Reader().tree(assets.ANSIBLE / "callback_plugins")}
        spec = replace(blend.spec, playbook=blend.spec.playbook | reporter)
        good, bad = self.comparison.good.side.manifest, self.comparison.bad.side.manifest
        titles = [change.name for name, change in self.comparison.changes.items() if name in blend.chosen]
        reason = f"{good.name} with these changes of {bad.version}: {', '.join(titles) or 'none'}"
        progress.note(f"{mark.name} is {reason}")
        base = blend.cut_for(parts.BASE).side
        step = Step(recipe, Pins(), spec, fingerprint.of(spec), base.base, base.parent, reason=reason)

        lines = _pip_lines(spec)
        secrets = secret_inputs.require(recipe, lines)
        search = secret_inputs.checks(recipe, secrets, spec.variables.derived["bakery_python"], lines)
        big_files.hold(spec.files())
        return Job(step, checks + search, None, big_files, secrets, trial=mark)


def _bake(cloud: aws.Cloud, job: Job) -> tuple[Image, Attempt]:
    attempt = None
    try:
        with begin(cloud, job, keep_builder=False) as attempt:
            ami = attempt.bake()
            trial_images.drop_tags(cloud, ami, job.step.recipe.written.tags)
            attempt.test(ami)
            return trial_images.keep(cloud, ami), attempt
    except BakeryError as error:
        if attempt is None or not attempt.is_recipes_fault:
            raise
        stage: Stage = "boot test" if attempt.ami else "bake"
        raise MixFailed(stage, error.message, f"Log: {attempt.log_path}", error.details) from error


def _lack(name: str, cut: Cut) -> str:
    manifest = cut.side.manifest
    return redact.text(f"'{name}' of {manifest.name} lacks {', '.join(cut.parts[name].lacks)}.")


def _is_whole(spec: BuildSpec) -> bool:
    """Whatever its parts say, no mask and no mere digest may reach a builder."""
    texts = _pip_lines(spec)
    texts += [upload.destination for upload in spec.uploads]
    texts += [download.url for download in spec.downloads.values()]
    texts += [file.link or file.name for file in spec.files()]
    return not is_masked([spec.variables.merged(), texts]) and not any(map(is_lacking, spec.files()))


def _checks(spec: BuildSpec) -> list[Check]:
    """A parent's check may use a secret of the parent's, which is masked. The parent has passed it."""
    return [check for check in load.from_sources(spec.checks) if not (check.holds_secret and is_masked(check.script))]


def _pip_lines(spec: BuildSpec) -> list[str]:
    return [line for each in spec.environments.values() for line in (*each.pip_options, *each.pip)]


def _errors(recipe: Recipe, spec: BuildSpec, below: Manifest) -> list[rule_check.Finding]:
    """What the rules refuse in a recipe with this BuildSpec's pins, on the parents of that manifest."""
    envs = [(key.removeprefix("envs/"), pin) for key, pin in _pins(spec, below) if key.startswith("envs/")]
    return rule_check.errors(recipe, [env_libraries.from_pin(name, pin) for name, pin in envs])


def _pins(spec: BuildSpec, below: Manifest) -> Iterator[tuple[str, EnvironmentPin]]:
    for parent in below.parents:
        for key, locked in parent.lock.environments.items():
            yield key, EnvironmentPin.model_construct(request="", conda=tuple(locked.conda), pip=tuple(locked.pip))
    for key, environment in spec.environments.items():
        yield key, pin_of(environment)
