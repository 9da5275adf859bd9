"""Finding and removing what a killed command left."""

import shutil
from contextlib import suppress
from dataclasses import dataclass

from bakery import aws
from bakery.aws import lag, lease, leftovers, notes, removal, tags
from bakery.aws.leftovers import Leftover
from bakery.core import progress, times
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.registry import admission


@dataclass(frozen=True)
class SweepRow:
    """A leftover, and whether this sweep removed it."""

    leftover: Leftover
    removed: bool

    def summary(self) -> Json:
        marks = self.leftover.tags
        return {
            "kind": self.leftover.kind,
            "id": self.leftover.id,
            "run": marks.get(tags.RUN),
            "expires": marks.get(tags.EXPIRES),
            "name": marks.get("Name"),
            "removed": self.removed,
        }


def sweep(cloud: aws.Cloud, run: str | None, act: bool) -> list[SweepRow]:
    """Find what has expired, or all that one run left. Nothing is removed unless `act` is true."""
    if run == "":
        raise BadInput("--run is empty.", "Give a run's id, or leave --run out to sweep what has expired.")
    search = _Search(cloud, run)
    if not act:
        return [SweepRow(item, removed=False) for item in search.listing()]
    leases = {item: _lease_of(item) for item in search.careful_listing()}
    for item, lease_id in search.noted().items():
        leases.setdefault(item, lease_id)
    removed: set[Leftover] = set()
    if leases:
        with progress.step("Sweep"):
            removed = removal.remove_all(cloud, search.listing, known=leases)
    unfinished = {lease_id for item, lease_id in leases.items() if item not in removed}
    for lease_id in set(leases.values()) - unfinished:
        shutil.rmtree(lease.folder(cloud.settings, lease_id), ignore_errors=True)
    _finish_admissions(cloud, search.filters)
    return [SweepRow(item, item in removed) for item in leases]


def expired(found: list[Leftover], now: str) -> list[Leftover]:
    """The leftovers whose whole lease has expired. Its group and key may serve an instance that has longer."""
    unexpired_leases = {_lease_of(item) for item in found if not _has_expired(item, now)}
    return [item for item in found if _lease_of(item) not in unexpired_leases]


def _lease_of(item: Leftover) -> str:
    return item.tags.get(tags.LEASE, item.id)


def _has_expired(item: Leftover, now: str) -> bool:
    try:
        return times.iso(times.parse_instant(item.tags[tags.EXPIRES])) <= now
    except (KeyError, ValueError):
        return False


class _Search:
    """Listings of what to sweep. Tags may have changed since a listing was made, so it remembers what it spared."""

    def __init__(self, cloud: aws.Cloud, run: str | None) -> None:
        self.cloud = cloud
        self.run = run
        self.now = times.iso()
        self.filters = {"tag-key": tags.RUN} if run is None else {f"tag:{tags.RUN}": run}
        self.spared_leases: set[str] = set()

    def listing(self) -> list[Leftover]:
        """What one listing shows to be sweepable."""
        found = leftovers.find(self.cloud, self.filters, admission.is_recorded)
        if self.run is not None:  # EC2 would take * and ? in the id for wildcards
            return [item for item in found if item.tags[tags.RUN] == self.run]
        over = set(expired(found, self.now))
        self.spared_leases |= {_lease_of(item) for item in found if item not in over}
        return [item for item in found if _lease_of(item) not in self.spared_leases]

    def careful_listing(self) -> list[Leftover]:
        """What several listings show. One may lack what was just made, or show a time limit that was just extended."""
        found: dict[Leftover, None] = {}
        for _ in lag.looks(self.cloud):
            found |= dict.fromkeys(self.listing())
        return [item for item in found if _lease_of(item) not in self.spared_leases]

    def noted(self) -> dict[Leftover, str]:
        """What the run has just made from this machine, each with its lease. No listing need show that yet."""
        if self.run is None:
            return {}
        folders = (self.cloud.settings.home / "leases").glob("*")
        return {item: folder.name for folder in folders for item in notes.recent(self.cloud, folder, self.run)}


def _finish_admissions(cloud: aws.Cloud, filters: dict[str, str]) -> None:
    """Make ready each image whose bake was killed just after it wrote the manifest."""
    for raw in leftovers.unready_images(cloud, filters):
        with suppress(*aws.FAILURES):  # `find` has warned if the record cannot be read
            if admission.is_recorded(cloud, raw):
                admission.tag_ready(cloud, raw)
