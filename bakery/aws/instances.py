"""Launching instances and waiting for them."""

import base64
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from bakery import aws
from bakery.aws import lag, network
from bakery.core import times, waiting
from bakery.core.errors import BakeryError
from bakery.core.files import Json

# What was made a moment ago may not be known to RunInstances yet.
_TOO_NEW = (
    "InvalidAMIID.NotFound",
    "InvalidAMIID.Unavailable",
    "InvalidGroup.NotFound",
    "InvalidKeyPair.NotFound",
    "InvalidPlacementGroup.Unknown",
    "InvalidSubnetID.NotFound",
)
# Every state but `terminated`.
LIVE = ["pending", "running", "stopping", "stopped", "shutting-down"]
_LONGEST_START = 1200


class StillStopping(BakeryError):
    """AWS has accepted a stop, and is slow to carry it out."""


def run(cloud: aws.Cloud, request: Json) -> list[str]:
    """Call RunInstances, and give the new instances' ids in launch order.

    All tries have one token, so that a retry launches nothing twice.
    """
    arguments = {**request, "ClientToken": secrets.token_hex(16)}
    launched = aws.retrying(lambda: cloud.ec2.run_instances(**arguments), *_TOO_NEW, timeout=60)["Instances"]
    return [raw["InstanceId"] for raw in sorted(launched, key=lambda raw: raw["AmiLaunchIndex"])]


def describe(cloud: aws.Cloud, ids: Sequence[str]) -> list[Json]:
    """The instances' entries in DescribeInstances, in the order of `ids`."""

    def listing() -> list[Json]:
        return list(cloud.pages("ec2", "describe_instances", "Reservations", InstanceIds=list(ids)))

    reservations = aws.retrying(listing, "InvalidInstanceID.NotFound")
    found = {raw["InstanceId"]: raw for reservation in reservations for raw in reservation["Instances"]}
    return [found[instance_id] for instance_id in ids if instance_id in found]


def user_data(cloud: aws.Cloud, instance_id: str) -> str:
    """The text of an instance's user data."""
    answer = cloud.ec2.describe_instance_attribute(InstanceId=instance_id, Attribute="userData")
    return base64.b64decode(answer["UserData"].get("Value", "")).decode()


def why_ended(raw: Json) -> str:
    """An instance's state with the reason that EC2 gives for it."""
    reason = raw.get("StateReason", {}).get("Message", "no reason given")
    return f"{raw['InstanceId']} is {raw['State']['Name']}: {reason}"


def describe_changed(cloud: aws.Cloud, ids: Sequence[str], has_changed: Callable[[Json], bool]) -> list[Json]:
    """Describe instances that we have just changed, from the first listing that shows the change, or else the last."""
    for _ in lag.rounds(cloud, cloud.timing.longest_lag):
        found = describe(cloud, ids)
        if len(found) == len(ids) and all(has_changed(raw) or has_ended(raw) for raw in found):
            break
    return found


def has_ended(raw: Json) -> bool:
    return raw["State"]["Name"] in ("shutting-down", "terminated")


def wait_until(cloud: aws.Cloud, ids: Sequence[str], state: str) -> list[Json]:
    """Wait until all the instances are in this state, and describe them. Raises if one ends instead."""

    def reached() -> list[Json] | None:
        found = describe(cloud, ids)
        ended = [raw for raw in found if has_ended(raw)]
        if ended:
            remedy = "An instance that ends at once often may not use its KMS key, or is over a volume quota."
            raise BakeryError(why_ended(ended[0]), "" if cloud.is_local else remedy)
        if len(found) == len(ids) and all(raw["State"]["Name"] == state for raw in found):
            return found
        return None

    if state != "stopped":
        return waiting.wait_for(reached, f"{', '.join(ids)} to be {state}", _LONGEST_START, cloud.timing.state_pause)
    for _ in lag.rounds(cloud, cloud.timing.longest_stop):
        if found := reached():
            return found
    cause = f"AWS is still stopping {', '.join(ids)} after {times.human(cloud.timing.longest_stop)}."
    raise StillStopping(cause, "`bakery cluster ls` shows when it is done.")


def public_address(cloud: aws.Cloud) -> Json:
    """The part of a lone network interface's request that gives it a public address.

    On the other SSH routes the subnet decides, since a public address may be the only way out.
    """
    return {"AssociatePublicIpAddress": True} if network.route(cloud) == "public" else {}


def instance_profile(name: str | None) -> Json:
    """The part of a RunInstances request that names an instance profile."""
    return {"IamInstanceProfile": {"Name": name}} if name else {}


def spot_market(max_price: float | None = None) -> Json:
    """The part of a RunInstances request that asks for spot instances, at most at this price for an hour."""
    options = {"SpotInstanceType": "one-time"}
    if max_price:
        options["MaxPrice"] = str(max_price)
    return {"InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": options}}


def with_addresses(cloud: aws.Cloud, ids: Sequence[str]) -> list[Json]:
    """Wait until all the instances run and have a public address, and describe them."""

    def listed() -> list[Json] | None:
        found = describe(cloud, ids)
        reachable = [raw for raw in found if raw["State"]["Name"] == "running" and "PublicIpAddress" in raw]
        return found if len(reachable) == len(ids) else None

    return waiting.wait_for(listed, "the nodes' public addresses", 300)


def matching(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Json]:
    """The instances that pass these filters. Terminated ones are left out, unless `wanted` names the states."""
    marks = aws.filters({"instance-state-name": LIVE, **wanted})
    reservations = cloud.pages("ec2", "describe_instances", "Reservations", Filters=marks, MaxResults=1000)
    return [instance for reservation in reservations for instance in reservation["Instances"]]
