"""Nights of a recipe with `upgrade` and `scan`: real bakes, apt, grype and gates, and invented advisories."""

import json

import pytest

from tests import standins
from tests.standins.advisories import Advisory, write_database

pytestmark = pytest.mark.slow

# A builder cannot reach an archive on this machine. A secret is no part of the fingerprint, as an archive is not.
ARCHIVE = """
cd /opt/standin && ./deb_updates.py
if [ "${ARCHIVE_STATE#*-}" = lagging ]; then
    python3 -c 'from deb_updates import *; apt_archive.publish(MIRROR, "trixie-security", [control("libnew", 2)])'
fi
"""
RECIPE = {
    "os": "debian13",
    "targets": ["c5n.9xlarge"],
    "files": {str(standins.HERE / "system"): "/opt/standin"},
    "secrets": ["ARCHIVE_STATE"],
    "scripts": [{"run": ARCHIVE}],
    "upgrade": "security",
    "scan": {"fail_on": "critical"},
    "gate": {"suite": "command", "command": "true", "nodes": 1},
}


def test_a_fix_that_appears_is_baked_gated_and_released_once(cloud, tmp_path):
    def night(archive, *advisories):
        env = write_database(tmp_path, advisories) | {"ARCHIVE_STATE": f"FAKE0001-{archive}"}
        return cloud.json("ci", "nightly", "web", "--qualify", env=env)[0]

    def found(scan):
        return [(finding["id"], finding["package"], finding["installed"]) for finding in scan["findings"]]

    cloud.write("recipes/web.yaml", json.dumps(RECIPE))
    first = night("lagging", Advisory("CVE-2099-0001", "fixed"))
    assert first["stable"]["version"] == first["image"]["version"]
    assert found(first["scans"]["stable"]) == [("CVE-2099-0001", "fixed", "1")]

    out_of_reach = [Advisory("CVE-2099-0002", "held", "2"), Advisory("CVE-2099-0003", "linux-image-made-up", "2")]
    assert night("current", Advisory("CVE-2099-0001", "fixed"), *out_of_reach)["image"]["reused"]

    with_a_fix = [Advisory("CVE-2099-0001", "fixed", "2"), *out_of_reach]
    third = night("current", *with_a_fix)
    assert third["image"]["reason"] == "fixes appeared for CVE-2099-0001"
    assert third["stable"]["version"] == third["image"]["version"] != first["image"]["version"]
    assert [advisory for advisory, _, _ in found(third["scans"]["stable"])] == ["CVE-2099-0002", "CVE-2099-0003"]

    assert night("current", *with_a_fix)["image"]["reused"]
    assert cloud.leftovers() == []
