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
        ({"os": "amzn2023"}, "pkg:rpm/amazon/openssl@3.0.8-1?arch=x86_64&distro=amzn-2023&epoch=1"),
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


URLLIB3 = {"name": "urllib3", "version": "1.26.5"}
LIBC = {"name": "libc6", "version": "1:2.41-12+b1", "arch": "amd64", "source": "glibc", "source_version": "1:2.41-12"}
COMPLETE = {
    "system": [LIBC | {"held": True}, {"name": "python3-six", "version": "1.16-4", "arch": "all"}],
    "conda": {},
    "pip": {"/opt/conda": [URLLIB3]},
    "python": {
        "/opt/conda": [URLLIB3, URLLIB3 | {"folder": "tool/_vendor"}],
        "/srv/a b\n<é>": [URLLIB3, URLLIB3],
        "/srv/a b\n<é> ": [URLLIB3],
        "/usr/lib/python3/dist-packages": [{"name": "six", "version": "1.16", "system_package": "python3-six"}],
    },
}


def printed(registry, caplog, packages):
    """The valid document that the command prints, and its warnings."""
    done = registry.run("sbom", registry.add(1, manifest={"packages": packages}))
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(done.out) is None
    return json.loads(done.out), caplog.text


def test_a_python_package_is_listed_once_for_each_place(registry, caplog):
    document, warnings = printed(registry, caplog, COMPLETE)
    found = [part for part in document["components"] if part.get("purl") == "pkg:pypi/urllib3@1.26.5"]
    places = sorted(properties(part)["bakery:prefix"] for part in found)
    assert places == ["/opt/conda", "/opt/conda", "/srv/a b\n<é>", "/srv/a b\n<é> "]
    assert len({part["bom-ref"] for part in found}) == 4
    assert sbom(packages=COMPLETE) == sbom(packages=COMPLETE)
    assert "compositions" not in document
    assert "inventory" not in warnings


def test_a_distributions_python_package_is_named_by_its_system_package_alone():
    found = parts(packages=COMPLETE)
    assert "six" not in found
    assert properties(found["python3-six"]) == {"bakery:python": "six 1.16"}


@pytest.mark.parametrize(
    ("place", "is_listed"),
    [
        ("/usr/lib64/python3.9/site-packages", False),
        ("/opt/agent", True),
        ("/usr/share/agent/venv", True),
        ("/usr/lib/agent/lib/python3.12/site-packages", True),
        ("/var/lib/agent", True),
    ],
)
def test_a_system_packages_python_package_is_a_component_unless_it_is_of_the_systems_python(place, is_listed):
    python = {place: [URLLIB3 | {"system_package": "agent"}]}
    assert ("urllib3" in parts(packages=COMPLETE | {"python": python})) == is_listed


def test_a_pip_package_has_the_same_name_and_reference_in_a_whole_inventory_as_in_a_partial_one():
    pip = {"/opt/conda": [{"name": "Typing_Extensions", "version": "4.12.2"}]}
    partial = parts(packages=PACKAGES | {"pip": pip})["typing-extensions"]
    whole = parts(packages=PACKAGES | {"pip": pip, "python": pip})["typing-extensions"]
    assert (whole["purl"], whole["bom-ref"]) == (partial["purl"], partial["bom-ref"])


@pytest.mark.parametrize(
    ("system", "upstream"), [("debian13", "glibc%401:2.41-12"), ("amzn2023", "glibc-2.41-12.src.rpm")]
)
def test_a_system_package_has_its_source_in_the_forms_of_both_scanners(system, upstream):
    libc = parts(packages=COMPLETE, os=system)["libc6"]
    assert libc["purl"].endswith(f"&upstream={upstream}")
    assert properties(libc) == {
        "aquasecurity:trivy:SrcName": "glibc",
        "aquasecurity:trivy:SrcEpoch": "1",
        "aquasecurity:trivy:SrcVersion": "2.41",
        "aquasecurity:trivy:SrcRelease": "12",
        "bakery:held": "true",
    }


def test_an_older_images_is_said_to_be_partial(registry, caplog):
    document, warnings = printed(registry, caplog, PACKAGES)
    image = document["metadata"]["component"]
    assert document["compositions"] == [{"aggregate": "incomplete", "assemblies": [image["bom-ref"]]}]
    assert properties(image)["bakery:inventory"] == "partial"
    assert "is partial" in warnings


def test_what_the_bake_could_not_read_is_named(registry, caplog):
    unreadable = {f"/srv/\x1b{number}.egg": "It is damaged" for number in range(5)}
    document, warnings = printed(registry, caplog, COMPLETE | {"unreadable": unreadable})
    assert document["compositions"][0]["aggregate"] == "incomplete"
    assert {"name": "bakery:unreadable", "value": "/srv/\x1b4.egg"} in document["metadata"]["component"]["properties"]
    assert "0.egg (It is damaged)" in warnings
    assert "2 more" in warnings
    assert "\x1b0" not in warnings
