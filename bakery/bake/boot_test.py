"""Booting a new image, and running its checks as the login user."""

import asyncio
import io
import re
import shlex
import tarfile
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from bakery import assets, files, process, progress, redact
from bakery.bake.checks import Capability, Check
from bakery.cluster import ssh
from bakery.errors import BakeryError
from bakery.files import Json

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# How to see that the instance has a capability. On AWS only a device may be missing.
_PROBES: dict[Capability, tuple[str, str]] = {
    "gpu": ("a GPU", "grep -qs 0x10de /sys/bus/pci/devices/*/vendor && [ ! -e /run/.containerenv ]"),
    "efa": ("an EFA device", "grep -qs 0xefa /sys/bus/pci/devices/*/device && [ ! -e /run/.containerenv ]"),
    "kernel": ("a kernel of its own", "[ ! -e /run/.containerenv ]"),
    "modules": ("a kernel of its own", "ls -d /lib/modules/*/kernel"),
    "memlock": ("the right to raise memlock", "sudo sh -c 'ulimit -l unlimited'"),
}
_DEVICES = ("gpu", "efa")
_AT_ONCE = 4


@dataclass(frozen=True)
class Result:
    role: str
    name: str
    status: Literal["passed", "failed", "untested"]
    detail: str
    seconds: float = 0
    recorded: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    results: list[Result]
    manifest: Json  # the image's own

    def counts(self) -> dict[str, int]:
        return {name: sum(r.status == name for r in self.results) for name in ("passed", "failed", "untested")}

    def failure(self) -> BakeryError | None:
        if not (failed := [result for result in self.results if result.status == "failed"]):
            return None
        details = "\n".join(f"{r.role}: {r.name}\n    " + r.detail.replace("\n", "\n    ") for r in failed)
        cause = f"The image failed {len(failed)} of {len(self.results)} checks of its boot test, and is removed."
        return BakeryError(cause, "Correct the recipe.", details)


def run(host: ssh.Host, checks: list[Check], local: bool) -> Report:
    import asyncssh

    async def until_cancelled() -> Report:
        testing = asyncio.ensure_future(_test(host, checks, local))
        while not (await asyncio.wait([testing], timeout=0.2))[0]:
            process.check_cancelled()
        return testing.result()

    try:
        return asyncio.run(until_cancelled())
    except (OSError, asyncssh.Error) as error:
        raise BakeryError(f"Lost the test instance: {error or 'timed out'}.", "Bake again.") from error


async def _bash(connection: "SSHClientConnection", script: str, timeout: int) -> tuple[int | None, str]:
    """Not a login shell, since mpirun and launchers get none. On standard input, so that no value is in argv."""
    command = f"timeout -k 5 {timeout} bash -c 'eval \"$(cat)\"' 2>&1"
    done = await connection.run(command, input=script, errors="replace", timeout=timeout + 30)
    return done.exit_status, redact.text(str(done.stdout))


async def _test(host: ssh.Host, checks: list[Check], local: bool) -> Report:
    async with await ssh.connect(host, patience=30 if local else 900) as connection:
        await _bash(connection, ssh.AWAIT_FIRST_BOOT, 1200)
        folders = list(dict.fromkeys(check.folder for check in checks))
        bundle = io.BytesIO()
        with tarfile.open(fileobj=bundle, mode="w", dereference=True, format=tarfile.GNU_FORMAT) as archive:
            archive.add(assets.ANSIBLE / "checks", "shared")
            for index, folder in enumerate(folders):
                archive.add(folder, str(index))
        unpack = 'cd "$(mktemp -d /var/tmp/bakery-checks.XXXXXX)" && tar -xm && chmod -R u+w . && pwd'
        unpacked = await connection.run(unpack, input=bundle.getvalue(), encoding=None, check=True, timeout=300)
        top = bytes(unpacked.stdout).decode().splitlines()[-1]  # type: ignore[arg-type]

        probes = {name: probe for name, (_, probe) in _PROBES.items() if local or name in _DEVICES}
        script = "".join(f"{{ {probe}; }} >/dev/null 2>&1 || echo {name}\n" for name, probe in probes.items())
        missing = set((await _bash(connection, script, 60))[1].split())
        slots = asyncio.Semaphore(_AT_ONCE)

        async def one(check: Check) -> Result:
            async with slots:
                result = await _check(connection, check, f"{top}/{folders.index(check.folder)}", missing)
            words = f" ({result.detail})" if result.status == "untested" else ""
            progress.note(f"{result.status:8} {result.role}: {result.name}{words}")
            return result

        results = await asyncio.gather(*map(one, checks))
        manifest = await connection.run("cat /etc/bakery/manifest.json", timeout=60)
    return Report(results, files.load_versioned(manifest.stdout or "", "The image's /etc/bakery/manifest.json"))


async def _check(connection: "SSHClientConnection", check: Check, folder: str, missing: set[str]) -> Result:
    if lacking := [_PROBES[need][0] for need in check.needs if need in missing]:
        return Result(check.role, check.name, "untested", f"needs {' and '.join(dict.fromkeys(lacking))}")
    started = time.monotonic()
    code, output = await _bash(connection, f"cd {shlex.quote(folder)}\n{check.script}", check.timeout)
    recorded = dict(re.findall(r"^##record (.+?)=(.*)$", output, re.MULTILINE))
    detail = process.tail(re.sub(r"^##record .*\n", "", output, flags=re.MULTILINE), 12)
    if code != 0:
        detail = f"timed out after {check.timeout} s\n{detail}".strip() if code == 124 else detail or f"exited {code}"
    seconds = round(time.monotonic() - started, 2)
    return Result(check.role, check.name, "passed" if code == 0 else "failed", detail, seconds, recorded)
