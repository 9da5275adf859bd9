"""`bakery run`: a user's own job on a cluster, and its archive."""

import secrets
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bakery import aws, remote
from bakery.aws import keys
from bakery.bench import caps
from bakery.cluster import adoption, model
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import files, interrupts, progress, redact, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.experiment import scripts
from bakery.experiment.definition import ExistingHosts, ExperimentFile
from bakery.experiment.scripts import Scripts
from bakery.remote import transfer
from bakery.remote.fleet import OnLine
from bakery.remote.node import Node

Connect = Callable[[], aws.Cloud]


def _described(settings: Settings, name: str, hosts: ExistingHosts) -> tuple[ClusterState, Json]:
    public, private = (
        adoption.read_addresses(given) if isinstance(given, Path) else given
        for given in (hosts.addresses, hosts.private)
    )
    return adoption.describe_hosts(settings, name, public, private, hosts.user, hosts.key, hosts.port, hosts.gpus)


@contextmanager
def _cluster(settings: Settings, connect: Connect, loaded: ExperimentFile, run_id: str) -> Iterator[Cluster]:
    experiment = loaded.experiment
    if experiment.cluster:
        yield Cluster.find(settings, connect, experiment.cluster)
    elif experiment.hosts:
        with Cluster.of_hosts(*_described(settings, f"run-{run_id}", experiment.hosts)) as cluster:
            yield cluster
    else:
        groups = model.groups(experiment.nodes, experiment.instance_type, ())
        spec = model.ClusterSpec(
            f"run-{run_id}", str(experiment.image), groups, spot=experiment.spot, ttl=experiment.ttl
        )
        with Cluster.up(connect(), spec) as cluster:
            yield cluster


def _name(loaded: ExperimentFile) -> str:
    return loaded.experiment.name or "".join(c if c.isalnum() or c in "-_." else "_" for c in loaded.path.stem)


def _scripts(loaded: ExperimentFile, cluster: ClusterState, run_id: str) -> Scripts:
    return Scripts(loaded.experiment, cluster, run_id, loaded.code_folder or f"experiments/{_name(loaded)}")


def _commands(shell: Scripts) -> list[Json]:
    container = shell.experiment.container
    return [
        {"rank": node.rank, "container": container and shell.docker_run(node), "command": shell.launch_command(node)}
        for node in shell.cluster.nodes
    ]


def preview(settings: Settings, connect: Connect, loaded: ExperimentFile) -> list[Json]:
    """Each node's commands. Nothing is launched, and no host is contacted."""
    experiment = loaded.experiment
    if experiment.hosts:
        found = _described(settings, "preview", experiment.hosts)[0]
    elif experiment.cluster:
        found = Cluster.find(settings, connect, experiment.cluster).found
    else:
        placeholders = ExistingHosts(addresses=tuple(f"node-{rank}" for rank in range(experiment.nodes)))
        found = _described(settings, "preview", placeholders)[0]
    return _commands(_scripts(loaded, found, "RUN"))


class ExperimentRun:
    def __init__(self, loaded: ExperimentFile, cluster: Cluster, run_id: str, on_line: OnLine) -> None:
        self.loaded, self.experiment, self.cluster, self.on_line = loaded, loaded.experiment, cluster, on_line
        self.nodes, self.fleet = cluster.select(), cluster.fleet
        self.shell = _scripts(loaded, cluster.found, run_id)
        self.archive = self._new_archive()
        self.record: Json = {
            "experiment": redact.data(self.experiment.model_dump(mode="json", by_alias=True, exclude_none=True)),
            "started": times.iso(),
            "status": "failed",
            "image": cluster.found.image,
            "ami_id": cluster.found.ami_id,
            "nodes": [node.summary() for node in self.nodes],
            "commands": redact.data(_commands(self.shell)),
            "steps": [],
        }

    def _new_archive(self) -> Path:
        label = _name(self.loaded) if self.loaded.label is None else self.loaded.label
        self.experiment.archive.mkdir(parents=True, exist_ok=True)
        while True:
            try:
                (folder := self.experiment.archive / f"{times.now():%Y%m%d-%H%M%S}-{label}").mkdir()
                return folder
            except FileExistsError:
                time.sleep(1)

    def _everywhere(self, script: Callable[[Node], str], what: str) -> list[remote.Outcome]:
        return remote.require(self.fleet.run({node: script(node) for node in self.nodes}, together=True), what)

    def carry_out(self) -> None:
        """The archive is written however the run ends."""
        try:
            self._place_code()
            with ExitStack() as services:
                self._start_services(services)
                for step, cap in zip(
                    scripts.step_names(self.experiment.bandwidth), self.experiment.bandwidth, strict=True
                ):
                    self._step(step, cap)
            self.record["status"] = "failed" if any(step["failures"] for step in self.record["steps"]) else "done"
        except KeyboardInterrupt:
            self.record["status"] = "interrupted"
            raise
        finally:
            with interrupts.shielded():
                self._collect()

    def _place_code(self) -> None:
        code, folder = self.experiment.code, self.shell.code_folder
        with progress.step("Place the code"):
            self._everywhere(lambda _: f"mkdir -p {shlex.quote(folder)} {self.shell.folder}", "Making folders")
            if code.sync:
                self.cluster.push(code.sync, folder, exclude=code.exclude)
            if code.git:
                commits = {
                    o.stdout.split()[-1] for o in self._everywhere(lambda _: self.shell.checkout(), "The checkout")
                }
                if len(commits) > 1:
                    raise BakeryError(f"{code.ref} moved during the checkout.", "Run again, or name a commit.")
                self.record["commit"] = commits.pop()

    def _start_services(self, services: ExitStack) -> None:
        experiment, shell, hold = self.experiment, self.shell, self.fleet.holding
        if experiment.container:
            key = keys.generate()
            holders = {node: shell.container_holder(node, key.private, key.public) for node in self.nodes}
            services.enter_context(hold(holders, "Starting the containers"))
        if setup := experiment.setup:
            self._everywhere(lambda node: shell.in_place(node, setup), "The set-up command")
        if experiment.launcher == "ray":
            for group in (self.nodes[:1], self.nodes[1:]):
                services.enter_context(hold({node: shell.ray(node) for node in group}, "Starting Ray"))
        if experiment.tensorboard:
            services.enter_context(hold({self.nodes[0]: shell.tensorboard()}, "Starting TensorBoard"))
            port = services.enter_context(self.fleet.forwarding(self.nodes[0], scripts.TENSORBOARD_PORT))
            progress.note(f"TensorBoard: http://127.0.0.1:{port}/")

    def _step(self, step: str, cap: str | None) -> None:
        shell, timeout = self.shell, self.experiment.timeout
        commands = {node: command for node in self.nodes if (command := shell.launch_command(node))}
        with ExitStack() as stack:
            progress.note(f"Running with {f'a cap of {cap}' if cap else 'no cap'}")
            stack.enter_context(caps.capped(self.cluster, cap, self.experiment.interface))
            stack.enter_context(
                self.fleet.holding({node: shell.sampler(node, step) for node in self.nodes}, "Sampling")
            )
            logs = {}
            for node in self.nodes:
                (folder := self.archive / f"rank-{node.rank}" / step).mkdir(parents=True)
                logs[node] = stack.enter_context((folder / "output.log").open("w", buffering=1))

            def on_line(node: Node, line: str, is_error: bool) -> None:
                print(line := redact.text(line), file=logs[node])
                self.on_line(node, line, is_error)

            started = time.monotonic()
            jobs = {node: shell.in_place(node, command, step, cap) for node, command in commands.items()}
            seconds = times.parse_duration(timeout).total_seconds() if timeout else None
            outcomes = self.fleet.run(jobs, on_line, seconds, together=True)
            failures = [str(outcome) for outcome in outcomes if not outcome.ok]
            took = round(time.monotonic() - started, 2)
            self.record["steps"].append({"folder": step, "bandwidth": cap, "seconds": took, "failures": failures})
        # A job that was stopped may live on in its container, and would spoil the next figure.
        if any(outcome.exit_code is None for outcome in outcomes):
            raise BakeryError(f"The job did not finish: {'; '.join(failures)}.", f"Its output is in {self.archive}.")

    def _collect(self) -> None:
        self.record |= {"ended": times.iso(), "cost": self.cluster.cost() if self.experiment.image else None}
        files.write_atomic(self.archive / "run.json", files.dump_versioned(self.record))
        files.write_atomic(self.archive / f"config{self.loaded.path.suffix}", redact.text(self.loaded.text))
        lines = (line for entry in self.record["commands"] for line in (entry["container"], entry["command"]) if line)
        files.write_atomic(self.archive / "command.txt", "".join(f"{line}\n" for line in dict.fromkeys(lines)))
        # What a container's root wrote must be ours before it can be read or removed.
        folder = self.shell.folder
        self.fleet.run(dict.fromkeys(self.nodes, f'sudo -n chown -hR "$(id -u)" {folder}'), timeout=60)
        try:
            transfer.pull(self.fleet, self.nodes, f"{folder}/*", self.archive, required=False)
        except BakeryError as error:
            progress.warn(f"{error.message} The nodes' logs stay in ~/{folder}.")
        else:
            self.fleet.run(dict.fromkeys(self.nodes, f"rm -rf {folder}"), timeout=60)
        progress.note(f"Archive: {self.archive}")


def run(settings: Settings, connect: Connect, loaded: ExperimentFile, on_line: OnLine) -> Json:
    run_id = secrets.token_hex(4)
    with _cluster(settings, connect, loaded, run_id) as cluster:
        one = ExperimentRun(loaded, cluster, run_id, on_line)
        one.carry_out()
    return {"archive": str(one.archive), **one.record}
