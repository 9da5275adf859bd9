"""Following the lock, and pinning what it lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bakery import aws
from bakery.catalog.component import Archive, Environment
from bakery.core import download, progress, redact
from bakery.core.errors import BadInput, BakeryError
from bakery.core.settings import Settings
from bakery.recipe import base_image, check
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock import lockfile, solve
from bakery.recipe.lock.lockfile import ArchivePin, BasePin, EnvironmentPin, Pins
from bakery.recipe.model import Recipe


@dataclass(frozen=True)
class Pinner:
    settings: Settings
    cloud: aws.Cloud | None
    update: bool = False
    refresh_base: bool = False
    # For commands that bake nothing: what cannot be pinned now is left out, with a warning.
    lenient: bool = False
    downloads: bool = True
    # By recipe. A child's driver and plugin must suit its parents' envs too, whose pins may not be saved yet.
    found: dict[str, Pins] = field(default_factory=dict, init=False, compare=False)

    @property
    def _local_bases(self) -> Path | None:
        """The local cloud's bases mean nothing on AWS, so their pins stay out of the project."""
        return self.settings.home / "local" / "bases.lock" if self.cloud and self.cloud.is_local else None

    def stored(self, recipe: Recipe) -> Pins:
        pins = lockfile.read(lockfile.FILE).get(recipe.name, Pins())
        if self._local_bases:
            return pins.model_copy(update={"base": lockfile.read(self._local_bases).get(recipe.name, Pins()).base})
        return pins

    def pin(self, recipe: Recipe) -> tuple[Pins, BaseImage | None]:
        """As `resolve`, but refuses envs whose packages turn out not to suit the image. Pin parents first."""
        pins, base = self.resolve(recipe)
        if self.downloads:  # a rendering need not refuse what a build would
            check.require_pinned(recipe, self.found)
        return pins, base

    def resolve(self, recipe: Recipe) -> tuple[Pins, BaseImage | None]:
        """The recipe's pins, and its base unless that is a parent's image."""
        old = self.stored(recipe)
        base_pin, base = self._base(recipe, old.base)
        pins = Pins(base=base_pin)
        for name, archive in recipe.archives().items():
            with self._excusing(recipe, name):
                if not archive.signed:
                    pins.archives[name] = self._archive(recipe, name, archive, old.archives.get(name))
        for name, wanted in recipe.environments().items():
            with self._excusing(recipe, name):
                pins.environments[name] = self._environment(recipe, name, wanted, old.environments.get(name))
        self.found[recipe.name] = pins
        return pins, base

    @contextmanager
    def _excusing(self, recipe: Recipe, name: str) -> Iterator[None]:
        try:
            yield
        except BakeryError as error:
            # A plan must still refuse what a build would; a rendering need not.
            if not self.lenient or (self.downloads and isinstance(error, BadInput)):
                error.message = f"{recipe.name}: {error.message}"
                raise
            progress.warn(f"{recipe.name}: {name} is not pinned. {error.message}")

    def _archive(self, recipe: Recipe, name: str, archive: Archive, old: ArchivePin | None) -> ArchivePin:
        if old and old.source == archive.alternative and not self.update:
            return old
        path = download.local_path(archive.url)
        # Neither this machine's folders nor a URL's token belong in the lock.
        source = f"file:{path.name}" if path else redact.text(archive.url.partition("?")[0])
        known = archive.sha256 or (old.sha256 if old and old.source == source and not self.update else None)
        if path or not known:
            if not (path or self.downloads):
                raise BakeryError("`bakery lock` pins it.")
            found = download.fetch(archive.url)
            if known and found != known:
                raise BadInput(
                    f"The checksum of {name} does not match: {path} has sha256 {found}, and the pin is {known}.",
                    "If that change is expected, set `sha256` in the recipe or run `bakery lock --update`.",
                )
            if not known and not self.lenient and not (old and old.sha256 == found):
                progress.warn(f"{recipe.name}: {name} pinned on first use: {source} has sha256 {found}.")
            known = found
        return ArchivePin(source=source, sha256=known)

    def save(self, recipe: Recipe, pins: Pins) -> list[str]:
        """Write the pins, and say what moved."""
        old = self.stored(recipe)
        # What a rehearsal leaves out stays pinned for AWS.
        for_aws = recipe.for_cloud(local=False).archives().keys() - recipe.archives().keys()
        kept = {name: pin for name, pin in old.archives.items() if name in for_aws}
        pins = pins.model_copy(update={"archives": kept | pins.archives})
        moves = list(pins.moves_since(old))
        if self._local_bases:
            lockfile.write(self._local_bases, recipe.name, Pins(base=pins.base))
            pins = pins.model_copy(update={"base": lockfile.read(lockfile.FILE).get(recipe.name, Pins()).base})
        lockfile.write(lockfile.FILE, recipe.name, pins)
        return moves

    def _base(self, recipe: Recipe, old: BasePin | None) -> tuple[BasePin | None, BaseImage | None]:
        if recipe.parent:
            return None, None
        request = base_image.request(recipe)
        old = old if old and old.request == request else None
        if self.cloud is None:
            return old, None
        if old and not (self.update or self.refresh_base):
            return old, base_image.pinned(self.cloud, recipe, old.owner, old.name)
        image = base_image.newest(self.cloud, recipe)
        return None if recipe.spec.base.ami else BasePin(request=request, owner=image.owner, name=image.name), image

    def _environment(
        self, recipe: Recipe, name: str, wanted: Environment, old: EnvironmentPin | None
    ) -> EnvironmentPin:
        request = solve.request(recipe, name, wanted)
        if old and old.request == request and not self.update:
            return old
        progress.detail(f"Solving {name} for {recipe.name}")
        conda, pip = solve.solve(wanted, recipe.target, solve.cuda_for(recipe, name), self.settings.cache)
        return EnvironmentPin(request=request, conda=tuple(conda), pip=tuple(pip))


def complete(recipe: Recipe, pins: Pins) -> bool:
    archives = {name for name, archive in recipe.archives().items() if not archive.signed}
    return archives <= pins.archives.keys() and recipe.environments().keys() <= pins.environments.keys()


def lock(pinner: Pinner, recipes: list[Recipe]) -> dict[str, list[str]]:
    """What moved, by recipe. Nothing is written unless all can be pinned."""
    pinned = [(recipe, pinner.resolve(recipe)[0]) for recipe in recipes]
    # Pins that do not suit the image are written all the same, so that `check` sees them and a waiver can keep them.
    for recipe in recipes:
        check.warn_of_envs(recipe, pinner.found)
    return {recipe.name: pinner.save(recipe, pins) for recipe, pins in pinned}
