"""`bakery find CVE-...`, with real grype on a database of invented advisories."""

from datetime import timedelta

import pytest

from bakery.audit.scanning import grype
from tests.scripted import scripted
from tests.standins.advisories import Advisory, write_database
from tests.unit.fake_registry import HOME, registry, version
from tests.unit.test_find import ENV, VENV, conda, holding, python, system

__all__ = ["registry", "scripted"]

ADVISORIES = [
    Advisory("CVE-2099-0001", "openssl", "3.0.15-1", "critical"),
    Advisory("ALAS2023-2099-001", "openssl", "1:3.0.8-1.amzn2023.0.16", system="amzn2023", aliases=("CVE-2099-0001",)),
    Advisory("GHSA-2099-aaaa-bbbb", "urllib3", "1.26.19", system="python", aliases=("CVE-2099-0002",)),
    Advisory("GHSA-2099-cccc-dddd", "pyyaml", "6.0.1", system="python", aliases=("CVE-2099-0003",)),
    Advisory("CVE-2099-0003", "pyyaml"),
    Advisory("CVE-2099-0004", "linux", "6.12.9-1"),
]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return write_database(tmp_path_factory.mktemp("advisories"), ADVISORIES)


@pytest.fixture(autouse=True)
def scanner(registry, database, monkeypatch):
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", database["GRYPE_DB_CACHE_DIR"])


def with_system(*packages, os="debian13"):
    return {"os": os, "packages": {"system": list(packages), "conda": {}, "pip": {}, "python": {}}}


def found(registry, advisory, *keys, code=0):
    return [tuple(row[key] for key in keys) for row in registry.json("find", advisory, code=code)]


def test_a_cve_is_traced_to_the_images_of_each_distribution_with_one_scan_for_each(registry, monkeypatch):
    old = registry.add(1, manifest=with_system(system("libssl3", "3.0.14-1", "openssl")))
    registry.add(2, manifest=with_system(system("libssl3", "3.0.15-1", "openssl")))
    registry.add(3, manifest=with_system(system("libssl3", "3.0.14-1", "openssl")))
    for number, release in ((4, 14), (5, 16)):
        libraries = system("openssl-libs", f"1:3.0.8-1.amzn2023.0.{release}", "openssl")
        registry.add(number, manifest=with_system(libraries, os="amzn2023"))
    registry.parameters[HOME]["/bakery/web/stable"] = old
    scanned = []
    match = grype.Grype.match

    def counted(program, sbom, **options):
        scanned.extend(sbom["components"][:1])
        return match(program, sbom, **options)

    monkeypatch.setattr(grype.Grype, "match", counted)
    assert found(registry, "cve-2099-0001", "version", "channels", "package", "id", "severity", "fixed_in") == [
        (version(1), ["stable"], "libssl3", "CVE-2099-0001", "critical", "3.0.15-1"),
        (version(3), [], "libssl3", "CVE-2099-0001", "critical", "3.0.15-1"),
        (version(4), [], "openssl-libs", "ALAS2023-2099-001", "high", "1:3.0.8-1.amzn2023.0.16"),
    ]
    assert len(scanned) == 2
    assert registry.scripted.asked("PutObject") == []


def test_a_python_package_is_found_by_its_advisorys_alias_and_only_in_the_place_that_has_it(registry):
    registry.add(1, manifest=holding(urllib3="1.26.18"))
    registry.add(2, manifest=holding(urllib3="1.26.19"))
    heading, row, _, count, dated = registry.run("find", "CVE-2099-0002").out.splitlines()
    assert heading.split()[-5:] == ["WHERE", "ID", "SEVERITY", "FIXED", "IN"]
    assert row.split() == f"web {version(1)} - - urllib3 1.26.18 {VENV} GHSA-2099-aaaa-bbbb high 1.26.19".split()
    assert count == f"Found in 1 of 2 images searched in {HOME}."
    assert dated.startswith("By the database of 20")


def test_a_ghsa_finds_the_distributions_package_by_the_distributions_advisory(registry):
    registry.add(1, manifest=holding())
    from_pip = with_system()
    from_pip["packages"]["python"] = {"/usr": [python("PyYAML", "6.0")]}
    registry.add(2, manifest=from_pip)
    assert found(registry, "ghsa-2099-CCCC-dddd", "version", "package", "id", "fixed_in") == [
        (version(1), "python3-yaml", "CVE-2099-0003", None),
        (version(2), "PyYAML", "GHSA-2099-cccc-dddd", "6.0.1"),
    ]


def test_a_kernels_cve_is_found(registry):
    registry.add(1, manifest=with_system(system("linux-image-6.12.8-amd64", "6.12.8-1", "linux")))
    assert found(registry, "CVE-2099-0004", "package") == [("linux-image-6.12.8-amd64",)]


def test_what_no_scanner_covers_is_named_and_more_so_if_the_advisory_names_it(registry, caplog):
    manifest = with_system() | {"components": {"cuda": {"version": "12.8.1"}}}
    manifest["packages"]["conda"] = {ENV: [conda("openssl", "3.0.1")]}
    registry.add(1, manifest=manifest)
    assert registry.json("find", "CVE-2099-0001") == []
    assert "Unscanned, since no scanner covers them: cuda, 1 of the conda packages." in caplog.text
    assert "`bakery find openssl` lists its versions" in caplog.text


def test_an_id_that_the_database_lacks_is_no_proof_that_no_image_has_it(registry, caplog):
    registry.add(1, manifest=with_system())
    assert "This answer is incomplete" in registry.run("find", "CVE-2099-9999", code=3).out
    assert "The database has no affected package for CVE-2099-9999" in caplog.text


def test_an_id_that_the_database_has_only_as_an_alias_is_known(registry):
    registry.add(1, manifest=with_system())
    assert registry.json("find", "CVE-2099-0002") == []


@pytest.mark.parametrize("os", ["ubuntu2404", "not-in-the-catalog"])
def test_images_of_a_system_that_the_database_lacks_are_named(registry, caplog, os):
    registry.add(1, manifest=with_system(system("libssl3", "3.0.2-1", "openssl"), os=os))
    assert registry.json("find", "CVE-2099-0001", code=3) == []
    assert f"The system packages of web-{version(1)} were not scanned" in caplog.text


@pytest.mark.parametrize("cause", ["no vulnerability database", "stale"])
def test_without_a_fresh_database_there_is_no_answer(registry, tmp_path, monkeypatch, cause):
    registry.add(1, manifest=holding())
    if cause == "stale":
        write_database(tmp_path, ADVISORIES, age=timedelta(days=30))
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", str(tmp_path))
    printed = registry.run("find", "CVE-2099-0001", "--json", code=3)
    assert cause in printed.err
    assert printed.out == ""


@pytest.mark.parametrize(
    "text",
    ["CVE-2099", "CVE 2099 0001", "CVE-2099-0001<2", "GHSA-2099", "USN-9999-1", "MAL-2099-1", "UBUNTU-CVE-2099-0001"],
)
def test_a_misspelt_id_does_not_pass_for_a_package(registry, text):
    assert "is no id of an advisory" in registry.run("find", text, code=2).err
