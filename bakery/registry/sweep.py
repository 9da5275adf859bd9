"""Finding and removing what a killed command left."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass

from bakery import aws
from bakery.aws import instances, lag, lease, leftovers, notes, removal, tags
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
    """Find what has expired, or all that one run left, but for stopped clusters. Only `act` removes it."""
    if run == "":
        raise BadInput("--run is empty.", "Give a run's id, or leave --run out to sweep what has expired.")
    search = _Search(cloud, run)
    if not act:
        found = search.listing()
        search.say_what_is_stopped()
        return [SweepRow(item, removed=False) for item in found]

    started = time.time()
    leases = {item: _lease_of(item) for item in search.careful_listing()}
    for item, lease_id in search.noted().items():
        leases.setdefault(item, lease_id)
    removed: set[Leftover] = set()
    if search.without_spared(leases):
        with progress.step("Sweep"):
            removed = _remove(search, leases)
    search.say_what_is_stopped()
    unfinished = {lease_id for item, lease_id in leases.items() if item not in removed}
    _forget(cloud, set(leases.values()) - unfinished - search.spared_leases - set(search.stopped), started)
    _finish_admissions(cloud, search.filters)
    taken = search.without_spared(leases)
    return [SweepRow(item, item in removed) for item in leases if item in taken or item in removed]


def _remove(search: "_Search", leases: dict[Leftover, str]) -> set[Leftover]:
    """Remove what is still sweepable of these leases. Leases that appear meanwhile are newer, and stay."""

    def listing() -> list[Leftover]:
        return [item for item in search.listing() if _lease_of(item) in leases.values()]

    search.look_again()
    return removal.remove_all(search.cloud, listing, known=search.without_spared(leases))


def _forget(cloud: aws.Cloud, lease_ids: set[str], started: float) -> None:
    """Remove the folders, with the keys, of leases of which nothing is left."""
    for lease_id in lease_ids:
        folder = lease.folder(cloud.settings, lease_id)
        # The first release gives a new cluster the folder of the last one of its name.
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime <= started:
                shutil.rmtree(folder, ignore_errors=True)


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


def _is_stopped_node(item: Leftover) -> bool:
    """Whether it is a stopped node of a cluster whose launch has finished, so that its disk may hold work."""
    if item.kind != "instance" or tags.CLUSTER not in item.tags or item.tags.get(tags.STATE) != tags.READY:
        return False
    return item.raw["State"]["Name"] in ("stopping", "stopped")


class _Search:
    """Listings of what to sweep. Tags may have changed since a listing was made, so it remembers what it spared."""

    def __init__(self, cloud: aws.Cloud, run: str | None) -> None:
        self.cloud = cloud
        self.run = run
        self.now = times.iso()
        self.filters = {"tag-key": tags.RUN} if run is None else {f"tag:{tags.RUN}": run}
        self.spared_leases: set[str] = set()
        self.stopped: dict[str, set[Leftover]] = {}  # the stopped nodes, by their lease

    def listing(self) -> list[Leftover]:
        """What one listing shows to be sweepable."""
        return self._judge(leftovers.find(self.cloud, self.filters, admission.is_recorded))

    def look_again(self) -> None:
        """Note the clusters that were stopped or extended while we waited. The instances come last, to be freshest."""
        self.listing()
        described = instances.matching(self.cloud, self.filters)
        self._judge([Leftover("instance", raw["InstanceId"], raw) for raw in described])

    def _judge(self, found: list[Leftover]) -> list[Leftover]:
        """Note the reasons to spare that a listing gives, and give the rest of it."""
        if self.run is None:
            over = set(expired(found, self.now))
            self.spared_leases |= {_lease_of(item) for item in found if item not in over}
        else:  # EC2 would take * and ? in the id for wildcards
            found = [item for item in found if item.tags[tags.RUN] == self.run]
        for node in filter(_is_stopped_node, found):
            self.stopped.setdefault(_lease_of(node), set()).add(node)
        return self.without_spared({item: _lease_of(item) for item in found})

    def careful_listing(self) -> list[Leftover]:
        """What several listings show. One may lack what was just made, or show a time limit that was just extended."""
        found: dict[Leftover, str] = {}
        for _ in lag.looks(self.cloud):
            found |= {item: _lease_of(item) for item in self.listing()}
        return self.without_spared(found)

    def without_spared(self, leases: dict[Leftover, str]) -> list[Leftover]:
        """Those of the items, each given with its lease, that no listing has given a reason to spare."""
        return [item for item, lease_id in leases.items() if not self._is_spared(item, lease_id)]

    def _is_spared(self, item: Leftover, lease_id: str) -> bool:
        if lease_id in self.spared_leases:
            return True
        if lease_id not in self.stopped:
            return False
        # In a cluster that is only partly stopped, a node that runs past its limit still has to end.
        is_overdue = self.run is None and item.kind == "instance" and item not in self.stopped[lease_id]
        return not is_overdue

    def say_what_is_stopped(self) -> None:
        """Name the clusters that would have been swept if they were not stopped."""
        for lease_id, nodes in self.stopped.items():
            if lease_id not in self.spared_leases:
                name = next(iter(nodes)).tags[tags.CLUSTER]
                progress.note(f"The cluster {name} is stopped, so it is spared. `bakery cluster down {name}` ends it.")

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
