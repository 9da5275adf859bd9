"""What the policies of aws/account.yaml allow, request by request."""

import json
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest
from ruamel.yaml import YAML

from bakery.registry import bucket_versions
from tests import policy
from tests.project import ROOT

INSTANCE_ROLE = f"arn:aws:iam::{policy.ACCOUNT}:role/node"
BUCKET = f"arn:aws:s3:::bakery-{policy.ACCOUNT}-us-east-1"
REPOSITORIES = [f"arn:aws:ecr:us-east-1:{policy.ACCOUNT}:repository/gpu/*"]
ME = "AROAEXAMPLE:me"
LEASED = {"aws:ResourceTag/bakery:lease": "abc"}
LEASING = {"aws:RequestTag/bakery:lease": "abc"}
SWAP = "ec2:CreateReplaceRootVolumeTask"
OURS = {"aws:ResourceTag/bakery:recipe": "efa"}
BUILDING = {"aws:RequestTag/bakery:state": "building"}
SESSION_OWNER = "ssm:resourceTag/aws:ssmmessages:session-id"


@dataclass
class Case:
    """One request to AWS, and whether the policies should allow it."""

    allowed: bool
    action: str
    resource: str
    context: dict = field(default_factory=dict)
    partition: str = "aws"
    policies: tuple = ("Resolve", "Launch", "Bake")

    def arn(self):
        if self.resource.startswith(("arn:", "*")):
            return self.resource
        account = "" if self.resource.startswith(("image/", "snapshot/")) else policy.ACCOUNT
        return f"arn:{self.partition}:{self.action.partition(':')[0]}:us-east-1:{account}:{self.resource}"

    def documents(self):
        deployed = policy.documents(self.partition, InstanceRoleArn=INSTANCE_ROLE, EcrRepositoryArns=REPOSITORIES)
        return [deployed[name] for name in self.policies]

    def variables(self):
        return {"aws:userid": ME} | self.context


def launching(allowed, action, resource, context=None):
    """A request of someone who may launch clusters, but not bake."""
    return Case(allowed, action, resource, context or {}, policies=("Resolve", "Launch"))


CASES = {
    "an address on our interface": launching(True, "ec2:AssociateAddress", "network-interface/eni-1", LEASED),
    "an address on another's interface": Case(False, "ec2:AssociateAddress", "network-interface/eni-1"),
    "tagging an interface at launch": launching(
        True, "ec2:CreateTags", "network-interface/eni-1", {"ec2:CreateAction": "RunInstances"}
    ),
    "ending our instance": launching(True, "ec2:TerminateInstances", "instance/i-1", LEASED),
    "ending another's instance": Case(False, "ec2:TerminateInstances", "instance/i-1"),
    "swapping our instance": launching(True, SWAP, "instance/i-1", LEASED),
    "swapping another's instance": Case(False, SWAP, "instance/i-1", LEASING),
    "the image of a swap": launching(True, SWAP, "image/ami-1"),
    "the task of a swap": launching(True, SWAP, "replace-root-volume-task/replacevol-1"),
    "the new volume of a swap": launching(True, SWAP, "volume/vol-1", LEASING),
    "putting our volume back": launching(True, SWAP, "volume/vol-1", LEASED),
    "putting another's volume in": Case(False, SWAP, "volume/vol-1"),
    "deleting our volume": launching(True, "ec2:DeleteVolume", "volume/vol-1", LEASED),
    "deleting another's volume": Case(False, "ec2:DeleteVolume", "volume/vol-1"),
    "mounting our file system": launching(
        True, "elasticfilesystem:CreateMountTarget", "file-system/fs-1", {"aws:ResourceTag/bakery:role": "efs"}
    ),
    "mounting another's file system": Case(False, "elasticfilesystem:CreateMountTarget", "file-system/fs-1"),
    "tagging a new file system": launching(
        True,
        "elasticfilesystem:TagResource",
        "file-system/fs-1",
        {"elasticfilesystem:CreateAction": "CreateFileSystem"},
    ),
    "tagging another's file system": Case(False, "elasticfilesystem:TagResource", "file-system/fs-1"),
    "tagging a builder's volume": Case(True, "ec2:CreateTags", "volume/vol-1", LEASED),
    "tagging another's volume": Case(False, "ec2:CreateTags", "volume/vol-1"),
    "tagging a spot request": Case(True, "ec2:CreateTags", "spot-instances-request/sir-1"),
    "sharing our image": Case(True, "ec2:ModifyImageAttribute", "image/ami-1", OURS),
    "sharing another's image": Case(False, "ec2:ModifyImageAttribute", "image/ami-1"),
    "tagging another's image": Case(False, "ec2:CreateTags", "image/ami-1", BUILDING),
    "the late tags of an image in GovCloud": Case(True, "ec2:CreateTags", "image/ami-1", BUILDING, "aws-us-gov"),
    "the late tags of a snapshot in GovCloud": Case(True, "ec2:CreateTags", "snapshot/snap-1", BUILDING, "aws-us-gov"),
    "other tags on an image in GovCloud": Case(False, "ec2:CreateTags", "image/ami-1", {}, "aws-us-gov"),
    "passing the role to EC2": launching(
        True, "iam:PassRole", INSTANCE_ROLE, {"iam:PassedToService": "ec2.amazonaws.com"}
    ),
    "passing the role elsewhere": Case(
        False, "iam:PassRole", INSTANCE_ROLE, {"iam:PassedToService": "lambda.amazonaws.com"}
    ),
    "opening a session's channel": launching(True, "ssmmessages:OpenDataChannel", "*"),
    "resuming one's own session": launching(True, "ssm:ResumeSession", "session/me-1", {SESSION_OWNER: ME}),
    "ending one's own session": launching(True, "ssm:TerminateSession", "session/me-1", {SESSION_OWNER: ME}),
    "resuming another's session": Case(False, "ssm:ResumeSession", "session/you-1", {SESSION_OWNER: "AROAOTHER:you"}),
    "ending another's session": Case(False, "ssm:TerminateSession", "session/you-1", {SESSION_OWNER: "AROAOTHER:you"}),
    "claiming an image": launching(True, "s3:PutObject", f"{BUCKET}/recipes/efa/claims.json"),
    "a launcher changing a ledger": launching(False, "s3:PutObject", f"{BUCKET}/recipes/efa/ledger.json"),
    "trimming the cache": Case(True, "s3:DeleteObjectVersion", f"{BUCKET}/compiled/nccl/0/entry.json"),
    "deleting a ledger": Case(False, "s3:DeleteObjectVersion", f"{BUCKET}/recipes/efa/ledger.json"),
    "a launcher filling the cache": launching(False, "s3:PutObject", f"{BUCKET}/compiled/nccl/0/entry.json"),
    "reading an earlier ledger": Case(True, "s3:GetObjectVersion", f"{BUCKET}/recipes/efa/ledger.json"),
    "a launcher reading a team's parameter": launching(False, "ssm:GetParameters", "parameter/ci/ami"),
    "changing a team's parameter": Case(False, "ssm:PutParameter", "parameter/ci/ami"),
    "logging in to ECR": Case(True, "ecr:GetAuthorizationToken", "*"),
    "pushing to a named repository": Case(True, "ecr:PutImage", "repository/gpu/train"),
    "pushing to another repository": Case(False, "ecr:PutImage", "repository/shop"),
    "deleting a pushed image": Case(False, "ecr:BatchDeleteImage", "repository/gpu/train"),
    "a launcher pushing": launching(False, "ecr:PutImage", "repository/gpu/train"),
    # These are wider than bakery's tags, and docs/aws.md says so.
    "launching from another's snapshot": launching(True, "ec2:RunInstances", "snapshot/snap-1"),
    "reading a team's parameter": Case(True, "ssm:GetParameters", "parameter/ci/ami"),
    "copying another's image": Case(True, "ec2:CopyImage", "image/ami-1"),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_policies_decide_a_request(case):
    assert policy.permits(case.documents(), case.action, case.arn(), case.variables()) == case.allowed


def test_each_policy_fits_iams_limit_of_6144_characters():
    key = f"arn:aws-us-gov:kms:us-gov-west-1:{policy.ACCOUNT}:key/{'0' * 36}"
    deployed = policy.documents(
        "aws-us-gov", InstanceRoleArn=INSTANCE_ROLE, KmsKeyArns=[key] * 8, EcrRepositoryArns=REPOSITORIES * 8
    )
    assert max(len(json.dumps(document, separators=(",", ":"))) for document in deployed.values()) <= 6144


def test_the_bucket_outlives_its_stack_unless_the_first_deployment_fails():
    bucket = YAML().load(ROOT / "aws/account.yaml")["Resources"]["Bucket"]
    assert bucket["DeletionPolicy"] == "RetainExceptOnCreate"
    assert bucket["UpdateReplacePolicy"] == "Retain"


def test_the_templates_bucket_keeps_versions_as_long_as_one_that_a_build_makes():
    bucket = YAML().load(ROOT / "aws/account.yaml")["Resources"]["Bucket"]["Properties"]
    expiries = {
        rule["Prefix"]: rule["NoncurrentVersionExpiration"] for rule in bucket["LifecycleConfiguration"]["Rules"]
    }
    assert bucket["VersioningConfiguration"] == {"Status": "Enabled"}
    assert expiries == dict.fromkeys(bucket_versions.FOLDERS, bucket_versions.EXPIRY)


SIMULATE = """
const { runSimulation } = require("@cloud-copilot/iam-simulate");
const simulations = JSON.parse(require("fs").readFileSync(0));
Promise.all(simulations.map((each) => runSimulation(each, {}))).then((results) =>
  console.log(JSON.stringify(results.map((result) => result.overallResult ?? result))));
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_an_independent_simulator_decides_the_same(tmp_path):
    install = ["npm", "install", "--no-package-lock", "--ignore-scripts", "@cloud-copilot/iam-simulate@0.1.173"]
    subprocess.run([*install, "--prefix", tmp_path], check=True)
    simulations = [
        {
            "identityPolicies": [{"name": str(at), "policy": each} for at, each in enumerate(case.documents())],
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
            "request": {
                "principal": f"arn:{case.partition}:iam::{policy.ACCOUNT}:role/bakery",
                "action": case.action,
                "resource": {"resource": case.arn(), "accountId": policy.ACCOUNT},
                "contextVariables": case.variables(),
            },
        }
        for case in CASES.values()
    ]
    answers = subprocess.check_output(["node", "-e", SIMULATE], cwd=tmp_path, input=json.dumps(simulations), text=True)
    expected = {name: "Allowed" if case.allowed else "ImplicitlyDenied" for name, case in CASES.items()}
    assert dict(zip(CASES, json.loads(answers), strict=True)) == expected
