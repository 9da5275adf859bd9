"""Probes of an AWS account for `doctor`. Each says what it found, or raises with the fix. None changes anything."""

import os
from collections.abc import Callable

import asyncssh

from bakery import aws
from bakery.aws import network, tags, vpc
from bakery.catalog import tables
from bakery.catalog.instance_types import DEFAULT_BUILDER
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.registry import pointers
from bakery.remote import ssh


def expiry(cloud: aws.Cloud) -> str:
    credentials = cloud.session.get_credentials()
    if not credentials.token:
        return "these credentials do not expire"
    stated = os.environ.get("AWS_CREDENTIAL_EXPIRATION") if credentials.method == "env" else None
    if hasattr(credentials, "refresh_needed") and credentials.method != "env":
        return f"refreshed through {credentials.method} for as long as that login lasts"
    fix = "Use a profile that refreshes, such as SSO, or a session that outlasts `bake_timeout`."
    if not stated:
        raise BakeryError("These are temporary keys that are not refreshed, and do not say when they end.", fix)
    left = times.parse_instant(stated) - times.now()
    if left < times.parse_duration(cloud.settings.bake_timeout):
        raise BakeryError(f"The credentials end in {times.human(left.total_seconds())}, maybe before a bake does.", fix)
    return f"they end in {times.human(left.total_seconds())}"


def reach(cloud: aws.Cloud) -> str:
    ssh.require_route(cloud)
    subnets = network.require_subnets(cloud)
    vpc.require_way_out(cloud, subnets[0], network.route(cloud) == "public")
    sources = ", ".join(network.ssh_sources(cloud, subnets[0])) or "nobody"
    return f"{len(subnets)} subnets of {subnets[0].vpc_id}; SSH is {network.route(cloud)}, and open to {sources}"


def permissions(cloud: aws.Cloud) -> str:
    """Reads and dry runs. What needs an existing instance or image cannot be tried."""
    ec2, subnets = cloud.ec2, network.own_subnets(cloud)
    marks = {tags.LEASE: "doctor", tags.RUN: "doctor"}

    def launch() -> None:
        ec2.run_instances(
            DryRun=True,
            ImageId=f"resolve:ssm:{tables.shipped().systems['amzn2023'].image_parameter('x86_64')}",
            InstanceType=DEFAULT_BUILDER["x86_64"],
            MinCount=1,
            MaxCount=1,
            TagSpecifications=tags.specifications(marks, "instance", "volume"),
            **({"SubnetId": subnets[0].id} if subnets else {}),
        )

    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key()
    group = {"GroupName": "bakery-doctor", "Description": "-", **({"VpcId": subnets[0].vpc_id} if subnets else {})}
    probes: dict[str, Callable[[], object]] = {
        "ec2:RunInstances": launch,
        "ec2:CreateSecurityGroup": lambda: ec2.create_security_group(
            DryRun=True, **group, TagSpecifications=tags.specifications(marks, "security-group")
        ),
        "ec2:ImportKeyPair": lambda: ec2.import_key_pair(DryRun=True, KeyName="bakery-doctor", PublicKeyMaterial=key),
        "ec2:DescribeImages": lambda: ec2.describe_images(DryRun=True, Owners=["self"]),
        "ec2:DescribeInstances": lambda: ec2.describe_instances(DryRun=True),
        "ssm:GetParametersByPath": lambda: pointers.listed(cloud, "doctor"),
        "autoscaling:DescribeLaunchConfigurations": lambda: cloud.client(
            "autoscaling"
        ).describe_launch_configurations(),
    }
    denied, refused = [], []
    for action, probe in probes.items():
        try:
            probe()
        except aws.ClientError as error:
            if aws.code(error) in aws.DENIED:
                denied.append(action)
            elif aws.code(error) != "DryRunOperation":  # EC2's word for "this would have worked"
                refused.append(f"{action}: {aws.code(error)}: {error.response['Error'].get('Message')}")

    causes, remedies = [], []
    if denied:
        causes.append(f"The caller may not: {', '.join(denied)}.")
        remedies.append("Attach the policies of aws/account.yaml.")
    if refused:
        causes.append(f"AWS refused {'; '.join(refused)}")
        remedies.append("Resolve what AWS names; only AWS Support can lift a block or finish a verification.")
    if causes:
        raise BakeryError(" ".join(causes), " ".join(remedies))
    return f"{len(probes)} actions tried, none denied"
