"""An image's packages in the form that a diff compares."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bakery.registry.manifest import Packages

# The only environments that a partial inventory lists.
_OWN_PREFIXES = re.compile(r"/opt/(conda|conda/envs/[^/]+|bakery/[^/]+)")


def versions(packages: Packages, as_partial: bool) -> dict[str, dict[str, str]]:
    """Each section's versions by name. `as_partial` leaves out what the other image's inventory cannot have."""
    return {
        "system": _by_name((package.name, package.version) for package in packages.system),
        "conda": _by_name(_conda(packages, as_partial)),
        "pip": _by_name(_python(packages, as_partial)),
    }


def notes(partial: Sequence[str]) -> list[str]:
    """What a diff says of those of its images that have a partial inventory."""
    if not partial:
        return []
    return [
        f"The inventory of {' and '.join(dict.fromkeys(partial))} is partial, as an older bakery listed it. "
        "So conda's and Python's packages are compared only in bakery's own conda environments."
    ]


def _by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found = defaultdict(list)  # several kernels may be installed under one name
    for name, version in pairs:
        found[name].append(version)
    return {name: ", ".join(installed) for name, installed in found.items()}


def _conda(packages: Packages, as_partial: bool) -> Iterator[tuple[str, str]]:
    for prefix, from_conda in packages.conda.items():
        if as_partial and not _OWN_PREFIXES.fullmatch(prefix):
            continue
        for package in from_conda:
            yield _in_place(package.name, prefix), f"{package.version} {package.build}".strip()


def _python(packages: Packages, as_partial: bool) -> list[tuple[str, str]]:
    """Those that came with a system or conda package are left to that package's own section."""
    found = {
        (_in_place(package.name, prefix), package.version)
        for prefix, from_pip in packages.pip.items()
        for package in from_pip
    }
    if packages.python and not as_partial:
        found |= {
            (_in_place(package.name, place, package.folder), package.version)
            for place, in_place in packages.python.items()
            for package in in_place
            if not package.system_package and not package.conda_package
        }
    return sorted(found)


def _in_place(name: str, place: str, folder: str | None = None) -> str:
    place = place.removeprefix("/opt/")
    return f"{name} ({place}, in {folder})" if folder else f"{name} ({place})"
