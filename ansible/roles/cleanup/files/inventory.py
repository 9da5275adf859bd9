"""Adds what is installed to the manifest: `inventory.py INPUTS TARGET PACKAGER`. Runs on the builder.

INPUTS is the folder that holds the draft, manifest.json, the helpers, and environments.json from environments.py.
"""

from __future__ import annotations

import fnmatch
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

DPKG_FIELDS = (
    "db:Status-Status",
    "db:Status-Want",
    "Package",
    "Version",
    "Architecture",
    "source:Package",
    "source:Version",
    "Built-Using",
)
WITHOUT_FILES = ("not-installed", "config-files")
# These sources only sign what another one has built, and advisories name that other one.
SIGNED_KERNEL = re.compile(r"linux-signed(?:-(?:amd64|arm64|i386)|(?P<flavour>-.+))?")
SIGNED_BY_DEBIAN = re.compile(r".+-(amd64|arm64|i386)-signed")

RPM_TAGS = ("NAME", "EVR", "ARCH", "SOURCERPM")
SOURCE_RPM = re.compile(r"(?P<name>.+)-(?P<version>[^-]+-[^-]+)\.(no)?src\.rpm")
VERSION_LOCKS = {"dnf": "/etc/dnf/plugins/versionlock.list", "yum": "/etc/yum/pluginconf.d/versionlock.list"}
SETTINGS = {"dnf": "/etc/dnf/dnf.conf", "yum": "/etc/yum.conf"}


class SystemPackage(NamedTuple):
    """As the manifest lists it."""

    name: str
    version: str
    arch: str
    source: str | None
    source_version: str | None
    held: bool


def output(*argv: str) -> str:
    return subprocess.run(argv, check=True, capture_output=True).stdout.decode(errors="backslashreplace")


def rows(*argv: str) -> list[list[str]]:
    """The output of a query whose format ends each field with a tab, and each package with a bar and a new line."""
    return [row.split("\t")[:-1] for row in output(*argv).split("|\n")[:-1]]


def debs() -> Iterator[SystemPackage]:
    form = "".join(f"${{{field}}}\t" for field in DPKG_FIELDS) + "|\n"
    for status, wanted, name, version, arch, source, source_version, *rest in rows("dpkg-query", "-W", "-f", form):
        if status not in WITHOUT_FILES:
            origin = unsigned_source(source, version, " ".join(rest)) or (source, source_version)
            yield SystemPackage(name, version, arch, *origin, held=wanted == "hold")


def unsigned_source(source: str, version: str, built_using: str) -> tuple[str, str] | None:
    """The source package and version behind a signed kernel or boot loader."""
    used: list[tuple[str, str]] = re.findall(r"([^\s,]+)\s*\(=\s*([^\s)]+)\s*\)", built_using)
    kernel = SIGNED_KERNEL.fullmatch(source)
    if kernel:
        name = "linux" + (kernel["flavour"] or "")
        return name, dict(used).get(name, version)
    if SIGNED_BY_DEBIAN.fullmatch(source) and len(used) == 1:
        return used[0]
    return None


def rpms(holds: list[str]) -> Iterator[SystemPackage]:
    form = "".join(f"%{{{tag}}}\t" for tag in RPM_TAGS) + "|\n"
    for name, version, arch, source_rpm in rows("rpm", "-qa", "--qf", form):
        held = is_held(name, version, arch, holds)
        source = SOURCE_RPM.fullmatch(source_rpm)
        if source is None:  # as for a signing key, which rpm lists as a package
            yield SystemPackage(name, version, arch, None, None, held)
        elif source["version"] == version.rpartition(":")[2]:
            # The file's name has no epoch. A package with its source's version has its epoch too.
            yield SystemPackage(name, version, arch, source["name"], version, held)
        else:
            yield SystemPackage(name, version, arch, source["name"], source["version"], held)


def is_held(name: str, version: str, arch: str, holds: list[str]) -> bool:
    """Whether a pattern matches one of the ways in which dnf and yum name this package."""
    epoch, _, release = version.rpartition(":")
    epoch = epoch or "0"
    plain = [name, f"{name}-{release}", f"{name}-{epoch}:{release}", f"{epoch}:{name}-{release}"]
    spellings = [*plain, f"{name}-{release.rpartition('-')[0]}", *(f"{each}.{arch}" for each in plain)]
    return any(fnmatch.filter(spellings, pattern) for pattern in holds)


def rpm_holds(packager: str, root: str = "") -> list[str]:
    """The patterns of the packages that are locked to a version, or excluded from every repository."""
    lines = [line.strip() for line in text_of(root + VERSION_LOCKS[packager]).splitlines()]
    patterns = [line for line in lines if line and not line.startswith(("#", "!"))]  # `!` bans one version
    for section in re.split(r"(?m)^(?=\[)", text_of(root + SETTINGS[packager])):
        if section.startswith("[main]"):
            for excluded in re.findall(r"(?m)^exclude(?:pkgs)?[ \t]*=(.*(?:\n[ \t]+.*)*)", section):
                patterns += excluded.replace(",", " ").split()
    return patterns


def text_of(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.path.isfile(path) else ""


def system_packages(packager: str) -> list[dict[str, object]]:
    packages = debs() if packager == "apt" else rpms(rpm_holds(packager))
    return [package._asdict() for package in sorted(packages, key=lambda each: (each.name, each.version, each.arch))]


def main(inputs: str, target: str, packager: str) -> None:
    manifest = json.loads(Path(inputs, "manifest.json").read_text())
    # It is empty in a container that holds no kernel.
    manifest["kernel"] = output(f"{inputs}/bin/image-kernel").strip() or None
    environments = json.loads(Path(inputs, "environments.json").read_text())
    manifest["packages"] = {"system": system_packages(packager), **environments}
    manifest["builder"] = {
        "cpus": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "kernel": platform.release(),
        "glibc": platform.libc_ver()[1],
        "gcc": output("gcc", "-dumpversion").strip() if shutil.which("gcc") else None,
        "python": platform.python_version(),
    }
    Path(target).parent.mkdir(mode=0o755, exist_ok=True)
    Path(target).write_text(json.dumps(manifest, indent=1) + "\n")
    Path(target).chmod(0o644)


if __name__ == "__main__":
    main(*sys.argv[1:])
