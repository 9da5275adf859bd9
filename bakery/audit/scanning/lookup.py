"""What the vulnerability database says of one advisory, whatever any image holds."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from bakery.audit.scanning.grype import Grype
from bakery.core import times
from bakery.core.errors import CannotScan

_NO_PACKAGES = {"bomFormat": "CycloneDX", "specVersion": "1.6", "components": []}


@dataclass(frozen=True)
class Advisory:
    """A vulnerability, by the database of one day."""

    ids: frozenset[str]  # a finding that goes by one of these is of this vulnerability
    packages: frozenset[str]  # the normalised names of those that it affects, in any ecosystem
    database_built: str


def advisory(grype: Grype, advisory_id: str) -> Advisory:
    """Look an id up in a fresh database, or raise `CannotScan`."""
    # A scan of nothing updates the database and checks its age.
    status = grype.match(_NO_PACKAGES, update=True)["descriptor"]["db"]["status"]
    ids = {advisory_id}
    # A GHSA is one vulnerability, which distributions know by its CVE. An ALAS is an update of Amazon's, for many.
    if advisory_id.upper().startswith("GHSA-"):
        for entry in grype.search([advisory_id]):
            ids.update(entry["vulnerability"].get("aliases") or [])
    packages = set()
    for entry in grype.search(sorted(ids | _referring_to(ids, Path(status["path"])))):
        # An entry of the NVD has a product and no package, and matches nothing in our SBOMs.
        packages |= {canonicalize_name(each["package"]["name"]) for each in entry["packages"] if each.get("package")}
    return Advisory(frozenset(ids), frozenset(packages), times.iso(times.parse_instant(status["built"])))


def _referring_to(ids: set[str], database: Path) -> set[str]:
    """The advisories that have one of these ids as an alias, which `grype db search` does not look at."""
    query = "SELECT name FROM vulnerability_aliases WHERE alias = ? COLLATE NOCASE"
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
            return {name for alias in ids for (name,) in connection.execute(query, [alias])}
    except sqlite3.Error as error:
        cause = f"The aliases in {database} cannot be read, so nothing was scanned: {error}."
        raise CannotScan(cause, "If BAKERY_GRYPE names another grype, unset it.") from error
