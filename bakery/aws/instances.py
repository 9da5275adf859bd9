"""Launching instances and waiting for them."""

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
LIVE = ["pending", "running", "stopping", "stopped", "shutting-down"]
_LONGEST_START = 1200
_LONGEST_STOP = 2 * 3600  # GPU instances stop as slowly as they end


class StillStopping(BakeryError):
    """AWS has accepted a stop, and is slow to carry it out."""


def run(cloud: aws.Cloud, request: Json) -> list[str]:
    """The new instances' ids, in launch order. One token for all tries, so that a retry launches nothing twice."""
    arguments = {**request, "ClientToken": secrets.token_hex(16)}
    launched = aws.retrying(lambda: cloud.ec2.run_instances(**arguments), *_TOO_NEW, timeout=60)["Instances"]
    return [raw["InstanceId"] for raw in sorted(launched, key=lambda raw: raw["AmiLaunchIndex"])]


def describe(cloud: aws.Cloud, ids: Sequence[str]) -> list[Json]:
    """In the order of `ids`."""

    def listing() -> list[Json]:
        return list(cloud.pages("ec2", "describe_instances", "Reservations", InstanceIds=list(ids)))

    reservations = aws.retrying(listing, "InvalidInstanceID.NotFound")
    found = {raw["InstanceId"]: raw for reservation in reservations for raw in reservation["Instances"]}
    return [found[id] for id in ids if id in found]


def why_ended(raw: Json) -> str:
    reason = raw.get("StateReason", {}).get("Message", "no reason given")
    return f"{raw['InstanceId']} is {raw['State']['Name']}: {reason}"


def describe_changed(cloud: aws.Cloud, ids: Sequence[str], has_changed: Callable[[Json], bool]) -> list[Json]:
    """After a change of ours: the first listing that shows it on each instance, or at last any."""
    for _ in lag.rounds(cloud, cloud.timing.longest_lag):
        found = describe(cloud, ids)
        if len(found) == len(ids) and all(has_changed(raw) or has_ended(raw) for raw in found):
            break
    return found


def has_ended(raw: Json) -> bool:
    return raw["State"]["Name"] in ("shutting-down", "terminated")


def wait_until(cloud: aws.Cloud, ids: Sequence[str], state: str, timeout: float | None = None) -> list[Json]:
    def reached() -> list[Json] | None:
        found = describe(cloud, ids)
        for raw in filter(has_ended, found):
            remedy = "An instance that ends at once often may not use its KMS key, or is over a volume quota."
            raise BakeryError(why_ended(raw), "" if cloud.is_local else remedy)
        return found if [raw["State"]["Name"] for raw in found] == [state] * len(ids) else None

    if state != "stopped":
        pause = 0.2 if cloud.is_local else 5
        return waiting.wait_for(reached, f"{', '.join(ids)} to be {state}", timeout or _LONGEST_START, pause)
    seconds = timeout or (90 if cloud.is_local else _LONGEST_STOP)
    for _ in lag.rounds(cloud, seconds):
        if found := reached():
            return found
    cause = f"AWS is still stopping {', '.join(ids)} after {times.human(seconds)}."
    raise StillStopping(cause, "`bakery cluster ls` shows when it is done.")


def public_address(cloud: aws.Cloud) -> Json:
    """For a lone interface. On other routes the subnet decides, since it may be the only way out."""
    return {"AssociatePublicIpAddress": True} if network.route(cloud) == "public" else {}


def instance_profile(name: str | None) -> Json:
    return {"IamInstanceProfile": {"Name": name}} if name else {}


def spot_market(most: float | None = None) -> Json:
    options = {"SpotInstanceType": "one-time", **({"MaxPrice": str(most)} if most else {})}
    return {"InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": options}}


def with_addresses(cloud: aws.Cloud, ids: Sequence[str]) -> list[Json]:
    def listed() -> list[Json] | None:
        found = describe(cloud, ids)
        reachable = [raw for raw in found if raw["State"]["Name"] == "running" and "PublicIpAddress" in raw]
        return found if len(reachable) == len(ids) else None

    return waiting.wait_for(listed, "the nodes' public addresses", 300)


def matching(cloud: aws.Cloud, wanted: dict[str, Any]) -> list[Json]:
    """Those that are not terminated, unless `wanted` names the states."""
    marks = aws.filters({"instance-state-name": LIVE, **wanted})
    reservations = cloud.pages("ec2", "describe_instances", "Reservations", Filters=marks, MaxResults=1000)
    return [instance for reservation in reservations for instance in reservation["Instances"]]
