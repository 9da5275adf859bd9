"""The cache of compiled components through real bakes, of a user's component that compiles a C program."""

import json
from types import SimpleNamespace

import pytest

from tests import standins
from tests.e2e.test_container import Kitchen
from tests.own_compile import COMPONENT, write_compiled_hello
from tests.project import publish_base

pytestmark = pytest.mark.slow
BUCKET = "bakery-123456789012-us-east-1"
WITHOUT_MITOGEN = {"BAKERY_MITOGEN": "false"}
ANOTHER_COMPILER = """
- name: Put another compiler first on the PATH
  ansible.builtin.copy: {dest: /usr/local/bin/cc, content: "#!/bin/sh\\nexec gcc -fno-inline \\"$@\\"\\n", mode: "0755"}
"""


def bake(cloud, *arguments, env=None):
    """The result of a build, with its manifest and what it said."""
    done = cloud.run("--json", "build", *arguments, env=env)
    image = json.loads(done.stdout)[-1]
    manifest = cloud.json("show", image["name"])
    [part] = manifest["compiled"]
    assert image["compiled"] == [part]
    return SimpleNamespace(image=image, manifest=manifest, part=part, said=done.stderr, **manifest["observed"])


def stored(cloud):
    """The key of every version in the cache."""
    listed = cloud.client("s3").list_object_versions(Bucket=BUCKET, Prefix="compiled/")
    return [each["Key"] for each in listed.get("Versions", []) + listed.get("DeleteMarkers", [])]


@pytest.fixture(scope="module")
def cold(cloud):
    write_compiled_hello(cloud)
    cloud.recipe("greeter", f"os: debian13\ncomponents: {{{COMPONENT}}}")
    return bake(cloud, "greeter")


@pytest.fixture(scope="module")
def on_a_new_base(cloud, cold):
    publish_base(cloud, "debian-13-amd64-20990101-1")
    return bake(cloud, "greeter", "--refresh-base")


def test_a_new_base_reuses_what_the_first_bake_compiled(cloud, cold, on_a_new_base):
    assert on_a_new_base.manifest["base"]["ami_id"] != cold.manifest["base"]["ami_id"]
    assert (cold.part["reused"], on_a_new_base.part["reused"]) == (False, True)
    assert on_a_new_base.stamp == cold.stamp
    assert "reused from the cache" in on_a_new_base.said
    assert f"from cache  hello, as {cold.image['name']} compiled it" in cloud.run("show", "greeter").stdout


def test_a_reuse_leaves_the_files_packages_and_checks_of_a_compile(cold, on_a_new_base):
    assert "spool drwxrws--- daemon:daemon" in cold.files
    assert on_a_new_base.files == cold.files
    assert on_a_new_base.manifest["packages"] == cold.manifest["packages"]
    outcomes = [[(check["name"], check["status"]) for check in it.manifest["checks"]] for it in (cold, on_a_new_base)]
    assert outcomes[0] == outcomes[1]


def test_a_damaged_entry_is_compiled_again_and_replaced(cloud, on_a_new_base):
    folder = f"compiled/hello/{on_a_new_base.part['key']}"
    s3 = cloud.client("s3")
    entry = json.load(s3.get_object(Bucket=BUCKET, Key=f"{folder}/entry.json")["Body"])
    s3.put_object(Bucket=BUCKET, Key=f"{folder}/{entry['sha256']}.tar.gz", Body=b"damaged")
    again = bake(cloud, "greeter", "--force", env=WITHOUT_MITOGEN)
    assert "is damaged" in again.said
    assert not again.part["reused"]
    assert again.image["fingerprint"] == on_a_new_base.image["fingerprint"]
    assert bake(cloud, "greeter", "--force", env=WITHOUT_MITOGEN).stamp == again.stamp


def test_another_compiler_compiles_again_and_prune_removes_that_entry_with_its_image(cloud, cold):
    cloud.write("recipes/roles/compiler/tasks/main.yml", ANOTHER_COMPILER)
    cloud.recipe("other", f"os: debian13\nbefore: [./roles/compiler]\ncomponents: {{{COMPONENT}}}")
    other = bake(cloud, "other", "--set", "description=It moves no channel.")
    assert not other.part["reused"]
    assert any(other.part["key"] in key for key in stored(cloud))

    [row] = cloud.json("prune", "other", "--keep", "0", "--yes")
    assert row["compiled"] == [f"hello/{other.part['key']}"]
    assert {key.split("/")[2] for key in stored(cloud)} == {cold.part["key"]}


def test_a_bake_that_fails_its_checks_stores_nothing(cloud, cold):
    component = COMPONENT.replace("version:", "greeting: Bye, version:")
    cloud.recipe("failing", f"os: debian13\ncomponents: {{{component}}}", shell="rm /opt/hello/bin/hi")
    before = stored(cloud)
    assert "hello greets" in cloud.run("build", "failing", code=1).stderr
    assert stored(cloud) == before


@pytest.fixture
def kitchen(tmp_path):
    created = Kitchen(tmp_path)
    write_compiled_hello(created)
    created.recipe(created.name, f"os: debian13\ncomponents: {{{COMPONENT}}}")
    yield created
    created.clean_up()


def test_a_container_without_an_account_keeps_its_cache_in_a_folder(kitchen):
    def stamp_of(result):
        return kitchen.json("show", result["name"])["observed"]["stamp"]

    first = kitchen.container(kitchen.name, env=WITHOUT_MITOGEN)
    [part] = first["compiled"]
    assert (kitchen.state / "compiled/hello" / part["key"] / f"{part['sha256']}.tar.gz").exists()
    stamp = stamp_of(first)

    second = kitchen.container(kitchen.name, "--force")
    assert kitchen.json("show", second["name"])["compiled"] == [part | {"reused": True}]
    assert stamp_of(second) == stamp

    third = kitchen.container(kitchen.name, "--force", "--no-cache")
    assert third["fingerprint"] == first["fingerprint"]
    assert stamp_of(third) != stamp


def test_a_container_with_local_keeps_its_cache_in_the_bucket(kitchen):
    try:
        [part] = kitchen.container(kitchen.name, "--local")["compiled"]
        assert f"compiled/hello/{part['key']}/entry.json" in stored(kitchen)
        assert not (kitchen.state / "compiled").exists()
    finally:
        kitchen.run("local", "reset", "--yes")


def test_a_script_that_fails_shows_its_output(kitchen):
    kitchen.write("components/hello/files/build.sh", "cc missing.c")
    said = kitchen.run("container", kitchen.name, code=1).stderr
    assert "missing.c: No such file" in said
    assert "The build script ended with exit code 1." in said


def test_the_shipped_components_are_all_reused_and_pass_the_same_checks(kitchen, tmp_path):
    versions = {"gdrcopy": "2.5.1", "nccl": "2.29.7", "aws_ofi_nccl": "1.19.2", "nccl_tests": "2.19.6"}
    components = {name: standins.archive(tmp_path, name, each) | {"version": each} for name, each in versions.items()}
    below = {"nvidia_driver": {"version": "580.167.08"}, "cuda": {"version": "13.0"}, "efa": {"source": "distro"}}
    kitchen.recipe(kitchen.name, json.dumps({"os": "debian13", "targets": ["p4d.24xlarge"], "components": below}))
    kitchen.recipe(kitchen.child, json.dumps({"base": {"recipe": kitchen.name}, "components": components}))
    first = kitchen.json("show", kitchen.container(kitchen.child)["name"])
    second = kitchen.json("show", kitchen.container(kitchen.child, "--force")["name"])
    assert {part["name"]: part["reused"] for part in first["compiled"]} == dict.fromkeys(versions, False)
    assert {part["name"]: part["reused"] for part in second["compiled"]} == dict.fromkeys(versions, True)
    for key in ("packages", "checks", "observed"):
        assert second[key] == first[key]
