"""Why Packer failed, and whether to run it again."""

import re
from collections.abc import Iterator

from bakery import aws
from bakery.aws import instances, lag
from bakery.aws.network import Subnet
from bakery.bake.ami.transcript import Transcript
from bakery.core import process, progress
from bakery.core.errors import BakeryError, NoCapacity

_LONGEST_QUOTA_WAIT = 3600
# Of a spot fleet's errors Packer prints only the messages. These parts of them give the codes.
_FLEET_MESSAGES = {
    "There is no Spot capacity available": "InsufficientInstanceCapacity",
    "We currently do not have sufficient": "InsufficientInstanceCapacity",
    "Unable to fulfill capacity": "UnfulfillableCapacity",
    "lower than the minimum required Spot request fulfillment price": "SpotMaxPriceTooLow",
    "is not supported in your requested Availability Zone": "Unsupported",
    "Max spot instance count exceeded": "MaxSpotInstanceCountExceeded",
    "more vCPU capacity than your current vCPU limit": "VcpuLimitExceeded",
}
_NOT_VISIBLE_YET = re.compile(r"Invalid\w+\.NotFound|InvalidAMIID\.Unavailable|No AMI was found|does not exist")


class NoQuota(NoCapacity):
    """Another zone would not help, but the end of another instance might."""


class TooEarly(BakeryError):
    """EC2 did not know something that was just made, such as the key pair. Nothing was launched."""


def of(transcript: Transcript) -> BakeryError:
    if failure := transcript.failure:
        output = failure["output"] or transcript.packer_error()
        return BakeryError(
            f"The task '{failure['task']}' failed.", "Correct it or the recipe.", process.tail(output, 25)
        )
    details = transcript.packer_error()
    if transcript.instance_id is None:
        if code := _shortage(details):
            cause = f"AWS has no builder to give: {code}."
            if code in aws.NO_QUOTA:
                return NoQuota(cause, "End what you do not need, or ask for more in Service Quotas.", details)
            return NoCapacity(cause, "Try later, or another `builder.instance_type`.", details)
        if _NOT_VISIBLE_YET.search(details):
            return TooEarly("Packer failed.", "Correct what it names, or bake again.", details)
    return BakeryError("Packer failed.", "Correct what it names, or bake again.", details)


def _shortage(details: str) -> str | None:
    """The code with which AWS refused a launch for lack of capacity or quota."""
    if named := re.search(rf"\b({'|'.join(aws.NO_CAPACITY + aws.NO_QUOTA)})\b", details):
        return named[1]
    return next((code for words, code in _FLEET_MESSAGES.items() if words in details), None)


class Retries:
    """Decides what to do after Packer could launch no builder."""

    def __init__(self, cloud: aws.Cloud, subnets: list[Subnet], instance_type: str) -> None:
        self.cloud, self.instance_type = cloud, instance_type
        self.subnets = list(subnets)  # the first is the one to try
        self._for_lag = lag.rounds(cloud, cloud.timing.longest_lag)
        self._for_quota = lag.rounds(cloud, 5 if cloud.is_local else _LONGEST_QUOTA_WAIT)
        self._for_an_idle_region = lag.Patience(0 if cloud.is_local else 120)
        self._has_said_quota = False

    def prepare(self, failure: BakeryError) -> bool:
        """Wait or change the zone. Says whether another try is worth it."""
        if isinstance(failure, NoQuota):
            return self._wait_for_quota(failure)
        if isinstance(failure, TooEarly):
            return _one_more(self._for_lag)
        if isinstance(failure, NoCapacity) and len(self.subnets) > 1:
            progress.warn(f"No {self.instance_type} in {self.subnets.pop(0).zone}; trying another zone.")
            return True
        return False

    def _wait_for_quota(self, failure: BakeryError) -> bool:
        if not self._has_said_quota:
            progress.warn(f"{failure.message} Waiting for other instances to end.")
            self._has_said_quota = True
        others = instances.matching(
            self.cloud, {"instance-state-name": ["pending", "running", "stopping", "shutting-down"]}
        )
        if not others and self._for_an_idle_region.is_spent():
            return False  # the quota is too small for this builder alone
        return _one_more(self._for_quota)


def _one_more(rounds: Iterator[None]) -> bool:
    for _ in rounds:
        return True
    return False
