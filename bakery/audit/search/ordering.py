"""How each ecosystem orders versions.

People write a range as upstream numbers its releases. So what a packager adds to a version, such as an epoch, a
revision or `+cu124`, counts only if the range's version has one too.

Each library is loaded by its first comparison, since most searches need one of them at most.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

# Debian's marks of an upstream archive from which files were taken out.
_REPACKED = re.compile(r"[.+~-]?(dfsg|repack|ds(?![a-z])).*")


@dataclass(frozen=True)
class Scheme:
    """One ecosystem's rules."""

    # An installed version, without the parts about which the range's version says nothing.
    trim: Callable[[str, str], str]
    # Below, at or above zero as the first version is before, at or after the second. Raises ValueError for a bad one.
    compare: Callable[[str, str], int]


def _sign(first: Any, second: Any) -> int:
    if first < second:
        return -1
    return 1 if first > second else 0


def _without_epoch(installed: str, bound: str, mark: str) -> str:
    return installed if mark in bound else re.sub(rf"^\d+{mark}", "", installed)


def _without_local(installed: str, bound: str) -> str:
    return installed if "+" in bound else installed.partition("+")[0]


def _trim_python(installed: str, bound: str) -> str:
    return _without_local(_without_epoch(installed, bound, "!"), bound)


def _without_revision(installed: str, bound: str) -> str:
    return installed if "-" in bound else installed.rsplit("-", 1)[0]


def _without_zeros(version: str) -> str:
    return re.sub(r"(\.0)+(?=-|$)", "", version)


def _with_same_zeros(installed: str, bound: str) -> str:
    """dpkg and rpm put 2.41 before 2.41.0, which people take for one release."""
    is_same_release = "-" not in bound and _without_zeros(installed) == _without_zeros(bound)
    return bound if is_same_release else installed


def _trim_rpm(installed: str, bound: str) -> str:
    return _with_same_zeros(_without_revision(_without_epoch(installed, bound, ":"), bound), bound)


def _trim_dpkg(installed: str, bound: str) -> str:
    version = _without_revision(_without_epoch(installed, bound, ":"), bound)
    if "-" in bound or ":" in bound:  # it is Debian's own version, as an advisory gives it
        return version
    # 1.3.dfsg+really1.3.1 is 1.3.1, under a number that sorts after an earlier upload.
    if "really" not in bound:
        version = re.sub(r".*really[.+~-]?(?=\d)", "", version)
    if not _REPACKED.search(bound):
        version = _REPACKED.sub("", version)
    return _with_same_zeros(_without_local(version, bound), bound)


def _trim_vendor(installed: str, bound: str) -> str:
    return _trim_dpkg(installed.removeprefix("v"), bound)


def _compare_python(first: str, second: str) -> int:
    # By order and not as pip selects, for which 2.6.0a0 is not below 2.6 although it lacks 2.6's fixes.
    return _sign(Version(first), Version(second))


def _compare_dpkg(first: str, second: str) -> int:
    from univers import debian

    return int(debian.compare_versions(first, second))


def _compare_rpm(first: str, second: str) -> int:
    from univers import rpm

    _require_numbers(first, second)
    return int(rpm.compare_rpm_versions(first, second))


def _compare_conda(first: str, second: str) -> int:
    import rattler
    from rattler.exceptions import InvalidVersionError

    _require_numbers(first, second)
    # conda takes 1.1.1w for a pre-release of 1.1.1. Its remedy for such numbering is to write 1.1.1_ for the latter.
    if re.fullmatch(rf"{re.escape(first)}[a-z]", second):
        first += "_"
    elif re.fullmatch(rf"{re.escape(second)}[a-z]", first):
        second += "_"
    try:
        return _sign(rattler.Version(first), rattler.Version(second))
    except InvalidVersionError as error:
        raise ValueError(str(error)) from error


def _compare_vendor(first: str, second: str) -> int:
    """As dpkg does, but CUDA 12.8 is 12.8.0."""
    return _compare_dpkg(_without_zeros(first), _without_zeros(second))


def _compare_unknown(first: str, second: str) -> int:
    raise ValueError("the package manager is unknown")


def _require_numbers(*versions: str) -> None:
    """rpm and conda would order any word."""
    for version in versions:
        if not re.match(r"\d", version):
            raise ValueError(f"{version} is no version")


PYTHON = Scheme(_trim_python, _compare_python)
CONDA = Scheme(_trim_python, _compare_conda)
DPKG = Scheme(_trim_dpkg, _compare_dpkg)
RPM = Scheme(_trim_rpm, _compare_rpm)
VENDOR = Scheme(_trim_vendor, _compare_vendor)
UNKNOWN = Scheme(_trim_rpm, _compare_unknown)
