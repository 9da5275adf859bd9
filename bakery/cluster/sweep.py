"""Finding and removing what a killed command left."""

import shutil
from collections import defaultdict

from bakery import aws, progress, tags, times
from bakery.cluster import lease
from bakery.cluster.lease import Leftover
from bakery.errors import BadInput
from bakery.files import Json


def expired(leftovers: list[Leftover], now: str) -> list[Leftover]:
    """A lease goes whole or not at all, since its group and key serve an instance that may have longer."""
    leases = defaultdict(list)
    for item in leftovers:
        leases[item.tags.get(tags.LEASE, item.id)].append(item)

    def is_over(item: Leftover) -> bool:
        try:
            return times.iso(times.parse_instant(item.tags[tags.EXPIRES])) <= now
        except (KeyError, ValueError):
            return False

    return [item for item in leftovers if all(map(is_over, leases[item.tags.get(tags.LEASE, item.id)]))]


def sweep(cloud: aws.Cloud, run: str | None, act: bool) -> list[Json]:
    """What has expired, or all of one run. Changes nothing unless `act`."""
    if run == "":
        raise BadInput("--run is empty.", "Give a run's id, or leave --run out to sweep what has expired.")
    now = times.iso()

    def listing() -> list[Leftover]:
        if run is None:
            return expired(lease.find(cloud, {"tag-key": tags.RUN}), now)
        # EC2 would take * and ? in the id for wildcards.
        return [item for item in lease.find(cloud, {f"tag:{tags.RUN}": run}) if item.tags[tags.RUN] == run]

    found = listing()
    if act and found:
        with progress.step("Sweep"):
            lease.remove(cloud, listing)
        for item in found:
            shutil.rmtree(lease.folder(cloud.settings, item.tags.get(tags.LEASE, "")), ignore_errors=True)
    details = {"run": tags.RUN, "expires": tags.EXPIRES, "name": "Name"}
    return [
        {"kind": item.kind, "id": item.id, **{key: item.tags.get(tag) for key, tag in details.items()}, "removed": act}
        for item in found
    ]
