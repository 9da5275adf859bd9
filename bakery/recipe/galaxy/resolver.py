"""What the pinning of roles and of collections share: the old pins' rules, the cache and the client."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.galaxy.client import Client
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.galaxy.store import Store
from bakery.recipe.lock.lockfile import FILE, GalaxyPin

_UPDATE = "`bakery lock --update` pins what is there now."


class NeedsNetwork(BakeryError):
    """Something is not in the cache, and the command fetches nothing."""


@dataclass(frozen=True)
class Resolver:
    """The means and the rules of one run."""

    store: Store
    client: Client
    offline: bool = False
    follows_folders: bool = False  # a folder of this machine that has changed gets a new pin

    def is_cached(self, wanted: Requirement, pins: Mapping[str, GalaxyPin]) -> bool:
        """Whether the cache answers for these pins. A path that exists is always read, so no edit goes unseen."""
        if not pins or (wanted.origin == "path" and wanted.path.exists()):
            return False
        missing = [name for name, pin in pins.items() if not self.store.has(name, pin.sha256)]
        for name in missing:
            if self.store.folder(name, pins[name].sha256).exists() and not self.offline:
                progress.warn(f"The cache's copy of the {wanted.kind} {name} is damaged, so it is fetched again.")
        return not missing

    def to_fetch(self, wanted: Requirement, pin: GalaxyPin | None) -> Requirement:
        """The requirement at one commit or version: the pin's, or for git the one that it means now."""
        if wanted.origin == "path":
            if not wanted.path.exists():
                raise BadInput(f"{wanted.where}: {wanted.path} does not exist.", "Paths are relative to that file.")
            return wanted
        self.require_network(wanted)
        if wanted.origin == "git":
            return replace(wanted, version=pin.commit if pin else self.client.commit(wanted))
        if wanted.origin == "galaxy" and pin:
            return replace(wanted, version=pin.version)
        return wanted

    def require_network(self, wanted: Requirement) -> None:
        if self.offline:
            raise NeedsNetwork("The lock or the cache lacks a part of what `galaxy` asks for.")
        progress.detail(f"Fetching {wanted}")

    def require_same(self, wanted: Requirement, old: Mapping[str, GalaxyPin], new: Mapping[str, GalaxyPin]) -> None:
        """Refuse files that are not the ones that the lock has for this requirement."""
        is_a_folder = wanted.origin == "path" and wanted.path.is_dir()
        if not old or (is_a_folder and self.follows_folders):
            return
        for name in sorted(old.keys() | new.keys()):
            pinned, found = (pins[name].sha256[:16] if name in pins else "none" for pins in (old, new))
            if name in old and name in new and old[name].sha256 == new[name].sha256:
                continue
            cause = f"{wanted.where}: the {wanted.kind} {name} has changed since {FILE} pinned it."
            cause += f" Its files have sha256 {found}, and the pin is {pinned}."
            if is_a_folder:
                raise BadInput(cause, "If you have edited that folder, run `bakery lock`. It moves no other pin.")
            raise BadInput(cause, f"Its archive was replaced, or its tag moved. If that is expected, {_UPDATE}")


def answers(pin: GalaxyPin, wanted: Requirement) -> bool:
    """Whether a pin was made for this requirement."""
    return (pin.origin, pin.source, pin.wanted) == (wanted.origin, wanted.public_source, wanted.version)


def pin_of(wanted: Requirement, fetched: Requirement, version: str, sha256: str) -> GalaxyPin:
    """The pin of a requirement. `fetched` is what `Resolver.to_fetch` made of it."""
    commit = fetched.version if wanted.origin == "git" else ""
    source = wanted.public_source
    return GalaxyPin(
        origin=wanted.origin, source=source, wanted=wanted.version, version=version, commit=commit, sha256=sha256
    )


@contextmanager
def restoring(is_pinned: bool) -> Iterator[None]:
    """Explain that a source no longer has what the lock pinned, where the requirement itself is not at fault."""
    try:
        yield
    except BadInput as error:
        if is_pinned and error.details:
            error.remedy = f"The source no longer has what {FILE} pins, as when a tag is moved. {_UPDATE}"
        raise
