"""`bakery doctor`: what would stop a bake, and the fix for each."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bakery import aws, process
from bakery.account import readiness
from bakery.bake import packer
from bakery.local import host
from bakery.registry.record import Record
from bakery.settings import Settings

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
    if not problems:
        yield _try("podman", lambda: process.run(["podman", "info", "--format={{.Version.Version}}"]).stdout.strip())
        yield _try("local cloud", lambda: f"answers as {connect().caller}")
        free = shutil.disk_usage(settings.home).free >> 30
        fix = "" if free >= _ENOUGH_GIB else f"Free {_ENOUGH_GIB} GiB, or set BAKERY_HOME to a larger disk."
        yield Finding("disk", "warning" if fix else "ok", f"{free} GiB free at {settings.home}", fix)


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
    for quota in readiness.QUOTAS:
        yield _try(f"quota for {quota.purpose}", partial(readiness.quota, cloud, quota), "warning")
