"""Ansible's output for a bake: every task's output for the log, and `##bakery` lines for bakery to read."""

import json
import os
from typing import Any

from ansible.plugins.callback import CallbackBase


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


class CallbackModule(CallbackBase):  # type: ignore[misc]
    """The callback that ansible.cfg names. Ansible calls its `v2_` methods."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "bakery"

    def _event(self, **fields: str) -> None:
        self._display.display(f"##bakery {json.dumps(fields)}")

    def _report(self, status: str, output: str) -> None:
        # Indented, so that no task's output can pass for an event.
        self._display.display("\n".join([status, *(f"| {line}" for line in output.splitlines())]))

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool = False) -> None:
        self._display.display(f"TASK [{_title_of(task)}]")
        if "include_" not in task.action:
            self._event(event="task", role=_role_of(task), task=_title_of(task))

    v2_playbook_on_handler_task_start = v2_playbook_on_task_start

    def v2_runner_on_ok(self, result: Any) -> None:
        self._handle_warnings(result.result)
        shown = self._dump_results(result.result) if result.task.action.endswith("debug") else _output(result.result)
        self._report("changed" if result.is_changed() else "ok", shown)

    def v2_runner_on_skipped(self, result: Any) -> None:
        self._report("skipped", "")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        output = _output(result.result)
        self._report("failed, and ignored" if ignore_errors else "failed", output)
        if not ignore_errors:
            self._event(event="failed", task=_title_of(result.task), output=output)

    v2_runner_on_unreachable = v2_runner_on_failed

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._event(event="end")
