"""The stand-in archives and the known checksums, against the lists of what the vendors' tags really hold."""

import csv
import os
import tarfile
from pathlib import Path

import pytest

from bakery.catalog import loader
from bakery.recipe.load import load
from tests import standins

BUILT_FROM_A_TAG = {"aws_ofi_nccl", "efa_driver", "gdrcopy", "nccl", "nccl_tests"}
SHIPPED = sorted(path.stem for path in (Path(__file__).parents[2] / "recipes").glob("*.yaml"))


@pytest.fixture
def upstream():
    if "UPSTREAM" not in os.environ:
        pytest.skip("UPSTREAM does not name the folder that lists the vendors' archives")
    return Path(os.environ["UPSTREAM"])


def sources(upstream):
    return list(csv.DictReader((upstream / "SOURCES.tsv").read_text().splitlines(), delimiter="\t"))


def paths_in_standin(folder, name, version):
    """Below the top folder."""
    with tarfile.open(standins.archive(folder, name, version)["url"].removeprefix("file://")) as archive:
        return {member.name.partition("/")[2] for member in archive if not member.isdir()}


def test_a_standin_holds_only_paths_that_the_real_tag_has(upstream, tmp_path):
    compared = set()
    for listing in upstream.glob("*.paths"):
        name, _, version = listing.stem.rpartition("-")
        if name in BUILT_FROM_A_TAG:
            held = paths_in_standin(tmp_path, name, version)
            assert held, listing.stem
            assert held - set(listing.read_text().splitlines()) == set(), listing.stem
            compared.add(name)
    assert compared == BUILT_FROM_A_TAG


def test_every_tag_that_a_shipped_recipe_builds_has_a_list_and_its_checksum(upstream, project):
    checksums = {source["archive"]: source["sha256 of the tag archive"] for source in sources(upstream)}
    compared = set()
    for recipe in map(load, SHIPPED):
        for name, archive in recipe.archives().items():
            if name in BUILT_FROM_A_TAG:
                version = recipe.components.present()[name].option("version")
                assert archive.sha256 == checksums[f"{name}-{version}"], (recipe.name, name)
                compared.add(f"{name}-{version}")
    assert compared >= {"gdrcopy-2.4.4", "aws_ofi_nccl-1.17.3"}


def test_the_known_checksums_are_those_of_the_real_tags(upstream):
    known = {
        url.replace("/refs/tags/", "/"): sha256
        for folder in loader.shipped_folders().values()
        for url, sha256 in loader.load(folder).definition.meta.checksums.items()
    }
    for source in sources(upstream):
        url = f"https://github.com/{source['repository']}/archive/{source['tag']}.tar.gz"
        assert known[url] == source["sha256 of the tag archive"], source["archive"]
