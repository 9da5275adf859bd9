"""A recipe as it is written: its keys, and the values that each may have."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from bakery.catalog import tables
from bakery.catalog.components import Components
from bakery.catalog.formats import AnyCase, InstanceTypeName, Text
from bakery.catalog.systems import Arch
from bakery.core.errors import suggest
from bakery.core.validation import Model, matching
from bakery.recipe import scripts
from bakery.recipe.env import EnvName, EnvValue
from bakery.recipe.gate import DEFAULT_NAME, Gate, GateName
from bakery.recipe.key_hints import OF_A_RECIPE
from bakery.recipe.scan import ScanRule
from bakery.recipe.scripts import Script
from bakery.recipe.upgrade import Level

DEFAULT_DISK_GIB = 60
# EC2 allows 50 tags, and bakery needs some.
MOST_TAGS = 30
# The options of components that may name a file of this machine.
URL_KEYS = ("url", "key_url")


def _require_system(name: str) -> str:
    systems = tables.load().systems
    if name not in systems:
        raise ValueError(f"'{name}' is not a known system. {suggest(name, systems)}")
    return name


def _require_tag_key(key: str) -> str:
    if not 0 < len(key) <= 127 or key.lower().startswith(("aws:", "bakery:")):
        raise ValueError("a tag key has 1 to 127 characters, and does not start with aws: or bakery:.")
    return key


def _require_variable_name(name: str) -> str:
    if not (name.isidentifier() and name.isascii()) or name.startswith(("ansible_", "bakery_")):
        raise ValueError("a variable's name has letters, digits and _, and does not start with ansible_ or bakery_.")
    return name


def _require_secret_name(name: str) -> str:
    if not (name.isidentifier() and name.isascii()):  # it may be the value, so the message does not repeat it
        raise ValueError("give the name of an environment variable, such as PYPI_TOKEN, and not its value.")
    return name


def _parse_components(written: Any) -> Components:
    return Components.parse(written)


VariableName = Annotated[str, AfterValidator(_require_variable_name)]
SecretName = Annotated[str, AfterValidator(_require_secret_name)]
ScriptEntry = Annotated[Script, BeforeValidator(scripts.spelt_out, json_schema_input_type=Script | str)]
TagKey = Annotated[str, AfterValidator(_require_tag_key)]
TagValue = Annotated[Text, matching(r"[^\x00-\x08\x0b-\x1f]{0,256}", "text of at most 256 characters")]
Owner = Annotated[str, matching(r"\d{12}|self|amazon|aws-marketplace", "an account id, self or amazon")]
AmiId = Annotated[str, matching(r"ami-[0-9a-f]{8,17}", "an AMI id")]
Destination = Annotated[
    str,
    matching(r"~?/[^\x00\n]*", "an absolute path, or one that starts with ~/"),
    matching(r"(?!/(tmp|var/tmp|run)(/|$)).*", "kept in an image"),
]


class Base(Model):
    """The image that a recipe is baked on."""

    recipe: str | None = Field(None, description="Bake on this recipe's image.")
    ssm: str | None = Field(None, description="An SSM parameter that holds an AMI id.")
    name: str | None = Field(None, description="A name pattern; the newest match is used.")
    owner: Owner | None = Field(None, description="Whose images `name` may match.")
    ami: AmiId | None = Field(None, description="An AMI id.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = [way for way in (self.recipe, self.ssm, self.name, self.ami) if way is not None]
        if len(ways) > 1:
            raise ValueError("give only one of recipe, ssm, name and ami.")
        if (self.name is None) != (self.owner is None):
            raise ValueError("name and owner go together: anyone can publish an image of any name.")
        return self


class Builder(Model):
    """The instance that bakes, and its disk."""

    instance_type: InstanceTypeName | None = Field(None, description="Default: c6i.4xlarge, or c7g.4xlarge.")
    spot: bool = Field(False, description="Bake on a spot instance.")
    disk_gib: int | None = Field(
        None, ge=8, le=16384, description=f"Root disk. Default: {DEFAULT_DISK_GIB}; never less than the base's."
    )
    disk_type: Annotated[Literal["gp3", "io2"], AnyCase] = Field("gp3", description="EBS type.")
    disk_iops: int = Field(3000, ge=100, le=64000, description="Instances of the image inherit it, and its cost.")
    disk_throughput: int = Field(125, ge=125, le=1000, description="MiB/s, for gp3; inherited too.")
    encrypted: bool | None = Field(
        None, description="`false` is for platforms that refuse an encrypted image. Default: `true`, or the parent's."
    )
    scratch_disk: bool | None = Field(
        None, description="Download and compile on a second volume, which the image leaves out. Default: `true` on AWS."
    )
    tmpfs_gib: int = Field(0, ge=0, description="Compile in a memory disk of this size.")


class RecipeFile(Model):
    """A recipe's keys, merged from its file, the files that it extends and --set."""

    key_hints = OF_A_RECIPE

    schema_: Literal[1] = Field(1, alias="schema", description="The format's version.")
    description: str = Field("", description="One line for `bakery recipes`.")
    extends: str | tuple[str, ...] = Field((), description="Recipes or fragments to start from.")
    os: Annotated[str, AnyCase, AfterValidator(_require_system)] | None = Field(
        None, description="The operating system: a shipped one, or one of catalog.yaml."
    )
    arch: Annotated[Arch, AnyCase] | None = Field(None, description="Default: x86_64, or the parent's.")
    base: Base = Field(default_factory=Base, description="Default: the system's own newest image.")
    targets: tuple[InstanceTypeName, ...] | None = Field(None, description="Instance types the image is for.")
    builder: Builder = Field(default_factory=Builder, description="The instance that bakes.")
    before: tuple[Path, ...] = Field((), description="Your own Ansible roles, run ahead of all of bakery's.")
    components: Annotated[Components, PlainValidator(_parse_components)] = Field(
        default_factory=Components, description="What to install: shipped components, and your own."
    )
    files: dict[Path, Destination] = Field({}, description="Files and folders to copy: source to destination.")
    env: dict[EnvName, EnvValue] = Field({}, description="Variables for every shell of the image, and its children's.")
    scripts: tuple[ScriptEntry, ...] = Field((), description="Shell scripts, run in order after `files`.")
    roles: tuple[Path, ...] = Field((), description="Your own Ansible roles, run after components, files and scripts.")
    upgrade: Level = Field("none", description="The distribution's updates to take last. A child does not inherit it.")
    galaxy: Path | None = Field(None, description="A requirements.yml of Ansible roles and collections to pin.")
    vars: dict[VariableName, Any] = Field({}, description="Variables for your roles.")
    secrets: tuple[SecretName, ...] = Field((), description="Environment variables that this recipe's bake gets.")
    tags: dict[TagKey, TagValue] = Field({}, max_length=MOST_TAGS, description="Tags for the image.")
    gate: Gate | None = Field(None, description="What `bakery qualify` runs. A child does not inherit it.")
    gates: dict[GateName, Gate] = Field({}, description="More gates by name, with the same keys. `stable` needs all.")
    scan: ScanRule | None = Field(
        None, description="Which vulnerabilities block `stable`. A child does not inherit it."
    )
    waive: tuple[str, ...] = Field((), description="Rules of `bakery check` to pass over, here and in children.")

    @model_validator(mode="after")
    def _one_default_gate(self) -> Self:
        if self.gate and DEFAULT_NAME in self.gates:
            raise ValueError(f"`gate` goes by the name {DEFAULT_NAME}, so gates.{DEFAULT_NAME} needs another.")
        return self

    @property
    def all_gates(self) -> dict[str, Gate]:
        """`gate` and `gates` by their names, in the order in which they run."""
        return {DEFAULT_NAME: self.gate, **self.gates} if self.gate else dict(self.gates)
