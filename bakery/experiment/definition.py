"""An experiment file: bakery's YAML, or the JSON of the Horovod-in-Docker runner."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bakery.catalog.formats import AnyCase, InstanceTypeName, Name, Text
from bakery.cluster.model import DEFAULT_TTL
from bakery.core import files, redact, yamlfile
from bakery.core.errors import BadInput
from bakery.core.validation import Duration, Model, matching, validate
from bakery.recipe.gate import Rate

Interface = Annotated[str, matching(r"[\w.-]{1,15}", "a network interface")]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Word = Annotated[str, matching(r"[^\s-]\S*", "one word that does not start with -")]
_NO_CAP = ("", "none", None)


def _caps(value: Any) -> Any:
    return [None if cap in _NO_CAP else cap for cap in (value if isinstance(value, list) else [value])]


class ExistingHosts(Model):
    addresses: tuple[str, ...] | Path = Field(description="A list, or a file of them.")
    private: tuple[str, ...] | Path = Field((), description="Their addresses among themselves.")
    user: str = Field("ubuntu", description="The login user.")
    key: Path | None = Field(None, description="A private key. Default: your agent's.")
    port: int = Field(22, description="The SSH port.")
    gpus: int = Field(0, ge=0, description="GPUs of each host.")


class Code(Model):
    sync: Path | None = Field(None, description="A folder here.")
    exclude: tuple[str, ...] = Field((".git", "__pycache__", "runs", "log_archives"), description="For `sync`.")
    git: Word | None = Field(None, description="A repository that the nodes can reach.")
    ref: Word = Field("HEAD", description="A branch, tag or full commit id.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.sync and self.git:
            raise ValueError("give `sync` or `git`, not both.")
        return self


class Container(Model):
    image: Word = Field(description="One container a node: all GPUs, host network and IPC.")
    user: Word = Field("root", description="Who runs the job in it.")
    workdir: str = Field("/workspace", description="Where the code is mounted.")
    mounts: dict[str, str] = Field({}, description="More mounts: a node's path to the container's.")
    ssh_port: int = Field(2022, description="Of the sshd that bakery starts in it, for mpirun and horovodrun.")


class Experiment(Model):
    schema_: Literal[1] = Field(1, alias="schema", description="The format's version.")
    name: Name | None = Field(None, description="Default: the file's stem.")
    command: str = Field(min_length=1, description="A shell command, or for a launcher the program with its arguments.")
    launcher: Annotated[Literal["each", "mpirun", "torchrun", "horovodrun", "ray"], AnyCase] = Field(
        "each", description="How the command starts."
    )
    image: str | None = Field(None, description="Launch a cluster of this image, and end it afterwards.")
    nodes: int = Field(2, ge=1, description="Of that cluster.")
    instance_type: InstanceTypeName | None = Field(None, description="Default: the recipe's first target.")
    spot: bool = Field(False, description="Use spot instances.")
    ttl: Duration = Field(DEFAULT_TTL, description="That cluster's time limit.")
    cluster: str | None = Field(None, description="Or use this cluster.")
    hosts: ExistingHosts | None = Field(None, description="Or these existing hosts.")
    code: Code = Field(default_factory=Code, description="Becomes the working folder on each node.")
    setup: str | None = Field(None, description="A shell command for each node, run once.")
    env: Name | None = Field(None, description="A conda env to activate.")
    variables: dict[Variable, Text] = Field({}, description="For the command.")
    per_node: int | None = Field(None, ge=1, description="Processes a node. Default: its GPUs, or 1.")
    container: Container | None = Field(None, description="Run in containers.")
    tensorboard: bool = Field(False, description="Serve `$LOG_DIR` of rank 0 while the job runs.")
    bandwidth: Annotated[tuple[Rate | None, ...], BeforeValidator(_caps)] = Field(
        (None,), min_length=1, description="A cap, or a list of caps to sweep; `none` is no cap."
    )
    interface: Interface | None = Field(None, description="To cap and sample. Default: that of the private address.")
    timeout: Duration | None = Field(None, description="For each run of the command.")
    archive: Path = Field(Path("runs"), description="Where archives go.")


class _Runner(Model):
    """The JSON file, key for key."""

    nodes: Annotated[tuple[str, ...], Field(min_length=1)]
    nGPU: int = Field(ge=1)
    script_path: str
    script_args: str | tuple[str, ...] = ""
    eth: Interface | None = None
    bw_limit: Annotated[str, matching(r"[\w.]*", "a rate")] = ""
    default_bw: Annotated[str, matching(r"[\w.]*", "a rate")] = ""
    log_folder: Annotated[str, AfterValidator(lambda name: name.replace("/", "_"))] = ""
    host_user_dir: str = "/home/ubuntu"
    host_ssh_key: str | None = None
    docker_user: Word = "root"
    docker_user_dir: str = "/root"
    docker_ssh_port: int = 2022
    docker_ssh_key: str | None = None  # not needed: each run makes a key of its own


class ExperimentFile(Model):
    experiment: Experiment
    path: Path
    text: str  # the file, for the archive
    label: str | None = None  # replaces the name in the archive's folder
    code_folder: str | None = None  # on the nodes, if the file dictates one


def load(
    path: Path, container_image: str | None = None, repository: str | None = None, **overrides: Any
) -> ExperimentFile:
    """`overrides` that are not None replace keys; one that says where to run replaces the file's own choice."""
    text = files.read_text(path)
    if path.suffix.lower() == ".json":  # as YAML too, for its line numbers and duplicate keys
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            raise BadInput(f"{path}:{error.lineno}: {error}.", "Correct the JSON there.") from None
        except RecursionError:
            raise BadInput(f"{path}:1: nested too deeply.", "Simplify it.") from None
    document = yamlfile.read(path, text.replace("\t", " ") if path.suffix.lower() == ".json" else text)
    redact.remember(*redact.secrets_in(document.data.get("variables")))
    data = document.data
    extra: files.Json = {}
    if "script_path" in data:
        given = {key: value for key, value in data.items() if value not in ("", None)}
        data, extra = _from_runner(validate(_Runner, given, document.where, "Correct that key."), container_image)
    elif container_image:
        data["container"] = {**(data.get("container") or {}), "image": container_image}
    if repository:
        data["code"] = {"git": repository}
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if overrides.keys() & {"image", "cluster"}:
        data = {key: value for key, value in data.items() if key not in ("image", "cluster", "hosts")}
    experiment = validate(Experiment, data | overrides, document.where, "Correct it; docs/experiments.md has the keys.")
    if sum(place is not None for place in (experiment.image, experiment.cluster, experiment.hosts)) != 1:
        raise BadInput(
            f"{path}:1: an experiment needs one place to run.", "Give one of `image`, `cluster` and `hosts`."
        )
    anchored = _anchored(experiment, path.absolute().parent)
    if anchored.code.sync and not anchored.code.sync.is_dir():
        raise BadInput(f"{document.where(('code', 'sync'))}: {anchored.code.sync} is not a folder.", "Check the path.")
    return ExperimentFile(experiment=anchored, path=path, text=text, **extra)


def _anchored(experiment: Experiment, folder: Path) -> Experiment:
    """Paths are relative to the file, but for the archive's."""

    def absolute(model: Model, *keys: str) -> Model:
        paths = {key: folder / path.expanduser() for key in keys if isinstance(path := getattr(model, key), Path)}
        return model.model_copy(update=paths)

    hosts = experiment.hosts and absolute(experiment.hosts, "addresses", "private", "key")
    return experiment.model_copy(update={"code": absolute(experiment.code, "sync"), "hosts": hosts})


def _from_runner(file: _Runner, image: str | None) -> tuple[files.Json, files.Json]:
    if not image:
        raise BadInput("This kind of experiment file names no container image.", "Pass --container-image.")
    home, inside = file.host_user_dir.rstrip("/"), file.docker_user_dir.rstrip("/")
    script = inside + file.script_path[1:] if file.script_path.startswith("~") else file.script_path
    arguments = file.script_args if isinstance(file.script_args, str) else shlex.join(file.script_args)
    # The code is the folder in the container's home that holds the script.
    top, nested, _ = script.removeprefix(f"{inside}/").partition("/")
    code = top if nested and top else "code"
    container = {
        "image": image,
        "user": file.docker_user,
        "workdir": f"{inside}/{code}",
        "ssh_port": file.docker_ssh_port,
    }
    key = os.path.expanduser(file.host_ssh_key) if file.host_ssh_key else None
    data = {
        "name": "horovod",
        "hosts": {"addresses": file.nodes, "key": key, "gpus": file.nGPU},
        "per_node": file.nGPU,
        "launcher": "horovodrun",
        "command": f"python3 {shlex.quote(script)} {arguments}".rstrip(),
        "container": container | {"mounts": {f"{home}/data": f"{inside}/data"}},
        "bandwidth": file.bw_limit,
        "interface": file.eth,
        "archive": "log_archives",
    }
    label = "-".join([file.bw_limit, file.default_bw, *filter(None, [file.log_folder])])
    return data, {"label": label, "code_folder": f"{home}/{code}"}
