"""Probes of an AWS account for `doctor`. Each says what it found, or raises with the fix. None changes anything."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from bakery import aws, tags, times
from bakery.cluster import network, ssh, vpc
from bakery.errors import BakeryError
from bakery.facts.instance_types import DEFAULT_BUILDER
from bakery.facts.systems import SYSTEMS
from bakery.registry import pointers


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
    vpc.require_way_out(cloud, subnets[0], ssh.route(cloud) == "public")
    sources = ", ".join(network.ssh_sources(cloud, subnets[0])) or "nobody"
    return f"{len(subnets)} subnets of {subnets[0].vpc_id}; SSH is {ssh.route(cloud)}, and open to {sources}"


def permissions(cloud: aws.Cloud) -> str:
    """Reads and dry runs. What needs an existing instance or image cannot be tried."""
    ec2, subnets = cloud.ec2, network.own_subnets(cloud)
    marks = {tags.LEASE: "doctor", tags.RUN: "doctor"}

    def launch() -> None:
        ec2.run_instances(
            DryRun=True,
            ImageId=f"resolve:ssm:{SYSTEMS['amzn2023'].image_parameter('x86_64')}",
            InstanceType=DEFAULT_BUILDER["x86_64"],
            MinCount=1,
            MaxCount=1,
            TagSpecifications=tags.specifications(marks, "instance", "volume"),
            **({"SubnetId": subnets[0].id} if subnets else {}),
        )

    group = {"GroupName": "bakery-doctor", "Description": "-", **({"VpcId": subnets[0].vpc_id} if subnets else {})}
    probes: dict[str, Callable[[], object]] = {
        "ec2:RunInstances": launch,
        "ec2:CreateSecurityGroup": lambda: ec2.create_security_group(
            DryRun=True, **group, TagSpecifications=tags.specifications(marks, "security-group")
        ),
        "ec2:ImportKeyPair": lambda: ec2.import_key_pair(DryRun=True, KeyName="bakery-doctor", PublicKeyMaterial=b"-"),
        "ec2:DescribeImages": lambda: ec2.describe_images(DryRun=True, Owners=["self"]),
        "ec2:DescribeInstances": lambda: ec2.describe_instances(DryRun=True),
        "ssm:GetParametersByPath": lambda: pointers.listed(cloud, "doctor"),
        "autoscaling:DescribeLaunchConfigurations": lambda: cloud.client(
            "autoscaling"
        ).describe_launch_configurations(),
    }
    denied = []
    for action, probe in probes.items():
        try:
            probe()
        except aws.ClientError as error:
            denied += [action] * (aws.code(error) in aws.DENIED)
    if denied:
        raise BakeryError(f"The caller may not: {', '.join(denied)}.", "Attach the policies of aws/account.yaml.")
    return f"{len(probes)} actions tried, none denied"


@dataclass(frozen=True)
class Quota:
    purpose: str
    code: str
    needed: int
    what: str


QUOTAS = (
    Quota("builders", "L-1216C47A", 32, "on-demand standard vCPUs, for a default builder and its boot test"),
    Quota("gates", "L-417A185B", 192, "on-demand P vCPUs, for two p4d nodes"),
    Quota("addresses", vpc.ADDRESS_QUOTA, 2, "Elastic IPs, for two nodes with several interfaces"),
)


def quota(cloud: aws.Cloud, which: Quota) -> str:
    value = vpc.quota(cloud, which.code)
    if value < which.needed:
        ask = f"aws service-quotas request-service-quota-increase --service-code ec2 --quota-code {which.code}"
        raise BakeryError(f"{value} of the {which.needed} {which.what}.", f"{ask} --desired-value {which.needed}")
    return f"{value} {which.what}"
