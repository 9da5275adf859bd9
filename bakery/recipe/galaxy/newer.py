"""Newer releases of the pinned roles and collections, for `bakery outdated`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bakery.recipe.galaxy import client, pinning, requirements
from bakery.recipe.galaxy.client import Client
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.lock.lockfile import GalaxyPins

_RELEASE = re.compile(r"v?\d+(\.\d+)+")


class Newer(NamedTuple):
    """A role or a collection of which there is another release than the pinned one."""

    name: str  # as in `role geerlingguy.ntp`
    pinned: str
    newest: str


def than(pins: GalaxyPins, file: Path, cache: Path) -> list[Newer]:
    """What a requirements file would get today without its limits on versions, where that is not what is pinned."""
    with client.client() as tool:
        unlimited = [_at_newest(each, tool) for each in requirements.read(file)]
    newest = pinning.pin(unlimited, None, cache).by_label()
    found = []
    for label, pin in pins.by_label().items():
        other = newest.get(label)
        if other is None or other.sha256 == pin.sha256 or pin.origin == "path":
            continue
        if pin.version and other.version and pin.version != other.version:
            found.append(Newer(label, pin.version, other.version))
        else:  # a branch that has moved, or an archive that was replaced
            found.append(Newer(label, pin.revision(), other.revision()))
    return found


def _at_newest(wanted: Requirement, tool: Client) -> Requirement:
    """A branch stays, and a tag that is a version number gives way to the highest such tag."""
    if wanted.origin == "galaxy":
        return replace(wanted, version="")
    if wanted.origin != "git" or not _RELEASE.fullmatch(wanted.version):
        return wanted
    tags = [name.removeprefix("refs/tags/") for name in tool.refs(wanted)]
    releases = [wanted.version, *filter(_RELEASE.fullmatch, tags)]
    return replace(wanted, version=max(releases, key=lambda tag: list(map(int, re.findall(r"\d+", tag)))))
