"""AWS's prices in US dollars. Each function gives None where there is no price, and never fails the work."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from bakery import aws
from bakery.aws import network
from bakery.core import files, times

_KEPT_SECONDS = 7 * 86400
_PRICE_REGION = "us-east-1"  # the Price List API is in only a few
_PLAIN_LINUX = {"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}

Term = tuple[str, str]  # a product's attribute, and its value


@cache
def _listed(cloud: aws.Cloud, usage: str, *terms: Term) -> float | None:
    """The on-demand price of the product with these attributes whose usage type ends in `usage`. Kept for a week."""
    if cloud.endpoint:  # the local cloud has no prices
        return None
    if cloud.is_local:  # whatever answers on the loopback, its prices are not worth keeping
        return _ask_price_list(cloud, usage, terms)
    name = hashlib.sha256(repr((cloud.region, usage, terms)).encode()).hexdigest()[:24]
    kept = cloud.settings.cache / "prices" / name
    with suppress(OSError, ValueError):
        if time.time() - kept.stat().st_mtime < _KEPT_SECONDS:
            return float(kept.read_text())
    price = _ask_price_list(cloud, usage, terms)
    if price is not None:
        with suppress(OSError):
            files.write_atomic(kept, str(price))
    return price


def _ask_price_list(cloud: aws.Cloud, usage: str, terms: Sequence[Term]) -> float | None:
    attributes = {"regionCode": cloud.region, **dict(terms)}
    wanted = [{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in attributes.items()]
    with suppress(*aws.ERRORS, KeyError, ValueError):
        pricing = cloud.in_region(_PRICE_REGION).client("pricing", tries=2)
        answer = pricing.get_products(ServiceCode="AmazonEC2", Filters=wanted)
        for product in map(json.loads, answer["PriceList"]):
            if product["product"]["attributes"]["usagetype"].endswith(usage):
                [offer] = product["terms"]["OnDemand"].values()
                [dimension] = offer["priceDimensions"].values()
                price = float(dimension["pricePerUnit"]["USD"])
                if price > 0:
                    return price
    return None


def _on_demand(cloud: aws.Cloud, instance_type: str) -> float | None:
    """The hourly on-demand price of an instance type."""
    return _listed(cloud, f"BoxUsage:{instance_type}", ("instanceType", instance_type), *_PLAIN_LINUX.items())


@cache
def _spot(cloud: aws.Cloud, instance_type: str) -> float | None:
    """The hourly spot price of an instance type now, in the dearest zone."""
    with suppress(*aws.ERRORS):
        history = cloud.ec2.describe_spot_price_history(
            InstanceTypes=[network.any_type(instance_type)], ProductDescriptions=["Linux/UNIX"], StartTime=times.now()
        )
        return max((float(entry["SpotPrice"]) for entry in history["SpotPriceHistory"]), default=None)
    return None


def of_instances(cloud: aws.Cloud, types: Sequence[str], seconds: float, spot: bool = False) -> float | None:
    """The price of running one instance of each of these types for so long, without disks and traffic."""
    total = 0.0
    for instance_type, count in Counter(types).items():
        hourly = _spot(cloud, instance_type) if spot else _on_demand(cloud, instance_type)
        if hourly is None:
            return None
        total += count * hourly * max(seconds, 60) / 3600  # a minute is the least that is billed
    return round(total, 4)


def of_snapshot_gib(cloud: aws.Cloud) -> float | None:
    """The monthly price of storing one GiB of snapshots."""
    return _listed(cloud, "EBS:SnapshotUsage", ("productFamily", "Storage Snapshot"))
