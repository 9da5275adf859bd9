"""AWS with answers that a test writes, and a clock that jumps. No request leaves the process."""

import hashlib
import io
import time
from types import SimpleNamespace

import boto3
import botocore.loaders
import botocore.session
import pytest

from bakery import aws
from bakery.aws import tags
from bakery.core import files, settings

ACCOUNT = "123456789012"
_MODELS = botocore.loaders.Loader()  # shared, since EC2's takes a second to read


class Refused(Exception):
    """Raised by an answer: AWS refuses the call with this code."""


def refuse(code):
    def answer(**arguments):
        raise Refused(code)

    return answer


def in_turn(*answers):
    """Each call gets the next answer, and the last one stays. A string is an error code."""
    waiting = list(answers)

    def answer(**arguments):
        current = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if isinstance(current, str):
            raise Refused(current)
        return current

    return answer


def instance(id, state="running", marks=None):
    return {"InstanceId": id, "State": {"Name": state}, "Tags": tags.listed(marks or {})}


def reservations(*instances):
    return {"Reservations": [{"Instances": list(instances)}]}


def ami(id, name, state=tags.READY, marks=None, **fields):
    recipe, _, version = name.rpartition("-")
    own = {tags.RECIPE: recipe, tags.VERSION: version, tags.STATE: state}
    return {
        "ImageId": id,
        "Name": name,
        "State": "available",
        "CreationDate": "2026-01-01T00:00:00.000Z",
        "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"SnapshotId": id.replace("ami", "snap")}}],
        "Tags": tags.listed(own | (marks or {})),
        **fields,
    }


def filter_of(arguments, name):
    return next((rule["Values"] for rule in arguments.get("Filters", []) if rule["Name"] == name), None)


class Scripted:
    """`answers` maps an operation to its reply, or to a function of its arguments. Other listings are empty."""

    def __init__(self):
        self.calls, self.objects = [], {}
        self.answers = {
            "GetCallerIdentity": {"Account": ACCOUNT, "Arn": f"arn:aws:iam::{ACCOUNT}:user/ada"},
            "GetObject": self._get_object,
            "PutObject": self._put_object,
            "GetParameter": refuse("ParameterNotFound"),
        }
        core = botocore.session.Session()
        core.register_component("data_loader", _MODELS)
        session = boto3.Session("key", "secret", botocore_session=core)
        session.events.register("provide-client-params", self._note)
        session.events.register("before-call", self._answer)
        self.cloud = aws.Cloud(settings.load(run_id="ours"), session, "us-east-1", None)

    def asked(self, operation):
        return [arguments for name, arguments in self.calls if name == operation]

    def store(self, key, document):
        self.objects[key] = files.dump_versioned(document).encode()

    def _note(self, params, model, **_):
        self.calls.append((model.name, dict(params)))

    def _answer(self, model, **_):
        answer = self.answers.get(model.name, {})
        members = model.output_shape.members if model.output_shape else {}
        empty = {name: [] for name, shape in members.items() if shape.type_name == "list"}
        try:
            reply = answer(**self.calls[-1][1]) if callable(answer) else answer
        except Refused as refusal:
            return SimpleNamespace(status_code=400), {"Error": {"Code": str(refusal), "Message": "scripted"}}
        return SimpleNamespace(status_code=200), empty | reply

    def _get_object(self, **arguments):
        if (body := self.objects.get(arguments["Key"])) is None:
            raise Refused("NoSuchKey")
        return {"Body": io.BytesIO(body), "ETag": hashlib.sha256(body).hexdigest(), "ContentLength": len(body)}

    def _put_object(self, **arguments):
        self.objects[arguments["Key"]] = arguments["Body"]
        return {}


@pytest.fixture
def scripted(project, monkeypatch):
    """With the waits that bakery uses on AWS, none of which takes any time."""
    monkeypatch.setenv("BAKERY_HOME", str(project.state))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://scripted.invalid")
    account = Scripted()
    account.now = 0

    def sleep(seconds):
        account.now += seconds

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: account.now)
    return account
