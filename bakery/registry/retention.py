"""Which of a recipe's images a prune must keep, and why. This decides from facts alone, and calls no cloud."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from bakery.registry.images import Image
from bakery.registry.ledger import Ledger
from bakery.registry.ties import RegionalAmi
from bakery.registry.usage import Use


@dataclass(frozen=True)
class Policy:
    """What the user asked of a prune."""

    keep: int  # the newest so many stay
    before: str | None = None  # an instant: only images older than it go
    include_shared: bool = False
    deprecate: bool = False


@dataclass(frozen=True)
class Facts:
    """What the account shows about one recipe's images."""

    images: Sequence[Image]  # oldest first
    ledger: Ledger
    children: Mapping[str, str] = field(default_factory=dict)  # a child's name, by the parent's version
    copies: Mapping[str, Sequence[RegionalAmi]] = field(default_factory=dict)  # by version
    uses: Mapping[str, Use] = field(default_factory=dict)  # by AMI id
    shared: Collection[str] = ()  # AMI ids

    def lasting_versions(self) -> set[str]:
        """The versions that no prune is removing. One that was just removed may still be listed, and must not count."""
        return {image.version for image in self.images} - self.ledger.still_condemned().keys()

    def amis(self, image: Image) -> list[RegionalAmi]:
        """The image's copies and then its original, so that a removal cut short leaves the way to the rest."""
        return [*self.copies.get(image.version, ()), RegionalAmi(image.region, image.raw)]


@dataclass(frozen=True)
class Decision:
    """An image and the reasons to keep it. With none, it goes."""

    image: Image
    reasons: tuple[str, ...]


def choose(facts: Facts, policy: Policy) -> list[Decision]:
    """A decision for each image, newest first."""
    lasting = facts.lasting_versions()
    held = held_by_ledger(facts.ledger, lasting)
    decisions = []
    newer = 0
    for image in reversed(facts.images):
        reasons = list(held.get(image.version, []))
        if newer < policy.keep:
            reasons.append(f"among the newest {policy.keep}")
        if image.version in lasting:
            newer += 1
        if policy.before and image.created >= policy.before:
            reasons.append("not old enough")
        if image.version in facts.children:
            reasons.append(f"parent of {facts.children[image.version]}")
        for ami in facts.amis(image):
            use = facts.uses.get(ami.ami_id)
            if use and use.user not in reasons:  # the ledger has named the channels already
                reasons.append(f"used by {use.user} in {use.region}")
            if ami.ami_id in facts.shared and not policy.include_shared:
                reasons.append(f"shared in {ami.region}")
            if ami.raw.get("DeregistrationProtection", "disabled") != "disabled":
                reasons.append(f"protected from deregistration in {ami.region}")
        decisions.append(Decision(image, tuple(reasons)))
    return decisions


def going(facts: Facts, policy: Policy) -> list[Image]:
    """The images that nothing keeps, newest first."""
    return [decision.image for decision in choose(facts, policy) if not decision.reasons]


def held_by_ledger(ledger: Ledger, existing: Collection[str]) -> dict[str, list[str]]:
    """The ledger's reasons to keep images, by version. `existing` holds the versions that a rollback could take."""
    held = defaultdict(list)
    for version in ledger.protected:
        held[version].append("pinned")
    for channel, target in ledger.targets().items():
        held[target.version].append(f"channel {channel}")
        if previous := ledger.previous(channel, existing):
            held[previous.version].append(f"a rollback of {channel} returns to it")
    return dict(held)
