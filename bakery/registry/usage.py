"""What in a region still refers to an AMI."""

from collections.abc import Iterator
from dataclasses import dataclass

from bakery import aws
from bakery.aws import originals, tags
from bakery.core.files import Json
from bakery.registry import pointers
from bakery.registry.parameters import Parameters

_ALIVE = ["pending", "running", "stopping", "stopped"]
_FROM_PARAMETER = "resolve:ssm:"


@dataclass(frozen=True)
class Use:
    """Something that refers to an AMI, such as `channel stable`, and its region."""

    user: str
    region: str


def uses(cloud: aws.Cloud, recipe: str, parameters: Parameters) -> dict[str, Use]:
    """One use of each AMI that has any, by AMI id or name. It is an error if anything cannot be read."""
    references = [*parameters.references()]
    references += [*_launch_configurations(cloud), *_launch_templates(cloud), *_instances(cloud)]
    references += [(ami_id, f"channel {channel}") for (_, channel), ami_id in pointers.listed(cloud, recipe).items()]
    return {ami_id: Use(user, cloud.region) for ami_id, user in references}


def _launch_configurations(cloud: aws.Cloud) -> Iterator[tuple[str, str]]:
    for configuration in cloud.pages("autoscaling", "describe_launch_configurations", "LaunchConfigurations"):
        yield configuration["ImageId"], f"launch configuration {configuration['LaunchConfigurationName']}"


def _launch_templates(cloud: aws.Cloud) -> Iterator[tuple[str, str]]:
    ami_ids: dict[str, str] = {}  # by what a template says, so that each parameter is read once
    for template in cloud.pages("ec2", "describe_launch_templates", "LaunchTemplates"):
        which = {"LaunchTemplateId": template["LaunchTemplateId"]}
        with aws.tolerating("InvalidLaunchTemplateId.NotFound"):  # deleted just now
            for version in cloud.pages("ec2", "describe_launch_template_versions", "LaunchTemplateVersions", **which):
                image = version["LaunchTemplateData"].get("ImageId", "")
                if image not in ami_ids:
                    ami_ids[image] = _ami_id(cloud, image)
                user = f"launch template {template['LaunchTemplateName']} version {version['VersionNumber']}"
                yield ami_ids[image], user


def _ami_id(cloud: aws.Cloud, image: str) -> str:
    """The AMI that a launch template's `ImageId` stands for, or an empty string if it cannot be one of ours."""
    if not image.startswith(_FROM_PARAMETER):
        return image
    name = image.removeprefix(_FROM_PARAMETER)
    if name.startswith("/aws/"):
        return ""
    with aws.tolerating("ParameterVersionNotFound"):
        return pointers.value(cloud, name) or ""
    return ""


def instances(cloud: aws.Cloud) -> Iterator[Json]:
    """The region's instances that run or can be started, whoever launched them."""
    alive = aws.filters({"instance-state-name": _ALIVE})
    for reservation in cloud.pages("ec2", "describe_instances", "Reservations", Filters=alive, MaxResults=1000):
        yield from reservation["Instances"]


def _instances(cloud: aws.Cloud) -> Iterator[tuple[str, str]]:
    for instance in instances(cloud):
        user = f"{instance['State']['Name']} instance {instance['InstanceId']}"
        if original := originals.waiting(instance):
            yield original.ami_id, f"the original disk of {user}"
        if coming := tags.of(instance).get(tags.SWAPPING):
            yield coming, f"a swap of {user}"
        yield originals.running_ami(instance), user
