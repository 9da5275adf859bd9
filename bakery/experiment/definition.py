"""The keys of an experiment file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bakery.catalog.formats import AnyCase, InstanceTypeName, Name, Text
from bakery.cluster.model import DEFAULT_TTL
from bakery.core.validation import Duration, Model, matching
from bakery.recipe.gate import Rate

Interface = Annotated[str, matching(r"[\w.-]{1,15}", "a network interface")]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Word = Annotated[str, matching(r"[^\s-]\S*", "one word that does not start with -")]
_NO_CAP = ("", "none", None)


def _caps(value: Any) -> Any:
    """One cap or a list of them, as a list in which None means no cap."""
    caps = value if isinstance(value, list) else [value]
    return [None if cap in _NO_CAP else cap for cap in caps]


class ExistingHosts(Model):
    """Machines that bakery logs in to, and neither launches nor ends."""

    addresses: tuple[str, ...] | Path = Field(description="The hosts' addresses, as a list or a file.")
    private: tuple[str, ...] | Path = Field((), description="Their addresses among themselves.")
    user: str = Field("ubuntu", description="The login user.")
    key: Path | None = Field(None, description="A private key. Default: your agent's.")
    port: int = Field(22, description="The SSH port.")
    gpus: int | None = Field(None, ge=0, description="GPUs of each host. Default: its slots in a host file, or 0.")


class Code(Model):
    """Where the job's code comes from."""

    sync: Path | None = Field(None, description="A folder on this machine, which is copied to the nodes.")
    exclude: tuple[str, ...] = Field(
        (".git", "__pycache__", "runs", "log_archives"), description="Patterns that `sync` leaves out."
    )
    git: Word | None = Field(None, description="A repository that the nodes can reach.")
    ref: Word = Field("HEAD", description="A branch, tag or full commit id.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.sync and self.git:
            raise ValueError("give `sync` or `git`, not both.")
        return self


class Container(Model):
    """The container in which the job runs on each node."""

    image: Word = Field(description="The image. Each node runs one container, with all GPUs and the node's network.")
    user: Word = Field("root", description="Who runs the job in it.")
    workdir: str = Field("/workspace", description="Where the code is mounted.")
    mounts: dict[str, str] = Field({}, description="More mounts: a node's path to the container's.")
    ssh_port: int = Field(2022, description="The port of the sshd that bakery starts in it for mpirun and horovodrun.")


class Experiment(Model):
    """A user's job, and where and how it runs."""

    schema_: Literal[1] = Field(1, alias="schema", description="The format's version.")
    name: Name | None = Field(
        None, description="The name of its archives and its code's folder. Default: the file's stem."
    )
    command: str = Field(min_length=1, description="A shell command, or for a launcher the program with its arguments.")
    launcher: Annotated[Literal["each", "mpirun", "torchrun", "horovodrun", "ray"], AnyCase] = Field(
        "each", description="How the command starts."
    )
    image: str | None = Field(None, description="Launch a cluster of this image, and end it afterwards.")
    nodes: int = Field(2, ge=1, description="That cluster's size.")
    instance_type: InstanceTypeName | None = Field(
        None, description="Its nodes' type. Default: the recipe's first target."
    )
    spot: bool = Field(False, description="Use spot instances.")
    ttl: Duration = Field(DEFAULT_TTL, description="That cluster's time limit.")
    cluster: str | None = Field(None, description="In place of `image`: a cluster that exists.")
    hosts: ExistingHosts | None = Field(None, description="In place of `image`: hosts that exist.")
    code: Code = Field(default_factory=Code, description="The code, which becomes the working folder on each node.")
    setup: str | None = Field(None, description="A shell command for each node, run once.")
    env: Name | None = Field(None, description="A conda env to activate.")
    variables: dict[Variable, Text] = Field({}, description="Environment variables for the command.")
    per_node: int | None = Field(None, ge=1, description="Processes on each node. Default: its GPUs, or 1.")
    container: Container | None = Field(None, description="Run in containers.")
    tensorboard: bool = Field(False, description="Serve `$LOG_DIR` of rank 0 while the job runs.")
    bandwidth: Annotated[tuple[Rate | None, ...], BeforeValidator(_caps)] = Field(
        (None,), min_length=1, description="A cap, or a list of caps to sweep; `none` is no cap."
    )
    interface: Interface | None = Field(
        None, description="The network interface to cap and sample. Default: that of the private address."
    )
    timeout: Duration | None = Field(None, description="The time limit of each run of the command.")
    archive: Path = Field(Path("runs"), description="Where archives go.")
