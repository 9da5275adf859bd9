"""The strategy of a bake that can be resumed. It keeps a journal of the steps, and passes over those that are done.

A role that is passed over is still loaded, so later roles have its defaults, variables and handlers. What its tasks
left in Ansible's memory comes from the journal, whose folder BAKERY_JOURNAL names. bakery/bake/resume/journal.py
describes the files. Ansible has no public interface for any of this, so tests/unit/test_resume_play.py runs it.
"""

import json
import os
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.role_include import IncludeRole
from ansible.plugins.loader import strategy_loader

from bakery.core import files, redact
from bakery.recipe import secret_values

_Base: Any = strategy_loader.get(os.environ["BAKERY_STRATEGY"], class_only=True)
_FOLDER = Path(os.environ["BAKERY_JOURNAL"])
_NOTIFICATIONS = _FOLDER / "notifications.json"
# Each run has another folder.
_PLAYBOOK_DIR = "<playbook_dir>"

# A variable's kind, which decides its precedence, and its name.
Key = tuple[str, str]


@dataclass
class Memory:
    """What the steps so far have left in Ansible's memory."""

    variables: dict[Key, Any] = field(default_factory=dict)
    withheld: dict[Key, int] = field(default_factory=dict)  # those that are not stored, with the step that set each
    roles_run: set[tuple[int, str]] = field(default_factory=set)  # a dependency that has run does not run again
    roles_included: list[tuple[int, dict[str, Any]]] = field(default_factory=list)  # by the tasks of another role


@dataclass
class Notifications:
    """Handlers' names, each with the step that notified it. They outlast a step that fails."""

    made: dict[str, int] = field(default_factory=dict)
    pending: dict[str, int] = field(default_factory=dict)


class StrategyModule(_Base):  # type: ignore[misc]
    """The strategy that bakery would use otherwise, with another choice of the next task."""

    def run(self, iterator: Any, play_context: Any) -> Any:
        request = json.loads((_FOLDER / "request.json").read_text())
        self.first: int = request["first"]
        self.repeated: list[int] = request["repeated"]
        self.keys: list[str] = request["steps"]
        self.next_role = 0
        self.step: int | None = None
        self.last_step = 0
        self.last_task_hides_results = False
        self.playbook_dir = str(self._loader.get_basedir())
        [self.host] = self._inventory.get_hosts(iterator._play.hosts)
        self._remember_secrets()
        self._recall_memory()
        self._recall_notifications()
        return super().run(iterator, play_context)

    def _remember_secrets(self) -> None:
        for value in json.loads(os.environ.get(secret_values.BUNDLE, "{}")).values():
            redact.remember_declared(value)
        guessed = redact.secrets_in([self._variable_manager.extra_vars, dict(os.environ)])
        redact.remember(*filter(redact.is_distinctive, guessed))

    def _recall_memory(self) -> None:
        self.memory = Memory()
        if self.first:
            self.memory = Memory(**pickle.loads((_FOLDER / f"{self.first - 1}.pickle").read_bytes()))
        manager = self._variable_manager
        for (kind, name), value in self.memory.variables.items():
            if kind == "fact":
                manager.set_host_facts(self.host.name, {name: value})
            elif kind == "include_vars":
                manager.set_host_variable(self.host.name, name, value)
            else:
                manager.set_nonpersistent_facts(self.host.name, {name: value})
        self.seen = self._variables()

    def _recall_notifications(self) -> None:
        """A task that runs again finds nothing to change, so it would not notify its handler a second time."""
        earlier = (
            Notifications(**json.loads(_NOTIFICATIONS.read_text())) if _NOTIFICATIONS.exists() else Notifications()
        )
        owed = earlier.pending | {name: step for name, step in earlier.made.items() if step >= self.first}
        # The recipe may have fewer steps now, and no handler runs after the clean-up.
        self.owed = {name: min(step, len(self.keys) - 2) for name, step in owed.items()}
        self.notifications = Notifications(earlier.made | self.owed, dict(self.owed))
        self._write_notifications()

    def _get_next_task_lockstep(self, hosts: list[Any], iterator: Any) -> Any:
        self._note_variables()
        while found := super()._get_next_task_lockstep(hosts, iterator):
            [(_, task)] = found
            self.last_task_hides_results = bool(task.no_log)
            if isinstance(task, Handler):
                break
            self._note_notifications(iterator)
            self._enter(self._step_of(task), iterator)
            if task.implicit and task._get_meta() == "role_complete":
                self._complete(task, iterator)
                break
            if self.step is None or self.step >= self.first or self.step in self.repeated:
                break
        return found

    def _step_of(self, task: Any) -> int | None:
        """The number of a task's step. The playbook's own tasks, between the steps, have none."""
        if task._role is None:
            return None
        step = task.get_vars().get("bakery_step") or {"role": f"roles/{task._role.get_name()}"}
        if step["role"] == "playbook":  # it gathers facts or awaits a download for the next role
            return self.next_role
        key = f"{step['role']}/{step['script']}" if "script" in step else step["role"]
        if key not in self.keys:  # a role that `prepare` or `cleanup` includes
            return self.step
        self.next_role = self.keys.index(key) + 1
        return self.keys.index(key)

    def _enter(self, step: int | None, iterator: Any) -> None:
        if step == self.step:
            return
        if self.step is not None and self.step >= self.first and not iterator.is_failed(self.host):
            self._write_checkpoint(self.step)
        self.step = step
        if step is None:
            return
        self.last_step = step
        if step < self.first:
            self._load_included_roles(step, iterator)
        # Not sooner, since a handler that is not loaded yet would be dropped at the next flush.
        for name in [name for name, notifier in self.owed.items() if notifier <= step]:
            iterator.add_notification(self.host.name, name)
            del self.owed[name]

    def _complete(self, task: Any, iterator: Any) -> None:
        """Ansible takes a role for done only if one of its tasks has run."""
        assert self.step is not None
        role = self._get_cached_role(task, iterator._play)
        entry = (self.step, os.path.basename(role.get_name()))
        if self.host.name in role._had_task_run:
            self.memory.roles_run.add(entry)
        elif entry in self.memory.roles_run:
            role._had_task_run[self.host.name] = True

    def _copy_included_file(self, included_file: Any) -> Any:
        task = super()._copy_included_file(included_file)
        if isinstance(task, IncludeRole) and self.step is not None and self.step >= self.first:
            arguments = {f"{part}_from": name for part, name in task._from_files.items()}
            arguments |= {"name": task._role_name.replace(self.playbook_dir, _PLAYBOOK_DIR), "public": task.public}
            self.memory.roles_included.append((self.step, arguments))
        return task

    def _load_included_roles(self, step: int, iterator: Any) -> None:
        """Load the roles that the step's tasks included, for their handlers and public variables."""
        play = iterator._play
        tools = {"variable_manager": self._variable_manager, "loader": self._loader}
        for includer, arguments in self.memory.roles_included:
            if includer == step:
                name = arguments["name"].replace(_PLAYBOOK_DIR, self.playbook_dir)
                include = IncludeRole.load({"include_role": arguments | {"name": name}}, Block(play=play), **tools)
                include.get_block_list(play=play, **tools)
        iterator.handlers = [handler for block in play.handlers for handler in block.block]

    def _variables(self) -> dict[Key, Any]:
        manager, host = self._variable_manager, self.host.name
        by_kind = {
            "fact": manager._fact_cache.get(host) if manager._fact_cache.contains(host) else {},
            "include_vars": manager._vars_cache.get(host, {}),
            "set_fact": manager._nonpersistent_fact_cache.get(host, {}),
        }
        return {(kind, name): value for kind, values in by_kind.items() for name, value in values.items()}

    def _note_variables(self) -> None:
        """Take in what the last task has set. No secret may reach the disk, and a path of this run is soon gone."""
        for key, value in self._variables().items():
            if key in self.seen and self.seen[key] is value:
                continue
            self.seen[key] = value
            text = repr(value)
            if self.last_task_hides_results or self.playbook_dir in text or redact.values(text) != text:
                self.memory.variables.pop(key, None)
                self.memory.withheld[key] = self.last_step
            else:
                self.memory.variables[key] = value
                self.memory.withheld.pop(key, None)

    def _note_notifications(self, iterator: Any) -> None:
        before = asdict(self.notifications)
        made, pending = self.notifications.made, self.notifications.pending
        waiting = [str(name) for name in iterator.get_state_for_host(self.host.name).handler_notifications]
        for name in waiting:
            if name not in pending:
                made[name] = pending[name] = self.last_step
        if not iterator.is_failed(self.host):  # so any flush has succeeded
            self.notifications.pending = {name: pending[name] for name in (*waiting, *self.owed)}
        if asdict(self.notifications) != before:
            self._write_notifications()

    def _write_notifications(self) -> None:
        files.write_atomic(_NOTIFICATIONS, json.dumps(asdict(self.notifications)), 0o600)

    def _write_checkpoint(self, step: int) -> None:
        # Not JSON, which would lose Ansible's marks of what is a template and what is only text.
        files.write_atomic(_FOLDER / f"{step}.pickle", pickle.dumps(vars(self.memory)), 0o600)
        withheld = [(name, setter) for (_, name), setter in self.memory.withheld.items()]
        withheld += [("ansible_facts", setter) for (kind, _), setter in self.memory.withheld.items() if kind == "fact"]
        files.write_atomic(_FOLDER / f"{step}.json", json.dumps(withheld), 0o600)
