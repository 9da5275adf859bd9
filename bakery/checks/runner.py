"""Running checks on one instance, over SSH and as the login user."""

import asyncio
import io
import re
import shlex
import tarfile
import time
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

from bakery.checks.model import Capability, Check, File, Result
from bakery.core import process, redact
from bakery.core.errors import BakeryError

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# Gives an open connection: the last one, or a new one if that was lost.
Connect = Callable[[], Awaitable["SSHClientConnection"]]

# A container sees the host's PCI devices, but can use only those whose device files it was given.
_DEVICE_PROBE = "if [ -e /run/.containerenv ]; then [ -e {file} ]; else grep -qs {id} /sys/bus/pci/devices/*/{kind}; fi"
# Each capability in words, and a command that succeeds if the instance has it.
_CAPABILITIES: dict[Capability, tuple[str, str]] = {
    "gpu": ("a GPU", _DEVICE_PROBE.format(file="/dev/nvidiactl", id="0x10de", kind="vendor")),
    "efa": ("an EFA device", _DEVICE_PROBE.format(file="/dev/infiniband/uverbs0", id="0xefa", kind="device")),
    "kernel": ("a kernel of its own", "[ ! -e /run/.containerenv ]"),
    "modules": ("a kernel of its own", "ls -d /lib/modules/*/kernel"),
    "memlock": ("the right to raise memlock", "sudo sh -c 'ulimit -l unlimited'"),
}
# What may be missing from a container, and from a machine whose type is not known to have the devices.
ANY_CAPABILITY = tuple(_CAPABILITIES)
DEVICES: tuple[Capability, ...] = ("gpu", "efa")

_AT_ONCE = 4
_TRIES = 3
_TIMED_OUT = 124  # as `timeout` exits


class ConnectionLost(BakeryError):
    """The instance kept dropping its connection, which says nothing about a check."""


async def execute(connect: Connect, command: str, given: bytes, timeout: int) -> tuple[int, str]:
    """The exit code and output. A command that is cut off by a lost connection runs again on a new one."""
    import asyncssh

    cause = ""
    for _ in range(_TRIES):
        try:
            connection = await connect()
            done = await connection.run(command, input=given, encoding=None, timeout=timeout)
        except (OSError, asyncssh.Error) as error:
            cause = str(error) or "timed out"
            continue
        if done.exit_status is not None:
            assert isinstance(done.stdout, bytes)
            return done.exit_status, done.stdout.decode(errors="replace")
        cause = "the connection closed"
    raise ConnectionLost(f"Lost the instance {_TRIES} times: {cause}.", "Try again.")


async def bash(connect: Connect, script: str, timeout: int) -> tuple[int, str]:
    """Not a login shell, since mpirun and launchers get none. On standard input, so that no value is in argv."""
    command = f"timeout -k 5 {timeout} bash -c 'eval \"$(cat)\"' 2>&1"
    code, output = await execute(connect, command, script.encode(), timeout + 30)
    return code, redact.text(output)


async def run(
    connect: Connect,
    checks: list[Check],
    may_lack: Collection[Capability],
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """A check is `untested` only if it needs a capability of `may_lack` that the instance does lack."""
    folders = list(dict.fromkeys(check.files for check in checks))
    top = await _upload(connect, folders)
    missing = await _missing(connect, may_lack)
    slots = asyncio.Semaphore(_AT_ONCE)

    async def one(check: Check) -> Result:
        async with slots:
            result = await _run_check(connect, check, f"{top}/{folders.index(check.files)}/checks", missing)
        on_result(result)
        return result

    results = await asyncio.gather(*map(one, checks))
    await bash(connect, f"rm -rf {shlex.quote(top)}", 60)
    return results


async def _upload(connect: Connect, folders: list[tuple[File, ...]]) -> str:
    """Gives the folder on the instance, in which each of `folders` has its index for a name."""
    bundle = io.BytesIO()
    with tarfile.open(fileobj=bundle, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for index, files in enumerate(folders):
            working_folder = tarfile.TarInfo(f"{index}/checks")
            working_folder.type, working_folder.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(working_folder)
            for file in files:
                member = tarfile.TarInfo(f"{index}/{file.path}")
                member.size, member.mode = len(file.content), file.mode
                archive.addfile(member, io.BytesIO(file.content))
    unpack = '{ cd "$(mktemp -d /var/tmp/bakery-checks.XXXXXX)" && tar -xm && chmod -R u+w . && pwd; } 2>&1'
    code, output = await execute(connect, unpack, bundle.getvalue(), 300)
    if code:
        raise BakeryError("Cannot put the checks into /var/tmp.", "Check that the disk is not full.", output)
    return output.splitlines()[-1]


async def _missing(connect: Connect, may_lack: Collection[Capability]) -> set[str]:
    script = "".join(f"{{ {_CAPABILITIES[name][1]}; }} >/dev/null 2>&1 || echo {name}\n" for name in may_lack)
    _, output = await bash(connect, script, 60)
    return set(output.split())


async def _run_check(connect: Connect, check: Check, folder: str, missing: set[str]) -> Result:
    if lacking := [_CAPABILITIES[need][0] for need in check.needs if need in missing]:
        return Result(check.role, check.name, "untested", f"needs {' and '.join(dict.fromkeys(lacking))}")
    started = time.monotonic()
    code, output = await bash(connect, f"cd {shlex.quote(folder)}\n{check.script}", check.timeout)
    seconds = round(time.monotonic() - started, 2)
    recorded = dict(re.findall(r"^##record (.+?)=(.*)$", output, re.MULTILINE))
    detail = process.tail(re.sub(r"^##record .*\n", "", output, flags=re.MULTILINE), 12)
    if code == 0:
        return Result(check.role, check.name, "passed", detail, seconds, recorded)
    if code == _TIMED_OUT:
        detail = f"timed out after {check.timeout} s\n{detail}".strip()
    return Result(check.role, check.name, "failed", detail or f"exited {code}", seconds, recorded)
