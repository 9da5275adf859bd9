"""The shell that an experiment runs on its nodes. No calls are made here."""

import re
import secrets
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from bakery.aws.keys import Key
from bakery.bench import caps
from bakery.cluster import jobs
from bakery.cluster.model import ClusterState
from bakery.core import shell
from bakery.core.files import Json
from bakery.experiment.definition import Container, Experiment
from bakery.remote.node import Node

RAY_PORT = 6379
TENSORBOARD_PORT = 6006
_SCRIPTS = Path(__file__).with_name("scripts")
_MOUNT = "/bakery"  # the run's folder, as a container sees it
_PASSED_ON_BY_MPIRUN = ("LOG_DIR", "MASTER_ADDR", "MASTER_PORT", "BANDWIDTH", "PATH")
_LAUNCHERS_OVER_SSH = ("mpirun", "horovodrun")


@dataclass(frozen=True)
class RunCommands:
    """The commands and scripts of one run of an experiment on one cluster."""

    experiment: Experiment
    cluster: ClusterState
    run_id: str
    code_folder: str  # on the nodes; absolute, or from the home folder
    ray_token: str = field(default_factory=secrets.token_hex, repr=False)  # newer Ray does not start without one

    @property
    def folder(self) -> str:
        """The run's own folder on each node, from the home folder."""
        return f".bakery-runs/{self.run_id}"

    @property
    def _container(self) -> Container:
        assert self.experiment.container
        return self.experiment.container

    @property
    def _container_name(self) -> str:
        return f"bakery-{self.run_id}"

    def summary(self) -> list[Json]:
        """Each node's container and command, as --dry-run and the archive show them."""
        return [
            {
                "rank": node.rank,
                "container": self.docker_run(node) if self.experiment.container else None,
                "command": self.launch_command(node),
            }
            for node in self.cluster.nodes
        ]

    def checkout(self) -> str:
        """The script that puts the code from git in place, and prints its commit."""
        code = self.experiment.code
        assert code.git
        return shell.script(_SCRIPTS / "checkout.sh", folder=self.code_folder, repository=code.git, ref=code.ref)

    def docker_run(self, node: Node) -> str:
        """The command that starts the node's container, which only sleeps until the job is run in it."""
        code = shlex.quote(f"{self.code_folder}:{self._container.workdir}")
        if not self.code_folder.startswith("/"):
            code = f'"$HOME"/{code}'
        mounts = [code, f'"$HOME"/{self.folder}:{_MOUNT}']
        mounts += [shlex.quote(f"{outside}:{inside}") for outside, inside in self._container.mounts.items()]

        options = ["--detach --rm --init", f"--name {self._container_name}"]
        if node.gpus:
            options.append("--gpus all")
        options.append("--network host --ipc host --ulimit memlock=-1")
        options.append("$([ ! -d /dev/infiniband ] || echo --device /dev/infiniband)")
        options += [f"--volume {mount}" for mount in mounts]
        options.append("--user root --entrypoint sleep")
        return f"docker run {' '.join(options)} {shlex.quote(self._container.image)} infinity"

    def container_holder(self, node: Node, key: Key) -> str:
        """The script that keeps the node's container for as long as it runs."""
        prepare = "true"
        if self.experiment.launcher in _LAUNCHERS_OVER_SSH and len(self.cluster.nodes) > 1:
            prepare = shell.script(
                _SCRIPTS / "container-sshd.sh",
                private_key=key.private,
                public_key=key.public,
                user=self._container.user,
                port=self._container.ssh_port,
            )
        return shell.script(
            _SCRIPTS / "hold-container.sh", name=self._container_name, docker_run=self.docker_run(node), prepare=prepare
        )

    def sampler(self, node: Node, step: str) -> str:
        """The script that makes the step's folder, and samples the node's CPU and network for as long as it runs."""
        find_device = caps.device_script(node, self.experiment.interface)
        return find_device + shell.script(_SCRIPTS / "sample.sh", logs=f"{self.folder}/{step}")

    def launch_command(self, node: Node) -> str | None:
        """The command that this node runs, or None if the launcher runs on another."""
        launcher = self.experiment.launcher
        command = self.experiment.command.strip()
        if launcher == "each":
            return command
        if launcher == "torchrun":
            without_python = re.sub(r"^python3? +(-u +)?", "", command)
            return f"{jobs.torchrun(self._slots(node))} {without_python}"
        if node.rank != 0:
            return None
        if launcher == "ray":
            return f"export RAY_ADDRESS={node.private}:{RAY_PORT}\n{command}"
        if launcher == "horovodrun":
            return f"horovodrun {self._processes(head=node.private)} {command}"
        return f"{self._mpirun()} {command}"

    def _slots(self, node: Node) -> int:
        return self.experiment.per_node or node.slots

    def _processes(self, head: str) -> str:
        """The options that tell mpirun or horovodrun how many processes go where. `head` stands for the first node."""
        first, *others = self.cluster.nodes
        hosts = [f"{head}:{self._slots(first)}"]
        hosts += [f"{node.private}:{self._slots(node)}" for node in others]
        total = sum(self._slots(node) for node in self.cluster.nodes)
        return f"-np {total} -H {','.join(hosts)}"

    def _mpirun(self) -> str:
        words = ["mpirun"]
        if self.experiment.container:
            words.append("--allow-run-as-root $image_env")  # image-env.sh sets it
        words.append(self._processes(head='"$(hostname)"'))  # Open MPI 5 does not know itself by its address
        words.append("--bind-to none")
        words += [f"-x {name}" for name in (*_PASSED_ON_BY_MPIRUN, *self.experiment.variables)]
        return " ".join(words)

    def in_place(self, node: Node, command: str, step: str = "", cap: str | None = None) -> str:
        """The script that runs a command in the code's folder, the env and the container, with the job's variables."""
        container = self.experiment.container
        if container:
            logs = f"{_MOUNT}/{step}"
            working_folder = container.workdir
        else:
            logs = f'"$HOME"/{self.folder}/{step}'
            working_folder = self.code_folder
        variables = {"BANDWIDTH": cap or "none", "PYTHONUNBUFFERED": "1", **self.experiment.variables}
        if self.experiment.launcher == "ray":
            variables.setdefault("RAY_AUTH_TOKEN", self.ray_token)
        placed = f"export LOG_DIR={logs}\ncd {shlex.quote(working_folder)} || exit\n{command}"
        script = jobs.script(self.cluster, node, placed, self.experiment.env, variables)
        if not container:
            return script
        # On standard input, so that no variable's value is in a process listing.
        enter = ["docker", "exec", "--interactive", "--user", container.user, self._container_name]
        read_and_run = ["bash", "-c", 'eval "$(cat)"']
        image_env = shell.script(_SCRIPTS / "image-env.sh")
        return f"{{\n{image_env}printf %s {shlex.quote(script)}\n}} | {shlex.join(enter + read_and_run)}"

    def ray(self, node: Node) -> str:
        """The script that runs Ray's head or a worker.

        With --block its processes stay in our group, so that no `ray stop` has to end other people's too.
        """
        if node.rank == 0:
            role = f"--head --port {RAY_PORT} --disable-usage-stats --include-dashboard false"
        else:
            role = f"--address {self.cluster.nodes[0].private}:{RAY_PORT}"
        start = f"RAY_USAGE_STATS_ENABLED=0 ray start --block --node-ip-address {node.private} {role}"
        return self.in_place(node, _saying_ready(start, after_line=".*Ray runtime started.*"))

    def tensorboard(self) -> str:
        """The script that runs TensorBoard. That has no login, so it listens only on the loopback."""
        serve = f'tensorboard --logdir "$LOG_DIR" --host 127.0.0.1 --port {TENSORBOARD_PORT}'
        return self.in_place(self.cluster.nodes[0], _saying_ready(serve, after_line="^TensorBoard .* at http.*"))


def _saying_ready(server: str, after_line: str) -> str:
    """A server's command, changed to print `ready` in place of the line that says that it has started."""
    return f"set -o pipefail; {server} 2>&1 | sed -u 's/{after_line}/ready/'"
