"""Runs one of the recipe's scripts on the builder. Ansible's own `script` would show its output only at the end."""

import base64
import json
import os
import re
import secrets
import shlex
import time
import zlib
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

_FILES = Path(__file__).parent.parent / "files"
# bakery shows the lines that start so (bakery/bake/ami/transcript.py).
_LIVE = "|> "
# Long output travels packed, as the callback's does (ansible/callback_plugins/bakery.py).
_LONGEST_PLAIN_OUTPUT = 16_384
_MAY_PACK = "BAKERY_UNPACKS_OUTPUT"
_PACKED = 65_536
_GONE = 3  # from follow.sh
_NOT_FOUND = 127  # from a shell
_TRIES = 6
_LINES_FOR_THE_ERROR = 15
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\(B|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_QUESTION = re.compile(r"\[y/n\]|\(y/n\)|\(\[y\]/n\)|\[yes\|no\]|EOF when reading a line|/dev/tty", re.IGNORECASE)
_NO_SUCH_PACKAGE = re.compile(r"^E(rror)?: (Unable to locate package|Package .* has no installation candidate)", re.M)


@dataclass(frozen=True)
class Failure:
    """A command that failed, as watch.sh notes it."""

    in_main_shell: bool
    is_fatal: bool
    code: str
    command: str
    places: list[str]  # FILE:LINE, the innermost first


def _failures(notes: str) -> list[Failure]:
    fields = notes.split("\0")
    found = []
    for start in range(0, len(fields) - 5, 5):
        shell, outcome, code, command, places = fields[start : start + 5]
        found.append(Failure(shell == "main", outcome == "fatal", code, command, places.splitlines()))
    return found


def _cause(failures: list[Failure]) -> Failure | None:
    """The failure that stopped the script. Any after it are of the script's own clean-up."""
    for index, failure in enumerate(failures):
        if failure.in_main_shell and failure.is_fatal:
            # Of `( ... )` that failed, the main shell knows only the last line.
            earlier = failures[index - 1] if index else failure
            is_inside = earlier.is_fatal and earlier.code == failure.code and failure.command.startswith("(")
            return earlier if is_inside else failure
    return None


def _places_in_output(path: str, last_lines: list[str]) -> list[str]:
    """Where bash itself gave up, as at an unset variable, or where Python's traceback last was in the script."""
    for line in reversed(last_lines):
        if found := re.match(r"(/.+?): line (\d+): .*(unbound variable|bad substitution|syntax error|not set)", line):
            return [f"{found[1]}:{found[2]}"]
        if found := re.search(rf'{re.escape(path)}(?:: |", | )line (\d+)', line):
            return [f"{path}:{found[1]}"]
    return []


def _explanation(path: str, code: int, notes: str, last_lines: list[str]) -> str:
    """Where and why the script at this path failed."""
    failures = _failures(notes)
    cause = _cause(failures)
    places = cause.places if cause else _places_in_output(path, last_lines)
    if not places and failures and failures[-1].code == str(code):  # the last command, after `set +e`
        cause = failures[-1]
        places = cause.places

    folder, _, name = path.rpartition("/")
    if not places and code == _NOT_FOUND:
        return f"The script {name} found no program to run: its #! line or its last command names one that is missing."
    if not places:
        return f"The script {name} ended with exit code {code}, which is that of the last command that it ran."
    innermost, *callers = (place.removeprefix(f"{folder}/") for place in places)
    file, _, line = innermost.rpartition(":")
    where = f"line {line}" if file == name else f"line {line} of {file}"
    lines = [f"The script {name} failed at {where}, with exit code {code}."]
    command = cause.command.partition("\n")[0] if cause else ""
    if command:
        lines.append(f"  {innermost}: {command}")
    lines += [f"  called from {caller}" for caller in callers[:5]]
    if re.match(r"(\w+=\S* )*read\b", command) or _QUESTION.search("\n".join(last_lines[-3:])):
        lines.append("A script gets no input, so nothing can answer a question. Pass the answer, or an option like -y.")
    if _NO_SUCH_PACKAGE.search("\n".join(last_lines)):
        lines.append("If the package's name is right, run `apt-get update` first. An image keeps no package lists.")
    return "\n".join(lines)


def _as_shown(line: bytes) -> str:
    """What a terminal would be left with: the last state of a progress bar, without colours."""
    text = line.decode(errors="replace").rstrip("\r").rpartition("\r")[2]
    return _CONTROLS.sub("", text)


class ActionModule(ActionBase):  # type: ignore[misc]
    """The action `recipe_script`. Secrets go to the builder by standard input, and are no argument of the task."""

    _VALID_ARGS = frozenset(("source", "destination", "user", "interpreter", "folder", "sudoers"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self._task.args
        path = arguments["destination"]
        self._folder = arguments["folder"]
        self._last_lines: deque[str] = deque(maxlen=_LINES_FOR_THE_ERROR)
        self._lines_shown = 0
        end = f"bakery-end-{secrets.token_hex(8)}"

        self._start(end, task_vars or {})
        code = self._follow(end)
        if code is None:
            cause = f"The script {Path(path).name} was cut off: it was killed, or the builder restarted."
            remedy = "To reboot during a bake, use Ansible's `reboot` in a role."
            return {"failed": True, "stdout": self._ending(), "msg": f"{cause} {remedy}"}
        notes = self._on_builder('base64 "$folder/failures"; rm -rf "$folder"')["stdout"]
        if code == 0:
            return {"changed": True}
        explanation = _explanation(path, code, base64.b64decode(notes).decode(errors="replace"), list(self._last_lines))
        return {"failed": True, "rc": code, "stdout": self._ending(), "msg": explanation}

    def _ending(self) -> str:
        note = ["[earlier lines are left out]"] if self._lines_shown > len(self._last_lines) else []
        return "\n".join([*note, *self._last_lines])

    def _start(self, end: str, task_vars: dict[str, Any]) -> None:
        arguments = self._task.args
        variables = {"DEBIAN_FRONTEND": "noninteractive", "PYTHONUNBUFFERED": "1"}
        if task_vars["bakery_container"]:
            variables["BAKERY_CONTAINER"] = "1"
        variables |= self._templar.template(task_vars["bakery_secrets"])
        interpreter = arguments["interpreter"]
        started = self._on_builder(
            f"interpreter=({shlex.join(interpreter)})\n{(_FILES / 'start.sh').read_text('utf-8')}",
            path=arguments["destination"],
            text=Path(arguments["source"]).read_text("utf-8"),
            user=arguments["user"],
            sudoers=arguments["sudoers"],
            exports="".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
            watcher=(_FILES / "watch.sh").read_text("utf-8") if interpreter[0] == "bash" else "",
            end=end,
        )
        if started["rc"]:
            raise AnsibleActionFail(f"The script could not be started: {started['stderr']}")

    def _follow(self, end: str) -> int | None:
        """Show the output until the script ends. Gives its exit code, or None if it vanished."""
        offset = 0
        unfinished: list[bytes] = []
        while (chunk := self._more_output(offset)) is not None:
            offset += len(chunk)
            # Only whole lines are shown, since half a secret would not be masked.
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0] = b"".join([*unfinished, lines[0]])
                unfinished.clear()
            unfinished.append(rest)
            for index, line in enumerate(lines):
                last_words, found, code = line.partition(end.encode())
                if found:
                    self._show([*lines[:index], last_words] if last_words else lines[:index])
                    return int(code)
            self._show(lines)
        return None

    def _more_output(self, offset: int) -> bytes | None:
        """What the script has printed after `offset` bytes. A lost connection is made anew: it may restart sshd."""
        for _ in range(_TRIES):
            try:
                answer = self._on_builder((_FILES / "follow.sh").read_text("utf-8"), offset=str(offset))
            except AnsibleConnectionFailure:
                time.sleep(5)
                continue
            if answer["rc"] == _GONE:
                return None
            if answer["rc"] == 0:
                return base64.b64decode(answer["stdout"])
        return None

    def _show(self, lines: list[bytes]) -> None:
        shown = [_as_shown(line) for line in lines]
        self._last_lines.extend(shown)
        self._lines_shown += len(shown)
        text = "".join(f"{_LIVE}{line}\n" for line in shown)
        if len(text) > _LONGEST_PLAIN_OUTPUT and _MAY_PACK in os.environ:
            for start in range(0, len(text), _PACKED):
                packed = zlib.compress(text[start : start + _PACKED].encode(), 1)
                event = {"event": "output", "packed": base64.b64encode(packed).decode()}
                self._display.display(f"##bakery {json.dumps(event)}")
        elif text:
            self._display.display(text.removesuffix("\n"))

    def _on_builder(self, script: str, **inputs: str) -> dict[str, Any]:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in {"folder": self._folder, **inputs}.items()]
        source = "\n".join([*assignments, script, ""]).encode(errors="surrogateescape")
        answer: dict[str, Any] = self._low_level_execute_command("bash -s", in_data=source)
        return answer
