"""A vulnerability database of invented advisories, for real grype. It stands in for the one that Anchore publishes.

grype makes the tables itself, as it imports a file that has only `db_metadata`. The rows follow grype/db/v6/models.go
and blobs.go of github.com/anchore/grype. Every id is of the year 2099, so that none can be taken for a real one.
"""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bakery.audit.scanning import grype
from tests.project import CACHE

# The name, `ID`, major and minor version, and the type of its packages.
SYSTEMS = {
    "debian13": ("debian", "debian", "13", "", "deb"),
    "ubuntu2204": ("ubuntu", "ubuntu", "22", "04", "deb"),
    "ubuntu2404": ("ubuntu", "ubuntu", "24", "04", "deb"),
    "amzn2": ("amazonlinux", "amzn", "2", "", "rpm"),
    "amzn2023": ("amazonlinux", "amzn", "2023", "", "rpm"),
}


@dataclass(frozen=True)
class Advisory:
    """Against the versions of a package before `fixed_in`, or against all. `system` is one of SYSTEMS, or `python`."""

    id: str
    package: str
    fixed_in: str | None = None
    severity: str | None = "high"
    system: str = "debian13"
    aliases: tuple[str, ...] = ()
    description: str = "An invented flaw."


def write_database(folder, advisories, age=timedelta(hours=1), end_of_life=()):
    """Make the database in `folder`, in place of any other, and give the variables with which grype reads it."""
    variables = {
        "GRYPE_DB_CACHE_DIR": str(folder),
        "GRYPE_DB_AUTO_UPDATE": "false",
        "GRYPE_CHECK_FOR_APP_UPDATE": "false",
    }
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "vulnerability.db")
        with closing(sqlite3.connect(source)) as database, database:
            database.execute(
                "CREATE TABLE db_metadata (build_timestamp datetime, model integer, revision integer, addition integer)"
            )
            built = (datetime.now(UTC) - age).isoformat(" ", "seconds")
            database.execute("INSERT INTO db_metadata VALUES (?, 6, 1, 4)", [built])
        _import(source, variables)
        source.write_bytes(Path(folder, "6/vulnerability.db").read_bytes())
        with closing(sqlite3.connect(source)) as database, database:
            for advisory in advisories:
                _add(database, advisory)
            for system in end_of_life:
                ended = "2020-01-01 00:00:00+00:00"
                database.execute(
                    "UPDATE operating_systems SET eol_date = ? WHERE id = ?", [ended, _system(database, system)]
                )
        _import(source, variables)  # again, so that grype notes the checksum of the filled file
    return variables


def _import(source, variables):
    argv = [grype.install(CACHE), "db", "import", source]
    subprocess.run(argv, env=os.environ | variables, check=True, capture_output=True)


def _row(database, table, **columns):
    """The id of the row with these values, which is added if need be."""
    values = list(columns.values())
    condition = " AND ".join(f"{name} IS ?" for name in columns)
    if found := database.execute(f"SELECT rowid FROM {table} WHERE {condition}", values).fetchone():
        return found[0]
    marks = ", ".join("?" for _ in values)
    return database.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", values).lastrowid


def _system(database, system):
    name, release_id, major, minor, _ = SYSTEMS[system]
    blank = {"label_version": "", "codename": "", "channel": ""}
    return _row(
        database,
        "operating_systems",
        name=name,
        release_id=release_id,
        major_version=major,
        minor_version=minor,
        **blank,
    )


def _add(database, advisory):
    if advisory.system == "python":
        provider, ecosystem, system = "github", "python", None
    else:
        provider, *_, ecosystem = SYSTEMS[advisory.system]
        system = _system(database, advisory.system)
    _row(database, "providers", id=provider, version="1", processor="invented")

    about = {"id": advisory.id, "description": advisory.description, "aliases": list(advisory.aliases)}
    about["refs"] = [{"url": f"https://advisories.invalid/{advisory.id}"}]
    if advisory.severity:
        about["severities"] = [{"scheme": "CHMLN", "value": advisory.severity, "rank": 1}]
    vulnerability = _row(
        database,
        "vulnerability_handles",
        name=advisory.id,
        status="active",
        provider_id=provider,
        blob_id=_row(database, "blobs", value=json.dumps(about)),
    )
    for alias in advisory.aliases:
        _row(database, "vulnerability_aliases", name=advisory.id, alias=alias)

    affected = {"version": {"type": ecosystem}, "fix": {"state": "not-fixed"}}
    if advisory.fixed_in:
        affected["version"]["constraint"] = f"< {advisory.fixed_in}"
        affected["fix"] = {"state": "fixed", "version": advisory.fixed_in}
    _row(
        database,
        "affected_package_handles",
        vulnerability_id=vulnerability,
        operating_system_id=system,
        package_id=_row(database, "packages", ecosystem=ecosystem, name=advisory.package),
        blob_id=_row(database, "blobs", value=json.dumps({"cves": list(advisory.aliases), "ranges": [affected]})),
    )
