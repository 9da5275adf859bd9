"""`find` among many images. They are registered without a bake, with manifests of a GPU image's size."""

import json
import statistics
from collections.abc import Iterator
from functools import partial

import boto3

from bakery.aws import tags
from bakery.core import files
from bakery.core.files import Json
from bakery.registry.record import manifest_key
from benchmarks.bench import Project, Row
from benchmarks.commands import measured

PAIRS = 5
SYSTEM_PACKAGES = 800
CONDA_PACKAGES = 300
PYTHON_PACKAGES = 400
# Each crowd has a region to itself, so that neither search lists the other's images.
CROWDS = {"us-west-2": 500, "eu-west-1": 50}


def _packages(number: int) -> Json:
    """Each image has a newer version of one package in a hundred than the image before it."""

    def version(index: int) -> str:
        return f"1.{index}.{(number + index) // 100}"

    system = []
    for index in range(SYSTEM_PACKAGES):
        source = {"source": f"source{index // 2}", "source_version": f"{version(index)}-1"}
        system.append({"name": f"lib{index}", "version": f"{version(index)}-1", "arch": "amd64", **source})
    build = {"build": "py312h0000000_0", "channel": "conda-forge", "subdir": "linux-64"}
    conda = [{"name": f"conda{index}", "version": version(index), **build} for index in range(CONDA_PACKAGES)]
    python = [{"name": f"python{index}", "version": version(index)} for index in range(PYTHON_PACKAGES - 1)]
    python.append({"name": "urllib3", "version": "1.26.18"})
    env = "/opt/conda/envs/train"
    return {"system": system, "conda": {env: conda}, "pip": {env: python}, "python": {env: python}}


def _register(project: Project, region: str, count: int) -> int:
    """Fill the region, and give the size of a manifest in bytes."""
    session = boto3.Session(project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"], region_name=region)
    ec2 = session.client("ec2", endpoint_url=project.env["AWS_ENDPOINT_URL"])
    s3 = session.client("s3", endpoint_url=project.env["AWS_ENDPOINT_URL"])
    baked = project.bakery("show", "tiny")
    bucket = f"bakery-bench-{region}"
    location: Json = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    s3.create_bucket(Bucket=bucket, **location)
    for number in range(count):
        recipe, version = f"crowd{number % 5}", f"20260101.{number}"
        name = f"{recipe}-{version}"
        marks = {tags.RECIPE: recipe, tags.VERSION: version, tags.STATE: tags.READY, tags.BUCKET: bucket}
        ami = ec2.register_image(Name=name, TagSpecifications=tags.specifications(marks, "image"))
        own = {"recipe": recipe, "version": version, "name": name, "ami_id": ami["ImageId"], "region": region}
        body = files.dump_versioned(baked | own | {"packages": _packages(number)})
        s3.put_object(Bucket=bucket, Key=manifest_key(recipe, version), Body=body)
    return len(body)


def rows(project: Project) -> Iterator[Row]:
    searches = []
    for region, count in CROWDS.items():
        size = _register(project, region, count)
        arguments = ("find", "urllib3<2", "--region", region)
        found = json.loads(project.run("bakery", "--json", *arguments))
        assert len(found) == count, f"{len(found)} rows for {count} images"
        searches.append(partial(measured, project, *arguments))
    pairs = [[search() for search in searches] for _ in range(PAIRS)]
    many, few = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    note = f"{max(pair[0][1] for pair in pairs)} MB; manifests of {size // 1000} kB"
    yield Row("`find`, 500 images against 50", many, few, note)
