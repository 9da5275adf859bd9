"""The bill of materials."""

import json

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from bakery.audit.sbom import cyclonedx
from bakery.registry.manifest import Manifest
from tests.unit import documents
from tests.unit.documents import SHA256

NUMPY = {"name": "numpy", "version": "2.1", "build": "py_0", "channel": "conda-forge", "subdir": "linux-64"}
PACKAGES = {
    "system": [{"name": "openssl", "version": "1:3.0.8-1", "arch": "x86_64"}],
    "conda": {"/opt/conda": [NUMPY], "/opt/conda/envs/a": [NUMPY]},
    "pip": {"/opt/conda": [{"name": "six", "version": "1.16"}]},
}


def lock(*names, source="https://example.com/a.tar.gz"):
    return {"archives": {name: {"source": source, "sha256": SHA256} for name in names}}


def sbom(**keys):
    return cyclonedx(Manifest(**documents.manifest(**keys)))


def parts(**keys):
    return {part["name"]: part for part in sbom(**keys)["components"]}


def properties(part):
    return {entry["name"]: entry["value"] for entry in part["properties"]}


def test_the_command_prints_valid_cyclonedx(registry):
    components = {"hello": {"version": "1.0"}, "unversioned": {}, "motd": {"version": 2}}
    keys = {"components": components, "lock": lock("hello", "unversioned"), "packages": PACKAGES}
    text = registry.run("sbom", registry.add(1, manifest=keys)).out
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert len(json.loads(text)["components"]) == 8


def test_it_is_the_same_document_each_time():
    assert sbom(packages=PACKAGES) == sbom(packages=PACKAGES)


def test_a_download_has_its_version_checksum_and_source():
    hello = parts(components={"hello": {"version": "1.0"}}, lock=lock("hello"))["hello"]
    assert hello["purl"].startswith("pkg:generic/hello@1.0?checksum=sha256:")
    assert hello["hashes"] == [{"alg": "SHA-256", "content": SHA256}]
    assert properties(hello) == {"bakery:component": "hello", "bakery:source": "https://example.com/a.tar.gz"}


def test_credentials_in_a_source_are_masked():
    source = "https://ada:hunter2-hunter2@example.com/a.tar.gz?X-Amz-Signature=0123abcd"
    text = json.dumps(sbom(components={"hello": {}}, lock=lock("hello", source=source)))
    assert "example.com/a.tar.gz" in text
    assert "hunter2" not in text
    assert "0123abcd" not in text


def test_a_download_without_a_version_has_its_checksum():
    hello = parts(components={"hello": {}}, lock=lock("hello"))["hello"]
    assert "version" not in hello
    assert hello["hashes"][0]["content"] == SHA256


def test_an_option_called_source_does_not_hide_a_download():
    assert "hashes" in parts(components={"hello": {"source": "conda-forge"}}, lock=lock("hello"))["hello"]


def test_a_download_that_no_component_claims_is_listed():
    assert "hashes" in parts(lock=lock("stray"))["stray"]


def test_a_component_without_a_download_is_listed_with_its_version():
    assert parts(components={"motd": {"version": 2}})["motd"]["version"] == "2"


def test_a_component_that_a_local_bake_left_out_is_not_listed():
    assert "gdrcopy" not in parts(components={"gdrcopy": {"version": "2.5.1"}}, left_out=["gdrcopy"])


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("nvidia-driver", "580.95.05"),
        ("fabric-manager", "580.95.05"),
        ("nvlsm", "2025.06.6"),
        ("nvidia-container-toolkit", "1.19.1"),
    ],
)
def test_the_downloads_of_shipped_components_have_their_own_names_and_versions(name, version):
    driver = {"version": "580.95.05", "fabric_manager": {}, "nvlsm": {"version": "2025.06.6"}}
    components = {"nvidia_driver": driver, "docker": {"gpu": True, "toolkit_version": "1.19.1"}}
    found = parts(components=components, lock=lock("nvidia_driver", "fabric_manager", "nvlsm", "docker"))
    assert found[name]["version"] == version


@pytest.mark.parametrize(("source", "is_listed"), [("git", True), ("conda-forge", False)])
def test_a_download_of_a_parent_is_listed_unless_the_child_replaced_it(source, is_listed):
    compiled = {"nccl": {"version": "2.27.7", "source": "git"}}
    parent = Manifest(**documents.manifest("base", components=compiled, lock=lock("nccl")))
    lineage = [link.plain() for link in parent.lineage()]
    nccl = parts(components={"nccl": {"version": "2.27.7", "source": source}}, parents=lineage)["nccl"]
    assert ("hashes" in nccl) == is_listed


def test_a_package_in_two_environments_is_listed_for_each():
    found = [part for part in sbom(packages=PACKAGES)["components"] if part["name"] == "numpy"]
    assert sorted(properties(part)["bakery:prefix"] for part in found) == ["/opt/conda", "/opt/conda/envs/a"]


@pytest.mark.parametrize(
    ("keys", "purl"),
    [
        ({"os": "debian13"}, "pkg:deb/debian/openssl@1:3.0.8-1?arch=x86_64&distro=debian-13"),
        ({"os": "amzn2023"}, "pkg:rpm/amzn/openssl@3.0.8-1?arch=x86_64&distro=amzn-2023&epoch=1"),
        (
            {"os": "ours", "distribution": {"id": "rocky", "version": "9", "packager": "dnf"}},
            "pkg:rpm/rocky/openssl@3.0.8-1?arch=x86_64&distro=rocky-9&epoch=1",
        ),
        ({"os": "ours"}, "pkg:generic/ours/openssl@1:3.0.8-1?arch=x86_64&distro=ours-unknown"),
    ],
    ids=["Debian", "Amazon Linux", "a system of the user", "an unknown system"],
)
def test_a_system_package_has_the_url_of_its_distribution(keys, purl):
    assert parts(packages=PACKAGES, **keys)["openssl"]["purl"] == purl
