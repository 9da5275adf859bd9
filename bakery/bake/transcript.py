"""Ansible's output as it comes: written to the log, shown as progress, and read for times and failures."""

import base64
import json
import time
import zlib
from collections import deque
from dataclasses import dataclass
from typing import TextIO

from bakery.core import excerpts, lines, process, progress, redact
from bakery.core.files import Json

# The variable that tells the Ansible callback that a transcript reads its output, which may therefore come packed.
UNPACKS_OUTPUT = "BAKERY_UNPACKS_OUTPUT"

_EVENT = "##bakery "  # from the Ansible callback
_SCRIPT_OUTPUT = "|>"  # from the role recipe_scripts
_LOST_OUTPUT = "[Ansible's output breaks off here]"
_KEPT_FOR_THE_ERROR = 4000
_RECENT_LINES = 200


@dataclass(frozen=True)
class FailedTask:
    """The Ansible task that ended a bake."""

    name: str
    output: str
    is_unreachable: bool = False  # the builder did not answer, so the task may be sound


class AnsibleTranscript:
    """The log of one bake, and what Ansible has said in it so far."""

    def __init__(self, log: TextIO) -> None:
        self.log = log
        self.role_seconds: dict[str, float] = {}
        self.failed_task: FailedTask | None = None
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)  # not masked yet
        self._packed = lines.Splitter()
        self._is_inside_line = False  # of the program's own output
        self._is_of_a_script = False  # the last line, or the one that goes on
        self._is_inside_logged_line = False
        self._role: str | None = None
        self._role_started = 0.0

    def write(self, text: str) -> None:
        """Add a line to the log, with secrets masked."""
        if self._is_inside_logged_line:
            self.log.write(" [...]\n")
            self._is_inside_logged_line = False
        self.log.write(redact.text(text) + "\n")
        self.log.flush()

    def read(self, line: str) -> None:
        """Take one line of Ansible's output."""
        self._take(line, line)

    def _take(self, line: str, words: str) -> None:
        """`words` are the line without any prefix that a program around Ansible adds."""
        prefix = line[: len(line) - len(words)]
        is_event = words.startswith(_EVENT) and not self._is_inside_line
        self._is_inside_line = isinstance(line, lines.UnfinishedLine)
        if self._is_inside_line:
            self._record([lines.UnfinishedLine(words)], prefix)
        elif is_event:
            self._take_event(words.removeprefix(_EVENT), prefix)
        else:
            self._record([words], prefix)

    def _take_event(self, text: str, prefix: str) -> None:
        try:
            event = json.loads(text)
        except ValueError:  # Ansible was killed as it wrote a long one
            self._note_lost_output()
        else:
            self._event(event, prefix)

    def _note_lost_output(self) -> None:
        """What there is of it is not logged, since it may be packed or end in half a secret, which no mask finds."""
        self._packed = lines.Splitter()
        self.write(_LOST_OUTPUT)

    def _record(self, output: list[str], prefix: str) -> None:
        """Log these lines or parts of lines. They are masked together, which is much quicker than one by one."""
        logged = []
        for line in output:
            starts_line = not self._is_inside_logged_line
            self._is_inside_logged_line = isinstance(line, lines.UnfinishedLine)
            if starts_line:
                logged.append(prefix)
                self._is_of_a_script = line.startswith(_SCRIPT_OUTPUT)
            logged.append(lines.terminated(line))
            if self._is_of_a_script:
                shown = line.removeprefix(_SCRIPT_OUTPUT)[1:] if starts_line else f"[...] {line}"
                progress.note(f"    {process.quotable(shown)}")
        self.log.write(redact.text("".join(logged)))
        self.log.flush()
        self._recent.extend(map(process.quotable, output[-_RECENT_LINES:]))

    def _event(self, event: Json, prefix: str) -> None:
        if event["event"] == "output":
            text = zlib.decompress(base64.b64decode(event["packed"])).decode()
            self._record(self._packed.feed(text), prefix)
            return
        if event["event"] == "failed":
            output = redact.text(excerpts.ending(event["output"], _KEPT_FOR_THE_ERROR))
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
        """Add the time of the task that has just ended to its role's, and end its output."""
        if self._packed.finish():
            self._note_lost_output()
        if self._role:
            seconds = time.monotonic() - self._role_started
            self.role_seconds[self._role] = round(self.role_seconds.get(self._role, 0) + seconds, 2)
        self._role = None

    def last_words(self) -> str:
        """The end of the output, for an error that no task explains."""
        return process.tail("\n".join(self._recent_lines()), 15)

    def _recent_lines(self) -> list[str]:
        return [redact.text(line) for line in self._recent]
