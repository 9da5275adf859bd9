import hashlib
import json

import pytest

from bakery.catalog import downloads
from bakery.recipe.load import load

AMI = "base: {ami: ami-0123456789abcdef0}\n"


def pins(project, name="r"):
    return json.loads((project.dir / "bakery.lock").read_text())["recipes"][name]


def test_an_archive_is_pinned_on_first_use_refused_when_it_changes_and_moved_by_update(project):
    archive = project.write("recipes/my tests.tar.gz", "one")
    project.recipe(
        "r", AMI + "os: debian13\ncomponents: {nccl_tests: {version: 2.19.6, url: 'file://./my%20tests.tar.gz'}}"
    )
    assert "pinned on first use" in project.run("lock", "r").stderr
    first = hashlib.sha256(b"one").hexdigest()
    assert pins(project)["archives"] == {"nccl_tests": {"source": "file:my tests.tar.gz", "sha256": first}}
    written = (project.dir / "bakery.lock").read_text()
    assert project.run("lock", "r").stdout == "r: nothing moved\n"

    archive.write_text("two")
    assert "checksum of nccl_tests does not match" in project.run("lock", "r", code=2).stderr
    assert (project.dir / "bakery.lock").read_text() == written
    assert f"{first} -> " in project.run("lock", "r", "--update").stdout
    assert pins(project)["archives"]["nccl_tests"]["sha256"] == hashlib.sha256(b"two").hexdigest()


def test_packages_are_solved_for_the_images_glibc_and_python(project):
    env = "components: {conda: {envs: {e: {conda: [python=3.11], pip: [numpy]}}}}"
    project.recipe("old", f"{AMI}os: amzn2\n{env}")
    project.recipe("new", f"{AMI}os: debian13\n{env}")
    project.run("lock", "--all")
    old, new = (pins(project, name)["environments"]["envs/e"]["pip"][0] for name in ("old", "new"))
    assert old.startswith("numpy==2.2.6 --hash=sha256:")  # the last with wheels for glibc 2.17
    assert new.split()[0] != old.split()[0]
    assert "://" not in (project.dir / "bakery.lock").read_text()
    assert "python" in pins(project, "old")["environments"]  # for Ansible


def test_an_unsolvable_env_is_refused_by_name_and_writes_nothing(project):
    project.recipe("r", AMI + "os: debian13\ncomponents: {conda: {envs: {e: {conda: [python=1.1]}}}}")
    assert "python=1.1" in project.run("lock", "r", code=2).stderr
    assert not (project.dir / "bakery.lock").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"schema": 1,\n<<<<<<< ours\n', "bakery.lock:2: it has a merge conflict"),
        ('{"schema": 2, "recipes": {}}', "Upgrade bakery"),
        ('{"schema": 1, "recipes": {"r": {\n"archives": {"a": {"source": "x", "sha256": "f"}}}}}', "bakery.lock:2"),
    ],
)
def test_a_lock_that_cannot_be_read_is_left_alone(project, text, words):
    project.recipe("r", AMI + "os: debian13")
    lock = project.write("bakery.lock", text)
    assert words in project.run("lock", "r", code=2).stderr
    assert lock.read_text() == text


def test_known_checksums_need_no_download_and_an_unknown_installer_needs_its_signature(project):
    archives = load("efa-amzn2-base").archives()
    assert archives["efa"].sha256.startswith("cf2e9281") and archives["nvidia_driver"].sha256 is None
    assert set(archives) == {"nvidia_driver", "gdrcopy", "efa"}  # p3dn has no NVSwitch
    unknown = load("efa-amzn2-base", ["components.efa.version=1.48.0"]).archives()
    assert unknown["efa.sig"].url == downloads.efa_installer("1.48.0") + ".sig"


@pytest.mark.parametrize(
    ("version", "ending"),
    [
        ("1.12.1", "v1.12.1-aws/aws-ofi-nccl-1.12.1-aws.tar.gz"),
        ("1.13.0", "v1.13.0-aws/aws-ofi-nccl-1.13.0.tar.gz"),
        ("1.19.2", "v1.19.2/aws-ofi-nccl-1.19.2.tar.gz"),
    ],
)
def test_the_plugins_release_names(version, ending):
    assert downloads.plugin(version).endswith(ending)
