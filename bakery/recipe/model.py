"""A recipe: as it is written, and resolved against its parents."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bakery.catalog.component import AnyCase, Archive, Component, Environment, InstanceTypeName, Target
from bakery.catalog.components import Components
from bakery.catalog.systems import SYSTEMS, Arch, System
from bakery.core.errors import suggest
from bakery.core.files import Json
from bakery.core.validation import Model, matching
from bakery.recipe.gate import Gate

DEFAULT_DISK_GIB = 60
# EC2 allows 50 tags, and bakery needs some.
MOST_TAGS = 30


def _system(name: str) -> str:
    if name not in SYSTEMS:
        raise ValueError(f"'{name}' is not a known system. {suggest(name, SYSTEMS)}")
    return name


def _tag_key(key: str) -> str:
    if not 0 < len(key) <= 127 or key.lower().startswith(("aws:", "bakery:")):
        raise ValueError("a tag key has 1 to 127 characters, and does not start with aws: or bakery:.")
    return key


def _variable(name: str) -> str:
    if not (name.isidentifier() and name.isascii()) or name.startswith(("ansible_", "bakery_")):
        raise ValueError("a variable's name has letters, digits and _, and does not start with ansible_ or bakery_.")
    return name


Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
TagValue = Annotated[Text, matching(r"[^\x00-\x08\x0b-\x1f]{0,256}", "text of at most 256 characters")]
Destination = Annotated[
    str,
    matching(r"~?/[^\x00\n]*", "an absolute path, or one that starts with ~/"),
    matching(r"(?!/(tmp|var/tmp|run)(/|$)).*", "kept in an image"),
]


class Base(Model):
    recipe: str | None = Field(None, description="Bake on this recipe's image.")
    ssm: str | None = Field(None, description="An SSM parameter that holds an AMI id.")
    name: str | None = Field(None, description="A name pattern; the newest match is used.")
    owner: Annotated[str, matching(r"\d{12}|self|amazon|aws-marketplace", "an account id, self or amazon")] | None = (
        Field(None, description="Whose images `name` may match.")
    )
    ami: Annotated[str, matching(r"ami-[0-9a-f]{8,17}", "an AMI id")] | None = Field(None, description="An AMI id.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.recipe, self.ssm, self.name, self.ami)) > 1:
            raise ValueError("give only one of recipe, ssm, name and ami.")
        if (self.name is None) != (self.owner is None):
            raise ValueError("name and owner go together: anyone can publish an image of any name.")
        return self


class Builder(Model):
    instance_type: InstanceTypeName | None = Field(None, description="Default: c6i.4xlarge, or c7g.4xlarge.")
    spot: bool = Field(False, description="Bake on a spot instance.")
    disk_gib: int | None = Field(
        None, ge=8, le=16384, description=f"Root disk. Default: {DEFAULT_DISK_GIB}; never less than the base's."
    )
    disk_type: Annotated[Literal["gp3", "io2"], AnyCase] = Field("gp3", description="EBS type.")
    disk_iops: int = Field(3000, ge=100, le=64000, description="Instances of the image inherit it, and its cost.")
    disk_throughput: int = Field(125, ge=125, le=1000, description="MiB/s, for gp3; inherited too.")
    tmpfs_gib: int = Field(0, ge=0, description="Compile in a memory disk of this size.")


class RecipeFile(Model):
    schema_: Literal[1] = Field(1, alias="schema", description="The format's version.")
    description: str = Field("", description="One line for `bakery recipes`.")
    extends: str | tuple[str, ...] = Field((), description="Recipes or fragments to start from.")
    os: Annotated[str, AnyCase, AfterValidator(_system)] | None = Field(
        None, description=f"One of {', '.join(SYSTEMS)}."
    )
    arch: Annotated[Arch, AnyCase] | None = Field(None, description="Default: x86_64.")
    base: Base = Field(default_factory=Base, description="Default: the system's own newest image.")
    targets: tuple[InstanceTypeName, ...] | None = Field(None, description="Instance types the image is for.")
    builder: Builder = Field(default_factory=Builder, description="The instance that bakes.")
    before: tuple[Path, ...] = Field((), description="Your own Ansible roles, run ahead of the components.")
    components: Components = Field(default_factory=Components, description="What to install.")
    files: dict[Path, Destination] = Field({}, description="Files and folders to copy: source to destination.")
    roles: tuple[Path, ...] = Field((), description="Your own Ansible roles, run after components and files.")
    vars: dict[Annotated[str, AfterValidator(_variable)], Any] = Field({}, description="Variables for them.")
    tags: dict[Annotated[str, AfterValidator(_tag_key)], TagValue] = Field(
        {}, max_length=MOST_TAGS, description="Tags for the image."
    )
    gate: Gate | None = Field(None, description="What `bakery qualify` runs. A child does not inherit it.")
    waive: tuple[str, ...] = Field((), description="Rules of `bakery check` to pass over, here and in children.")


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    spec: RecipeFile
    parent: "Recipe | None"
    target: Target
    disk_gib: int
    instance_type: str
    own: Components  # what this recipe's bake installs
    components: Components  # what its image holds
    rehearsal: bool = False  # it is baked on the local cloud
    own_kernel: bool = False  # that rehearsal installs a kernel, and boots the image on it

    @property
    def system(self) -> System:
        return self.target.system

    @property
    def chain(self) -> list["Recipe"]:
        """Parents first."""
        return [*self.parent.chain, self] if self.parent else [self]

    def owner(self, component: str) -> "Recipe":
        """The last recipe of the chain that installs it."""
        return next(link for link in reversed(self.chain) if component in link.own.present())

    def for_cloud(self, local: bool) -> "Recipe":
        return replace(self, rehearsal=local, parent=self.parent and self.parent.for_cloud(local))

    def with_own_kernel(self) -> "Recipe":
        return replace(self, own_kernel=True, parent=self.parent and self.parent.with_own_kernel())

    @property
    def left_out(self) -> list[str]:
        """Components that are of use only to a kernel, which a plain rehearsal lacks."""
        if self.own_kernel or not self.rehearsal:
            return []
        return [name for name, component in self.components.present().items() if component.only_for_a_kernel]

    def to_install(self) -> dict[str, Component]:
        return {name: component for name, component in self.own.present().items() if name not in self.left_out}

    def archives(self) -> dict[str, Archive]:
        parts = (component.archives(self.target) for component in self.to_install().values())
        return {name: archive for part in parts for name, archive in part.items()}

    def environments(self) -> dict[str, Environment]:
        wanted: dict[str, Environment] = {}
        for component in self.to_install().values():
            wanted |= component.environments(self.components)
        if self.parent and self.parent.components.conda:
            wanted.pop("conda", None)
        if self.system.packager == "yum" and not self.parent:
            wanted["python"] = Environment(("python=3.12",))  # for Ansible: the system's is too old
        return {"micromamba": Environment(("micromamba>=2",)), **wanted} if wanted else {}

    def resolved(self) -> Json:
        """The whole recipe as plain data, without this machine's paths."""
        spec = self.spec.model_dump(mode="json", exclude={"schema_", "extends"}, exclude_none=True)
        return spec | {
            "os": self.system.name,
            "arch": self.target.arch,
            "targets": list(self.target.names),
            "builder": spec["builder"] | {"instance_type": self.instance_type, "disk_gib": self.disk_gib},
            "components": portable(self.components),
            "files": {destination: source.name for source, destination in self.spec.files.items()},
            "before": [role.name for role in self.spec.before],
            "roles": [role.name for role in self.spec.roles],
        }


def portable(components: Components) -> Json:
    """Components as plain data, with local files reduced to their names."""

    def reduce(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: reduce(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [reduce(item) for item in value]
        if isinstance(value, str) and value.startswith("file:"):
            return f"file:{Path(value).name}"
        return value.name if isinstance(value, Path) else value

    reduced: Json = reduce(components.model_dump(exclude_none=True))
    return reduced
