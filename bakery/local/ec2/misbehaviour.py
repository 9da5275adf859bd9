"""EC2 on a bad day, switched on by `bakery local misbehave`.

Each choice is drawn from the seed, what is being decided, and how often that was decided before.
"""

import copy
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bakery.local.ec2.call import KINDS
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Resource, Store

# The listings that lag, and the kind of resource that each shows.
LISTINGS = {
    "DescribeAddresses": "elastic-ip",
    "DescribeImages": "image",
    "DescribeInstances": "instance",
    "DescribeKeyPairs": "key-pair",
    "DescribeLaunchTemplates": "launch-template",
    "DescribePlacementGroups": "placement-group",
    "DescribeSecurityGroups": "security-group",
    "DescribeSnapshots": "snapshot",
}
# A state can still be shown for this many listings after it has changed, and for this long.
_STALE_LISTINGS = 3
_STALE_SECONDS = 3
_TERMINATION_SECONDS = (1, 3)
# In AWS's words, as hashicorp/packer#8740 and users' logs of CreateFleet quote them.
_NO_SPOT = (
    ("InsufficientInstanceCapacity", "There is no Spot capacity available that matches your request."),
    (
        "UnfulfillableCapacity",
        "Unable to fulfill capacity due to your request configuration. Please adjust your request and try again.",
    ),
)


@dataclass
class _Version:
    """All resources of one kind in one region, as they were for a while."""

    resources: dict[str, Resource]
    replaced_at: float | None = None
    listings_since: int = 0

    def is_same(self, resources: list[Resource]) -> bool:
        return {resource_id: old.data for resource_id, old in self.resources.items()} == {
            new.id: new.data for new in resources
        }

    def can_be_shown(self) -> bool:
        if self.replaced_at is None:
            return True
        return self.listings_since < _STALE_LISTINGS and time.monotonic() - self.replaced_at < _STALE_SECONDS


class _Past(Store):
    """The store, with one kind of resource as it used to be. For reading only."""

    def __init__(self, present: Store, kind: str, version: _Version) -> None:
        self._present = present
        self._kind = kind
        self._version = version

    def get(self, kind: str, resource_id: str) -> Resource | None:
        return self._version.resources.get(resource_id) if kind == self._kind else self._present.get(kind, resource_id)

    def all(self, kind: str, owner: Caller | None = None) -> list[Resource]:
        if kind != self._kind:
            return self._present.all(kind, owner)
        return [resource for resource in self._version.resources.values() if owner in (None, resource.owner)]


@dataclass
class Misbehaviour:
    """The choices of one seed, and the past states that listings may show. Callers hold the store's lock."""

    seed: int
    store: Store
    _draws: Counter[str] = field(default_factory=Counter)
    _history: dict[tuple[str, str], list[_Version]] = field(default_factory=lambda: defaultdict(list))
    _refused: set[str] = field(default_factory=set)  # ids
    _zone_without_spot: str | None = None

    def _dice(self, question: str) -> random.Random:
        self._draws[question] += 1
        return random.Random(f"{self.seed} {question} {self._draws[question]}")

    def observe(self, region: str) -> None:
        """Remember how things stand. This is called before each request."""
        for kind in LISTINGS.values():
            history = self._history[region, kind]
            present = [resource for resource in self.store.all(kind) if resource.region == region]
            if not history or not history[-1].is_same(present):
                if history:
                    history[-1].replaced_at = time.monotonic()
                history.append(_Version({resource.id: copy.deepcopy(resource) for resource in present}))
            history[:] = [version for version in history if version.can_be_shown()]

    def view(self, region: str, action: str) -> Store:
        """The store as one listing sees it. Each is drawn on its own, so it can be older than the one before."""
        kind = LISTINGS[action]
        *earlier, present = self._history[region, kind]
        dice = self._dice(action)
        shown = dice.choice(earlier) if earlier and dice.random() < 0.6 else present
        for version in earlier:
            version.listings_since += 1
        return _Past(self.store, kind, shown)

    def refuse_what_is_new(self, region: str, action: str, values: list[str]) -> None:
        """Perhaps refuse a call that names a new resource, once for each resource."""
        for kind in LISTINGS.values():
            *earlier, present = self._history[region, kind]
            for resource_id in values:
                is_new = resource_id in present.resources and any(
                    resource_id not in version.resources for version in earlier
                )
                if is_new and resource_id not in self._refused and self._dice(action).random() < 0.5:
                    self._refused.add(resource_id)
                    raise Refusal(KINDS[kind].missing, f"The {kind} ID '{resource_id}' does not exist")

    def termination_seconds(self) -> float:
        """How much longer an instance is to stay `shutting-down`."""
        return self._dice("termination").uniform(*_TERMINATION_SECONDS)

    def require_spot_capacity(self, zone: str) -> None:
        """Refuse spot fleets in the first zone in which one was asked for."""
        if self._zone_without_spot is None:
            self._zone_without_spot = zone
        if zone == self._zone_without_spot:
            raise Refusal(*self._dice("fleet").choice(_NO_SPOT))
