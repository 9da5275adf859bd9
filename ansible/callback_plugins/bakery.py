"""Ansible's output for a bake: every task's output for the log, and `##bakery` lines for bakery to read."""

import base64
import json
import os
import threading
import zlib
from collections.abc import Callable
from typing import Any

from ansible.plugins.callback import CallbackBase

# Ansible tells of a skip only afterwards, and takes far less than this to decide on one.
_SECONDS_TO_SKIP = 3.0
# Packer is slow for each line and each byte that it relays, so long output travels compressed, in events.
_LONGEST_PLAIN_OUTPUT = 16_384
# bakery sets it, and unpacks them. Without it a person reads the output, as of a rendered template.
_MAY_PACK = "BAKERY_UNPACKS_OUTPUT"
# The characters of one event. Escaped, they still fit a line that bakery takes in one part (bakery/core/lines.py).
_PACKED = 65_536


def _output(result: Any) -> str:
    """What a person needs from a result. Ansible has already censored that of a `no_log` task."""
    items = [item for item in result.get("results", []) if isinstance(item, dict)]
    if items:
        failed = [item for item in items if item.get("failed")]
        return "\n".join(filter(None, map(_output, failed or items)))
    parts = (result.get(key) for key in ("censored", "stdout", "module_stdout", "stderr", "module_stderr", "msg"))
    return "\n".join(str(part).rstrip() for part in parts if part)


def _role_of(task: Any) -> str:
    """The name of a task's role, which the playbook includes by its path. It is empty outside a role."""
    if task._role is None:
        return ""
    return str(os.path.basename(task._role.get_name()))


def _title_of(task: Any) -> str:
    name = task.name or task.action
    role = _role_of(task)
    return f"{role}: {name}" if role else str(name)


def _may_be_skipped(task: Any) -> bool:
    """Whether a task has a condition, its block's included, or a loop, which may be empty."""
    return bool(task.when or task.loop is not None or "creates" in task.args or "removes" in task.args)


class _Announcement:
    """The word that a task runs. It is given once at most, and never after it was withdrawn."""

    def __init__(self, say: Callable[[], None]) -> None:
        self._say = say
        self._settled = threading.Lock()  # whoever takes it first decides
        self._timer = threading.Timer(_SECONDS_TO_SKIP, self.give)
        self._timer.daemon = True

    def give_unless_skipped(self) -> None:
        self._timer.start()

    def give(self) -> None:
        if self._settle():
            self._say()

    def withdraw(self) -> None:
        self._settle()

    def _settle(self) -> bool:
        self._timer.cancel()
        return self._settled.acquire(blocking=False)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    """The callback that ansible.cfg names. Ansible calls its `v2_` methods."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "bakery"

    def __init__(self) -> None:
        super().__init__()
        self._announcement = _Announcement(lambda: None)

    def _event(self, **fields: str) -> None:
        self._display.display(f"##bakery {json.dumps(fields)}")

    def _report(self, status: str, output: str) -> None:
        # Indented, so that no task's output can pass for an event.
        text = "\n".join([status, *(f"| {line}" for line in output.splitlines())])
        if len(text) <= _LONGEST_PLAIN_OUTPUT or _MAY_PACK not in os.environ:
            self._display.display(text)
            return
        text += "\n"
        for start in range(0, len(text), _PACKED):
            packed = zlib.compress(text[start : start + _PACKED].encode(errors="replace"), 1)
            self._event(event="output", packed=base64.b64encode(packed).decode())

    def _failure(self, task: Any, output: str, **more: str) -> None:
        # The log has all of it. bakery quotes much less than this, and says that it does.
        self._event(event="failed", task=_title_of(task), output=output[-_PACKED:], **more)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool = False) -> None:
        self._announcement.withdraw()  # a `meta` task ends without a result
        title = _title_of(task)
        self._display.display(f"TASK [{title}]")
        if "include_" in task.action:
            return
        self._event(event="task", role=_role_of(task), task=title)
        self._announcement = _Announcement(lambda: self._event(event="running", task=title))
        if _may_be_skipped(task):
            self._announcement.give_unless_skipped()
        else:
            self._announcement.give()

    v2_playbook_on_handler_task_start = v2_playbook_on_task_start

    def v2_runner_on_ok(self, result: Any) -> None:
        self._announcement.give()
        self._handle_warnings(result.result)
        shown = self._dump_results(result.result) if result.task.action.endswith("debug") else _output(result.result)
        self._report("changed" if result.is_changed() else "ok", shown)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._announcement.withdraw()
        self._report("skipped", "")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._announcement.give()
        output = _output(result.result)
        self._report("failed, and ignored" if ignore_errors else "failed", output)
        if not ignore_errors:
            self._failure(result.task, output)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._announcement.give()
        output = _output(result.result)
        self._report("failed", output)
        self._failure(result.task, output, cause="unreachable")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._announcement.withdraw()
        self._event(event="end")
