"""The builder's list of system packages, with the real dpkg-query on a database of the test's."""

import runpy

import pytest

from bakery.core import assets

INVENTORY = runpy.run_path(str(assets.ROLES / "cleanup/files/inventory.py"))


@pytest.fixture
def listed(tmp_path, monkeypatch):
    """Gives what the inventory makes of one entry in dpkg's database."""

    def inventory_of(name, version, *fields, status="install ok installed"):
        lines = [f"Package: {name}", f"Status: {status}", f"Version: {version}", "Architecture: amd64", *fields]
        (tmp_path / "status").write_text("\n".join([*lines, "Maintainer: -", "Description: -", ""]))
        monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path))
        return INVENTORY["system_packages"]("apt")

    return inventory_of


# The signed packages' fields are those of Debian 12's and Ubuntu 18.04's archives.
@pytest.mark.parametrize(
    ("entry", "source"),
    [
        (["bash", "5.2-2"], "bash 5.2-2"),
        (["libc6", "2.41-12", "Source: glibc"], "glibc 2.41-12"),
        (["libpopt0", "1.19-1+b1", "Source: popt (1.19-1)"], "popt 1.19-1"),
        (["bsdutils", "1:2.41-5", "Source: util-linux (2.41-5)"], "util-linux 2.41-5"),
        (["runc", "1.1-1", "Built-Using: golang-1.19 (= 1.19.8-2)"], "runc 1.1-1"),
        (
            [
                "linux-image-6.1.0-59-cloud-amd64",
                "6.1.195-1",
                "Source: linux-signed-amd64 (6.1.195+1)",
                "Built-Using: linux (= 6.1.195-1)",
            ],
            "linux 6.1.195-1",
        ),
        (
            [
                "linux-image-5.4.0-144-generic",
                "5.4.0-144.161~18.04.1",
                "Source: linux-signed-hwe-5.4",
                "Built-Using: linux-hwe-5.4 (= 5.4.0-144.161~18.04.1)",
            ],
            "linux-hwe-5.4 5.4.0-144.161~18.04.1",
        ),
        (["linux-image-6.8.0-1024-aws", "6.8.0-1024.26", "Source: linux-signed-aws"], "linux-aws 6.8.0-1024.26"),
        (["linux-image-cloud-arm64", "6.1.195-1", "Source: linux-signed-arm64 (6.1.195+1)"], "linux 6.1.195-1"),
        (
            ["grub-efi-amd64-signed", "1+2.06+13+deb12u2", "Built-Using: grub2 (= 2.06-13+deb12u2)"],
            "grub2 2.06-13+deb12u2",
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_package_has_the_source_that_advisories_name(listed, entry, source):
    [package] = listed(*entry)
    assert (package["name"], package["version"]) == tuple(entry[:2])
    assert f"{package['source']} {package['source_version']}" == source


@pytest.mark.parametrize(
    ("status", "held"),
    [
        ("install ok installed", [False]),
        ("hold ok installed", [True]),
        ("install ok unpacked", [False]),
        ("deinstall ok config-files", []),
    ],
)
def test_a_package_is_listed_if_its_files_are_there_and_says_whether_it_is_held(listed, status, held):
    assert [package["held"] for package in listed("bash", "5.2-2", status=status)] == held


@pytest.mark.parametrize(
    ("packager", "path", "text", "held"),
    [
        ("dnf", "dnf/plugins/versionlock.list", "\n# Added lock on Monday\nkernel-1:6.1.1-1.amzn2023.*\n", True),
        ("dnf", "dnf/plugins/versionlock.list", "kernel*\n", True),
        ("dnf", "dnf/plugins/versionlock.list", "kernel-devel-1:6.1.1-1.amzn2023.*\n", False),
        ("dnf", "dnf/plugins/versionlock.list", "!kernel-1:6.1.1-1.amzn2023.*\n", False),
        ("yum", "yum/pluginconf.d/versionlock.list", "1:kernel-6.1.1-1.amzn2023.*\n", True),
        ("dnf", "dnf/dnf.conf", "[main]\nexcludepkgs = docker,\n  kernel*\n", True),
        ("yum", "yum.conf", "[main]\n#exclude=kernel*\n[extras]\nexclude=kernel*\n", False),
    ],
)
def test_an_rpm_is_held_by_a_version_lock_or_an_exclusion(tmp_path, packager, path, text, held):
    file = tmp_path / "etc" / path
    file.parent.mkdir(parents=True)
    file.write_text(text)
    holds = INVENTORY["rpm_holds"](packager, str(tmp_path))
    assert INVENTORY["is_held"]("kernel", "1:6.1.1-1.amzn2023", "x86_64", holds) == held
