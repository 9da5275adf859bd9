"""Launching the instance on which a new image is boot-tested."""

import itertools
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from bakery import aws
from bakery.aws import deadline, instances, network, tags
from bakery.aws.lease import Lease
from bakery.core import times
from bakery.core.files import Json
from bakery.recipe.model import Recipe

_LIFETIME = timedelta(hours=1)


def request(bakes_lease: Lease, recipe: Recipe, ami: Json, key: Path) -> Json:
    """The arguments of RunInstances, without the network. This makes a key pair, whose private half goes to `key`."""
    lease = replace(bakes_lease, expires=times.now() + _LIFETIME)
    own_tags = {tags.ROLE: "boot-test", tags.RECIPE: recipe.name, "Name": f"{ami['Name']} boot test"}
    if recipe.own_kernel:
        own_tags[tags.OWN_KERNEL] = "true"
    marks = recipe.written.tags | lease.tags | own_tags
    arguments = {
        "ImageId": ami["ImageId"],
        "InstanceType": recipe.instance_type,
        "MinCount": 1,
        "MaxCount": 1,
        # A key of its own shows that the image takes a new one, and no longer the builder's.
        # A resumed bake has the lease of an earlier boot test, so the name tells them apart.
        "KeyName": lease.key_pair(f"boot-test-{ami['ImageId']}", key),
        "UserData": deadline.user_data(times.iso(lease.expires)),
        "InstanceInitiatedShutdownBehavior": "terminate",
        "TagSpecifications": tags.specifications(marks, "instance", "volume", "network-interface"),
        **instances.instance_profile(lease.cloud.settings.instance_profile),
    }
    if recipe.written.builder.spot:
        arguments |= instances.spot_market()
    return arguments


def launch(cloud: aws.Cloud, arguments: Json, subnets: list[network.Subnet], security_group: str) -> str:
    """Launch the test instance and give its id. The bake is paid for, so a shortage is waited out, zone by zone."""
    in_turn = itertools.cycle(subnets)

    def try_next_zone() -> list[str]:
        interface = {"DeviceIndex": 0, "SubnetId": next(in_turn).id, "Groups": [security_group]}
        return instances.run(cloud, arguments | {"NetworkInterfaces": [interface | instances.public_address(cloud)]})

    # A quota is waited out too, since the builder may still count against it.
    ids = aws.retrying(try_next_zone, *aws.NO_CAPACITY, *aws.NO_QUOTA, timeout=cloud.timing.longest_shortage)
    return ids[0]


def wait_until_running(cloud: aws.Cloud, instance_id: str) -> Json:
    """The instance, once it runs and has the address at which we reach it."""
    [instance] = instances.wait_until(cloud, [instance_id], "running")
    if network.route(cloud) == "public":
        [instance] = instances.with_addresses(cloud, [instance_id])
    return instance
