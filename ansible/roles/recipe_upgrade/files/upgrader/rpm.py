"""An upgrade with dnf or yum. What must stay is excluded on the command line, so nothing is left behind."""

from __future__ import annotations

import re
from pathlib import Path

from .protection import Protection
from .system import NEEDS_TOO_MUCH, Failure, KeptBack, Package, output, run

_SKIP_WHAT_DOES_NOT_FIT = {"dnf": ["--nobest", "--setopt=install_weak_deps=False"], "yum": ["--skip-broken"]}
_ADVISORY = re.compile(r"^(i )? *\S+ +(\S+/Sec\.|security) +\S+$", re.MULTILINE)
# After a long name, the rest is on the next line.
_UPDATE = re.compile(r"^(\S+)\.\w+\s+(\S+-\S+)\s+\S+ *$", re.MULTILINE)
# Amazon Linux 2023 reads the repository of the release that this package has, unless one of these files names another.
_RELEASE = "system-release"
_OVERRIDES = (Path("/etc/dnf/vars/releasever"), Path("/etc/yum/vars/releasever"))


class Rpm:
    """The packages of Amazon Linux."""

    NO_FIXES = (
        "No repository has a security advisory for any installed package. Make sure that the distribution's "
        "repository is enabled and in reach, and that a mirror of it keeps updateinfo.xml."
    )

    def __init__(self, helpers: Path, program: str, is_locked_to_a_release: bool) -> None:
        self.retry = str(helpers / "retry")
        self.program = program
        self.is_locked_to_a_release = is_locked_to_a_release
        self.release = ""  # the one to move to

    def installed(self) -> set[Package]:
        form = "%{NAME} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE} %{SOURCERPM}\n"
        rows = [line.split(" ") for line in output(["rpm", "-qa", "--qf", form]).splitlines()]
        return {Package(name, text, source.rsplit("-", 2)[0]) for name, text, source in rows if name != "gpg-pubkey"}

    def refresh(self, level: str, protection: Protection) -> list[str]:
        """Have the lists of packages fetched anew, and choose the release. Gives warnings."""
        output([self.program, "clean", "expire-cache"])
        if not self.is_locked_to_a_release:
            return []
        for path in _OVERRIDES:
            if path.is_file() and path.read_text().strip() != "latest":
                return [f"{path} names a release, so no later fix is taken. Remove that file to get them."]
        if reason := protection.reason(_RELEASE):
            return [f"{_RELEASE} stays, since {reason}. So no fix of a later release is taken."]
        self.release = self._newest_release()
        return []

    def _newest_release(self) -> str:
        # Another repository may have $releasever in its address, and no `latest`.
        options = ["--releasever=latest", "--setopt=*.skip_if_unavailable=True", "--disableexcludes=all"]
        answer = output(
            [self.retry, "dnf", "-y", *options, "repoquery", "--latest-limit=1", "--qf=%{version}", _RELEASE]
        )
        found = re.search(r"^\d+(\.\d+)+$", answer, re.MULTILINE)
        if found is None:
            raise Failure(
                f"No repository offers {_RELEASE} under --releasever=latest, so the newest release is not known. Make "
                f"sure that Amazon's is in reach. If your mirror has one release only, name it in {_OVERRIDES[0]}."
            )
        return found[0]

    def has_fixes_to_read(self) -> bool:
        return bool(_ADVISORY.search(output([self.retry, *self._command(), "updateinfo", "list", "all"])))

    def upgrade(self, level: str, protection: Protection) -> None:
        excluded = ",".join([*protection.patterns, *sorted(protection.reasons)])
        command = [*self._command(), "update", *_SKIP_WHAT_DOES_NOT_FIT[self.program], f"--exclude={excluded}"]
        if self.program == "dnf":
            # A second try would pass over a package whose script has failed, so only the download gets one.
            run([self.retry, *command, *_only(level), "--downloadonly"])
        openssl_before = self._openssl()
        run([*command, *_only(level)])
        if self._openssl() != openssl_before:
            # sshd can refuse to start with another OpenSSL than it was built for, and no dependency says so.
            openssh = [name for name in self._updates("all") if name.startswith("openssh")]
            if openssh and not any(map(protection.reason, openssh)):
                run([*command, *openssh])
        if self.release:
            # The old release's repository lacks what fits the new packages, such as the -devel of a fixed library.
            # The new one's still has every older kernel's.
            run([self.retry, *command, _RELEASE])
            self._require_the_release()

    def _openssl(self) -> set[str]:
        """Its version, without the number of the distribution's build."""
        return {each.version.rpartition("-")[0] for each in self.installed() if each.name == "openssl-libs"}

    def _require_the_release(self) -> None:
        if not any(each.name == _RELEASE and each.version.startswith(f"{self.release}-") for each in self.installed()):
            raise Failure(
                f"{_RELEASE} could not move to {self.release}, so later installs would not fit the upgraded packages. "
                f"Lift what excludes it, or name the release to stay on in {_OVERRIDES[0]}."
            )

    def kept_back(self, level: str) -> list[KeptBack]:
        allowed = self._updates(level)
        offered = self._updates(level, "--disableexcludes=all", "--disableplugin=versionlock")
        return [
            KeptBack(name, version, NEEDS_TOO_MUCH if name in allowed else f"{self.program}'s settings exclude it")
            for name, version in offered.items()
        ]

    def _updates(self, level: str, *options: str) -> dict[str, str]:
        listing = output([*self._command(), "check-update", *_only(level), *options], fine=(0, 100))
        names = {package.name for package in self.installed()}
        rows = _UPDATE.findall(listing.partition("Obsoleting Packages")[0])
        return {name: version for name, version in rows if name in names}

    def _command(self) -> list[str]:
        # By its number, since `latest` may move while this runs.
        return [self.program, "-y", f"--releasever={self.release}"] if self.release else [self.program, "-y"]


def _only(level: str) -> list[str]:
    return ["--security"] if level == "security" else []
