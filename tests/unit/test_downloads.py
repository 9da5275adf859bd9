"""Which of a vendor's files a recipe downloads."""

import json
import tarfile

import pytest

from bakery.catalog import downloads
from bakery.recipe.load import load
from tests.in_process import run

ASSET = "https://github.com/aws/aws-ofi-nccl/releases/download/v1.17.3/aws-ofi-nccl-1.17.3.tar.gz"
TAG = "https://github.com/aws/aws-ofi-nccl/archive/v1.17.3.tar.gz"
TAG_SHA256 = "0b3313e9ad48226cb143c8f1dead60bcd59a8083e582558ee44a438d58cc23c1"
OTHER_SHA256 = "a" * 64


def write_recipe(project, **plugin):
    components = {"aws_ofi_nccl": {"version": "1.17.3", **plugin}}
    project.recipe(
        "r", json.dumps({"os": "debian13", "base": {"ami": "ami-0123456789abcdef0"}, "components": components})
    )


def lock_the_asset(project):
    pins = {"archives": {"aws_ofi_nccl": {"source": ASSET, "sha256": OTHER_SHA256}}}
    project.write("bakery.lock", json.dumps({"schema": 1, "recipes": {"r": pins}}))


def download_of_the_builder(project):
    run("render", "r", "--out", "rendered")
    with tarfile.open(next((project.dir / "rendered").rglob("inputs.tar"))) as inputs:
        return inputs.extractfile("bakery/downloads/aws_ofi_nccl").read().decode().split()


@pytest.mark.parametrize(
    ("plugin", "expected"),
    [
        ({}, [TAG, TAG_SHA256]),
        ({"sha256": TAG_SHA256}, [TAG, TAG_SHA256]),
        ({"sha256": OTHER_SHA256}, [ASSET, OTHER_SHA256]),
    ],
    ids=["no checksum", "the tag's checksum", "another checksum"],
)
def test_the_plugin_comes_from_its_tag_unless_the_recipe_pins_another_file(project, plugin, expected):
    write_recipe(project, **plugin)
    archive = load("r").archives()["aws_ofi_nccl"]
    assert [archive.url, archive.sha256] == expected


def test_a_lock_that_pinned_the_plugins_release_asset_keeps_it(project):
    write_recipe(project)
    lock_the_asset(project)
    assert run("lock", "r").stdout == "r: nothing moved\n"
    assert download_of_the_builder(project) == [ASSET, OTHER_SHA256]


def test_an_update_moves_that_lock_to_the_known_checksum(project):
    write_recipe(project)
    lock_the_asset(project)
    assert f"-> {TAG} {TAG_SHA256}" in run("lock", "r", "--update").stdout


@pytest.mark.parametrize(("version", "tag"), [("2.4.4", "v2.4.4"), ("2.5.0", "v2.5"), ("2.6", "v2.6"), ("2.0", "v2.0")])
def test_gdrcopy_comes_from_the_tag_of_its_version(project, version, tag):
    archives = load("efa-amzn2-base", [f"components.gdrcopy.version={version}"]).archives()
    assert archives["gdrcopy"].url == f"https://github.com/NVIDIA/gdrcopy/archive/{tag}.tar.gz"


def test_a_target_without_nvswitch_needs_no_fabric_manager(project):
    assert set(load("efa-amzn2-base").archives()) == {"nvidia_driver", "gdrcopy", "efa"}


def test_a_known_installer_has_its_checksum(project):
    assert load("efa-amzn2-base").archives()["efa"].sha256.startswith("cf2e9281")


def test_an_unknown_installer_needs_its_signature(project):
    archives = load("efa-amzn2-base", ["components.efa.version=1.48.0"]).archives()
    assert archives["efa.sig"].url == "https://efa-installer.amazonaws.com/aws-efa-installer-1.48.0.tar.gz.sig"


@pytest.mark.parametrize(
    ("version", "ending"),
    [
        ("1.12.1", "v1.12.1-aws/aws-ofi-nccl-1.12.1-aws.tar.gz"),
        ("1.13.0", "v1.13.0-aws/aws-ofi-nccl-1.13.0.tar.gz"),
        ("1.19.2", "v1.19.2/aws-ofi-nccl-1.19.2.tar.gz"),
    ],
)
def test_the_plugins_release_asset_has_the_name_of_its_time(version, ending):
    assert downloads.plugin(version).endswith(ending)
