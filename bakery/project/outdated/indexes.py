"""Asking an env's conda channels and pip indexes which versions they have."""

import re
from collections.abc import Sequence
from pathlib import Path

from bakery.catalog.target import Target
from bakery.recipe.lock import conda_solver
from bakery.recipe.lock.packages import SUBDIR

# A letter alone at the end is no such mark: tzdata has 2025b.
_PRERELEASE = re.compile(r"\d[._]?(a|b|rc|alpha|beta)\d|dev")


def conda_versions(names: Sequence[str], channels: Sequence[str], target: Target, cache: Path) -> dict[str, list[str]]:
    """Each package's releases for the image's architecture, the newest first."""
    records = conda_solver.listed(names, SUBDIR[target.arch], cache, channels)
    versions: dict[str, dict[str, None]] = {name: {} for name in names}
    for record in sorted(records, key=lambda record: record.version, reverse=True):
        if not _PRERELEASE.search(str(record.version)):
            versions[record.name.normalized][str(record.version)] = None
    return {name: list(found) for name, found in versions.items()}
