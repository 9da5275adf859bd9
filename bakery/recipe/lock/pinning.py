"""Following the lock, and pinning what it lacks."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakery import aws
from bakery.catalog.component import Archive, Environment
from bakery.core import download, progress, redact
from bakery.core.errors import BadInput, BakeryError
from bakery.core.settings import Settings
from bakery.recipe import base_image, rule_check, secret_values
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock import addresses, lockfile, solve, specs
from bakery.recipe.lock.lockfile import ArchivePin, BasePin, EnvironmentPin, GalaxyPins, Pins
from bakery.recipe.model import Recipe

# The parameters with which S3, CloudFront, Google and Azure sign an address. They change while the file stays.
_SIGNING_PARAMETER = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|key-pair-id|policy|expires|signature|[\w-]*token|sig|s[etvp]|sk\w+)=",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pinner:
    """Gives each recipe its pins: the lock's where they still hold, and else fresh ones."""

    settings: Settings
    cloud: aws.Cloud | None
    update: bool = False
    refresh_base: bool = False
    # For commands that bake nothing: what cannot be pinned now is left out, with a warning.
    lenient: bool = False
    downloads: bool = True
    dry_run: bool = False  # `save` only says what would move
    # By recipe. A child's driver and plugin must suit its parents' envs too, whose pins may not be saved yet.
    found: dict[str, Pins] = field(default_factory=dict, init=False, compare=False)

    @property
    def _local_bases(self) -> Path | None:
        """The file that pins the local cloud's bases. They mean nothing on AWS, so they stay out of the project."""
        if self.cloud and self.cloud.is_local:
            return self.settings.home / "local" / "bases.lock"
        return None

    def stored(self, recipe: Recipe) -> Pins:
        """The recipe's pins as they were last saved, with the base of the cloud in use."""
        pins = _saved(lockfile.FILE, recipe)
        if self._local_bases:
            return pins.model_copy(update={"base": _saved(self._local_bases, recipe).base})
        return pins

    def pin(self, recipe: Recipe) -> tuple[Pins, BaseImage | None]:
        """As `resolve`, but refuses envs whose packages turn out not to suit the image. Pin parents first."""
        pins, base = self.resolve(recipe, follows_folders=False)
        if self.downloads:  # a rendering need not refuse what a build would
            rule_check.require_pinned(recipe, self.found)
        return pins, base

    def resolve(self, recipe: Recipe, follows_folders: bool = True) -> tuple[Pins, BaseImage | None]:
        """The recipe's pins, and its base unless that is a parent's image.

        With `follows_folders`, an edited folder that `galaxy` names gets a new pin, and is not refused.
        """
        old = self.stored(recipe)
        base_pin, base = self._base(recipe, old.base)
        archives = {}
        for name, archive in recipe.archives().items():
            if not archive.signed:
                with self._excusing(recipe, name):
                    archives[name] = self._archive(recipe, name, archive, old.archives.get(name))
        environments = {}
        for name, wanted in recipe.environments().items():
            with self._excusing(recipe, name):
                environments[name] = self._environment(recipe, name, wanted, old.environments.get(name))
        galaxy = None
        with self._excusing(recipe, "galaxy") if self.downloads else nullcontext():  # a rendering needs its roles
            galaxy = self._galaxy(recipe, old.galaxy, follows_folders)
        pins = Pins(base=base_pin, archives=archives, environments=environments, galaxy=galaxy)
        self.found[recipe.name] = pins
        return pins, base

    @contextmanager
    def _excusing(self, recipe: Recipe, name: str) -> Iterator[None]:
        """Turn a failure to pin `name` into a warning, where the pinner is lenient."""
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
        source = _source_of(archive)
        query = digest_of_query(archive.url)
        sha256 = archive.sha256
        if sha256 is None and old and old.source == source and not self.update:
            sha256 = old.sha256
            if old.query != query and self.downloads:
                _require_same_file(name, archive.url, sha256)

        path = download.local_path(archive.url)
        if sha256 is None:
            if not (path or self.downloads):
                raise BakeryError("`bakery lock` pins it.")
            sha256 = download.fetch(archive.url)
            is_new = old is None or old.sha256 != sha256
            if is_new and not self.lenient:
                pinned = "would be pinned" if self.dry_run else "pinned"
                progress.warn(f"{recipe.name}: {name} {pinned} on first use: {source} has sha256 {sha256}.")
        elif path:
            _require_checksum(name, path, sha256)

        if old and old.source == source and old.sha256 == sha256:
            return old.model_copy(update={"query": query})
        return ArchivePin(source=source, sha256=sha256, query=query)

    def save(self, pinned: Sequence[tuple[Recipe, Pins]]) -> dict[str, list[str]]:
        """Write the pins of these recipes at once, and say by recipe what moved."""
        moves = {}
        to_write = {}
        for recipe, found in pinned:
            old = self.stored(recipe)
            pins = _with_what_is_left_out(recipe, found, old)
            moves[recipe.name] = list(pins.moves_since(old))
            to_write[recipe.name] = pins
        if self.dry_run:
            return moves
        if self._local_bases:
            lockfile.write(self._local_bases, {name: Pins(base=pins.base) for name, pins in to_write.items()})
            for recipe, _ in pinned:
                base_on_aws = _saved(lockfile.FILE, recipe).base
                to_write[recipe.name] = to_write[recipe.name].model_copy(update={"base": base_on_aws})
        lockfile.write(lockfile.FILE, to_write)
        return moves

    def _base(self, recipe: Recipe, old: BasePin | None) -> tuple[BasePin | None, BaseImage | None]:
        if recipe.parent:
            return None, None
        request = base_image.request(recipe)
        if old and old.request != request:
            old = None
        if self.cloud is None:
            return old, None
        if old and not (self.update or self.refresh_base):
            return old, base_image.pinned(self.cloud, recipe, old.owner, old.name)
        image = base_image.newest(self.cloud, recipe)
        if recipe.written.base.ami:  # an id is a pin already
            return None, image
        return BasePin(request=request, owner=image.owner, name=image.name), image

    def _galaxy(self, recipe: Recipe, old: GalaxyPins | None, follows_folders: bool) -> GalaxyPins | None:
        if recipe.written.galaxy is None:
            return None
        from bakery.recipe.galaxy import pinning, requirements

        wanted = requirements.read(recipe.written.galaxy)
        return pinning.pin(wanted, None if self.update else old, self.settings.cache, follows_folders=follows_folders)

    def _environment(
        self, recipe: Recipe, name: str, wanted: Environment, old: EnvironmentPin | None
    ) -> EnvironmentPin:
        if old and solve.is_current(old.request, recipe, name, wanted) and not self.update:
            for path, sha256 in old.local_files().items():
                _require_same_package(name, path, sha256)
            return _without_secrets(old, solve.pip_lines(wanted))
        progress.detail(f"Solving {name} for {recipe.name}")
        solved = solve.solve(wanted, recipe.target, solve.cuda_for(recipe, name), self.settings.cache)
        for line in specs.of(wanted).file.own_names:
            progress.note(f"{line.where}: `{line.text}` is not used; the env is /opt/conda/{name}.")
        for remark in solved.remarks:
            progress.warn(f"{recipe.name}: {name}: {remark}")
        request = solve.request(recipe, name, wanted)
        return EnvironmentPin(request=request, conda=solved.conda, pip=solved.pip, compiled=solved.compiled)


def _with_what_is_left_out(recipe: Recipe, pins: Pins, old: Pins) -> Pins:
    """What a rehearsal or a container leaves out stays pinned for the AMI."""
    whole = replace(recipe, rehearsal=False, in_container=False)
    archives = whole.archives().keys() - recipe.archives().keys()
    environments = whole.environments().keys() - recipe.environments().keys()
    kept_archives = {name: pin for name, pin in old.archives.items() if name in archives}
    kept_environments = {name: pin for name, pin in old.environments.items() if name in environments}
    update = {"archives": kept_archives | pins.archives, "environments": kept_environments | pins.environments}
    return pins.model_copy(update=update)


def _saved(path: Path, recipe: Recipe) -> Pins:
    return lockfile.read(path).get(recipe.name, Pins())


def _without_secrets(pin: EnvironmentPin, lines: list[str]) -> EnvironmentPin:
    """The same packages, without the secrets that release 0.1.0 wrote into their addresses."""
    variables = secret_values.available(secret_values.referenced(lines))
    pip = tuple(addresses.for_lock(line, lines, variables) for line in pin.pip)
    if pip == pin.pip:
        return pin
    progress.warn(f"{lockfile.FILE} has held a secret in the address of a pip package. Replace that secret.")
    return pin.model_copy(update={"pip": pip})


def _source_of(archive: Archive) -> str:
    """The archive's name in the lock, where neither this machine's folders nor a URL's token belong."""
    path = download.local_path(archive.url)
    if path:
        return f"file:{path.name}"
    address = archive.url.partition("?")[0]
    return redact.text(f"{address}?{archive.query}" if archive.query else address)


def digest_of_query(url: str) -> str:
    """A digest of the parameters that may choose a file, such as `versionId`. Empty if there are none."""
    if download.local_path(url):
        return ""
    parameters = url.partition("?")[2].split("&")
    choosing = "&".join(parameter for parameter in parameters if not _SIGNING_PARAMETER.match(parameter))
    return hashlib.sha256(choosing.encode()).hexdigest()[:8] if choosing else ""


def _require_same_file(name: str, url: str, pinned: str) -> None:
    """The fingerprint knows a download by its checksum, so a stale pin would reuse the old file's image."""
    found = download.fetch(url)
    if found != pinned:
        raise BadInput(
            f"The query in the address of {name} has changed. It now gives sha256 {found}, and the pin is {pinned}.",
            "If that change is expected, set `sha256` in the recipe or run `bakery lock --update`.",
        )


def _require_checksum(name: str, path: Path, pinned: str) -> None:
    found = download.file_sha256(path)
    if found != pinned:
        raise BadInput(
            f"The checksum of {name} does not match: {path} has sha256 {found}, and the pin is {pinned}.",
            "If that change is expected, set `sha256` in the recipe or run `bakery lock --update`.",
        )


def _require_same_package(name: str, path: Path, pinned: str) -> None:
    if download.file_sha256(path) != pinned:
        cause = f"{path} has changed since it was pinned for {name}."
        raise BadInput(cause, "If that change is expected, run `bakery lock --update`.")


def complete(recipe: Recipe, pins: Pins) -> bool:
    """Whether the pins cover every archive and environment of the recipe, and its `galaxy`."""
    if recipe.galaxy.is_pending:
        return False
    archives = {name for name, archive in recipe.archives().items() if not archive.signed}
    return archives <= pins.archives.keys() and recipe.environments().keys() <= pins.environments.keys()


def with_galaxy(pinner: Pinner, recipe: Recipe) -> Recipe:
    """The recipe with the roles and collections that the pinner has fetched for it and its parents."""
    if not recipe.galaxy.is_wanted:
        return recipe
    from bakery.recipe.galaxy import pinning

    return pinning.with_fetched(recipe, pinner.found, pinner.settings.cache)


def lock(pinner: Pinner, recipes: list[Recipe]) -> dict[str, list[str]]:
    """Pin the recipes, and say by recipe what moved. Nothing is written unless all can be pinned."""
    pinned = [(recipe, pinner.resolve(recipe)[0]) for recipe in recipes]
    # Pins that do not suit the image are written all the same, so that `check` sees them and a waiver can keep them.
    for recipe in recipes:
        rule_check.warn_of_envs(recipe, pinner.found)
    for recipe in recipes:
        with_galaxy(pinner, recipe)  # refuses a role that the recipe names and its `galaxy` lacks
    return pinner.save(pinned)
