"""The JSON file of the Horovod-in-Docker runner, as an experiment."""

import os
import shlex
from typing import Annotated

from pydantic import AfterValidator, Field

from bakery.core.files import Json
from bakery.core.validation import Model, matching
from bakery.experiment.definition import Interface, Word


class RunnerFile(Model):
    """The runner's file, key for key."""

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

    def label(self) -> str:
        """The end of the archive's name, as the runner makes it."""
        parts = [self.bw_limit, self.default_bw]
        if self.log_folder:
            parts.append(self.log_folder)
        return "-".join(parts)

    def code_folder(self) -> str:
        """The code's folder on the nodes."""
        return f"{self._home_outside()}/{self._code_name()}"

    def as_experiment(self, container_image: str) -> Json:
        """The keys of an experiment file that does the same."""
        arguments = self.script_args if isinstance(self.script_args, str) else shlex.join(self.script_args)
        key = os.path.expanduser(self.host_ssh_key) if self.host_ssh_key else None
        return {
            "name": "horovod",
            "hosts": {"addresses": self.nodes, "key": key, "gpus": self.nGPU},
            "per_node": self.nGPU,
            "launcher": "horovodrun",
            "command": f"python3 {shlex.quote(self._script())} {arguments}".rstrip(),
            "container": {
                "image": container_image,
                "user": self.docker_user,
                "workdir": f"{self._home_inside()}/{self._code_name()}",
                "ssh_port": self.docker_ssh_port,
                "mounts": {f"{self._home_outside()}/data": f"{self._home_inside()}/data"},
            },
            "bandwidth": self.bw_limit,
            "interface": self.eth,
            "archive": "log_archives",
        }

    def _home_outside(self) -> str:
        return self.host_user_dir.rstrip("/")

    def _home_inside(self) -> str:
        return self.docker_user_dir.rstrip("/")

    def _script(self) -> str:
        """The script's path in the container."""
        if self.script_path.startswith("~"):
            return self._home_inside() + self.script_path.removeprefix("~")
        return self.script_path

    def _code_name(self) -> str:
        """The name of the folder in the container's home that holds the script, or else `code`."""
        top, slash, _ = self._script().removeprefix(f"{self._home_inside()}/").partition("/")
        return top if top and slash else "code"
