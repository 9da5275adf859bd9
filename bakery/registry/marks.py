"""A prune's marks on the versions that it is about to remove, which nobody may then start to use.

The mark that counts is in the ledger. A tag on the AMIs repeats it for launchers that cannot read S3.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from bakery import aws
from bakery.aws import tags
from bakery.core import times
from bakery.registry import ledger
from bakery.registry.images import Image, RegionalAmi
from bakery.registry.ledger import Ledger
from bakery.registry.record import Record

TAG = "bakery:condemned"
# A removal starts only under a mark that has this long left.
SHORTEST_REST = timedelta(minutes=5)
_TAGGED_AT_ONCE = 200


def is_tagged(image: Image) -> bool:
    """Whether the AMI carries a mark that has not lapsed."""
    try:
        return times.parse_instant(image.tags[TAG]) + ledger.CONDEMNED_FOR > times.now()
    except (KeyError, ValueError, OverflowError):
        return False


def will_last(current: Ledger, version: str) -> bool:
    """Whether the version has a mark with enough time left to remove it."""
    if version not in current.condemned:
        return False
    return times.parse_instant(current.condemned[version]) > times.now() - ledger.CONDEMNED_FOR + SHORTEST_REST


class Marks:
    """The marks of one prune."""

    def __init__(self, record: Record, recipe: str) -> None:
        self.record = record
        self.recipe = recipe
        self._own: dict[str, str] = {}  # the marks that no other prune relies on, by version
        self._tagged: dict[str, Sequence[RegionalAmi]] = {}

    def set(self, amis: Mapping[str, Sequence[RegionalAmi]], held: Callable[[Ledger], Collection[str]]) -> None:
        """Mark the versions that are the keys of `amis`, except those that the ledger has come to hold."""
        own_before = dict(self._own)

        def mark(current: Ledger) -> Ledger:
            earlier = current.still_condemned()
            now = times.iso()
            self._own = dict(own_before)  # a write that lost a race is tried again
            marked = {}
            for version in sorted(amis.keys() - held(current)):
                if version in earlier and earlier[version] != own_before.get(version):
                    # Another prune's. A changed time tells it that it is no longer alone, and neither lifts the mark.
                    self._own.pop(version, None)
                    marked[version] = max(now, times.iso(times.parse_instant(earlier[version]) + timedelta(seconds=1)))
                else:
                    self._own[version] = now
                    marked[version] = now
            return current.with_condemned(marked)

        after = ledger.update(self.record, self.recipe, mark)
        marked = {version: amis[version] for version in amis if version in after.condemned}
        self._tagged |= marked
        tag = tags.listed({TAG: times.iso()})
        for cloud, ami_ids in self._in_portions(marked.values()):
            with suppress(aws.ClientError):  # one may be gone already, or have all the tags that EC2 allows
                cloud.ec2.create_tags(Resources=ami_ids, Tags=tag)

    def lift(self, versions: Collection[str]) -> None:
        """Take this prune's marks off versions that stay after all."""
        ours = {version: self._own[version] for version in versions if version in self._own}
        if not ours:
            return

        def unchanged(current: Ledger) -> list[str]:
            return [version for version, since in ours.items() if current.condemned.get(version) == since]

        lifted = unchanged(ledger.read(self.record, self.recipe))
        if lifted:
            ledger.update(self.record, self.recipe, lambda current: current.without_condemned(unchanged(current)))
        for version in ours:
            del self._own[version]
        for cloud, ami_ids in self._in_portions([self._tagged.get(version, ()) for version in lifted]):
            with suppress(aws.ClientError):  # the tag lapses as the mark does
                cloud.ec2.delete_tags(Resources=ami_ids, Tags=[{"Key": TAG}])

    def _in_portions(self, groups: Collection[Sequence[RegionalAmi]]) -> Iterator[tuple[aws.Cloud, list[str]]]:
        """The AMIs' ids by region, as many at a time as one call takes."""
        by_region = defaultdict(list)
        for group in groups:
            for ami in group:
                by_region[ami.region].append(ami.ami_id)
        for region, ami_ids in by_region.items():
            for start in range(0, len(ami_ids), _TAGGED_AT_ONCE):
                yield self.record.cloud.in_region(region), ami_ids[start : start + _TAGGED_AT_ONCE]
