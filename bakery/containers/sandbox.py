"""A throw-away container in which commands run as root. It cannot outlive bakery."""

import asyncio
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bakery.containers import podman
from bakery.core import interrupts, process
from bakery.core.errors import BakeryError

_READY = "bakery-ready"
# The container lasts until our end of its standard input closes, which even SIGKILL brings about. The last command
# keeps the shell as the first process, where it reaps orphans.
_WAIT = f"echo {_READY}; cat >/dev/null; true"
# `podman exec` ends so if it could not start the command.
_PODMAN_FAILED = (125, 255)
# A command may end so too. It then says that it has, or Podman's failure would pass for that of an image's check.
_OWN_CODE = b"bakery-own-exit-code"
_RUN = f'sh -c "$0"; code=$?; case $code in 125 | 255) printf {_OWN_CODE.decode()} ;; esac; exit $code'


@dataclass(frozen=True)
class Sandbox:
    """A running container."""

    name: str

    async def execute(self, command: str, given: bytes, timeout: int) -> tuple[int, str]:
        """Run a command of `sh` with `given` as its input, and give its exit code and output."""
        argv = podman.command("exec", "--interactive", self.name, "sh", "-c", _RUN, command)
        # Not one of asyncio's subprocesses: if that is cancelled as it starts, the loop waits for it for ever.
        child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            output, _ = await asyncio.wait_for(asyncio.to_thread(child.communicate, given), timeout)
        except TimeoutError:
            raise BakeryError(f"A command in the container did not end in {timeout} s.", "Try again.") from None
        finally:
            child.kill()
            code = child.wait()
        if code < 0 or (code in _PODMAN_FAILED and _OWN_CODE not in output):
            raise self._failure(output.decode(errors="replace"))
        return code, output.replace(_OWN_CODE, b"").decode(errors="replace")

    def _failure(self, said: str) -> BakeryError:
        if podman.run("container", "exists", self.name, check=False).returncode:
            return BakeryError(f"The container {self.name} has ended.", "See that nothing else removes it.")
        return BakeryError(f"Podman failed to run a command in {self.name}.", "Try again.", process.tail(said))


@contextmanager
def opened(image: str, options: Sequence[str] = ("--network=none",)) -> Iterator[Sandbox]:
    """Start a container of an image that has `sh`, and remove it when the block ends."""
    name = f"bakery-sandbox-{secrets.token_hex(6)}"
    argv = podman.command(
        "run",
        f"--name={name}",
        "--rm",
        "--interactive",
        "--pull=never",
        "--user=0",
        "--entrypoint=sh",
        "--http-proxy=false",
        "--image-volume=ignore",
        "--no-healthcheck",
        "--security-opt=label=disable",
        "--log-driver=none",
        *podman.limits(),
        *options,
        *(image, "-c", _WAIT),
    )
    # In a session of its own, so that the terminal's Ctrl-C reaches only bakery, which then cleans up in order.
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as holder:
        try:
            _await_start(holder, image)
            yield Sandbox(name)
        finally:
            with interrupts.shielded():
                podman.run("rm", "--force", "--ignore", "--time=0", name, check=False)


def _await_start(holder: subprocess.Popen[bytes], image: str) -> None:
    assert holder.stdout
    said = ""
    for line in holder.stdout:
        if line.strip() == _READY.encode():
            return
        said += line.decode(errors="replace")
    remedy = "Correct what Podman names. Where it cannot run containers as this user, run bakery as root."
    raise BakeryError(f"Podman cannot start a container of {image}.", remedy, process.tail(said))
