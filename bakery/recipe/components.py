"""Components. Each is one model here and one role of the same name, whose variables are `NAME_FIELD`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from bakery.facts.instance_types import TYPES, InstanceType
from bakery.facts.systems import Arch, System
from bakery.files import Json
from bakery.validation import Model, matching

Version = Annotated[str, matching(r"\d+(\.\d+){0,3}", "a version, such as 1.2.3")]
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}"
Name = Annotated[str, matching(NAME, "a name of letters, digits and -_.")]
Package = Annotated[str, matching(r"[A-Za-z0-9][\w.+:~=*-]*", "a package name")]
Spec = Annotated[str, matching(r"[^\n\r]+", "a package specification on one line")]


@dataclass(frozen=True)
class Target:
    """What an image is built for."""

    system: System
    arch: Arch
    names: tuple[str, ...]

    @property
    def types(self) -> list[InstanceType]:
        return [TYPES[name] for name in self.names if name in TYPES]


@dataclass(frozen=True)
class Environment:
    """Packages to solve together."""

    conda: tuple[str, ...]
    pip: tuple[str, ...] = ()
    requirements: Path | None = None


class Component(Model):
    # Whether a child recipe may replace the parent's.
    replaceable: ClassVar[bool] = False

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        return {}

    def variables(self, target: Target) -> Json:
        """The role's variables, without their prefix."""
        return self.model_dump(mode="json")

    def beyond(self, parent: Self) -> Self | None:
        """What a child adds to its parent's component. Raises ValueError if it changes it instead."""
        if self == parent:
            return None
        if self.replaceable:
            return self
        raise ValueError

    def on_top_of(self, parent: Self) -> Self:
        return self


class Devtools(Component):
    packages: tuple[Package, ...] = Field((), description="More system packages.")

    def beyond(self, parent: Self) -> Self | None:
        added = tuple(package for package in self.packages if package not in parent.packages)
        return self.model_copy(update={"packages": added}) if added else None

    def on_top_of(self, parent: Self) -> Self:
        return self.model_copy(update={"packages": parent.packages + self.packages})


class CondaEnv(Model):
    conda: tuple[Spec, ...] = Field((), description="conda-forge specs.")
    pip: tuple[Spec, ...] = Field((), description="pip specs.")
    requirements: Path | None = Field(None, description="A pip requirements file.")
    aliases: tuple[Name, ...] = Field((), description="Other names that activate this env.")


class Conda(Component):
    envs: dict[Name, CondaEnv] = Field({}, description="Named envs.")

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = ["base", *self.envs, *(alias for env in self.envs.values() for alias in env.aliases)]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"'{repeated[0]}' is already the name of an env or alias.")
        return self

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        named = {f"envs/{n}": Environment(e.conda, e.pip, e.requirements) for n, e in self.envs.items()}
        return {"conda": Environment(("conda", "pip", "python=3.12")), **named}

    def variables(self, target: Target) -> Json:
        aliases = {alias: name for name, env in self.envs.items() for alias in env.aliases}
        return {"envs": sorted(self.envs), "aliases": aliases}

    def beyond(self, parent: Self) -> Self | None:
        if any(parent.envs.get(name, env) != env for name, env in self.envs.items()):
            raise ValueError
        added = {name: env for name, env in self.envs.items() if name not in parent.envs}
        return self.model_copy(update={"envs": added}) if added else None

    def on_top_of(self, parent: Self) -> Self:
        return self.model_validate({"envs": parent.envs | self.envs})


class Efa(Component):
    source: Literal["distro"] = Field("distro", description="The system's own packages.")


class Cuda(Component):
    version: Version = Field(description="Such as 13.0.")
    packages: tuple[Spec, ...] = Field((), description="More of conda-forge's CUDA, such as libcublas-dev.")

    @property
    def release(self) -> str:
        return ".".join([*self.version.split("."), "0"][:2])

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        parts = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-driver-dev", "cuda-cuobjdump")
        return {"cuda": Environment((f"cuda-version={self.release}", *parts, *self.packages))}

    def variables(self, target: Target) -> Json:
        return {**super().variables(target), "release": self.release}


class Nccl(Component):
    replaceable = True
    version: Version = Field(description="Such as 2.29.3.")

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        cuda = (f"cuda-version={siblings.cuda.release}",) if siblings.cuda else ()
        return {"nccl": Environment((f"nccl={self.version}", *cuda))}


class Components(Model):
    """In the order in which they are installed."""

    devtools: Devtools | None = Field(None, description="Compilers and everyday tools.")
    conda: Conda | None = Field(None, description="conda from conda-forge, and named envs.")
    cuda: Cuda | None = Field(None, description="CUDA at /usr/local/cuda.")
    efa: Efa | None = Field(None, description="rdma-core, libfabric and Open MPI.")
    nccl: Nccl | None = Field(None, description="NCCL, inside /usr/local/cuda.")

    def present(self) -> dict[str, Component]:
        return {name: component for name, component in self if component is not None}
