"""conda's Python packages, as pip will find them installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from bakery.recipe.lock import conda_solver
from bakery.recipe.lock.requirements import standard_name

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# A channel's index does not say which of PyPI's projects a package is. These have other names there.
_ON_PYPI = {
    "brotli-python": ("brotli",),
    "dask-core": ("dask",),
    "matplotlib-base": ("matplotlib",),
    "msgpack-python": ("msgpack",),
    "py-opencv": ("opencv-python", "opencv-python-headless"),
    "py-xgboost": ("xgboost",),
    "pyarrow-core": ("pyarrow",),
    "pyqt": ("pyqt5",),
    "pytables": ("tables",),
    "python-build": ("build",),
    "python-duckdb": ("duckdb",),
    "python-fastjsonschema": ("fastjsonschema",),
    "python-flatbuffers": ("flatbuffers",),
    "python-graphviz": ("graphviz",),
    "python-tzdata": ("tzdata",),
    "python-xxhash": ("xxhash",),
    "pytorch": ("torch",),
    "ray-core": ("ray",),
    "ruamel_yaml": ("ruamel-yaml-conda",),
    "seaborn-base": ("seaborn",),
    "torchtriton": ("triton",),
}


@dataclass(frozen=True)
class Installed:
    """One of conda's packages that pip counts as one of its own."""

    conda_name: str
    version: Version
    is_pure: bool  # it has no compiled code


def by_pip_name(records: Sequence["RepoDataRecord"]) -> dict[str, Installed]:
    found = {}
    # A renamed package comes last, since it has the files that a metapackage of PyPI's name only asks for.
    for record in sorted(records, key=lambda record: record.name.normalized in _ON_PYPI):
        conda_name = record.name.normalized
        if conda_name.startswith("_") or not any(need.split()[0] == "python" for need in record.depends):
            continue
        try:
            version = Version(Version(str(record.version)).public)
        except InvalidVersion:
            continue
        for name in _ON_PYPI.get(conda_name, (standard_name(conda_name),)):
            found[name] = Installed(conda_name, version, record.subdir == "noarch")
    return found


def allows(spec: str, conda_name: str, version: Version | None) -> bool:
    """Whether a conda spec would be content with pip's copy of that package. A checkout may have no version."""
    import rattler

    parsed = conda_solver.parse(spec)
    if parsed.name is None or parsed.name.normalized != conda_name:
        return True
    if parsed.build not in (None, "*"):
        return False
    if parsed.version is None or version is None:
        return True
    return rattler.VersionSpec(parsed.version).matches(rattler.Version(version.public))
