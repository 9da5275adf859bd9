"""python3 -m upgrader HELPERS PACKAGER LEVEL [PACKAGE]...: take the updates of the level `security` or `all`.

HELPERS is the bake's folder of helpers. The packages are those of the component devtools, some with a version.
Prints `changed` if a package has moved.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from . import protection, report
from .apt import Apt
from .rpm import Rpm
from .system import Failure, os_release, output, say

_WITHOUT_QUESTIONS = {
    "DEBIAN_FRONTEND": "noninteractive",
    "APT_LISTCHANGES_FRONTEND": "none",
    "NEEDRESTART_SUSPEND": "1",
    "UCF_FORCE_CONFFOLD": "1",
}


def manager_of(packager: str, helpers: Path) -> Apt | Rpm:
    system = os_release()
    if packager == "apt":
        os.environ.update(_WITHOUT_QUESTIONS)
        return Apt(helpers, system["ID"], system.get("VERSION_CODENAME", ""))
    os.environ["SYSTEMD_OFFLINE"] = "1"  # systemctl then passes over the restarts that packages ask for
    return Rpm(helpers, packager, is_locked_to_a_release=system.get("VERSION_ID") == "2023")


def upgrade(helpers: Path, packager: str, level: str, recipes_packages: list[str]) -> None:
    manager = manager_of(packager, helpers)
    before = manager.installed()
    holds = output([str(helpers / "packages"), "holds"]).splitlines()
    protected = protection.of(before, holds, recipes_packages)

    warnings = manager.refresh(level, protected)
    if not manager.has_fixes_to_read():
        if level == "security":
            raise Failure(f"`upgrade: security` cannot tell which updates are fixes. {manager.NO_FIXES}")
        warnings.append(f"Security fixes may be missing. {manager.NO_FIXES}")
    manager.upgrade(level, protected)

    moved = report.moves(before, manager.installed())
    report.require_untouched(moved, protected)
    for line in [*report.lines(moved, manager.kept_back(level), protected), *map(report.warning, warnings)]:
        say(line)
    if moved:
        say("changed")


if __name__ == "__main__":
    os.environ["LC_ALL"] = "C"  # since the programs' words are read
    try:
        upgrade(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
    except Failure as failure:
        sys.exit(str(failure))
