"""`bakery run`: a user's own job on a cluster, and its archive."""

import secrets
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from bakery import remote
from bakery.aws import keys
from bakery.bench import caps
from bakery.cluster.cluster import Cluster
from bakery.core import files, interrupts, lines, progress, redact, times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.experiment import masking, places
from bakery.experiment.commands import TENSORBOARD_PORT, RunCommands
from bakery.experiment.load import ExperimentFile
from bakery.experiment.places import Connect
from bakery.remote import transfer
from bakery.remote.fleet import OnLine, Outcome, share_of_each
from bakery.remote.node import Node


def run(settings: Settings, connect: Connect, file: ExperimentFile, on_line: OnLine) -> Json:
    """Run the experiment, and give what its archive's run.json holds, with the archive's path."""
    run_id = secrets.token_hex(4)
    with places.cluster_for(settings, connect, file.experiment, f"run-{run_id}") as cluster:
        nodes = cluster.select()
        commands = RunCommands(file.experiment, cluster.found, run_id, file.code_folder)
        archive = _new_archive(file)
        record = ExperimentRun(file, cluster, nodes, commands, archive, on_line).carry_out()
    return {"archive": str(archive), **record}


def preview(settings: Settings, connect: Connect, file: ExperimentFile) -> list[Json]:
    """Each node's commands. Nothing is launched, and no host is contacted."""
    cluster = places.preview(settings, connect, file.experiment)
    return RunCommands(file.experiment, cluster, "RUN", file.code_folder).summary()


def _new_archive(file: ExperimentFile) -> Path:
    """Make a folder that is named by the time, so it waits if another run took this second."""
    file.experiment.archive.mkdir(parents=True, exist_ok=True)
    while True:
        folder = file.experiment.archive / f"{times.now():%Y%m%d-%H%M%S}-{file.label}"
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            time.sleep(1)


def step_folders(sweep: Sequence[str | None]) -> dict[str, str | None]:
    """The folder of each step of a sweep, with that step's cap. A lone step needs no name of its own."""
    if len(sweep) == 1:
        return {"logs": sweep[0]}
    return {f"{number}-{cap or 'uncapped'}": cap for number, cap in enumerate(sweep, 1)}


@dataclass(frozen=True)
class StepResult:
    """How the command did under one cap."""

    folder: str
    bandwidth: str | None
    seconds: float
    failures: list[str]


class ExperimentRun:
    """One run of an experiment: its code is placed, its services start, and its command runs once for each cap."""

    def __init__(
        self,
        file: ExperimentFile,
        cluster: Cluster,
        nodes: list[Node],
        commands: RunCommands,
        archive: Path,
        on_line: OnLine,
    ) -> None:
        self._file = file
        self._experiment = file.experiment
        self._cluster = cluster
        self._fleet = cluster.fleet
        self._nodes = nodes
        self._commands = commands
        self._archive = archive
        self._on_line = on_line
        self._steps: list[StepResult] = []
        self._commit: str | None = None

    def carry_out(self) -> Json:
        """Do the run, and give its record. The archive is written however it ends."""
        started = times.iso()
        status = "failed"
        try:
            self._place_code()
            with ExitStack() as services:
                self._start_services(services)
                for folder, cap in step_folders(self._experiment.bandwidth).items():
                    self._run_step(folder, cap)
            if not any(step.failures for step in self._steps):
                status = "done"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            with interrupts.shielded():
                record = self._record(started, status)
                self._write_archive(record)
                self._fetch_logs()
                masking.mask_fetched(self._archive, self._file)
                progress.note(f"Archive: {self._archive}")
        return record

    def _on_all_nodes(self, script_for: Callable[[Node], str], what: str) -> list[Outcome]:
        scripts = {node: script_for(node) for node in self._nodes}
        return remote.require(self._fleet.run(scripts, together=True), what)

    def _place_code(self) -> None:
        code = self._experiment.code
        with progress.step("Place the code"):
            make_folders = shlex.join(["mkdir", "-p", self._file.code_folder, self._commands.folder])
            self._on_all_nodes(lambda node: make_folders, "Making folders")
            if code.sync:
                self._cluster.push(code.sync, self._file.code_folder, exclude=code.exclude)
            if code.git:
                outcomes = self._on_all_nodes(lambda node: self._commands.checkout(), "The checkout")
                commits = {outcome.stdout.split()[-1] for outcome in outcomes}
                if len(commits) > 1:
                    raise BakeryError(f"{code.ref} moved during the checkout.", "Run again, or name a commit.")
                self._commit = commits.pop()

    def _start_services(self, services: ExitStack) -> None:
        """Start what all steps need. It ends when `services` does."""
        head, *workers = self._nodes
        commands = self._commands

        def hold(scripts: dict[Node, str], what: str) -> None:
            services.enter_context(self._fleet.holding(scripts, what))

        if self._experiment.container:
            key = keys.generate()
            hold({node: commands.container_holder(node, key) for node in self._nodes}, "Starting the containers")
        setup = self._experiment.setup
        if setup:
            self._on_all_nodes(lambda node: commands.in_place(node, setup), "The set-up command")
        if self._experiment.launcher == "ray":
            hold({head: commands.ray(head)}, "Starting Ray")
            hold({node: commands.ray(node) for node in workers}, "Starting Ray")
        if self._experiment.tensorboard:
            hold({head: commands.tensorboard()}, "Starting TensorBoard")
            port = services.enter_context(self._fleet.forwarding(head, TENSORBOARD_PORT))
            progress.note(f"TensorBoard: http://127.0.0.1:{port}/")

    def _run_step(self, folder: str, cap: str | None) -> None:
        progress.note(f"Running with a cap of {cap}" if cap else "Running with no cap")
        samplers = {node: self._commands.sampler(node, folder) for node in self._nodes}
        with caps.capped(self._cluster, cap, self._experiment.interface), self._fleet.holding(samplers, "Sampling"):
            started = time.monotonic()
            outcomes = self._run_command(folder, cap)
            seconds = round(time.monotonic() - started, 2)
            failures = [str(outcome) for outcome in outcomes if not outcome.ok]
            self._steps.append(StepResult(folder, cap, seconds, failures))
        # A job that was stopped may live on in its container, and would spoil the next figure.
        if any(outcome.exit_code is None for outcome in outcomes):
            raise BakeryError(f"The job did not finish: {'; '.join(failures)}.", f"Its output is in {self._archive}.")

    def _run_command(self, folder: str, cap: str | None) -> list[Outcome]:
        """Run the user's command, with each node's output both shown and written to the archive."""
        scripts = {}
        for node in self._nodes:
            command = self._commands.launch_command(node)
            if command:
                scripts[node] = self._commands.in_place(node, command, folder, cap)
        timeout = self._experiment.timeout
        seconds = times.parse_duration(timeout).total_seconds() if timeout else None
        logs: dict[Node, TextIO] = {}

        def on_line(node: Node, line: str, is_error: bool) -> None:
            masked = lines.masked(line)
            logs[node].write(lines.terminated(masked))
            self._on_line(node, masked, is_error)

        with ExitStack() as open_logs:
            for node in self._nodes:
                path = self._archive / f"rank-{node.rank}" / folder / "output.log"
                path.parent.mkdir(parents=True)
                logs[node] = open_logs.enter_context(path.open("w", buffering=1))
            return self._fleet.run(scripts, on_line, seconds, together=True, kept_bytes=share_of_each(len(scripts)))

    def _record(self, started: str, status: str) -> Json:
        has_own_cluster = self._experiment.image is not None
        record = {
            "experiment": redact.data(self._experiment.model_dump(mode="json", by_alias=True, exclude_none=True)),
            "started": started,
            "status": status,
            "image": self._cluster.found.image,
            "ami_id": self._cluster.found.ami_id,
            "nodes": [node.summary() for node in self._nodes],
            "commands": redact.data(self._commands.summary()),
            "steps": redact.data([asdict(step) for step in self._steps]),
            "ended": times.iso(),
            "cost": self._cluster.cost() if has_own_cluster else None,
        }
        if self._commit:
            record["commit"] = self._commit
        return record

    def _write_archive(self, record: Json) -> None:
        files.write_atomic(self._archive / "run.json", files.dump_versioned(record))
        files.write_atomic(self._archive / f"config{self._file.path.suffix}", masking.config_text(self._file))
        commands = []
        for entry in record["commands"]:
            for line in (entry["container"], entry["command"]):
                if line and line not in commands:
                    commands.append(line)
        files.write_atomic(self._archive / "command.txt", "".join(f"{line}\n" for line in commands))

    def _fetch_logs(self) -> None:
        """Move the run's folder from each node into the archive. If that fails, it stays on the nodes."""
        folder = self._commands.folder
        # What a container's root wrote must be ours before it can be read or removed.
        self._fleet.run(dict.fromkeys(self._nodes, f'sudo -n chown -hR "$(id -u)" {folder}'), timeout=60)
        try:
            transfer.pull(self._fleet, self._nodes, f"{folder}/*", self._archive, required=False)
        except BakeryError as error:
            progress.warn(f"{error.message} The nodes' logs stay in ~/{folder}.")
        else:
            self._fleet.run(dict.fromkeys(self._nodes, f"rm -rf {folder}"), timeout=60)
