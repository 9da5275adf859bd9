"""A recipe resolved against its parents, and what its bake installs."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bakery.catalog import platforms
from bakery.catalog.component import Archive, Component, Environment
from bakery.catalog.components import Components
from bakery.catalog.platforms import Platform
from bakery.catalog.systems import System
from bakery.catalog.target import Target
from bakery.core import redact
from bakery.core.files import Json
from bakery.recipe import env, scripts
from bakery.recipe.galaxy.fetched import NOTHING, Fetched
from bakery.recipe.written import URL_KEYS, RecipeFile


@dataclass(frozen=True)
class Recipe:
    """A recipe with all that it inherits from its parents."""

    name: str
    path: Path
    written: RecipeFile  # its keys, after `extends` and --set
    parent: "Recipe | None"
    target: Target
    disk_gib: int
    instance_type: str
    own: Components  # what this recipe's bake installs
    components: Components  # what its image holds
    rehearsal: bool = False  # it is baked on the local cloud
    own_kernel: bool = False  # that rehearsal installs a kernel, and boots the image on it
    in_container: bool = False  # only its user-space half is baked, as a container
    bare_negatives: tuple[tuple[str, str], ...] = ()  # the place and key of each unquoted `no` or `off` in `vars`
    galaxy: Fetched = NOTHING  # pending until it has been pinned

    @property
    def system(self) -> System:
        return self.target.system

    @property
    def chain(self) -> list["Recipe"]:
        """The recipe and its parents, the oldest first."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def on_own_base(self) -> bool:
        """Whether the chain starts from an image of the user's choice, which may hold any part of the stack."""
        base = self.chain[0].written.base
        return bool(base.ssm or base.name or base.ami)

    @property
    def encrypted(self) -> bool:
        """Whether the image's disk is encrypted."""
        if self.written.builder.encrypted is not None:
            return self.written.builder.encrypted
        return self.parent.encrypted if self.parent else True

    @property
    def platforms(self) -> list[Platform]:
        """The platforms whose components the image has. A rule allows only one."""
        return platforms.of_components(self.components)

    @property
    def official_base(self) -> Platform | None:
        """The platform whose official image the chain starts from, as far as the words of `base` tell."""
        base = self.chain[0].written.base
        return platforms.of_official_image(base.ssm or base.name or "")

    @property
    def lacks_its_platform(self) -> bool:
        """Whether it is a rehearsal, which starts from the system's own image in place of the platform's."""
        is_of_aws = self.chain[0].written.base.owner in (None, "amazon")
        return self.rehearsal and is_of_aws and self.official_base is not None

    @property
    def env(self) -> dict[str, str]:
        """The variables of the image's shells, its parents' included."""
        return env.inherited(link.written.env for link in self.chain)

    def owner(self, component: str) -> "Recipe":
        """The last recipe of the chain that installs the component."""
        return next(link for link in reversed(self.chain) if component in link.own.present())

    def for_cloud(self, local: bool) -> "Recipe":
        """The recipe and its parents as they are baked on the local cloud, or on AWS."""
        parent = self.parent.for_cloud(local) if self.parent else None
        return replace(self, rehearsal=local, parent=parent)

    def with_own_kernel(self) -> "Recipe":
        """The recipe and its parents as `--kernel` bakes them."""
        parent = self.parent.with_own_kernel() if self.parent else None
        return replace(self, own_kernel=True, parent=parent)

    def for_container(self) -> "Recipe":
        """The recipe and its parents as `bakery container` bakes them."""
        parent = self.parent.for_container() if self.parent else None
        return replace(self, in_container=True, own_kernel=False, parent=parent)

    @property
    def left_to_the_host(self) -> list[str]:
        """Components that have no place in a container. The node that runs it has them."""
        if not self.in_container:
            return []
        return [
            name
            for name, component in self.components.present().items()
            if component.definition.is_for_the_host or (name == "gdrcopy" and self.owner(name)._needs_no_gdrapi)
        ]

    @property
    def _needs_no_gdrapi(self) -> bool:
        """Whether nothing would load GDRCopy's library, since a distribution's libfabric is built without it.

        Such a container then needs only the system's packages and conda-forge. An archive of the user's is built.
        """
        present = self.components.present()
        efa = self.components.efa
        is_wanted = "gin" in present or present["gdrcopy"].option("url")
        return efa is not None and efa.source == "distro" and not is_wanted

    @property
    def out_of_place(self) -> list[str]:
        """Components whose checks do not apply either: the host's, and that of a platform which a rehearsal lacks."""
        of_platforms = [platform.name for platform in self.platforms] if self.lacks_its_platform else []
        return [*self.left_to_the_host, *of_platforms]

    @property
    def left_out(self) -> list[str]:
        """Components that the image lacks: those out of place, and in a plain rehearsal those that need a kernel."""
        out_of_place = self.out_of_place
        lacks_a_kernel = self.rehearsal and not self.own_kernel
        return [
            name
            for name, component in self.components.present().items()
            if name in out_of_place or (lacks_a_kernel and component.only_for_a_kernel)
        ]

    @property
    def taken_from_the_base(self) -> list[str]:
        """The components that the installed ones build on, and that the recipe leaves to its base."""
        present = self.components.present()
        installed = [component for name, component in present.items() if name not in self.left_out]
        needs = {need for component in installed for need in component.definition.meta.requires} - present.keys()
        if self.components.efa and self.components.efa.source == "base":
            needs.add("efa")
        return sorted(needs)

    def to_install(self) -> dict[str, Component]:
        """The components whose roles this recipe's bake runs, in order."""
        left_out = self.left_out
        return {name: component for name, component in self.own.present().items() if name not in left_out}

    def archives(self) -> dict[str, Archive]:
        """What the bake downloads, by the names in the lock."""
        archives: dict[str, Archive] = {}
        for component in self.to_install().values():
            archives |= component.archives(self.target)
        return archives

    def environments(self) -> dict[str, Environment]:
        """The conda environments that the bake installs, by the names in the lock."""
        wanted: dict[str, Environment] = {}
        for component in self.to_install().values():
            wanted |= component.environments(self.components)
        if self.parent and self.parent.components.conda:
            wanted.pop("conda", None)
        if self.system.old_python and not self.parent:
            wanted["python"] = Environment(("python=3.12",))  # for Ansible
        if not wanted:
            return {}
        wanted = {"micromamba": Environment(("micromamba>=2",)), **wanted}
        return {name: replace(environment, arch=self.target.arch) for name, environment in wanted.items()}

    def resolved(self) -> Json:
        """The whole recipe as plain data, without this machine's paths."""
        written = self.written.model_dump(mode="json", exclude={"schema_", "extends", "components"}, exclude_none=True)
        builder = {"instance_type": self.instance_type, "disk_gib": self.disk_gib, "encrypted": self.encrypted}
        resolved = written | {
            "os": self.system.name,
            "arch": self.target.arch,
            "targets": list(self.target.names),
            "builder": written["builder"] | builder,
            "components": portable(self.components),
            "files": _sources_by_destination(self.written.files),
            "before": [role.name for role in self.written.before],
            "roles": [role.name for role in self.written.roles],
            "env": self.env,
            "scripts": scripts.portable(self.written.scripts),
        }
        if self.written.galaxy:
            resolved["galaxy"] = self.written.galaxy.name
        if self.written.upgrade == "none":
            del resolved["upgrade"]
        for key in ("env", "scripts", "gates"):
            if not resolved[key]:
                del resolved[key]
        return {key: resolved[key] for key in RecipeFile.model_fields if key in resolved}

    def without_secrets(self) -> Json:
        """The resolved recipe as it may be shown or stored."""
        resolved = self.resolved()
        masked: Json = redact.data(resolved)
        if "gates" in resolved:
            masked["gates"] = redact.entries(resolved["gates"])
        return masked | {"components": redact.entries(resolved["components"]), "secrets": resolved["secrets"]}


def _sources_by_destination(files: dict[Path, str]) -> dict[str, str]:
    """Files that share a destination folder each get their full path. Folders that are merged are listed together."""
    sharers = Counter(files.values())
    names: dict[str, list[str]] = {}
    for source, destination in files.items():
        if sharers[destination] > 1 and destination.endswith("/") and source.is_file():
            destination += source.name
        names.setdefault(destination, []).append(source.name)
    return {destination: ", ".join(sorted(sources)) for destination, sources in names.items()}


def portable(components: Components) -> Json:
    """Components as plain data, with local files reduced to their names."""
    return {name: _without_folders(component.options) for name, component in components.present().items()}


def _without_folders(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if isinstance(value, tuple):
        return [_without_folders(item) for item in value]
    if isinstance(value, Path):
        return value.name
    if key in URL_KEYS and isinstance(value, str) and value.startswith("file:"):
        return f"file:{Path(value).name}"
    return value
