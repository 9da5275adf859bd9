"""The container in which the roles run."""

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bakery.bake import play, role_syntax
from bakery.bake.spec import BuildSpec
from bakery.bake.transcript import AnsibleTranscript
from bakery.containers import lending, podman, sandbox
from bakery.containers.sandbox import Sandbox
from bakery.containers.unnamed import UnnamedImages
from bakery.core import assets, process, shell, times
from bakery.core.errors import BakeryError
from bakery.core.settings import Settings

_LEND = Path(__file__).parent / "lend.sh"
# In memory, so that neither what is lent nor the scripts' secrets can reach a layer.
_OPTIONS = ("--tmpfs=/run:exec", "--network=host", "--workdir=/", "--shm-size=1g")
_LENT = "/run/bakery"
_HOOK = "/etc/profile.d/00-bakery-lent.sh"


@dataclass(frozen=True)
class Builder:
    """A running builder, with the folder on this machine that holds the playbook and the inputs."""

    container: Sandbox
    spec: BuildSpec
    folder: Path
    transcript: AnsibleTranscript
    settings: Settings

    def prepare(self, plain_variables: str) -> None:
        """Do what Packer does ahead of Ansible: upload the inputs, check the system and start the downloads.

        `plain_variables` are shell commands that take back a parent's variables, which an AMI's roles do not get.
        """
        self._lend(plain_variables)
        self._script("readying the base", self.spec.template.read().decode())
        self._feed("tar -xf - -C /var/tmp", self.folder / "inputs.tar")
        self._script("checking the base", shlex.join(["sh", "/var/tmp/bakery/bin/first-boot", *self.spec.os_release]))

    def run_roles(self, secrets: Mapping[str, str], more_variables: Mapping[str, str]) -> None:
        """Run the playbook, with `more_variables` in Ansible's environment."""
        ansible = self.folder / "ansible"
        inventory = self.folder / "inventory"
        connection = f"ansible_connection=podman ansible_host={self.container.name} ansible_user=root"
        inventory.write_text(f"builder {connection} ansible_python_interpreter={_LENT}/python\n")
        scratch = self.folder / "tmp"
        scratch.mkdir()
        env = play.environment(os.environ, scratch, self.settings, secrets) | {
            "ANSIBLE_CONFIG": str(ansible / "ansible.cfg"),
            "ANSIBLE_CONNECTION_PLUGINS": str(assets.ANSIBLE / "connection"),
            "ANSIBLE_PIPELINING": "true",
            **more_variables,
        }
        argv = [
            str(role_syntax.PROGRAM),
            "--inventory",
            str(inventory),
            "--extra-vars",
            f"@{ansible / 'variables.yml'}",
        ]
        code = self._stream([*argv, ansible / "bake.yml"], env)
        self.transcript.end_role()
        if code:
            raise self._failure()

    def _failure(self) -> BakeryError:
        task = self.transcript.failed_task
        if task and task.is_unreachable:
            cause = f"Ansible could not reach the builder in the task '{task.name}'."
            return BakeryError(cause, "Try again.", process.tail(task.output))
        return play.failure(self.transcript)

    def commit(self, unnamed: UnnamedImages) -> str:
        """Make one layer of all that has changed, and give the id of an image with it."""
        # Mitogen removes its folders only after the last task.
        self._script("cleaning up", f"rm -rf {_HOOK} /root/.ansible /home/*/.ansible /tmp/ansible_*")
        # Podman copies the layer twice on its way, and leaves those copies behind if it is interrupted.
        with tempfile.TemporaryDirectory(dir=self.settings.cache) as scratch:
            arguments = (
                "commit",
                "--quiet",
                "--format=oci",
                "--pause=false",
                unnamed.commit_option,
                self.container.name,
            )
            return podman.run(*arguments, env=os.environ | {"TMPDIR": scratch}).stdout.strip()

    def _lend(self, plain_variables: str) -> None:
        bundle = lending.ca_bundle()
        self._feed(f"mkdir {_LENT} && cat >{_LENT}/ca.crt", bundle or Path(os.devnull))
        variables = lending.variables(f"{_LENT}/ca.crt")
        exports = plain_variables + "\n".join(
            f"export {name}={shlex.quote(value)}" for name, value in variables.items()
        )
        script = self.folder / "lend.sh"
        python = self.spec.variables.derived["bakery_python"]
        script.write_text(shell.script(_LEND, exports=exports, python=python, hook=_HOOK))
        self._feed("sh -s", script)  # a proxy's password is thus among no process's arguments

    def _feed(self, command: str, file: Path) -> None:
        """Run a command with a file of this machine as its input."""
        argv = podman.command("exec", "--interactive", self.container.name, "sh", "-c", command)
        process.run(["sh", "-c", 'exec "$@" <"$0"', file, *argv])

    def _script(self, doing: str, script: str) -> None:
        argv = podman.command("exec", self.container.name, "sh", "-c", f". {_LENT}/lent.sh\n{script}")
        if self._stream(argv, os.environ):
            remedy = "Correct what it names, or choose another image with --base."
            raise BakeryError(f"The builder failed while {doing}.", remedy, self.transcript.last_words())

    def _stream(self, argv: process.Argv, env: Mapping[str, str]) -> int:
        seconds = times.parse_duration(self.settings.bake_timeout).total_seconds()
        try:
            return process.stream(argv, self.transcript.read, cwd=self.folder, env=env, timeout=seconds)
        except TimeoutError:
            raise BakeryError(f"The bake did not finish in {times.human(seconds)}.", "Raise `bake_timeout`.") from None


@contextmanager
def started(spec: BuildSpec, folder: Path, transcript: AnsibleTranscript, settings: Settings) -> Iterator[Builder]:
    """A builder on the BuildSpec's base, which is removed when the block ends."""
    with sandbox.opened(spec.base_id, _OPTIONS) as container:
        yield Builder(container, spec, folder, transcript, settings)
