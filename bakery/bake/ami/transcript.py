"""Packer's output as it comes: Ansible's is in it, and Packer's own lines give ids, steps and errors."""

import re
from collections.abc import Callable
from typing import Literal, TextIO

from bakery.bake.transcript import AnsibleTranscript
from bakery.core import process, progress, redact

_PREFIX = re.compile(r"(==> |    )amazon-ebs\.image: ?")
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


class Transcript(AnsibleTranscript):
    """The log of an AMI's bake, and what Packer and Ansible have said in it so far."""

    def __init__(self, log: TextIO) -> None:
        super().__init__(log)
        self.instance_id: str | None = None
        self.ami_id: str | None = None
        self._expected_id: Literal["instance", "image"] | None = "instance"
        self._on_launch: Callable[[str], None] | None = None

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
        self._read_id(words)
        self._take(line, words)
        is_packers_step = prefix and prefix[1] == "==> " and words.endswith("...")
        if is_packers_step and not words.startswith(_QUIET):
            progress.detail(redact.text(words).rstrip("."))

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

    def last_words(self) -> str:
        """Packer's own last words, without its clean-up."""
        lines = self._recent_lines()
        for number, line in enumerate(lines):
            if line.startswith(("Provisioning step had errors", "Terminating the")):
                summary = [line for line in lines if line.startswith("--> ")]
                return process.tail("\n".join(lines[:number] + summary), 15)
        return process.tail("\n".join(lines), 15)
