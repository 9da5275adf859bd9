"""An upgrade with apt. It holds nothing and edits no source: it names each version that a simulation allows."""

from __future__ import annotations

import re
import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Sequence

from . import apt_offers
from .protection import Protection
from .system import NEEDS_TOO_MUCH, KeptBack, Package, output, run, say

_INSTALL = """apt-get install --yes --quiet --only-upgrade --no-remove --no-install-recommends
    -o APT::Get::AutomaticRemove=false -o DPkg::Lock::Timeout=900 -o Dpkg::Use-Pty=0 -o Acquire::Retries=3
    -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io"""
_POLICY = Path("/usr/sbin/policy-rc.d")
_NO_RESTARTS = "#!/bin/sh\n# Only during bakery's upgrade.\nexit 101\n"
_UNREADABLE_SOURCE = (
    "The upgrade must read each of apt's sources, and apt names above the one that it could not. If a script needed "
    "that source only for a while, have the script remove it from /etc/apt/sources.list.d at its end."
)


class Apt:
    """The packages of Debian and Ubuntu."""

    NO_FIXES = (
        "None of apt's sources is a security archive, which is one whose suite ends in -security or whose label is "
        "Debian-Security. Add it or its mirror to the sources, in a script or a role."
    )

    def __init__(self, helpers: Path, distribution: str, codename: str) -> None:
        self.helpers = helpers
        self.distribution = distribution
        self.codename = codename

    def installed(self) -> set[Package]:
        native = output(["dpkg", "--print-architecture"]).strip()
        form = "${db:Status-Status} ${Package} ${Architecture} ${Version} ${source:Package}\n"
        packages = set()
        for line in output(["dpkg-query", "--show", "--showformat", form]).splitlines():
            if not line.startswith(("not-installed ", "config-files ")):
                _, name, arch, version, source = line.split(" ")
                packages.add(Package(name if arch in (native, "all") else f"{name}:{arch}", version, source))
        return packages

    def refresh(self, level: str, protection: Protection) -> list[str]:
        """Fetch the lists of packages anew. Gives warnings."""
        # With this file the helper would keep the lists of an earlier step, which a resumed bake took hours ago.
        (self.helpers.parent / "apt-updated").unlink(missing_ok=True)
        run([str(self.helpers / "packages"), "refresh"], remedy=_UNREADABLE_SOURCE)
        run(["apt-get", "check", "-qq", "-o", "DPkg::Lock::Timeout=900"])  # or every update would seem not to fit
        if level == "security" and self.distribution == "debian" and not apt_offers.lists(self.codename).point_release:
            return [
                f"None of apt's sources says `Origin: Debian` and `Codename: {self.codename}`, so the fixes of point "
                "releases are not taken. Have your mirror keep those lines of Debian's Release file, or use `all`."
            ]
        return []

    def has_fixes_to_read(self) -> bool:
        return bool(apt_offers.lists(self.codename).security)

    def upgrade(self, level: str, protection: Protection) -> None:
        self._take(level, protection)
        if level == "all":  # where the newest version could not be installed, that of a fix still may
            self._take("security", protection)

    def kept_back(self, level: str) -> list[KeptBack]:
        kept = []
        for name, offer in self._offers().items():
            wanted = offer.wanted(level)
            if wanted is None:
                continue
            if wanted is offer.choice(level):
                reason = NEEDS_TOO_MUCH
            elif wanted.is_phased:
                reason = "it is still being phased in"
            else:
                reason = "apt's preferences choose another version"
            kept.append(KeptBack(name, wanted.text, reason))
        return kept

    def _offers(self) -> dict[str, apt_offers.Offer]:
        return apt_offers.offers({package.name for package in self.installed()}, apt_offers.lists(self.codename))

    def _take(self, level: str, protection: Protection) -> None:
        with self.planned(level, protection) as command:
            if command:
                run([str(self.helpers / "retry"), *command, "--download-only"])
                with _without_restarts(), _keeping_marks():
                    run(command)

    @contextmanager
    def planned(self, level: str, protection: Protection) -> Iterator[list[str]]:
        """The command that takes all that can be taken. It is empty if that is nothing."""
        sources = {package.name: package.source for package in self.installed()}
        # The packages of one source often need each other's very version, so they go together.
        groups: dict[str, list[str]] = {}
        pins = set()
        for name, offer in sorted(self._offers().items()):
            version = offer.choice(level)
            if version and not protection.reason(name):
                groups.setdefault(sources[name], []).append(f"{name}={version.text}")
                # For a new dependency from that source, apt would choose the newest version.
                pins.add(f"Package: src:{sources[name]}:any\nPin: version {version.text}\nPin-Priority: 990\n")
        with _preferences_with("\n".join(sorted(pins))) as option:
            command = [*_INSTALL.split(), *apt_offers.WITH_PHASED, "-o", option]
            requests = _that_fit(command, list(groups.values()), protection)
            yield [*command, *requests] if requests else []


def _that_fit(command: list[str], groups: Sequence[list[str]], protection: Protection) -> list[str]:
    """The requests of as many groups as can be added to the command. Halving finds the few that cannot."""
    requests = [request for group in groups for request in group]
    obstacle = _obstacle([*command, *requests], protection) if requests else None
    if obstacle is None:
        return requests
    if len(requests) == 1:
        say(f"apt cannot take {requests[0]}. {obstacle}")
        return []
    if len(groups) == 1:
        groups = [[request] for request in requests]
    middle = len(groups) // 2
    first = _that_fit(command, groups[:middle], protection)
    return first + _that_fit([*command, *first], groups[middle:], protection)


def _obstacle(command: list[str], protection: Protection) -> str | None:
    """Why apt cannot do it without a removal, and without touching a protected package."""
    done = subprocess.run([*command, "--simulate"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        return "\n".join(["Its last words:", *done.stdout.splitlines()[-5:], *done.stderr.splitlines()])
    for name in re.findall(r"^Inst (\S+)", done.stdout, re.MULTILINE):
        if reason := protection.reason(name):
            return f"That would install {name}, but {reason}."
    return None


@contextmanager
def _preferences_with(pins: str) -> Iterator[str]:
    """The option that makes apt read these pins after the image's own, which then win."""
    setting = output(["apt-config", "shell", "folder", "Dir::Etc::PreferencesParts/d"])
    own = Path(shlex.split(setting)[0].partition("=")[2])
    with tempfile.TemporaryDirectory() as folder:
        for file in own.glob("*"):
            Path(folder, file.name).symlink_to(file)
        Path(folder, "zzzz-bakery-upgrade").write_text(pins)
        yield f"Dir::Etc::PreferencesParts={folder}"


@contextmanager
def _keeping_marks() -> Iterator[None]:
    """apt marks each package that a command names as the user's own choice, which autoremove then never takes."""
    before = set(output(["apt-mark", "showauto"]).split())
    yield
    lost = before & set(output(["apt-mark", "showmanual"]).split())
    if lost:
        output(["apt-mark", "auto", *sorted(lost)])


@contextmanager
def _without_restarts() -> Iterator[None]:
    """A restart of the network or of an agent could cut the bake's connection. An image's own policy stays in force."""
    is_ours = _POLICY.is_file() and _POLICY.read_bytes() == _NO_RESTARTS.encode()  # left by a run that was killed
    if not is_ours and (_POLICY.exists() or _POLICY.is_symlink()):
        yield
        return
    _POLICY.write_text(_NO_RESTARTS)
    _POLICY.chmod(0o755)
    try:
        yield
    finally:
        _POLICY.unlink()
