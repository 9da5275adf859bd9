"""Packer's output as it comes: written to the log, shown as progress, and read for times and failures."""

import json
import re
import time
from collections import deque
from collections.abc import Callable
from typing import TextIO

from bakery.core import process, progress, redact
from bakery.core.files import Json

_PREFIX = re.compile(r"(==> |    )amazon-ebs\.image: ?")
_EVENT = "##bakery "  # from the Ansible callback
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


class Transcript:
    def __init__(self, log: TextIO, on_launch: Callable[[str], None] = lambda instance_id: None) -> None:
        self.log = log
        self.on_launch = on_launch
        self.instance_id: str | None = None
        self.ami_id: str | None = None
        self._expected_id: str | None = "instance"
        self.role_seconds: dict[str, float] = {}
        self.failure: Json | None = None
        self.recent: deque[str] = deque(maxlen=200)
        self._role: tuple[str, float] | None = None

    def write(self, text: str) -> None:
        self.log.write(redact.text(text) + "\n")
        self.log.flush()

    def start_run(self) -> None:
        """Forget what an earlier run of Packer said."""
        self.recent.clear()
        self.instance_id, self._expected_id = None, "instance"

    def read(self, line: str) -> None:
        prefix = _PREFIX.match(line)
        words = line[prefix.end() :] if prefix else line
        if words.startswith(_EVENT):
            self._event(json.loads(words.removeprefix(_EVENT)))
            return
        self._read_id(words)
        self.write(line)
        self.recent.append(redact.text(words))
        if prefix and prefix[1] == "==> " and words.endswith("...") and not words.startswith(_QUIET):
            progress.detail(self.recent[-1].rstrip("."))

    def _read_id(self, words: str) -> None:
        """Only where Packer prints an id. A role may print the same words, about a resource that is not ours."""
        if self._expected_id == "instance" and (found := re.fullmatch(r"Instance ID: (i-[0-9a-f]+)", words)):
            self.instance_id, self._expected_id = found[1], None
            self.on_launch(found[1])
        elif self._expected_id == "image" and (found := re.fullmatch(r"AMI: (ami-[0-9a-f]+)", words)):
            self.ami_id, self._expected_id = found[1], None
        elif words.startswith("Waiting for SSH"):
            self._expected_id = None
        elif re.fullmatch(rf"Creating AMI \S+ from instance {self.instance_id}", words):
            self._expected_id = "image"

    def _event(self, event: Json) -> None:
        if event["event"] == "failed":
            self.failure = redact.data(event)
            return
        self.end_role()
        if event["event"] == "task":
            self._role = (event["role"], time.monotonic()) if event["role"] else None
            if "Validating arguments" not in event["task"]:
                progress.detail(redact.text(event["task"]))

    def end_role(self) -> None:
        if self._role:
            name, started = self._role
            self.role_seconds[name] = round(self.role_seconds.get(name, 0) + time.monotonic() - started, 2)
        self._role = None

    def packer_error(self) -> str:
        """Packer's own last words, without its clean-up."""
        lines = list(self.recent)
        ends = [n for n, line in enumerate(lines) if re.match(r"Provisioning step had errors|Terminating the", line)]
        summary = [line for line in lines if line.startswith("--> ")]
        return process.tail("\n".join(lines[: ends[0]] + summary if ends else lines), 15)
