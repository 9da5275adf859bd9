"""Launching instances and waiting for them."""

import secrets
from collections.abc import Sequence

from bakery import aws, process
from bakery.cluster import ssh
from bakery.errors import BakeryError
from bakery.files import Json

# What was made a moment ago may not be known to RunInstances yet.
_TOO_NEW = (
    "InvalidAMIID.NotFound",
    "InvalidGroup.NotFound",
    "InvalidKeyPair.NotFound",
    "InvalidPlacementGroup.Unknown",
)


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


def wait_until(cloud: aws.Cloud, ids: Sequence[str], state: str, timeout: float = 1200) -> list[Json]:
    def reached() -> list[Json] | None:
        found = describe(cloud, ids)
        for raw in found:
            if raw["State"]["Name"] in ("shutting-down", "terminated"):
                remedy = "An instance that ends at once often may not use its KMS key, or is over a volume quota."
                raise BakeryError(why_ended(raw), "" if cloud.is_local else remedy)
        return found if [raw["State"]["Name"] for raw in found] == [state] * len(ids) else None

    return process.wait_for(reached, f"{', '.join(ids)} to be {state}", timeout, 0.2 if cloud.is_local else 5)


def public_address(cloud: aws.Cloud) -> Json:
    """For a lone interface. On other routes the subnet decides, since it may be the only way out."""
    return {"AssociatePublicIpAddress": True} if ssh.route(cloud) == "public" else {}


def instance_profile(name: str | None) -> Json:
    return {"IamInstanceProfile": {"Name": name}} if name else {}


def spot_market(most: float | None = None) -> Json:
    options = {"SpotInstanceType": "one-time", **({"MaxPrice": str(most)} if most else {})}
    return {"InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": options}}


def with_addresses(cloud: aws.Cloud, ids: Sequence[str]) -> list[Json]:
    def listed() -> list[Json] | None:
        found = describe(cloud, ids)
        return found if all("PublicIpAddress" in raw for raw in found) else None

    return process.wait_for(listed, "the nodes' public addresses", 300)
