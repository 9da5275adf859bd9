"""Which of a recipe's images a prune must keep, and why. This decides from facts alone, and calls no cloud."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from bakery.registry import stable_policy
from bakery.registry.images import Image, RegionalAmi
from bakery.registry.ledger import Ledger
from bakery.registry.stable_policy import Candidate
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
    uses: Mapping[str, Use] = field(default_factory=dict)  # by AMI id or name
    shared: Collection[str] = ()  # AMI ids
    claims: Mapping[str, str] = field(default_factory=dict)  # who is putting a version to use, by version
    lost_pins: Collection[str] = ()  # versions that were pinned and not unpinned, although the ledger lacks them
    orphans: Collection[str] = ()  # versions of which only copies are left
    described: Mapping[str, RegionalAmi] = field(default_factory=dict)  # originals as of the last reading, by version
    judged: Mapping[str, Candidate] = field(default_factory=dict)  # `stable`'s earlier images, by version

    def lasting_versions(self) -> set[str]:
        """The versions that no prune is removing. One that was just removed may still be listed, and must not count."""
        return {image.version for image in self.images} - self.ledger.still_condemned().keys() - set(self.orphans)

    def amis(self, image: Image) -> list[RegionalAmi]:
        """The image's copies and then its original, so that a removal cut short leaves the way to the rest."""
        copies = list(self.copies.get(image.version, ()))
        if image.version in self.orphans:
            return copies
        return [*copies, self.described.get(image.version) or RegionalAmi(image.region, image.raw)]


@dataclass(frozen=True)
class Decision:
    """An image and the reasons to keep it. With none, it goes."""

    image: Image
    reasons: tuple[str, ...]


def choose(facts: Facts, policy: Policy) -> list[Decision]:
    """A decision for each image, newest first."""
    lasting = facts.lasting_versions()
    held = held_by_ledger(facts.ledger, lasting, facts.judged)
    decisions = []
    newer: list[Image] = []
    for image in reversed(facts.images):
        reasons = list(held.get(image.version, []))
        # A resumed image is a draft, and takes the place of no image that could be released.
        rivals = [other for other in newer if image.resumed or not other.resumed]
        if len(rivals) < policy.keep:
            reasons.append(f"among the newest {policy.keep}")
        if image.version in lasting:
            newer.append(image)
        if policy.before and image.created >= policy.before:
            reasons.append("not old enough")
        decisions.append(decide(image, reasons, facts, policy))
    return decisions


def decide(image: Image, known: Sequence[str], facts: Facts, policy: Policy) -> Decision:
    """The decision on an image: the reasons that are `known` from the ledger and from its age, and all its uses."""
    reasons = list(known)
    if image.version in facts.lost_pins:
        reasons.append("pinned, although the ledger has lost that")
    if image.version in facts.children:
        reasons.append(f"parent of {facts.children[image.version]}")
    if image.version in facts.claims:
        reasons.append(f"a command of {facts.claims[image.version]} is using it")
    if image.version in facts.orphans and image.version in facts.described:
        reasons.append("its original is listed again")
    if use := facts.uses.get(image.name):
        reasons.append(f"used by {use.user} in {use.region}")
    for ami in facts.amis(image):
        reasons += uses_of_ami(ami, facts, policy, known)
    return Decision(image, tuple(reasons))


def uses_of_ami(ami: RegionalAmi, facts: Facts, policy: Policy, known: Collection[str] = ()) -> list[str]:
    """The reasons to keep one original or copy."""
    reasons = []
    use = facts.uses.get(ami.ami_id)
    if use and use.user not in known:  # the ledger has named the channels already
        reasons.append(f"used by {use.user} in {use.region}")
    if ami.ami_id in facts.shared and not policy.include_shared:
        reasons.append(f"shared in {ami.region}")
    if ami.raw.get("DeregistrationProtection", "disabled") != "disabled":
        reasons.append(f"protected from deregistration in {ami.region}")
    return reasons


def going(facts: Facts, policy: Policy) -> list[Image]:
    """The images that nothing keeps, newest first."""
    return [decision.image for decision in choose(facts, policy) if not decision.reasons]


def held_by_ledger(ledger: Ledger, existing: Collection[str], judged: Mapping[str, Candidate]) -> dict[str, list[str]]:
    """The ledger's reasons to keep images, by version. `existing` holds the versions that a rollback could take."""
    held = defaultdict(list)
    for version in ledger.protected:
        held[version].append("pinned")
    for channel, target in ledger.targets().items():
        held[target.version].append(f"channel {channel}")
        earlier = stable_policy.possible_rollback_targets(ledger, channel, existing, judged)
        for version in earlier:
            verb = "returns" if len(earlier) == 1 else "may return"
            held[version].append(f"a rollback of {channel} {verb} to it")
    return dict(held)
