"""Real grype and trivy match the SBOM of each operating system. The versions and advisories are invented."""

import pytest

from bakery.audit.sbom import cyclonedx
from bakery.registry.manifest import Manifest
from tests import scanners
from tests.standins.advisories import Advisory
from tests.unit import documents

pytestmark = pytest.mark.parametrize("scanner", [scanners.grype, pytest.param(scanners.trivy, marks=pytest.mark.slow)])

# A package's name and version, its source's, and a version that fixes a flaw in it.
DEBS = [
    ("libc6", "2.41-12", "glibc", "2.41-12", "2.41-12+deb13u1"),
    ("zlib1g", "1:1.3-1", "zlib", "1:1.3-1", "1:1.3-2"),
    ("libpopt0", "1.19-1+b1", "popt", "1.19-1", "1.19-1+a1"),  # only the source's version is below the fix
    ("bsdutils", "1:2.41-5", "util-linux", "2.41-5", "2.41-6"),
    ("bash", "5.2-2+b5", "bash", "5.2-2", "5.2-2+deb13u1"),
    ("apt", "3.0.3", "apt", "3.0.3", "3.0.4"),
    ("linux-image-6.12.1-cloud-amd64", "6.12.1-1", "linux", "6.12.1-1", "6.12.2-1"),
]
RPMS = [
    ("openssl-libs", "1:3.0.8-1.amzn", "openssl", "1:3.0.8-1.amzn", "1:3.0.8-1.amzn.0.1"),
    ("NetworkManager", "1.2-3.amzn", "NetworkManager", "1.2-3.amzn", "1.2-4.amzn"),
    ("kernel6.12", "1:6.12.1-1.amzn", "kernel6.12", "1:6.12.1-1.amzn", "1:6.12.2-1.amzn"),
]


def sbom(system, rows=(), **packages):
    keys = ("name", "version", "source", "source_version")
    arch = "x86_64" if system.startswith("amzn") else "amd64"
    listed = [dict(zip(keys, row[:4], strict=True)) | {"arch": arch} for row in rows]
    packages = {"system": listed, "conda": {}, "pip": {}, "python": {}} | packages
    return cyclonedx(Manifest(**documents.manifest(os=system, packages=packages)))


@pytest.mark.parametrize(
    "system", ["debian13", pytest.param("ubuntu2204", marks=pytest.mark.slow), "ubuntu2404", "amzn2", "amzn2023"]
)
def test_a_system_package_is_matched_until_it_has_the_fix(tmp_path, scanner, system):
    rows = RPMS if system.startswith("amzn") else DEBS
    advisories = []
    expected = []
    for number, (name, _, source, source_version, fix) in enumerate(rows):
        named = name if system.startswith("amzn") else source  # Amazon's advisories list the binary packages
        advisories.append(Advisory(f"CVE-2099-100{number}", named, fix, system=system))
        advisories.append(Advisory(f"CVE-2099-200{number}", named, source_version, system=system))
        expected.append((f"CVE-2099-100{number}", name, ""))
    assert scanner(tmp_path, sbom(system, rows), advisories) == expected


def test_a_python_package_is_matched_once_in_each_place_unless_the_distribution_fixes_it(tmp_path, scanner):
    urllib3 = {"name": "urllib3", "version": "1.26.5"}
    python = {
        "/opt/conda": [urllib3 | {"conda_package": "urllib3"}, urllib3 | {"folder": "tool/_vendor"}],
        "/opt/s3tool": [urllib3, {"name": "PyYAML", "version": "5.1"}, {"name": "typing_extensions", "version": "5.0"}],
        "/opt/fixed": [urllib3 | {"version": "1.26.19"}],
        "/opt/agent": [urllib3 | {"system_package": "agent"}],
        "/usr/lib/python3/dist-packages": [urllib3 | {"system_package": "python3-urllib3"}],
    }
    conda = {"/opt/conda": [urllib3 | {"build": "0", "channel": "conda-forge", "subdir": "noarch"}]}
    rows = [("python3-urllib3", "1.26.5-1", "python-urllib3", "1.26.5-1"), ("agent", "7", "agent", "7")]
    advisories = [
        Advisory("CVE-2099-0001", "urllib3", "1.26.19", system="python"),
        Advisory("CVE-2099-0002", "pyyaml", "5.4", system="python"),
        Advisory("CVE-2099-0003", "typing-extensions", "5.4", system="python"),
    ]
    assert scanner(tmp_path, sbom("debian13", rows, python=python, conda=conda), advisories) == [
        ("CVE-2099-0001", "urllib3", "/opt/agent"),
        ("CVE-2099-0001", "urllib3", "/opt/conda"),
        ("CVE-2099-0001", "urllib3", "/opt/conda (tool/_vendor)"),
        ("CVE-2099-0001", "urllib3", "/opt/s3tool"),
        ("CVE-2099-0002", "pyyaml", "/opt/s3tool"),
        ("CVE-2099-0003", "typing-extensions", "/opt/s3tool"),
    ]
