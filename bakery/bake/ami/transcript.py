"""Packer's output as it comes: written to the log, shown as progress, and read for times and failures."""

import json
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TextIO

from bakery.core import process, progress, redact
from bakery.core.files import Json

_PREFIX = re.compile(r"(==> |    )amazon-ebs\.image: ?")
_EVENT = "##bakery "  # from the Ansible callback
_SCRIPT_OUTPUT = "|>"  # from the role recipe_scripts
_KEPT_FOR_THE_ERROR = 4000
_QUIET = (
    "Executing Ansible",
    "Not using Proxy",
    "Prevalidating",
    "Skipping",
    "Cleaning up any",
    "Found Image",
    "Using existing",
    "Creating AMI tags",
)


@dataclass(frozen=True)
class FailedTask:
    """The Ansible task that ended a bake."""

    name: str
    output: str
    is_unreachable: bool = False  # the builder did not answer, so the task may be sound


class Transcript:
    """The log of one bake, and what Packer and Ansible have said in it so far."""

    def __init__(self, log: TextIO) -> None:
        self.log = log
        self.instance_id: str | None = None
        self.ami_id: str | None = None
        self.role_seconds: dict[str, float] = {}
        self.failed_task: FailedTask | None = None
        self._expected_id: Literal["instance", "image"] | None = "instance"
        self._on_launch: Callable[[str], None] | None = None
        self._recent: deque[str] = deque(maxlen=200)
        self._role: str | None = None
        self._role_started = 0.0

    def write(self, text: str) -> None:
        """Add a line to the log, with secrets masked."""
        self.log.write(redact.text(text) + "\n")
        self.log.flush()

    def start_run(self, on_launch: Callable[[str], None]) -> None:
        """Forget what an earlier run of Packer said. `on_launch` gets the builder's id as soon as it is printed."""
        self._recent.clear()
        self.instance_id = None
        self._expected_id = "instance"
        self._on_launch = on_launch

    def read(self, line: str) -> None:
        """Take one line of Packer's output."""
        prefix = _PREFIX.match(line)
        words = line[prefix.end() :] if prefix else line
        if words.startswith(_EVENT):
            self._event(json.loads(words.removeprefix(_EVENT)))
            return
        self._read_id(words)
        self.write(line)
        masked = redact.text(words)
        self._recent.append(masked)
        if words.startswith(_SCRIPT_OUTPUT):
            progress.note(f"    {masked.removeprefix(_SCRIPT_OUTPUT)[1:]}")
        is_packers_step = prefix and prefix[1] == "==> " and words.endswith("...")
        if is_packers_step and not words.startswith(_QUIET):
            progress.detail(masked.rstrip("."))

    def _read_id(self, words: str) -> None:
        """Read an id only where Packer prints one. A role may print the same words about another resource."""
        instance = re.fullmatch(r"Instance ID: (i-[0-9a-f]+)", words)
        image = re.fullmatch(r"AMI: (ami-[0-9a-f]+)", words)
        if instance and self._expected_id == "instance":
            self.instance_id = instance[1]
            self._expected_id = None
            if self._on_launch:
                self._on_launch(instance[1])
        elif image and self._expected_id == "image":
            self.ami_id = image[1]
            self._expected_id = None
        elif words.startswith("Waiting for SSH"):
            self._expected_id = None
        elif re.fullmatch(rf"Creating AMI \S+ from instance {self.instance_id}", words):
            self._expected_id = "image"

    def _event(self, event: Json) -> None:
        if event["event"] == "failed":
            # Masked before it is cut, since half a secret would not be recognised.
            output = redact.text(event["output"])[-_KEPT_FOR_THE_ERROR:]
            self.failed_task = FailedTask(redact.text(event["task"]), output, event.get("cause") == "unreachable")
            return
        if event["event"] == "running":  # every task starts, but a skipped one never runs
            if "Validating arguments" not in event["task"]:
                progress.detail(event["task"])
            return
        self.end_role()
        if event["event"] == "task":
            self._role = event["role"]
            self._role_started = time.monotonic()

    def end_role(self) -> None:
        """Add the time of the task that has just ended to its role's."""
        if self._role:
            seconds = time.monotonic() - self._role_started
            self.role_seconds[self._role] = round(self.role_seconds.get(self._role, 0) + seconds, 2)
        self._role = None

    def packer_error(self) -> str:
        """Packer's own last words, without its clean-up."""
        lines = list(self._recent)
        for number, line in enumerate(lines):
            if line.startswith(("Provisioning step had errors", "Terminating the")):
                summary = [line for line in lines if line.startswith("--> ")]
                return process.tail("\n".join(lines[:number] + summary), 15)
        return process.tail("\n".join(lines), 15)
