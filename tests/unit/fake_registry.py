"""An account whose AMIs, parameters and bucket remember what is done to them, on top of tests/scripted.py.

Its listings never lag. Conditional writes follow S3's PutObject: a wrong `IfMatch` or `IfNoneMatch` is refused with
`PreconditionFailed`. The bucket keeps versions once it is told to, as botocore's model of S3 describes.
"""

import hashlib
import io
import json
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache, cached_property
from types import SimpleNamespace

import boto3
import pytest
import typer.main

from bakery import api, aws, tracking
from bakery.aws import tags
from bakery.cli import main
from bakery.core import times
from tests.scripted import ACCOUNT, Refused, ami
from tests.unit import documents

HOME = "us-east-1"
WEST = "us-west-2"
EUROPE = "eu-west-1"
BUCKET = f"bakery-{ACCOUNT}-{HOME}"


def version(number):
    return f"20260101.{number}"


def _matches(raw, rule):
    values = {"name": raw["Name"], "image-id": raw["ImageId"], "state": raw["State"]}
    values["source-image-id"] = raw.get("SourceImageId", "")
    values |= {f"tag:{key}": value for key, value in tags.of(raw).items()}
    return rule["Name"] in values and any(fnmatchcase(values[rule["Name"]], pattern) for pattern in rule["Values"])


class _Session:
    """A session whose clients call `account`. All tests share them, since making one takes longer than a test."""

    def __init__(self):
        self.account = None
        self._clients = {}

    def client(self, service, region, **_):
        if (service, region) not in self._clients:
            client = self._boto3.client(service, region, endpoint_url="http://scripted.invalid")
            client.meta.events.register("provide-client-params", self._keep_arguments)
            client.meta.events.register_first("before-call", self._answer)
            self._clients[service, region] = client
        return self._clients[service, region]

    @cached_property
    def _boto3(self):
        return boto3.Session("key", "secret")

    def _keep_arguments(self, params, context, **_):
        context["arguments"] = dict(params)

    def _answer(self, model, context, **_):
        try:
            reply = self.account.answer(model.name, context["client_region"], context["arguments"])
        except Refused as refusal:
            return SimpleNamespace(status_code=400), {"Error": {"Code": str(refusal), "Message": "refused"}}
        return SimpleNamespace(status_code=200), dict(reply)


_SESSION = _Session()
# Typer builds its tree of commands anew for each run, which takes longer than most commands here.
_command_tree = cache(typer.main.get_command)


class FakeRegistry:
    """`before` maps an operation to a function of the region and the arguments, which may act or raise `Refused`."""

    def __init__(self, scripted, capsys):
        self.scripted = scripted
        self.capsys = capsys
        self.amis = defaultdict(dict)  # by region and id
        self.parameters = defaultdict(dict)  # by region and name
        self.secure_strings = set()  # the names of those parameters
        self.versioning = {}
        self.versions = defaultdict(list)  # the bodies that a key had before, oldest first
        self.permissions = defaultdict(list)  # by AMI id
        self.before = {}
        self.runs = []  # what went to W&B
        self.images_added = 0
        self.copies_made = 0
        self.cloud = aws.Cloud(scripted.cloud.settings, _SESSION, HOME, None)

    def add(self, number, recipe="web", marks=None, manifest=None, **fields):
        """Add a ready image with its manifest, and give its id."""
        self.images_added += 1
        ami_id = f"ami-{self.images_added:08x}"
        marks = {tags.FINGERPRINT: "f" * 64, tags.SSH_USER: "admin", **(marks or {})}
        self.amis[HOME][ami_id] = ami(ami_id, f"{recipe}-{version(number)}", marks=marks, **fields)
        stored = documents.manifest(recipe, version(number), ami_id=ami_id, **(manifest or {}))
        self.store(f"images/{recipe}/{version(number)}/manifest.json", stored)
        return ami_id

    def store(self, key, document):
        self._keep_version(key)
        self.scripted.store(key, document)

    def delete(self, key):
        self._keep_version(key)
        del self.scripted.objects[key]

    def _keep_version(self, key):
        if self.versioning.get("Status") == "Enabled" and key in self.scripted.objects:
            self.versions[key].append(self.scripted.objects[key])

    def _all_versions(self, key):
        current = [self.scripted.objects[key]] if key in self.scripted.objects else []
        return [*self.versions[key], *current]

    def stored(self, key):
        document = json.loads(self.scripted.objects[key])
        assert document.pop("schema") == 1
        return document

    def pointer(self, channel, region=HOME):
        return self.parameters[region].get(f"/bakery/web/{channel}")

    def names(self, region=HOME):
        return sorted(raw["Name"] for raw in self.amis[region].values())

    def run(self, *arguments, code=0):
        """Run a command in this process, and give what it printed as `out` and `err`."""
        self.capsys.readouterr()
        ended = main.run(list(arguments))
        printed = self.capsys.readouterr()
        assert ended == code, printed
        return printed

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).out)

    def answer(self, operation, region, arguments):
        """The reply to a call. What this class does not model is left to the scripted account's `answers`."""
        self.scripted.calls.append((operation, arguments))
        if operation in self.before:
            self.before[operation](region, arguments)
        if hasattr(self, operation):
            return getattr(self, operation)(region, **arguments) or {}
        reply = self.scripted.answers.get(operation, {})
        return reply(**arguments) if callable(reply) else reply

    def PutObject(self, region, Key, Body, IfMatch=None, IfNoneMatch=None, **_):
        old = self.scripted.objects.get(Key)
        if (IfNoneMatch and old is not None) or (IfMatch and IfMatch != hashlib.sha256(old or b"").hexdigest()):
            raise Refused("PreconditionFailed")
        self._keep_version(Key)
        self.scripted.objects[Key] = Body.read() if hasattr(Body, "read") else Body

    def GetObject(self, region, Key, VersionId=None, **_):
        if VersionId is None:
            return self.scripted.answers["GetObject"](Key=Key)
        body = self._all_versions(Key)[int(VersionId)]
        return {"Body": io.BytesIO(body), "ContentLength": len(body)}

    def ListObjectVersions(self, region, Prefix, **_):
        listed = []
        for key in sorted(key for key in {*self.versions, *self.scripted.objects} if key.startswith(Prefix)):
            bodies = self._all_versions(key)
            for number, body in reversed(list(enumerate(bodies))):
                facts = {"Size": len(body), "IsLatest": number == len(bodies) - 1, "LastModified": times.now()}
                listed.append({"Key": key, "VersionId": str(number), **facts})
        return {"Versions": listed}

    def DeleteObject(self, region, Key, VersionId, **_):
        """Only in a bucket that keeps no versions."""
        assert not self.versions[Key]
        del self.scripted.objects[Key]

    def GetBucketVersioning(self, region, **_):
        return self.versioning

    def PutBucketVersioning(self, region, VersioningConfiguration, **_):
        self.versioning = VersioningConfiguration

    def ListObjectsV2(self, region, Prefix, **_):
        return {"Contents": [{"Key": key} for key in sorted(self.scripted.objects) if key.startswith(Prefix)]}

    def GetParameter(self, region, Name):
        if Name not in self.parameters[region]:
            raise Refused("ParameterNotFound")
        return {"Parameter": {"Value": self.parameters[region][Name]}}

    def PutParameter(self, region, Name, Value, **_):
        self.parameters[region][Name] = Value

    def GetParametersByPath(self, region, Path, **_):
        under = [name for name in self.parameters[region] if name.startswith(f"{Path}/")]
        return {"Parameters": [{"Name": name, "Value": self.parameters[region][name]} for name in under]}

    def DescribeParameters(self, region, ParameterFilters, **_):
        [types] = [rule["Values"] for rule in ParameterFilters if rule["Key"] == "Type"]
        listed = []
        for name, value in self.parameters[region].items():
            if ("SecureString" if name in self.secure_strings else "String") in types:
                listed.append({"Name": name, "Version": hash(value)})
        return {"Parameters": listed}

    def GetParameters(self, region, Names, **_):
        if len(Names) > 10:
            raise Refused("ValidationException")
        held = self.parameters[region]
        return {"Parameters": [{"Name": name, "Value": held[name]} for name in Names if name in held]}

    def DescribeRegions(self, region):
        return {"Regions": [{"RegionName": name} for name in (HOME, WEST, EUROPE)]}

    def DescribeImages(self, region, ImageIds=None, Filters=(), **_):
        chosen = [raw for raw in self.amis[region].values() if ImageIds is None or raw["ImageId"] in ImageIds]
        return {"Images": [dict(raw) for raw in chosen if all(_matches(raw, rule) for rule in Filters)]}

    def CopyImage(self, region, Name, TagSpecifications, Description, **_):
        self.copies_made += 1
        ami_id = f"ami-c{self.copies_made:07x}"
        self.amis[region][ami_id] = ami(ami_id, Name, Tags=TagSpecifications[0]["Tags"], Description=Description)
        return {"ImageId": ami_id}

    def CreateTags(self, region, Resources, Tags):
        for raw in self._amis_among(region, Resources):
            raw["Tags"] = tags.listed(tags.of(raw) | tags.of({"Tags": Tags}))

    def DeleteTags(self, region, Resources, Tags):
        for raw in self._amis_among(region, Resources):
            raw["Tags"] = [tag for tag in raw["Tags"] if {"Key": tag["Key"]} not in Tags]

    def _amis_among(self, region, ids):
        ami_ids = [each for each in ids if each.startswith("ami-")]
        if any(ami_id not in self.amis[region] for ami_id in ami_ids):
            raise Refused("InvalidAMIID.NotFound")
        return [self.amis[region][ami_id] for ami_id in ami_ids]

    def ModifyImageAttribute(self, region, ImageId, LaunchPermission=None, **_):
        if LaunchPermission:
            self.permissions[ImageId] += [
                new for new in LaunchPermission["Add"] if new not in self.permissions[ImageId]
            ]

    def DescribeImageAttribute(self, region, ImageId, Attribute):
        return {"LaunchPermissions": self.permissions[ImageId]}

    def EnableImageDeprecation(self, region, ImageId, DeprecateAt):
        self.amis[region][ImageId]["DeprecationTime"] = DeprecateAt.isoformat()

    def DeregisterImage(self, region, ImageId, **_):
        self._amis_among(region, [ImageId])
        del self.amis[region][ImageId]
        return {"DeleteSnapshotResults": [{"SnapshotId": ImageId.replace("ami", "snap"), "ReturnCode": "success"}]}


@pytest.fixture
def registry(scripted, monkeypatch, capsys):
    """The commands that it runs use this account, with the settings of their own flags and of the project."""
    fake = FakeRegistry(scripted, capsys)
    monkeypatch.setattr(_SESSION, "account", fake)
    monkeypatch.setattr(api, "connect", lambda chosen: aws.Cloud(chosen, _SESSION, chosen.region or HOME, None))
    monkeypatch.setattr(typer.main, "get_command", _command_tree)
    monkeypatch.setattr(tracking, "record", lambda _, run: fake.runs.append(run))
    return fake
