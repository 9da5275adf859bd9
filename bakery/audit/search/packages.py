"""The search for a package by its name, and perhaps by a range of versions."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from packaging.utils import canonicalize_name

from bakery.audit import contents
from bakery.audit.contents import Item
from bakery.audit.search import ordering, ranges
from bakery.audit.search.census import Census
from bakery.audit.search.gaps import some_of
from bakery.audit.search.hits import Answer, Hit
from bakery.audit.search.ordering import Scheme
from bakery.catalog import tables
from bakery.core.errors import BadInput
from bakery.core.printable import printable
from bakery.registry.manifest import Manifest

_BY_PACKAGER = {"apt": ordering.DPKG, "dnf": ordering.RPM, "yum": ordering.RPM}
_BY_KIND = {
    "python": ordering.PYTHON,
    "conda": ordering.CONDA,
    "download": ordering.VENDOR,
    "component": ordering.VENDOR,
}
_MOST_NEAR_NAMES = 5
_NOT_SEARCHED = (
    "Only system, conda and Python packages and components are searched. "
    "Those of other languages, programs that a role copied or compiled, and containers are not."
)


@dataclass(frozen=True)
class Query:
    """A name, in which `*` and `?` are wildcards, and a range."""

    name: str
    range: ranges.Range


def parse(words: Sequence[str]) -> Query:
    """The query in a command's arguments, wherever the shell has split them."""
    text = " ".join(words).strip()
    name = re.match(r"[\w*?][\w.+*?-]*", text, re.ASCII)
    if not name:
        raise BadInput(f"'{printable(text)}' does not start with a package's name.", ranges.EXAMPLES)
    rest = text[name.end() :]
    if re.match(r"\s+(?!v\d)[A-Za-z]|\s*,", rest):
        raise BadInput(f"'{printable(text)}' names more than one package.", "Search for one at a time, or use `*`.")
    return Query(name[0], ranges.parse(rest))


def search(census: Census, query: Query) -> Answer:
    """Every place in the census's images that has the package in the range, or in a version that cannot be compared."""
    matcher = _Matcher(query)
    hits = []
    for image, manifest in census.manifests():
        hits += [Hit(image, item, compared) for item, compared in matcher.matches(manifest).items()]
    warnings = []
    if not all(hit.compared for hit in hits):
        warnings.append("Some versions cannot be compared with the range. They are listed, and marked as such.")
    return Answer(hits, [] if hits else matcher.hints(), warnings)


def _system_scheme(manifest: Manifest) -> Scheme:
    """An older manifest has only the system's name in the catalog."""
    system = manifest.distribution or tables.load().systems.get(manifest.os)
    return _BY_PACKAGER.get(system.packager, ordering.UNKNOWN) if system else ordering.UNKNOWN


class _Matcher:
    """Images mostly hold the same packages, so each name and version is judged once."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._in_range = cache(query.range.holds)
        self._names: dict[tuple[str, bool], bool] = {}  # the answers of `_is_named`
        self._other_versions: set[str] = set()

    def matches(self, manifest: Manifest) -> dict[Item, bool]:
        """The items that match, each with whether its version could be compared."""
        of_system = _system_scheme(manifest)
        found = {}
        for item in contents.of(manifest):
            in_range = self._judge(item, _BY_KIND.get(item.kind, of_system))
            if in_range is not False:
                found[item] = in_range is True
        # What conda installed is also among Python's packages, and needs no second row.
        from_conda = {(item.name, item.version, item.where) for item in found if item.kind == "conda"}
        for item in list(found):
            if not item.folder and (item.conda_package, item.version, item.where) in from_conda:
                del found[item]
        return found

    def _judge(self, item: Item, scheme: Scheme) -> bool | None:
        if self._is_named(item.name, item.kind == "system"):
            version = item.version
        elif item.source and self._is_named(item.source, True):
            version = item.source_version or item.version  # a binary package may be numbered otherwise
        else:
            return False
        in_range = self._in_range(version, scheme)
        if in_range is False:
            self._other_versions.add(str(version))
        return in_range

    def _is_named(self, name: str, is_of_system: bool) -> bool:
        """Case never counts. Outside the system's packages, `-`, `_` and `.` are alike too."""
        if (name, is_of_system) not in self._names:
            normalise = str.lower if is_of_system else canonicalize_name
            self._names[name, is_of_system] = fnmatchcase(normalise(name), normalise(self._query.name))
        return self._names[name, is_of_system]

    def hints(self) -> list[str]:
        """What the images have instead, or where else the package may be."""
        if self._other_versions:
            return [f"Outside the range: {some_of(sorted(self._other_versions))}."]
        wanted = self._query.name.lower().strip("*?")
        names = sorted({name.lower() for name, _ in self._names}, key=lambda name: (len(name), name))
        near = [name for name in names if wanted in name]
        # As in urllib3-1.26.5, where a version has been typed as part of the name.
        near += [name for name in names if re.match(rf"{re.escape(name)}[-_]v?\d", wanted)]
        near += difflib.get_close_matches(wanted, names, cutoff=0.75)
        if not near:
            return [_NOT_SEARCHED]
        return [f"Similar names: {', '.join(list(dict.fromkeys(near))[:_MOST_NEAR_NAMES])}.", _NOT_SEARCHED]
