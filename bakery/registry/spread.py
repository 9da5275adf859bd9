"""Bringing a channel's SSM parameter into step with the ledger, in every region."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from bakery import aws
from bakery.aws import lag
from bakery.core import times, waiting
from bakery.core.errors import BakeryError
from bakery.registry import copies, ledger, pointers
from bakery.registry.record import Record

_REWRITE_AFTER_SECONDS = 10
_PATIENCE_SECONDS = 120


def to_region(record: Record, recipe: str, channel: str, region: str) -> bool:
    """Write a region's parameter until it agrees with the ledger. Gives False if the region lacks the image.

    SSM has no compare-and-swap and validates an image after it has answered, so only reading both
    again shows that a write took effect and that no racing writer overtook it. A write that was held up may undo a
    later move, so this never gives up between a write and those reads, and its patience starts anew with each target.
    """
    cloud = record.cloud.in_region(region)
    name = pointers.parameter(recipe, channel)
    awaited: str | None = None
    written_at: float | None = None
    patience = lag.Patience(_PATIENCE_SECONDS)

    def attempt() -> Literal["agreed", "lagging"] | None:
        nonlocal awaited, written_at, patience
        current = pointers.value(cloud, name)
        wanted = _target_in(record, recipe, channel, region)
        if wanted is None:
            return "lagging"
        if current == wanted:
            return "agreed"
        if wanted != awaited:
            awaited = wanted
            written_at = None
            patience = lag.Patience(_PATIENCE_SECONDS)
        elif patience.is_spent():
            waited = times.human(_PATIENCE_SECONDS)
            raise BakeryError(f"Gave up after {waited} waiting for {name} in {region} to change.", "Try again.")
        if written_at is None or time.monotonic() - written_at > _REWRITE_AFTER_SECONDS:
            written_at = None
            with aws.tolerating("TooManyUpdates"):
                cloud.client("ssm").put_parameter(
                    Name=name, Value=wanted, Type="String", DataType="aws:ec2:image", Overwrite=True
                )
                written_at = time.monotonic()
        return None

    return waiting.wait_for(attempt, f"{name} in {region}", timeout=math.inf) == "agreed"


def _target_in(record: Record, recipe: str, channel: str, region: str) -> str | None:
    """The AMI that the ledger has for the channel by now, or None if the region has no copy of it."""
    target = ledger.read(record, recipe).target(channel)
    assert target
    if region == record.cloud.region:
        return target.ami_id
    copy = copies.find(record, recipe, target.version, region)
    return copy.ami_id if copy else None


def to_all_regions(record: Record, recipe: str, channel: str, others: list[str]) -> dict[str, str]:
    """Write the home region's parameter, which must succeed, then the others. Gives those that lag, and why."""
    to_region(record, recipe, channel, record.cloud.region)

    def why_it_lags(region: str) -> str | None:
        try:
            has_image = to_region(record, recipe, channel, region)
        except aws.FAILURES as error:
            return aws.explain(error).message
        return None if has_image else "it has no copy of that version"

    with ThreadPoolExecutor(8) as pool:
        causes = list(pool.map(why_it_lags, others))
    return {region: cause for region, cause in zip(others, causes, strict=True) if cause}
