"""What all components have in common."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field

from bakery.catalog import downloads
from bakery.catalog.definition import Definition
from bakery.catalog.gpus import Gpu
from bakery.catalog.instance_types import TYPES, InstanceType
from bakery.catalog.systems import Arch, System
from bakery.core import assets
from bakery.core.files import Json
from bakery.core.validation import Model, matching

if TYPE_CHECKING:
    from bakery.catalog.components import Components

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}"
Name = Annotated[str, matching(NAME, "a name of letters, digits and -_.")]
Version = Annotated[str, matching(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", "a version, such as 1.2.3")]
Sha256 = Annotated[str, AfterValidator(str.lower), matching(r"[0-9a-f]{64}", "a sha256 of 64 hex digits")]
Url = Annotated[str, matching(r"(https|file)://\S+", "an https:// or file:// URL")]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
InstanceTypeName = Annotated[
    str, AnyCase, matching(r"[a-z][a-z0-9-]*\.[a-z0-9-]+", "an instance type, such as p5.48xlarge")
]


@dataclass(frozen=True)
class Target:
    """What an image is built for."""

    system: System
    arch: Arch
    names: tuple[str, ...]

    @property
    def types(self) -> list[InstanceType]:
        return [TYPES[name] for name in self.names if name in TYPES]

    @property
    def gpus(self) -> list[Gpu]:
        return list(dict.fromkeys(kind.gpu for kind in self.types if kind.gpu))

    @property
    def capabilities(self) -> list[int]:
        return sorted({gpu.capability for gpu in self.gpus})

    @property
    def gencode(self) -> str:
        return " ".join(f"-gencode=arch=compute_{number},code=sm_{number}" for number in self.capabilities)

    @property
    def gpu_architectures(self) -> list[str]:
        return [f"sm_{number}" for number in self.capabilities]

    @property
    def driver_flavours(self) -> list[str]:
        """Those that suit every target, the best first."""
        order = min((gpu.drivers for gpu in self.gpus), key=lambda kinds: kinds[0] == "open", default=("open",))
        return [flavour for flavour in order if all(flavour in gpu.drivers for gpu in self.gpus)]


@dataclass(frozen=True)
class Environment:
    """Packages to solve together."""

    conda: tuple[str, ...]
    pip: tuple[str, ...] = ()
    requirements: Path | None = None


@dataclass(frozen=True)
class Archive:
    """Without a sha256 it is pinned on first use, unless it is `signed`: a signature or key, checked by gpg."""

    url: str
    sha256: str | None = None
    signed: bool = False
    # Another file of the same release. A lock that pinned it keeps it until it is updated.
    alternative: str | None = None


class Download(Model):
    url: Url | None = Field(None, description="Replaces the download.")
    sha256: Sha256 | None = Field(None, description="Its checksum.")

    def archive(self, default: str = "") -> Archive:
        url = self.url or default
        return Archive(url, self.sha256 or downloads.SHA256.get(url))


class Component(Model):
    replaceable: ClassVar[bool] = False  # by a child recipe
    builds_modules: ClassVar[bool] = False  # and so needs the kernel prepared

    @property
    def definition(self) -> Definition:
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()
        return Definition(name, assets.ROLES / name)

    @property
    def only_for_a_kernel(self) -> bool:
        """Whether a rehearsal, which has no kernel, leaves it out."""
        return False

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        return {}

    def archives(self, target: Target) -> dict[str, Archive]:
        return {}

    def variables(self, target: Target) -> Json:
        """The role's variables, without their prefix. URLs may hold tokens, and roles have `fetch` for them."""
        plain = self.model_dump(mode="json", exclude={"url", "key_url", "sha256"})
        return {name: value for name, value in plain.items() if not isinstance(value, dict)}

    def additions_over(self, parent: Self) -> Self | None:
        """What a child adds to its parent's component. Raises ValueError if it changes it instead."""
        if self == parent:
            return None
        if self.replaceable:
            return self
        raise ValueError

    def on_top_of(self, parent: Self) -> Self:
        return self
