"""A component as a recipe asks for it: the options that it is given, and what follows from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from bakery.catalog import download_template
from bakery.catalog.definition import Definition
from bakery.catalog.formats import Sha256, Url, absolute_url
from bakery.catalog.target import Target
from bakery.core import redact
from bakery.core.files import Json
from bakery.core.validation import Model

if TYPE_CHECKING:
    from bakery.catalog.components import Components


@dataclass(frozen=True)
class Environment:
    """Packages to solve together."""

    conda: tuple[str, ...]
    pip: tuple[str, ...] = ()
    requirements: Path | None = None
    file: Path | None = None  # an environment.yml
    arch: str = "x86_64"  # the image's, for that file's selectors
    # The text of each file that has been read, so that an edit during a build cannot part the lock from the bake.
    texts: dict[Path, str] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Archive:
    """A file to download. Without a sha256 it is pinned on first use, unless it is `signed`."""

    url: str
    sha256: str | None = None
    # A signature or a key, which gpg checks.
    signed: bool = False
    # Another file of the same release. A lock that pinned it keeps it until it is updated.
    alternative: str | None = None
    # The part of the URL's query that the lock keeps. The rest may hold a token.
    query: str = ""


class DownloadOptions(Model):
    """The two options with which a recipe replaces or pins a download."""

    url: Url | None = Field(None, description="Replaces the download.")
    sha256: Sha256 | None = Field(None, description="Its checksum.")

    def archive(self, default_url: str, checksums: dict[str, str]) -> Archive:
        url = self.url or default_url
        return Archive(url, self.sha256 or checksums.get(url))


class Component(Model):
    """The loader derives a class from this one for each role folder, with a field for each option."""

    definition: ClassVar[Definition]
    # Variables in the role's argument_specs.yml that the class computes, and that are therefore no options.
    computed: ClassVar[tuple[str, ...]] = ()

    @property
    def options(self) -> Json:
        """The options that have a value, by their keys in a recipe."""
        return self.model_dump(by_alias=True, exclude_none=True)

    def option(self, key: str) -> Any:
        return self.options.get(key)

    @property
    def builds_modules(self) -> bool:
        return self.definition.meta.builds_modules

    @property
    def only_for_a_kernel(self) -> bool:
        """Whether a bake on the local cloud, which has no kernel, leaves it out."""
        return self.definition.meta.only_for_a_kernel and not self.option("url")

    @property
    def compiled_for_gpus(self) -> bool:
        """Whether it holds code for just those GPUs that the recipe that installs it targets."""
        return self.definition.meta.compiled_for_gpus

    @property
    def download_follows_version(self) -> bool:
        """Whether `version` decides the address of its download."""
        return not self.option("url")

    def secrets(self) -> Iterator[str]:
        """The values of options that are marked `no_log`, or whose names say that they are secret."""
        for key, value in self.options.items():
            yield from redact.secrets_in(value, key in self.definition.secret_options)

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        """The conda environments that it installs, by their names in the lock."""
        return {}

    def archives(self, target: Target) -> dict[str, Archive]:
        """The files that it downloads, by their names in the lock."""
        return {}

    def variables(self, target: Target) -> Json:
        """The role's variables, without their prefix. An option without a value is left to the role's defaults."""
        # URLs may hold tokens, so roles get archives and never their addresses.
        variables = self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"url", "sha256"})
        if self.definition.meta.compiled_for_gpus:
            variables |= {"gencode": target.gencode, "architectures": target.gpu_architectures}
        return variables

    def conflicts_with(self, parent: Self) -> bool:
        """Whether a child recipe that asks for this would change what its parent installed, and may not."""
        match self.definition.meta.in_a_child:
            case "fixed":
                return self != parent
            case "extend":
                return self._options_but_lists() != parent._options_but_lists()
            case _:
                return False

    def additions_over(self, parent: Self) -> Self | None:
        """What a child recipe that asks for this has to install, given no conflict. None if that is nothing."""
        match self.definition.meta.in_a_child:
            case "repeat":
                return self
            case "extend":
                inherited = parent._lists()
                added = {
                    key: tuple(item for item in items if item not in inherited.get(key, ()))
                    for key, items in self._lists().items()
                }
                return self.model_validate(self.options | added) if any(added.values()) else None
            case _:
                return None if self == parent else self

    def on_top_of(self, parent: Self) -> Self:
        """What the image holds once these additions are installed."""
        if self.definition.meta.in_a_child != "extend":
            return self
        inherited = parent._lists()
        joined = {key: inherited.get(key, ()) + items for key, items in self._lists().items()}
        return self.model_validate(parent.options | joined)

    def _lists(self) -> dict[str, tuple[Any, ...]]:
        return {key: value for key, value in self.options.items() if isinstance(value, tuple)}

    def _options_but_lists(self) -> Json:
        return {key: value for key, value in self.options.items() if not isinstance(value, tuple)}


class ComponentWithDownload(Component, DownloadOptions):
    """A component whose component.yml has a `download`."""

    @model_validator(mode="after")
    def _download_can_be_named(self) -> Self:
        if self.url:
            return self
        declared = [field.alias or name for name, field in type(self).model_fields.items()]
        for key in download_template.options_in(self._template):
            if key in declared and self.option(key) is None:
                raise ValueError(f"give `{key}`, which is part of the download's address, or give a `url`.")
        return self

    @property
    def _template(self) -> str:
        return self.definition.meta.download or ""

    def archives(self, target: Target) -> dict[str, Archive]:
        definition = self.definition
        url = absolute_url(download_template.fill(self._template, self.options, target), definition.role)
        archive = self.archive(url, definition.meta.checksums)
        if not self.url:
            query = download_template.fill(download_template.varying_query(self._template), self.options, target)
            archive = replace(archive, query=query)
        return {definition.name: archive}
