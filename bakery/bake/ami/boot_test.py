"""Running the checks of a new image on its first boot."""

import asyncio
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bakery.aws import tags
from bakery.checks import runner
from bakery.checks.model import Capability, Check, Result, count_by_status
from bakery.core import files, interrupts, progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.local import host as this_machine
from bakery.recipe.model import Recipe
from bakery.remote import ssh

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# The bake is paid for, and a fresh volume can stall an instance for minutes while it fetches its blocks.
_SILENCE_SECONDS = 300
# Without KVM, QEMU emulates the CPU, and checks get this many times their timeouts.
_EMULATION_ALLOWANCE = 4


@dataclass(frozen=True)
class Report:
    results: list[Result]
    manifest: Json  # the image's own

    def counts(self) -> dict[str, int]:
        return count_by_status(self.results)

    def failure(self) -> BakeryError | None:
        if not (failed := [result for result in self.results if result.status == "failed"]):
            return None
        details = "\n".join(f"{r.role}: {r.name}\n    " + r.detail.replace("\n", "\n    ") for r in failed)
        cause = f"The image failed {len(failed)} of {len(self.results)} checks of its boot test, and is removed."
        return BakeryError(cause, "Correct the recipe.", details)


class _Login:
    """One connection to the test instance, made again whenever it is lost."""

    def __init__(self, host: ssh.Host, patience: int) -> None:
        self._host = replace(host, silence=_SILENCE_SECONDS)
        self._patience = patience
        self._connection: SSHClientConnection | None = None
        self._lock = asyncio.Lock()

    async def connect(self) -> "SSHClientConnection":
        async with self._lock:
            if self._connection is None or self._connection.is_closed():
                self._connection = await ssh.connect(self._host, self._patience)
            return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def instance_tags(recipe: Recipe) -> dict[str, str]:
    """What the test instance needs beyond the tags of every temporary instance."""
    return {tags.OWN_KERNEL: "true"} if recipe.own_kernel else {}


def run(host: ssh.Host, checks: list[Check], local: bool, own_kernel: bool = False) -> Report:
    in_container = local and not own_kernel
    if own_kernel and not this_machine.has_kvm():
        checks = [replace(check, timeout=check.timeout * _EMULATION_ALLOWANCE) for check in checks]

    async def until_cancelled() -> Report:
        login = _Login(host, patience=30 if in_container else 900)
        may_lack = runner.ANY_CAPABILITY if in_container else runner.DEVICES
        testing = asyncio.ensure_future(_test(login.connect, checks, may_lack))
        try:
            while not (await asyncio.wait([testing], timeout=0.2))[0]:
                interrupts.check_cancelled()
            return testing.result()
        finally:
            login.close()

    return asyncio.run(until_cancelled())


async def _test(connect: runner.Connect, checks: list[Check], may_lack: tuple[Capability, ...]) -> Report:
    await runner.bash(connect, ssh.AWAIT_FIRST_BOOT, 1200)
    results = await runner.run(connect, checks, may_lack, _announce)
    _, manifest = await runner.execute(connect, "cat /etc/bakery/manifest.json", b"", 60)
    return Report(results, files.load_versioned(manifest, "The image's /etc/bakery/manifest.json"))


def _announce(result: Result) -> None:
    reason = f" ({result.detail})" if result.status == "untested" else ""
    progress.note(f"{result.status:8} {result.role}: {result.name}{reason}")
