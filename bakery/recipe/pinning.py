"""Following the lock, and pinning what it lacks."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from bakery import aws, progress, redact
from bakery.recipe import base_image, lockfile, solve
from bakery.recipe.base_image import BaseImage
from bakery.recipe.components import Environment
from bakery.recipe.lockfile import BasePin, EnvironmentPin, Pins
from bakery.recipe.model import Recipe
from bakery.settings import Settings


@dataclass(frozen=True)
class Pinner:
    settings: Settings
    cloud: aws.Cloud | None
    update: bool = False
    refresh_base: bool = False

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
        """The recipe's pins, and its base unless that is a parent's image."""
        old = self.stored(recipe)
        base_pin, base = self._base(recipe, old.base)
        environments = {
            name: self._environment(recipe, name, wanted, old.environments.get(name))
            for name, wanted in recipe.environments().items()
        }
        return Pins(base=base_pin, environments=environments), base

    def save(self, recipe: Recipe, pins: Pins) -> list[str]:
        """Write the pins, and say what moved."""
        moves = list(pins.moves_since(self.stored(recipe)))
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
        # conda-forge offers its GPU builds only to a system that says it has CUDA.
        cuda = recipe.components.cuda.release if recipe.components.cuda and name.startswith("envs/") else None
        parts = [*solve.conda_specs(wanted), f"for {recipe.target.arch}", f"glibc {recipe.system.glibc}"]
        parts += [f"CUDA {cuda}"] if cuda else []
        if lines := solve.pip_lines(wanted):  # as a digest, since they may name an index
            parts.append(f"pip {hashlib.sha256(chr(10).join(sorted(lines)).encode()).hexdigest()[:12]}")
        request = redact.text(", ".join(parts))
        if old and old.request == request and not self.update:
            return old
        progress.detail(f"Solving {name} for {recipe.name}")
        conda, pip = solve.solve(wanted, recipe.target, cuda, self.settings.cache)
        return EnvironmentPin(request=request, conda=tuple(conda), pip=tuple(pip))
