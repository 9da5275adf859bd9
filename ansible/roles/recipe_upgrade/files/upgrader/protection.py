"""Which packages an upgrade must not move, and why."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Collection, Iterable

from .system import Package

_PATTERNS = Path(__file__).parent.parent / "left-alone.txt"
# AWS's installer lists its packages there. Some have the names of the distribution's own.
EFA_LIST = Path("/opt/amazon/efa_installed_packages")
# It writes containerd's configuration for the version that the base has.
NODEADM = Path("/usr/bin/nodeadm")


@dataclass(frozen=True)
class Protection:
    """The packages that stay as they are. One that is not installed stays away."""

    patterns: list[str]
    reasons: dict[str, str]  # by the names of installed packages

    def reason(self, name: str) -> str | None:
        """Why the package must stay, if it must."""
        name = name.partition(":")[0]
        if name in self.reasons:
            return self.reasons[name]
        if any(fnmatchcase(name, pattern) for pattern in self.patterns):
            return "it belongs to the kernel, the GPU stack or the platform"
        return None


def of(installed: Collection[Package], holds: Iterable[str], recipes_packages: Iterable[str]) -> Protection:
    """`holds` are the lines of apt-mark or versionlock, and `recipes_packages` those of the component devtools."""
    names = {package.name.partition(":")[0] for package in installed}
    reasons = {}
    if NODEADM.exists():
        reasons["containerd"] = "EKS's nodeadm configures this version"
    if EFA_LIST.exists():
        listed = [word for line in _lines(EFA_LIST) for word in line.split()]
        # The list is only of the installer's last run, and rdma-core's packages must have one version.
        listed += [package.name for package in installed if package.source == "rdma-core"]
        reasons.update(dict.fromkeys(_named(listed, names), "the EFA installer has set its version"))
    with_a_version = [entry for entry in recipes_packages if not any(fnmatchcase(name, entry) for name in names)]
    reasons.update(dict.fromkeys(_named(with_a_version, names), "the recipe names its version"))
    reasons.update(dict.fromkeys(_named(holds, names), "it is held"))
    return Protection(_lines(_PATTERNS), reasons)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8", "replace").splitlines() if line and not line.startswith("#")]


def _named(entries: Iterable[str], names: Collection[str]) -> set[str]:
    """The installed packages that these name, with or without a version, in the spellings of dpkg and rpm."""
    found = set()
    for entry in entries:
        entry = re.sub(r"^\d+:", "", entry.strip())  # yum puts the epoch first
        whole = [name for name in names if fnmatchcase(name, entry)]
        # The longest, since the version of gcc-14-base-1 is 1.
        starts = [name for name in names if entry.startswith(name) and re.match(r"[=:]|[-_]\d", entry[len(name) :])]
        found.update(whole or sorted(starts, key=len)[-1:])
    return found
