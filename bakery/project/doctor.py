"""`bakery doctor`: what would stop a bake, and the fix for each."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from bakery import aws
from bakery.bake.ami import packer
from bakery.core import process
from bakery.core.settings import Settings
from bakery.local import host
from bakery.project import quotas, readiness
from bakery.registry.record import Record

_ENOUGH_GIB = 10
Severity = Literal["warning", "problem"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""


def _try(check: str, probe: Callable[[], str], severity: Severity = "problem") -> Finding:
    try:
        return Finding(check, "ok", probe())
    except aws.FAILURES as error:
        failure = aws.explain(error)
        return Finding(check, severity, failure.message, failure.remedy)


def _tool(name: str, why: str, fix: str, severity: Severity = "problem") -> Finding:
    path = process.find(name)
    return Finding(name, "ok", path) if path else Finding(name, severity, f"missing; {why}.", fix)


def examine(settings: Settings, connect: Callable[[], aws.Cloud]) -> list[Finding]:
    findings = [
        _try("packer", lambda: "{0.version} at {0.path}".format(packer.find(settings, settings.local))),
        _tool("ansible-playbook", "it runs the roles", "Install bakery again."),
        _tool("ssh", "Ansible reaches the builder with it", "Install the OpenSSH client."),
        _tool("rsync", "`cluster push` is slower without it", "Install rsync.", "warning"),
    ]
    return findings + list(_machine(settings, connect) if settings.local else _account(connect))


def _machine(settings: Settings, connect: Callable[[], aws.Cloud]) -> Iterator[Finding]:
    problems = host.endpoint_problems() or host.instance_problems()
    yield from (Finding("local cloud", "problem", problem.message, problem.remedy) for problem in problems)
    yield _tool("mmdebstrap", "it makes the Debian bases", host.INSTALL)
    yield _qemu()
    if host.unified_cgroups():
        yield cgroup_v1(Path("/proc/mounts").read_text())
    if not problems:
        yield _try("podman", lambda: process.run(["podman", "info", "--format={{.Version.Version}}"]).stdout.strip())
        yield _try("local cloud", lambda: f"answers as {connect().caller}")
        free = shutil.disk_usage(settings.home).free >> 30
        fix = "" if free >= _ENOUGH_GIB else f"Free {_ENOUGH_GIB} GiB, or set BAKERY_HOME to a larger disk."
        yield Finding("disk", "warning" if fix else "ok", f"{free} GiB free at {settings.home}", fix)


def _qemu() -> Finding:
    """Only `build --kernel` needs it, so its lack is a warning."""
    if problems := host.kernel_problems():
        return Finding("qemu", "warning", problems[0].message, problems[0].remedy)
    speed = "with KVM" if host.has_kvm() else "slowly, since /dev/kvm is not usable"
    return Finding("qemu", "ok", f"--kernel boots images {speed}")


def cgroup_v1(mounts: str) -> Finding:
    """On a machine with cgroups v2, crun can lend Amazon Linux 2's old systemd only a hierarchy that is mounted."""
    if "name=systemd" in mounts:
        return Finding("cgroup v1", "ok", "systemd's hierarchy is mounted, for Amazon Linux 2")
    place = "/sys/fs/cgroup/systemd"
    fix = f"sudo mkdir -p {place} && sudo mount cgroup -t cgroup {place} -o none,name=systemd,xattr"
    return Finding("cgroup v1", "warning", "Amazon Linux 2 cannot boot here without systemd's v1 hierarchy.", fix)


def _account(connect: Callable[[], aws.Cloud]) -> Iterator[Finding]:
    credentials = _try("credentials", lambda: "{0.caller} in {0.region}".format(connect()))
    yield credentials
    if credentials.status != "ok":
        return
    cloud = connect()
    record = Record(cloud)
    yield _try("expiry", lambda: readiness.expiry(cloud), "warning")
    yield _try("network", lambda: readiness.reach(cloud))
    yield _try("bucket", lambda: f"{record.bucket} {'exists' if record.exists() else 'is made by the first build'}")
    yield _try("permissions", lambda: readiness.permissions(cloud))
    yield from _quotas(cloud)


def _quotas(cloud: aws.Cloud) -> Iterator[Finding]:
    try:
        needs = quotas.needs(cloud)
    except aws.FAILURES as error:
        failure = aws.explain(error)
        yield Finding("quotas of the recipes", "warning", failure.message, failure.remedy)
        needs = list(quotas.USUAL)
    for need in needs:
        yield _try(f"quota for {need.quota.purpose}", partial(quotas.require, cloud, need), "warning")
