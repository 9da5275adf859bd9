"""AWS's prices in US dollars. Each function gives None where there is no price, and never fails the work."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from bakery import aws
from bakery.core import files, times

_KEPT_SECONDS = 7 * 86400
_PRICE_REGION = "us-east-1"  # the Price List API is in only a few


@cache
def _listed(cloud: aws.Cloud, usage: str, *terms: tuple[str, str]) -> float | None:
    """The on-demand price of the product with these attributes whose usage type holds `usage`."""
    if cloud.endpoint:  # the local cloud has no prices
        return None
    name = hashlib.sha256(repr((cloud.region, usage, terms)).encode()).hexdigest()[:24]
    kept = None if cloud.is_local else cloud.settings.cache / "prices" / name
    with suppress(OSError, ValueError):
        if kept and time.time() - kept.stat().st_mtime < _KEPT_SECONDS:
            return float(kept.read_text())
    wanted = [
        {"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in (("regionCode", cloud.region), *terms)
    ]
    with suppress(*aws.ERRORS, KeyError, ValueError):
        answer = (
            cloud.in_region(_PRICE_REGION)
            .client("pricing", tries=2)
            .get_products(ServiceCode="AmazonEC2", Filters=wanted)
        )
        for product in map(json.loads, answer["PriceList"]):
            if product["product"]["attributes"]["usagetype"].endswith(usage):
                [offer] = product["terms"]["OnDemand"].values()
                [dimension] = offer["priceDimensions"].values()
                if price := float(dimension["pricePerUnit"]["USD"]):
                    with suppress(OSError):
                        if kept:
                            files.write_atomic(kept, str(price))
                    return price
    return None


@cache
def _spot(cloud: aws.Cloud, instance_type: str) -> float | None:
    """Of the dearest zone, now."""
    with suppress(*aws.ERRORS):
        history = cloud.ec2.describe_spot_price_history(
            InstanceTypes=[instance_type], ProductDescriptions=["Linux/UNIX"], StartTime=times.now()
        )
        return max((float(entry["SpotPrice"]) for entry in history["SpotPriceHistory"]), default=None)
    return None


def of_instances(cloud: aws.Cloud, types: Sequence[str], seconds: float, spot: bool = False) -> float | None:
    """Instance time alone, without disks and traffic."""
    total = 0.0
    for kind, count in Counter(types).items():
        plain = {"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}
        hourly = (
            _spot(cloud, kind) if spot else _listed(cloud, f"BoxUsage:{kind}", ("instanceType", kind), *plain.items())
        )
        if hourly is None:
            return None
        total += count * hourly * max(seconds, 60) / 3600  # a minute is the least that is billed
    return round(total, 4)


def of_snapshot_gib(cloud: aws.Cloud) -> float | None:
    """For a month."""
    return _listed(cloud, "EBS:SnapshotUsage", ("productFamily", "Storage Snapshot"))
