"""Probes of an AWS account for `doctor`. Each says what it found, or raises with the fix. None changes anything."""

import os
from collections.abc import Callable
from functools import partial

import asyncssh

from bakery import aws
from bakery.aws import network, tags, vpc
from bakery.catalog import tables
from bakery.catalog.instance_types import DEFAULT_BUILDER
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import pointers
from bakery.registry.parameters import Parameters
from bakery.registry.record import Record
from bakery.remote import ssh

_TAGS = {tags.LEASE: "doctor", tags.RUN: "doctor"}


def expiry(cloud: aws.Cloud) -> str:
    """When the credentials end, which must not be before a bake could."""
    credentials = cloud.session.get_credentials()
    if not credentials.token:
        return "these credentials do not expire"
    from_environment = credentials.method == "env"
    if hasattr(credentials, "refresh_needed") and not from_environment:
        return f"refreshed through {credentials.method} for as long as that login lasts"

    fix = "Use a profile that refreshes, such as SSO, or a session that outlasts `bake_timeout`."
    end = os.environ.get("AWS_CREDENTIAL_EXPIRATION")
    if not (from_environment and end):
        raise BakeryError("These are temporary keys that are not refreshed, and do not say when they end.", fix)
    left = times.parse_instant(end) - times.now()
    if left < times.parse_duration(cloud.settings.bake_timeout):
        raise BakeryError(f"The credentials end in {times.human(left.total_seconds())}, maybe before a bake does.", fix)
    return f"they end in {times.human(left.total_seconds())}"


def reach(cloud: aws.Cloud) -> str:
    """The subnets that instances would start in, and the way that SSH would reach them."""
    ssh.require_route(cloud)
    subnets = network.require_subnets(cloud)
    vpc.require_way_out(cloud, subnets[0], network.route(cloud) == "public")
    sources = ", ".join(network.ssh_sources(cloud, subnets[0])) or "nobody"
    return f"{len(subnets)} subnets of {subnets[0].vpc_id}; SSH is {network.route(cloud)}, and open to {sources}"


def permissions(cloud: aws.Cloud) -> str:
    """Whether the caller may do what a bake does, as far as reads and dry runs can tell."""
    calls = _harmless_calls(cloud)
    denied = []
    refused = []
    for action, call in calls.items():
        try:
            call()
        except aws.ClientError as error:
            if aws.code(error) in aws.DENIED:
                denied.append(action)
            elif aws.code(error) != "DryRunOperation":  # EC2's word for "this would have worked"
                refused.append(f"{action}: {aws.code(error)}: {error.response['Error'].get('Message')}")

    causes = []
    remedies = []
    if denied:
        causes.append(f"The caller may not: {', '.join(denied)}.")
        remedies.append("Attach the policies of aws/account.yaml.")
    if refused:
        causes.append(f"AWS refused {'; '.join(refused)}")
        remedies.append("Resolve what AWS names; only AWS Support can lift a block or finish a verification.")
    if causes:
        raise BakeryError(" ".join(causes), " ".join(remedies))
    return f"{len(calls)} actions tried, none denied"


def parameters(cloud: aws.Cloud) -> str:
    """Whether the caller may read the account's parameters, without which `prune` removes nothing."""
    naming = {parameter for _, parameter in Parameters(cloud).references()}
    return f"prune can read them; {len(naming)} name an image"


def versions(record: Record) -> str:
    """Whether the bucket keeps the earlier versions of a ledger."""
    if not record.exists():
        return f"{record.bucket} will keep them"
    if not record.keeps_versions():
        fix = f"aws s3api put-bucket-versioning --bucket {record.bucket} --versioning-configuration Status=Enabled"
        raise BakeryError(f"{record.bucket} keeps no versions, so a lost ledger could not be restored.", fix)
    return f"{record.bucket} keeps them"


def _harmless_calls(cloud: aws.Cloud) -> dict[str, Callable[[], object]]:
    """A read or a dry run for each action, by IAM's name for it. Those that need an instance or image are left out."""
    ec2 = cloud.ec2
    image_parameter = tables.shipped().systems["amzn2023"].image_parameter("x86_64")
    launch: Json = {
        "ImageId": f"resolve:ssm:{image_parameter}",
        "InstanceType": DEFAULT_BUILDER["x86_64"],
        "MinCount": 1,
        "MaxCount": 1,
        "TagSpecifications": tags.specifications(_TAGS, "instance", "volume"),
    }
    group: Json = {
        "GroupName": "bakery-doctor",
        "Description": "-",
        "TagSpecifications": tags.specifications(_TAGS, "security-group"),
    }
    subnets = network.own_subnets(cloud)
    if subnets:
        launch["SubnetId"] = subnets[0].id
        group["VpcId"] = subnets[0].vpc_id
    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key()
    return {
        "ec2:RunInstances": partial(ec2.run_instances, DryRun=True, **launch),
        "ec2:CreateSecurityGroup": partial(ec2.create_security_group, DryRun=True, **group),
        "ec2:ImportKeyPair": partial(ec2.import_key_pair, DryRun=True, KeyName="bakery-doctor", PublicKeyMaterial=key),
        "ec2:DescribeImages": partial(ec2.describe_images, DryRun=True, Owners=["self"]),
        "ec2:DescribeInstances": partial(ec2.describe_instances, DryRun=True),
        "ssm:GetParametersByPath": partial(pointers.listed, cloud, "doctor"),
        "autoscaling:DescribeLaunchConfigurations": cloud.client("autoscaling").describe_launch_configurations,
    }
