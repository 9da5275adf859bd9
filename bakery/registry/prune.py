"""Retiring a recipe's old images. `choose` decides from facts alone; the rest gathers them and acts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial

from bakery import aws, tracking
from bakery.aws import amis, lag, tags
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.registry import ledger, pointers, resolve
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger
from bakery.registry.record import Record
from bakery.registry.ties import Ties

# Few enough to be removed well before the ledger's mark on them lapses.
_BATCH = 50
_CHECKS_AT_ONCE = 4  # more would use up EC2's request rate, which the account shares


@dataclass(frozen=True)
class Policy:
    keep: int
    before: str | None = None  # an instant: only images older than it go
    include_shared: bool = False
    deprecate: bool = False


@dataclass(frozen=True)
class Facts:
    images: Sequence[Image]  # oldest first
    ledger: Ledger
    children: Mapping[str, str] = field(default_factory=dict)  # a child's name, by the parent's version
    copies: Mapping[str, Sequence[tuple[str, Json]]] = field(default_factory=dict)  # region and AMI, by version
    users: Mapping[str, str] = field(default_factory=dict)  # by AMI id
    shared: Collection[str] = ()  # AMI ids

    def lasting_versions(self) -> set[str]:
        """A listing may still show what a prune has just removed, and that must not take a live image's place."""
        return {image.version for image in self.images} - self.ledger.still_condemned().keys()

    def amis(self, image: Image) -> list[tuple[str, Json]]:
        """The copies come first, so that a removal cut short leaves the original to find the rest by."""
        return [*self.copies.get(image.version, ()), (image.region, image.raw)]


@dataclass(frozen=True)
class Decision:
    image: Image
    reasons: tuple[str, ...]  # to keep it; none means that it goes


def _held_by_ledger(book: Ledger, versions: Collection[str]) -> dict[str, list[str]]:
    held = defaultdict(list, {version: ["pinned"] for version in book.pinned})
    for channel in book.channels:
        if target := book.target(channel):
            held[target.version].append(f"channel {channel}")
            if previous := book.previous(channel, versions.__contains__):
                held[previous.version].append(f"a rollback of {channel} returns to it")
    return held


def choose(facts: Facts, policy: Policy) -> list[Decision]:
    lasting = facts.lasting_versions()
    held = _held_by_ledger(facts.ledger, lasting)
    decisions, newer = [], 0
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
        for region, raw in facts.amis(image):
            user = facts.users.get(raw["ImageId"])
            if user and user.rpartition(" in ")[0] not in reasons:
                reasons.append(f"used by {user}")
            if raw["ImageId"] in facts.shared and not policy.include_shared:
                reasons.append(f"shared in {region}")
            if raw.get("DeregistrationProtection", "disabled") != "disabled":
                reasons.append(f"protected from deregistration in {region}")
        decisions.append(Decision(image, tuple(reasons)))
    return decisions


def gather(record: Record, recipe: str, policy: Policy, thorough: bool = False) -> Facts:
    """Be `thorough` before removing anything: it looks several times for a reason to keep an image."""
    home, book = record.cloud, ledger.read(record, recipe)
    if not (found := resolve.current_images(record, recipe)):
        raise resolve.not_found(home, recipe, "")
    if not (originals := [image for image in found if image.home == home.region]):
        raise BadInput(f"The images of {recipe} in {home.region} are copies.", f"Prune in {found[0].home}.")
    for image in originals:  # in another bucket there would seem to be no pin and no history
        if (bucket := image.tags.get(tags.BUCKET, record.bucket)) != record.bucket:
            cause = f"The record of {image.name} is in {bucket}, not {record.bucket}, so nothing is removed."
            raise BadInput(cause, "Use the `bucket` setting with which it was baked.")
    if not book.channels and pointers.listed(home, recipe):
        cause = f"{recipe} has channels, but {record.bucket} has no history of them, so nothing is removed."
        raise BakeryError(cause, "Use the `bucket` setting with which it was baked, or restore the ledger.")
    ties = Ties(record, recipe, originals, sorted({*pointers.regions(home, recipe), *book.regions}))
    facts = Facts(originals, book, ties.children, ties.copies, ties.users)
    ties.look()
    if thorough and (going := _going(facts, policy)):
        for _ in lag.looks(home):
            ties.look()
        ties.add_recorded_copies(going)
    if policy.include_shared:
        return facts
    # The one call for each image, and so only for those that would go.
    amis = [ami for image in _going(facts, policy) for ami in facts.amis(image)]
    with interrupts.side_by_side(_CHECKS_AT_ONCE) as start:
        checks = {raw["ImageId"]: start(partial(_is_shared, home.in_region(region), raw)) for region, raw in amis}
        return replace(facts, shared={ami_id for ami_id, check in checks.items() if check.result()})


def _going(facts: Facts, policy: Policy) -> list[Image]:
    return [decision.image for decision in choose(facts, policy) if not decision.reasons]


def _is_shared(cloud: aws.Cloud, raw: Json) -> bool:
    if raw["State"] not in ("pending", "available"):  # one that is listed as pending may be done by now
        return False
    for _ in lag.looks(cloud):
        with aws.tolerating(*lag.UNKNOWN):
            answer = cloud.ec2.describe_image_attribute(ImageId=raw["ImageId"], Attribute="launchPermission")
            return bool(answer.get("LaunchPermissions"))
    return False  # it is gone or unfinished


def prune(record: Record, recipe: str, policy: Policy, act: bool) -> list[Json]:
    """A row for each image, newest first. Changes nothing unless `act`."""
    facts = gather(record, recipe, policy, thorough=act)
    decisions = {decision.image.version: decision for decision in choose(facts, policy)}
    going = [d.image for d in decisions.values() if not d.reasons and not (policy.deprecate and d.image.deprecated)]
    done: list[str] = []
    try:
        for start in range(0, len(going) if act else 0, _BATCH):
            batch = going[start : start + _BATCH]
            held = _condemn(record, recipe, batch, facts.lasting_versions() - set(done))
            for image in batch:
                if image.version in held:
                    decisions[image.version] = Decision(image, tuple(held[image.version]))
                    continue
                for region, raw in facts.amis(image):
                    _retire(record.cloud.in_region(region), raw, policy.deprecate)
                progress.note(f"{'Deprecated' if policy.deprecate else 'Removed'} {image.name}")
                done.append(image.version)
    finally:
        if done:
            config = {
                "recipe": recipe,
                "who": record.cloud.caller,
                "deprecated" if policy.deprecate else "removed": done,
            }
            tracking.record(record.cloud.settings, tracking.Run("prune", f"prune {recipe}", recipe, config))
    action, gone = "deprecate" if policy.deprecate else "delete", set(done)
    return [
        d.image.summary()
        | {"action": "keep" if d.reasons else action, "reasons": list(d.reasons), "done": version in gone}
        | {"copies": {region: raw["ImageId"] for region, raw in facts.copies.get(version, ())}}
        for version, d in decisions.items()
    ]


def _condemn(record: Record, recipe: str, batch: list[Image], existing: Collection[str]) -> dict[str, list[str]]:
    """Mark them in the ledger, where no promotion or pin can then take them. Gives what it holds by now."""
    moment = times.iso()

    def mark(book: Ledger) -> None:
        held = _held_by_ledger(book, existing)
        book.condemned |= {image.version: moment for image in batch if image.version not in held}

    return _held_by_ledger(ledger.update(record, recipe, mark), existing)


def _retire(cloud: aws.Cloud, raw: Json, deprecate: bool) -> None:
    if not deprecate:
        amis.remove(cloud, raw)
        return
    try:
        # AWS takes no time in the past, and rounds to the minute.
        cloud.ec2.enable_image_deprecation(ImageId=raw["ImageId"], DeprecateAt=times.now() + timedelta(minutes=2))
    except aws.ClientError as error:
        if not amis.is_gone(cloud, raw["ImageId"], error):
            raise
