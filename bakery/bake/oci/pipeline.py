"""`bakery container`: check, lock, and then for each recipe of the chain either reuse an image, or bake one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bakery import aws
from bakery.bake import backend, lint
from bakery.bake import plan as planner
from bakery.bake.oci import attempt, base, cache_place, delivery, job, plan, store, wandb_run
from bakery.bake.oci.base import Base
from bakery.bake.oci.job import Job
from bakery.bake.oci.plan import Step
from bakery.checks.model import count_by_status
from bakery.containers.stored import StoredImage
from bakery.core import files, frozen, progress
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe
from bakery.registry.container_manifest import ContainerManifest


@dataclass(frozen=True)
class Options:
    """The flags of `bakery container`."""

    out: Path | None = None
    push: str | None = None
    base: str | None = None
    force: bool = False  # it reaches the named recipe, not its parents
    refresh_base: bool = False
    overridden: bool = False  # by --set, which makes the bake an experiment: it writes no lock and moves no `latest`


@dataclass(frozen=True)
class _Link:
    """The container of one recipe of the chain."""

    image: StoredImage
    manifest: ContainerManifest
    reused: bool
    reason: str


@dataclass(frozen=True)
class ContainerResult:
    """A container that was baked or reused, and where it went."""

    recipe: str
    fingerprint: str
    name: str  # its reference in Podman's store
    id: str
    digest: str  # of its manifest: in the registry if it was pushed, else in the archive, else in the store
    reused: bool
    reason: str
    compiled: list[Json]  # what this bake compiled or took from the cache, as the manifest lists it
    seconds: float
    checks: dict[str, int]  # how many ended in each way
    left_out: list[str]
    out: str | None
    pushed: str | None  # REPOSITORY@DIGEST

    def summary(self) -> Json:
        """The result as `--json` shows it."""
        return dict(vars(self))


def build(recipe: Recipe, options: Options, settings: Settings, connect: Callable[[], aws.Cloud]) -> ContainerResult:
    """The recipe's container, on those of its parents. `connect` is called only for a cache that is in a bucket."""
    lint.require([recipe])
    recipe = recipe.for_container()
    base.require_possible(recipe, options.base)
    places = delivery.prepare(options.out, options.push, settings)
    pinned = planner.lock(Pinner(settings, None), [recipe], local=False, save=not options.overridden)
    with base.obtained(recipe, options.base, options.refresh_base, settings) as root:
        link = _bake_chain(plan.steps(pinned, root), root, options, settings, connect)
    delivered = places.send(link.image.id, is_latest=not options.overridden)
    manifest = link.manifest
    return ContainerResult(
        recipe=recipe.name,
        fingerprint=manifest.fingerprint,
        name=manifest.name,
        id=manifest.id,
        digest=delivered.digest,
        reused=link.reused,
        reason=link.reason,
        compiled=[] if link.reused else [part.plain() for part in manifest.compiled],
        seconds=0 if link.reused else manifest.timings.total,
        checks=count_by_status(manifest.checks),
        left_out=recipe.left_out,
        out=str(delivered.out) if delivered.out else None,
        pushed=delivered.pushed,
    )


def _bake_chain(
    steps: list[Step], root: Base, options: Options, settings: Settings, connect: Callable[[], aws.Cloud]
) -> _Link:
    """Reuse images for as long as there are any. All above the first that is missing must be baked too."""
    links = _reusable(steps[:-1] if options.force else steps, root)
    open_shelf = cache_place.opener(settings, connect)
    with frozen.big_files() as big_files:
        # All at once, so that a child's missing secret or malformed check costs no bake of its parent.
        jobs = [job.prepare(step, big_files, open_shelf) for step in steps[len(links) :]]
        for link in links:
            _announce_reuse(link)
            _mark_latest(link, options)
        for each in jobs:
            is_forced = options.force and each is jobs[-1]
            links.append(_bake_once(each, links[-1] if links else None, root, is_forced, settings))
            _mark_latest(links[-1], options)
    return links[-1]


def _reusable(steps: list[Step], root: Base) -> list[_Link]:
    links = []
    below = root.image
    for step in steps:
        link = _reuse(step, below)
        if link is None:
            break
        links.append(link)
        below = link.image
    return links


def _reuse(step: Step, below: StoredImage) -> _Link | None:
    image = store.find(step.recipe.name, step.on(below).fingerprint)
    if image is None:
        return None
    manifest = store.manifest_of(image.id)
    return _Link(image, manifest, reused=True, reason=f"nothing changed since {manifest.version}")


def _announce_reuse(link: _Link) -> None:
    progress.note(f"{link.manifest.recipe}: reuse ({link.reason})")


def _bake_once(work: Job, parent: _Link | None, root: Base, is_forced: bool, settings: Settings) -> _Link:
    """Bake, unless another command is at the same container. A second one would take the tag of the first."""
    below = Base(parent.manifest.name, parent.image) if parent else root
    work = replace(work, step=work.step.on(below.image))
    name = work.step.recipe.name

    def announce_wait() -> None:
        progress.note(f"Waiting for another command that bakes the container of {name}.")

    with files.locked(settings.cache / "container-locks" / f"{name}-{work.step.fingerprint}", announce_wait):
        if not is_forced and (link := _reuse(work.step, below.image)):
            _announce_reuse(link)
            return link
        return _bake(work, below, parent, is_forced, settings)


def _bake(work: Job, below: Base, parent: _Link | None, is_forced: bool, settings: Settings) -> _Link:
    recipe = work.step.recipe
    reason = "forced" if is_forced else plan.why_baked(work.step)
    progress.note(f"{recipe.name}: bake ({reason})")
    if left_out := [name for name in recipe.left_out if name in recipe.own.present()]:
        progress.note(f"These belong to the host, so the container leaves them out: {', '.join(left_out)}.")
    draft = work.draft(below, parent.manifest if parent else None, reason)
    with attempt.begin(work, draft, below.image, settings) as running:
        image, manifest = backend.complete(running)
    cache_place.trim_folder(settings)
    wandb_run.record(settings, manifest, running.log_text())
    return _Link(image, manifest, reused=False, reason=reason)


def _mark_latest(link: _Link, options: Options) -> None:
    if not options.overridden:
        store.tag(link.image, link.manifest.recipe, store.LATEST)
