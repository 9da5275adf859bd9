"""Real grype and trivy on an SBOM, offline and with invented advisories.

Each function gives a sorted list with the advisory, the package and the place of each finding. A system package's
place is empty.
"""

import json
import os
import subprocess

from bakery.audit.scanning import grype as bakerys_grype
from bakery.bake.ami import tools
from bakery.core import files
from tests.project import CACHE
from tests.standins import advisories as grype_database
from tests.standins import trivy_database

TRIVY_VERSION = "0.70.0"
TRIVY_OFFLINE = [
    "--skip-db-update",
    "--skip-java-db-update",
    "--offline-scan",
    "--skip-version-check",
    "--disable-telemetry",
]


def grype(folder, sbom, advisories):
    variables = grype_database.write_database(folder / "grype", advisories)
    report = _report(folder, sbom, [bakerys_grype.install(CACHE), "sbom:sbom.json", "--output=json"], variables)
    found = []
    for match in report["matches"]:
        places = [location["path"] for location in match["artifact"]["locations"] or []]
        found.append((match["vulnerability"]["id"], match["artifact"]["name"], "".join(places)))
    return sorted(found)


def trivy(folder, sbom, advisories):
    trivy_database.write_database(folder / "trivy", advisories)
    report = _report(
        folder, sbom, [_trivy(), "sbom", *TRIVY_OFFLINE, "--cache-dir=trivy", "--format=json", "sbom.json"]
    )
    findings = [finding for result in report.get("Results", []) for finding in result.get("Vulnerabilities", [])]
    return sorted((each["VulnerabilityID"], each["PkgName"], each.get("PkgPath", "")) for each in findings)


def _trivy():
    home = CACHE / "trivy"
    home.mkdir(parents=True, exist_ok=True)
    program = home / TRIVY_VERSION / "bin/trivy"
    with files.locked(home / "install.lock"):
        if not program.exists():
            tools.unpack(tools.find(f"trivy={TRIVY_VERSION}", CACHE), home / TRIVY_VERSION)
    return program


def _report(folder, sbom, argv, variables=None):
    (folder / "sbom.json").write_text(json.dumps(sbom))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | (variables or {})
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
