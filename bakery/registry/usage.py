"""What in a region still refers to an AMI."""

from collections.abc import Iterator

from bakery import aws
from bakery.registry import pointers

_ALIVE = ["pending", "running", "stopping", "stopped"]


def users(cloud: aws.Cloud, recipe: str) -> dict[str, str]:
    """One user in words for each AMI id. Raises if anything cannot be read."""
    return {ami_id: f"{user} in {cloud.region}" for ami_id, user in _references(cloud, recipe)}


def _references(cloud: aws.Cloud, recipe: str) -> Iterator[tuple[str, str]]:
    for configuration in cloud.pages("autoscaling", "describe_launch_configurations", "LaunchConfigurations"):
        yield configuration["ImageId"], f"launch configuration {configuration['LaunchConfigurationName']}"

    resolved: dict[str, str] = {}
    for template in cloud.pages("ec2", "describe_launch_templates", "LaunchTemplates"):
        which = {"LaunchTemplateId": template["LaunchTemplateId"]}
        with aws.tolerating("InvalidLaunchTemplateId.NotFound"):  # deleted just now
            for version in cloud.pages("ec2", "describe_launch_template_versions", "LaunchTemplateVersions", **which):
                image = version["LaunchTemplateData"].get("ImageId", "")
                if (name := image.removeprefix("resolve:ssm:")) != image and image not in resolved:
                    resolved[image] = ""
                    with aws.tolerating("ParameterVersionNotFound"):
                        resolved[image] = "" if name.startswith("/aws/") else pointers.value(cloud, name) or ""
                user = f"launch template {template['LaunchTemplateName']} version {version['VersionNumber']}"
                yield resolved.get(image, image), user

    alive = aws.filters({"instance-state-name": _ALIVE})
    for reservation in cloud.pages("ec2", "describe_instances", "Reservations", Filters=alive, MaxResults=1000):
        for instance in reservation["Instances"]:
            yield instance["ImageId"], f"{instance['State']['Name']} instance {instance['InstanceId']}"

    for (_, channel), ami_id in pointers.listed(cloud, recipe).items():
        yield ami_id, f"channel {channel}"
