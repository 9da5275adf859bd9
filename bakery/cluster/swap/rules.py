"""What rules a swap out. No calls are made here.

The rules for images are those of "Replace the root volume for an Amazon EC2 instance without stopping it" in the EC2
User Guide.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from bakery import aws
from bakery.aws import deadline
from bakery.aws.timing import Timing
from bakery.cluster import request
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError, Outage
from bakery.core.files import Json
from bakery.registry.images import Image

_LAUNCH_INSTEAD = "`bakery cluster up` launches the image on new nodes."
# The fields in which an image must equal the instance, with what each is called.
_SAME = {"Architecture": "architecture", "VirtualizationType": "virtualization type", "UsageOperation": "billing code"}
# An image must have those of these that the instance has.
_FEATURES = {"EnaSupport": "ENA", "SriovNetSupport": "sriov-net", "TpmSupport": "NitroTPM"}


class SwapRefused(BakeryError):
    """A swap did not take place, and every node has the disk that it had."""

    is_outage = False  # AWS failed or could not be asked, so nothing is known to stand in the swap's way

    @classmethod
    def because_of(cls, cause: BakeryError) -> Self:
        """A refusal with the words and the exit code of its cause."""
        refusal = cls(cause.message, cause.remedy, cause.details)
        refusal.exit_code = cause.exit_code
        refusal.is_outage = isinstance(cause, Outage)
        return refusal


@contextmanager
def refusing() -> Iterator[None]:
    """Wrap work that changes no node: its errors become refusals, with their own words and exit code."""
    try:
        yield
    except aws.FAILURES as error:
        raise SwapRefused.because_of(aws.explain(error)) from error


def require_running(cluster: ClusterState) -> None:
    """Raise unless the cluster is launched, runs, and has time left."""
    name = cluster.name
    if not cluster.ready:
        raise BakeryError(f"The launch of {name} has not finished.", "Wait for it, or launch the cluster again.")
    for node in cluster.nodes:
        if node.state != "running":
            cause = f"{node} of {name} is {node.state}, and EC2 replaces only a running instance's disk."
            raise BakeryError(cause, f"`bakery cluster start {name}` starts the cluster.")
    if cluster.expires is None:
        raise BakeryError(f"{name} was started without a time limit.", f"`bakery cluster start {name}` gives it one.")
    if cluster.is_overdue:
        remedy = f"`bakery cluster extend {name} 1h` keeps it."
        raise BakeryError(f"{name} is past its time limit, {cluster.expires}.", remedy)


def require_all_nodes(cluster: ClusterState) -> None:
    if len(cluster.nodes) != cluster.size:
        cause = f"{cluster.name} has only {len(cluster.nodes)} of its {cluster.size} nodes."
        raise BakeryError(cause, "Launch it again.")


def require_fit(image: Image, raw: Json, ec2_type: Json) -> None:
    """Raise unless EC2 would put the image on this instance, which is of this type."""
    instance_type = raw["InstanceType"]
    if ec2_type.get("BareMetal"):
        raise BadInput(f"EC2 replaces no root volume on {instance_type}, which is bare metal.", _LAUNCH_INSTEAD)
    for key, words in _SAME.items():
        if key in raw and key in image.raw and raw[key] != image.raw[key]:
            cause = f"{image.name} has the {words} {image.raw[key]}, and the nodes have {raw[key]}."
            raise BadInput(cause, _LAUNCH_INSTEAD)
    if _product_codes(image.raw) != _product_codes(raw):
        raise BadInput(f"{image.name} has other Marketplace product codes than the nodes.", _LAUNCH_INSTEAD)
    for key, words in _FEATURES.items():
        if raw.get(key) and not image.raw.get(key):
            raise BadInput(f"The nodes use {words}, which {image.name} does not support.", _LAUNCH_INSTEAD)
    boot_mode = image.raw.get("BootMode")
    if boot_mode in ("legacy-bios", "uefi") and boot_mode not in ec2_type.get("SupportedBootModes", [boot_mode]):
        cause = f"{image.name} has the boot mode {boot_mode}, which {instance_type} does not support."
        raise BadInput(cause, "Launch it on another type.")


def _product_codes(raw: Json) -> set[str]:
    return {code["ProductCodeId"] for code in raw.get("ProductCodes", [])}


def require_size(image: Image, present_gib: int, reversible: bool) -> None:
    """Raise unless EC2 would replace a disk of this size by the image's, and if `reversible`, also go back."""
    gib = request.least_disk_gib(image.raw)
    sizes = f"{image.name} has a disk of {gib} GiB and the nodes have {present_gib}"
    remedy = f"Give both recipes one `builder.disk_gib`, and launch without --disk. {_LAUNCH_INSTEAD}"
    if gib < present_gib:
        raise BadInput(f"{sizes}, but EC2 replaces no root volume by a smaller one.", remedy)
    if gib > present_gib and reversible:
        raise BadInput(f"{sizes}, so EC2 would not swap them back.", remedy)


def require_lasting_limit(cluster: ClusterState, user_data: str, timing: Timing, on_disk: str = "") -> None:
    """Raise if a node with this user data would end itself after a swap, before it is told of its extended limit.

    `on_disk` is the limit that the disk to be attached knows, unless that is new.
    """
    first = deadline.of(user_data)
    if first is None or deadline.waits_on_a_new_disk(user_data):
        return
    known = max(times.iso(first), on_disk)
    logged_in_by = times.iso(times.now() + timedelta(seconds=timing.longest_replacement + timing.longest_boot))
    if known < logged_in_by and known < str(cluster.expires):
        cause = f"After a swap the nodes of {cluster.name} would end at an earlier time limit, {known}."
        raise BakeryError(cause, "`bakery cluster stop` and `start` renew that limit.")
