"""The newer versions that apt knows of, and which of them an upgrade takes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Collection

from .system import output

# apt would otherwise decide by the builder's machine id, and so by chance.
WITH_PHASED = ["-o", "APT::Get::Always-Include-Phased-Updates=true"]

# The rows of the table of `apt-cache policy`: each version, and under it the lists that have it.
#      3.5.4-1 500 (phased 20%)
#         500 file:/mirror noble-updates/main amd64 Packages
#  *** 3.5.1-1 100
_VERSION = re.compile(r" (?:(?P<installed>\*{3})| {3}) (?P<version>\S+) (?P<priority>-?\d+)(?P<phased> \(phased .*)?")
_PLACE = re.compile(r" {7,}-?\d+ (.*)")


@dataclass(frozen=True)
class Lists:
    """Lists of packages, as `apt-cache policy` names them."""

    security: set[str]
    point_release: set[str]


def lists(codename: str) -> Lists:
    """It goes by what each archive says of itself, so a mirror's address and the format of the sources do not count."""
    found = Lists(set(), set())
    for stanza in output(["apt-get", "indextargets", "Identifier: Packages"]).split("\n\n"):
        fields = {name: value for name, _, value in (line.partition(": ") for line in stanza.splitlines())}
        # A flat archive's suite is a folder, with a slash at its end.
        suites = [fields.get(name, "").rstrip("/") for name in ("Release", "Suite", "Codename")]
        if fields.get("Label") == "Debian-Security" or any(suite.endswith("-security") for suite in suites):
            found.security.add(fields["Description"])
        # Debian fixes lesser flaws only there, and in time drops from its security archive what has moved there.
        elif fields.get("Origin") == "Debian" and fields.get("Codename") == codename:
            found.point_release.add(fields["Description"])
    return found


@dataclass
class Version:
    """A version that is newer than the installed one."""

    text: str
    priority: int
    is_phased: bool
    is_fix: bool = False


@dataclass
class Offer:
    """What there is for one installed package."""

    candidate: str = ""  # apt's own choice, which follows the image's preferences
    newer: list[Version] = field(default_factory=list)  # the newest first

    def wanted(self, level: str) -> Version | None:
        """The version that the level asks for, whatever stands in its way."""
        for version in self.newer:
            if version.is_fix or (level == "all" and version.text == self.candidate):
                return version
        return None

    def choice(self, level: str) -> Version | None:
        """The version to take. It is never newer than the candidate."""
        texts = [version.text for version in self.newer]
        if self.candidate not in texts:
            return None
        allowed = self.newer[texts.index(self.candidate) :]
        candidate = allowed[0]
        for version in allowed:
            if version.is_fix and version.priority > 0:  # a pin below zero forbids a version
                return version
            if level == "all" and version.priority >= candidate.priority and not version.is_phased:
                return version
        return None


def offers(names: Collection[str], known: Lists) -> dict[str, Offer]:
    """The offer for each of these installed packages that has a newer version."""
    fixes = known.security | known.point_release
    found: dict[str, Offer] = {}
    policy = output(["apt-cache", *WITH_PHASED, "policy", *sorted(names)])
    for block in re.split(r"\n(?=\S)", policy.strip()):
        name, *lines = block.splitlines()
        offer = Offer()
        for line in lines:
            if line.startswith("  Candidate: "):
                offer.candidate = line.split()[1]
            elif place := _PLACE.fullmatch(line):
                if place[1] in fixes:
                    offer.newer[-1].is_fix = True
            elif row := _VERSION.fullmatch(line):
                if row["installed"]:  # the table has the newest first
                    break
                offer.newer.append(Version(row["version"], int(row["priority"]), bool(row["phased"])))
        if offer.newer:
            found[name.rstrip(":")] = offer
    return found
