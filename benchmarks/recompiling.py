"""A rebake on a new base image, against the cold bake, of a recipe that compiles libfabric from Debian's sources."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3

from benchmarks.bench import PAIRS, Project, Row, row_of

QUICK: Any = {"Delay": 0.1, "MaxAttempts": 3000}  # the stubs know only whole seconds
TASK = {
    "name": "Compile libfabric",
    "bakery_compile": {
        "script": "build.sh",
        "source": "{{ fabric_archive }}",
        "packages": ["autoconf", "automake", "libtool"],
        "installs": ["/opt/fabric"],
    },
}
BUILD = """#!/bin/sh
set -eu
./autogen.sh
./configure --prefix=/opt/fabric --disable-static
make -j"$(nproc)"
make install DESTDIR="$DESTDIR"
"""
CHECK = {"name": "libfabric has its tcp provider", "run": "/opt/fabric/bin/fi_info -l | grep -x tcp:"}
FETCH_SOURCES = """
sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >/etc/apt/sources.list.d/sources.list
cd "$(mktemp -d)"
apt-get update >&2
apt-get source --download-only libfabric >&2
apt-get install --yes bzip2 xz-utils >&2
tar -xf "$(ls libfabric_*.orig.tar.* | grep -v .asc)"
tar -cz libfabric*/
"""
# As a vendor's next image, it has other files and packages, and the same toolchain.
NEW_RELEASE = """
apt-get update >&2
apt-get install --yes --no-install-recommends tree >&2
date +%s%N >/etc/image-serial
rm -rf /var/lib/apt/lists/*
cloud-init clean
"""


@contextmanager
def _instance(project: Project, ami_id: str) -> Iterator[str]:
    ec2 = project.ec2
    [instance] = ec2.run_instances(ImageId=ami_id, InstanceType="c6i.large", MinCount=1, MaxCount=1)["Instances"]
    try:
        ec2.get_waiter("instance_running").wait(InstanceIds=[instance["InstanceId"]], WaiterConfig=QUICK)
        yield instance["InstanceId"]
    finally:
        ec2.terminate_instances(InstanceIds=[instance["InstanceId"]])


def _output(project: Project, instance_id: str, script: str) -> bytes:
    container = project.run("podman", "ps", "--format={{.Names}}", f"--filter=name={instance_id}").strip()
    start = "cloud-init status --wait >&2; set -ae; . /run/local-cloud/environment"
    done = subprocess.run(["podman", "exec", container, "sh", "-c", f"{start}\n{script}"], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace")[-2000:])
    return done.stdout


def _new_base(project: Project, old: str, name: str) -> str:
    with _instance(project, old) as instance_id:
        _output(project, instance_id, NEW_RELEASE)
        project.ec2.stop_instances(InstanceIds=[instance_id])
        ami_id = project.ec2.create_image(InstanceId=instance_id, Name=name)["ImageId"]
        project.ec2.get_waiter("image_available").wait(ImageIds=[ami_id], WaiterConfig=QUICK)
        return ami_id


def _write_component(project: Project, base: str) -> None:
    project.write("components/fabric/meta/component.yml", {"download": "file:./libfabric.tar.gz"})
    project.write("components/fabric/tasks/main.yml", [TASK])
    project.write("components/fabric/checks/main.yml", {"checks": [CHECK]})
    folder = project.folder / "components/fabric"
    (folder / "files").mkdir(exist_ok=True)
    (folder / "files/build.sh").write_text(BUILD)
    with _instance(project, base) as instance_id:
        (folder / "libfabric.tar.gz").write_bytes(_output(project, instance_id, FETCH_SOURCES))


def _empty_the_cache(project: Project) -> None:
    keys = project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    s3 = boto3.Session(*keys).client("s3", "us-east-1", endpoint_url=project.env["AWS_ENDPOINT_URL"])
    for bucket in s3.list_buckets()["Buckets"]:
        for stored in s3.list_objects_v2(Bucket=bucket["Name"], Prefix="compiled/").get("Contents", []):
            s3.delete_object(Bucket=bucket["Name"], Key=stored["Key"])


def _bake(project: Project, base: str, must_reuse: bool) -> tuple[float, float]:
    """The seconds of the whole `build`, with its boot test, and of the component's role."""
    project.write("recipes/fabric.yaml", {"os": "debian13", "base": {"ami": base}, "components": {"fabric": {}}})
    started = time.perf_counter()
    [image] = project.bakery("build", "fabric", "--force")
    seconds = time.perf_counter() - started
    if [part["reused"] for part in image["compiled"]] != [must_reuse]:
        sys.exit(f"{image['name']} was to {'reuse' if must_reuse else 'compile'} libfabric: {image['compiled']}")
    return seconds, project.bakery("show", image["name"])["timings"]["roles"]["fabric"]


def rows(project: Project) -> Iterator[Row]:
    """Both sides install the compiler, make the AMI and boot-test it."""
    project.write("recipes/fabric.yaml", {"os": "debian13"})
    old = project.bakery("plan", "fabric")[0]["base_ami_id"]
    _write_component(project, old)
    colds, rebakes = [], []
    for number in range(PAIRS):
        new = _new_base(project, old, f"new-base-{number}")
        _empty_the_cache(project)
        colds.append(_bake(project, old, must_reuse=False))
        rebakes.append(_bake(project, new, must_reuse=True))
    cold, cold_role = zip(*colds, strict=True)
    rebake, rebake_role = zip(*rebakes, strict=True)
    role = f"{statistics.median(rebake_role):.0f} s, against {statistics.median(cold_role):.0f} s"
    work = "Rebake of a compiling recipe on a new base, against its cold bake"
    yield row_of(work, rebake, cold, f"Nothing is compiled, and the role takes {role}")
