"""The task `bakery_compile`: installs what a build script makes, from the cache if it has been compiled before.

The builder works out the key, and files travel over Ansible's connection. bakery itself reads and writes the cache, and
answers on a socket (bakery/bake/compile_cache.py). Without one, as after `bakery render`, the script always runs.
"""

import hashlib
import json
import os
import re
import shlex
import socket
from pathlib import Path, PurePosixPath
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.plugins.action import ActionBase

_SOCKET = "BAKERY_COMPILE_SOCKET"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
# The parts of a role that may prepare a compile, as a patch or a template does.
_OF_THE_ROLE = ("defaults", "files", "tasks", "templates", "vars")
_ARGUMENTS = {
    "script": {"type": "str", "required": True},
    "source": {"type": "str", "required": True},
    "installs": {"type": "list", "elements": "str", "required": True},
    "uses": {"type": "list", "elements": "str", "default": []},
    "packages": {"type": "list", "elements": "str", "default": []},
    "replace": {"type": "bool", "default": False},
    "name": {"type": "str"},
    "marker": {"type": "str"},
}

Json = dict[str, Any]


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_role(role: Path) -> str:
    paths = [path for part in _OF_THE_ROLE for path in (role / part).rglob("*") if path.is_file()]
    return _digest({str(path.relative_to(role)): _of_file(path) for path in paths})


def _absolute(argument: str, text: str) -> str:
    path = PurePosixPath(text)
    if path.root != "/" or ".." in path.parts or not path.name:
        raise AnsibleActionFail(f"`{argument}` has '{text}'. Give it a full path below /, such as /opt/hello.")
    return str(path)


class ActionModule(ActionBase):  # type: ignore[misc]
    """The action `bakery_compile`. `bakery docs compile-cache` describes its arguments."""

    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._read_arguments()
        marker = self._arguments["marker"]
        if marker and self._low_level_execute_command(shlex.join(["test", "-e", marker]))["rc"] == 0:
            return {"changed": False, "msg": f"{self._name} is installed already."}

        self._log: list[str] = []
        self._prepare_builder()
        described = self._helper("compile_inputs", **self._arguments, environment=self._environment())
        inputs = described["inputs"] | self._inputs_on_this_machine()
        self._log += [f"Nothing matches {pattern} of `uses`." for pattern in described["absent"]]

        # bakery knows the secrets, and keeps a compile that is given one out of the cache.
        given = {"script": self._script, "variables": described["variables"], "no_log": bool(self._task.no_log)}
        offer = self._ask("find", inputs=inputs, trouble=described.get("trouble"), role=self._role.name, **given)
        if offer:  # and so no digest is of a secret
            self._log += [f"input {digest[:12]} {name}" for name, digest in inputs.items()]
        is_reused = "entry" in offer and self._reuse(offer)
        if not is_reused:
            self._compile(described, offer)

        self._shell(shlex.join(["rm", "-rf", self._folder]))
        if marker:
            self._shell(shlex.join(["touch", marker]))
        return {"changed": True, "reused": is_reused, "stdout": "\n".join(self._log)}

    def _read_arguments(self) -> None:
        _, arguments = self.validate_argument_spec(argument_spec=_ARGUMENTS)
        if self._task._role is None:
            raise AnsibleActionFail("`bakery_compile` works only in a role's tasks.")
        self._role = Path(self._task._role._role_path)
        self._name = arguments["name"] or self._role.name
        if not _NAME.fullmatch(self._name):
            raise AnsibleActionFail(f"'{self._name}' cannot name a compile. Give `name` letters, digits and -_. only.")
        if not arguments["installs"]:
            raise AnsibleActionFail("`installs` is empty. Give it the folders that the script fills under DESTDIR.")
        for argument in ("installs", "uses"):
            arguments[argument] = [_absolute(argument, text) for text in arguments[argument]]
        arguments["source"] = _absolute("source", arguments["source"])
        self._arguments = arguments
        script = self._loader.get_real_file(self._find_needle("files", arguments["script"]))
        try:
            self._script = Path(script).read_text("utf-8")
        except UnicodeDecodeError:
            raise AnsibleActionFail(f"The script {arguments['script']} is not UTF-8 text. Save it as that.") from None
        self._folder = f"{self._variable('bakery_build')}/compile-{self._name}"
        self._archive = f"{self._folder}/transfer/output.tar.gz"

    def _variable(self, name: str) -> str:
        return str(self._templar.template(self._variables[name]))

    def _environment(self) -> dict[str, str]:
        """The task's keyword `environment`."""
        found: Json = {}
        self._compute_environment_string(found)
        return {str(name): str(value) for name, value in found.items()}

    def _prepare_builder(self) -> None:
        """Install the packages, with a hit as with a compile, and make a folder that Ansible's login may write to."""
        self._shell(shlex.join([f"{self._variable('bakery_bin')}/build-tools", *self._arguments["packages"]]))
        transfer = str(PurePosixPath(self._archive).parent)
        commands = [
            ["rm", "-rf", self._folder],
            ["install", "-d", "-m", "755", self._folder],
            ["install", "-d", "-m", "700", "-o", self._variable("bakery_user"), transfer],
        ]
        self._shell(" && ".join(map(shlex.join, commands)))

    def _inputs_on_this_machine(self) -> dict[str, str]:
        helpers = Path(self._variable("playbook_dir"), "roles/prepare/files/bin")
        return {
            "script": _digest(self._script),
            "role": _of_role(self._role),
            "installs": _digest(self._arguments["installs"]),
            "bakery's helper": _of_file(helpers / "compile_output.py"),
        }

    def _reuse(self, offer: Json) -> bool:
        """Install the cache's entry, unless the builder refuses it."""
        try:
            self._connection.put_file(offer["path"], self._archive)
        except (AnsibleError, OSError) as error:
            self._ask("warn", key=offer["key"], words=f"its entry did not reach the builder ({error})")
            return False
        objection = self._install(offer["entry"])
        self._ask("tried", key=offer["key"], **objection)
        return not objection

    def _compile(self, described: Json, offer: Json) -> None:
        """Run the script, install what it makes, and hand that to bakery if it asks for it."""
        is_wanted = offer.get("is_wanted", False)
        built = self._helper(
            "compile_output",
            "build",
            source=self._arguments["source"],
            installs=self._arguments["installs"],
            script=self._script,
            variables=described["variables"],
            folder=self._folder,
            archive=self._archive,
            is_for_the_cache=is_wanted,
        )
        if objection := self._install(built | {"links_to": {}}):
            raise AnsibleActionFail(f"What the build script made cannot be installed: {objection['refused']}.")
        if not is_wanted:
            return
        if self._helper("compile_inputs", "packages") != described["packages"]:
            words = "system packages changed while its script ran, which a reuse would miss. Name them in `packages`"
            self._ask("warn", key=offer["key"], words=f"it is not cached, since {words}")
            return
        try:
            self._connection.fetch_file(self._archive, offer["path"])
        except (AnsibleError, OSError) as error:
            self._ask("warn", key=offer["key"], words=f"it is not cached, since it did not leave the builder ({error})")
            return
        self._ask("made", key=offer["key"], **built)

    def _install(self, entry: Json) -> Json:
        """Gives the builder's objection, if it has one."""
        objection: Json = self._helper(
            "compile_output",
            "install",
            archive=self._archive,
            sha256=entry["sha256"],
            links_to=entry["links_to"],
            installs=self._arguments["installs"],
            replace=self._arguments["replace"],
        )
        return objection

    def _ask(self, verb: str, **details: Any) -> Json:
        """bakery's answer, which is empty if there is no cache."""
        if _SOCKET not in os.environ:
            return {}
        try:
            with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rwb") as stream:
                connection.connect(os.environ[_SOCKET])
                stream.write(json.dumps({"verb": verb, "name": self._name, **details}).encode() + b"\n")
                stream.flush()
                return dict(json.loads(stream.readline()))
        except (OSError, ValueError) as error:
            self._display.warning(f"The cache of compiled components did not answer: {error}")
            return {}

    def _helper(self, helper: str, *arguments: str, **task: Any) -> Any:
        """Run a helper of the role `prepare`. Its input is no argument, so no process list shows a secret in it."""
        is_set = "ansible_python_interpreter" in self._variables
        python = self._variable("ansible_python_interpreter" if is_set else "bakery_python")
        command = shlex.join([python, f"{self._variable('bakery_bin')}/{helper}", *arguments])
        return json.loads(self._shell(command, json.dumps(task)).splitlines()[-1])

    def _shell(self, command: str, text: str = "\n") -> str:
        done = self._low_level_execute_command(command, in_data=text.encode())
        if done["stderr"].strip():
            self._log.append(done["stderr"].rstrip())
        if done["rc"]:
            *before, cause = done["stderr"].rstrip().splitlines() or [f"{command} ended with exit code {done['rc']}."]
            raise AnsibleActionFail(cause, result={"stdout": done["stdout"], "stderr": "\n".join(before)})
        return str(done["stdout"])
