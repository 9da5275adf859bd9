"""The newest release of a role or a collection, for `bakery outdated`. Each source is asked by itself."""

import re
from dataclasses import replace

from bakery.core.versions import before, release
from bakery.recipe.galaxy import collections, roles
from bakery.recipe.galaxy.client import Client
from bakery.recipe.galaxy.requirements import Requirement
from bakery.recipe.lock.lockfile import GalaxyPin

# A tag such as 1.2, v3, site-1.2.0 or v2.0-rc1. Those with the same prefix are one series.
_TAG = re.compile(r"(?P<prefix>\D*?)v?\d+(?P<dotted>\.\d+)*(?P<prerelease>[-.]?[a-zA-Z].*)?")


def on_galaxy(wanted: Requirement, pin: GalaxyPin, tool: Client) -> str | None:
    """The newest version, if it is after the pinned one. What others require of it does not count."""
    unlimited = replace(wanted, version="")
    if wanted.kind == "role":
        newest = roles.installed_version(tool.install_roles([unlimited]) / wanted.name)
    else:
        newest = collections.installed_version(tool.install_collections([unlimited])[wanted.name])
    # A pinned prerelease may be ahead of every release.
    return None if newest == pin.version or before(newest, pin.version) else newest


def in_git(wanted: Requirement, pin: GalaxyPin, tool: Client) -> str | None:
    """For a tag, the highest later one of its series. For a commit, the default branch's, if that is another.

    A branch has no releases: it moves with `lock --update`.
    """
    refs = tool.refs(wanted)
    tags = [name.removeprefix("refs/tags/") for name in refs if name.startswith("refs/tags/")]
    if wanted.version in tags:
        return _highest_after(wanted.version, tags)
    is_a_commit = wanted.version.lower() == pin.commit
    head = refs.get("HEAD", pin.commit)
    return head[:12] if is_a_commit and not head.startswith(pin.commit) else None


def _highest_after(current: str, tags: list[str]) -> str | None:
    own = _TAG.fullmatch(current)
    if own is None:
        return None
    series = [tag for tag in map(_TAG.fullmatch, tags) if tag and tag["prefix"] == own["prefix"]]
    if own["dotted"]:  # a date such as 20250101 is no later release of 1.2
        series = [tag for tag in series if tag["dotted"]]
    highest = max((tag[0] for tag in series if not tag["prerelease"]), key=release, default=None)
    if own["prerelease"] and not before(highest, current):
        return highest
    return highest if before(current, highest) else None
