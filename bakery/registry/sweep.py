"""Finding and removing what a killed command left."""

import shutil
from collections import defaultdict
from contextlib import suppress

from bakery import aws
from bakery.aws import lag, lease, leftovers, notes, removal, tags
from bakery.aws.leftovers import Leftover
from bakery.core import progress, times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.registry import admission


def _lease_of(item: Leftover) -> str:
    return item.tags.get(tags.LEASE, item.id)


def expired(found: list[Leftover], now: str) -> list[Leftover]:
    """A lease goes whole or not at all, since its group and key serve an instance that may have longer."""
    leases = defaultdict(list)
    for item in found:
        leases[_lease_of(item)].append(item)

    def is_over(item: Leftover) -> bool:
        try:
            return times.iso(times.parse_instant(item.tags[tags.EXPIRES])) <= now
        except (KeyError, ValueError):
            return False

    return [item for item in found if all(map(is_over, leases[_lease_of(item)]))]


class _Sweep:
    """Listings of what to sweep. Tags may have changed since a listing was made, so it remembers what it spared."""

    def __init__(self, cloud: aws.Cloud, run: str | None) -> None:
        self.cloud, self.run, self.now = cloud, run, times.iso()
        self.wanted = {"tag-key": tags.RUN} if run is None else {f"tag:{tags.RUN}": run}
        self.spared: set[str] = set()  # leases

    def listing(self) -> list[Leftover]:
        found = leftovers.find(self.cloud, self.wanted, admission.is_recorded)
        if self.run is not None:  # EC2 would take * and ? in the id for wildcards
            return [item for item in found if item.tags[tags.RUN] == self.run]
        over = set(expired(found, self.now))
        self.spared |= {_lease_of(item) for item in found if item not in over}
        return [item for item in found if _lease_of(item) not in self.spared]

    def careful_listing(self) -> list[Leftover]:
        """One listing may lack what a killed command has just made, or show a time limit that was just extended."""
        found: dict[Leftover, None] = {}
        for _ in lag.looks(self.cloud):
            found |= dict.fromkeys(self.listing())
        return [item for item in found if _lease_of(item) not in self.spared]

    def noted(self) -> dict[Leftover, str]:
        """What the run has just made from this machine, with its lease. No listing need show that yet."""
        if self.run is None:
            return {}
        folders = (self.cloud.settings.home / "leases").glob("*")
        return {item: folder.name for folder in folders for item in notes.recent(self.cloud, folder, self.run)}

    def finish_registrations(self) -> None:
        """A bake that was killed just after it wrote its manifest has left a good image that does not resolve yet."""
        for raw in leftovers.unready_images(self.cloud, self.wanted):
            with suppress(*aws.FAILURES):  # `find` has warned if the record cannot be read
                if admission.is_recorded(self.cloud, raw):
                    admission.tag_ready(self.cloud, raw)


def sweep(cloud: aws.Cloud, run: str | None, act: bool) -> list[Json]:
    """What has expired, or all of one run. Changes nothing unless `act`."""
    if run == "":
        raise BadInput("--run is empty.", "Give a run's id, or leave --run out to sweep what has expired.")
    search = _Sweep(cloud, run)
    found = search.careful_listing() if act else search.listing()
    if not act:
        return [_row(item, removed=False) for item in found]
    leases = {item: _lease_of(item) for item in found}
    leases |= {item: lease_id for item, lease_id in search.noted().items() if item not in leases}
    removed: set[Leftover] = set()
    if leases:
        with progress.step("Sweep"):
            removed = removal.remove_all(cloud, search.listing, known=leases)
    unfinished = {lease_id for item, lease_id in leases.items() if item not in removed}
    for lease_id in set(leases.values()) - unfinished:
        shutil.rmtree(lease.folder(cloud.settings, lease_id), ignore_errors=True)
    search.finish_registrations()
    return [_row(item, item in removed) for item in leases]


def _row(item: Leftover, removed: bool) -> Json:
    details = {"run": item.tags.get(tags.RUN), "expires": item.tags.get(tags.EXPIRES), "name": item.tags.get("Name")}
    return {"kind": item.kind, "id": item.id, **details, "removed": removed}
