"""Retiring a recipe's old images: gathering the facts, and acting on what `retention` makes of them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from bakery import aws, tracking
from bakery.aws import amis, lag, tags
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.registry import fresh, ledger, pointers, resolve, retention
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger
from bakery.registry.record import Record
from bakery.registry.retention import Decision, Facts, Policy
from bakery.registry.ties import RegionalAmi, Ties

# Few enough to be removed well before the ledger's mark on them lapses.
_BATCH = 50
_CHECKS_AT_ONCE = 4  # more would use up EC2's request rate, which the account shares


@dataclass(frozen=True)
class PruneRow:
    """What a prune did, or would do, with one image."""

    image: Image
    action: str  # keep, delete or deprecate
    reasons: tuple[str, ...]  # to keep it
    done: bool
    copies: dict[str, str]  # AMI ids, by region

    def summary(self) -> Json:
        fate = {"action": self.action, "reasons": list(self.reasons), "done": self.done, "copies": self.copies}
        return self.image.summary() | fate


def prune(record: Record, recipe: str, policy: Policy, act: bool) -> list[PruneRow]:
    """A row for each image of the recipe, newest first. Nothing changes unless `act` is true."""
    facts = _gather(record, recipe, policy, thorough=act)
    decisions = {decision.image.version: decision for decision in retention.choose(facts, policy)}
    done: list[str] = []
    if act:
        going = [decision.image for decision in decisions.values() if not decision.reasons]
        try:
            for last_word in _retire_all(record, recipe, facts, policy, going):
                decisions[last_word.image.version] = last_word
                if not last_word.reasons:
                    done.append(last_word.image.version)
        finally:
            _track(record, recipe, policy, done)
    retired = set(done)
    return [_row(decision, facts, policy, version in retired) for version, decision in decisions.items()]


def _gather(record: Record, recipe: str, policy: Policy, thorough: bool) -> Facts:
    """The facts about a recipe's images. If `thorough`, it looks several times for a reason to keep one."""
    home = record.cloud
    current = ledger.read(record, recipe)
    originals = _originals(record, recipe)
    _require_right_record(record, recipe, originals, current)
    ties = Ties(record, recipe, originals, sorted({*pointers.regions(home, recipe), *current.regions}))

    def facts() -> Facts:
        return Facts(originals, current, ties.children, ties.copies, ties.uses)

    ties.look()
    going = retention.going(facts(), policy) if thorough else []
    if going:
        for _ in lag.looks(home):
            ties.look()
        ties.add_recorded_copies(going)
    if policy.include_shared:
        return facts()
    return replace(facts(), shared=_shared_amis(home, facts(), policy))


def _originals(record: Record, recipe: str) -> list[Image]:
    """The images of the recipe that this region baked. There must be some."""
    home = record.cloud
    found = fresh.images_of(record, recipe)
    if not found:
        raise resolve.not_found(home, recipe, "")
    originals = [image for image in found if image.home == home.region]
    if not originals:
        raise BadInput(f"The images of {recipe} in {home.region} are copies.", f"Prune in {found[0].home}.")
    return originals


def _require_right_record(record: Record, recipe: str, originals: list[Image], current: Ledger) -> None:
    """Refuse another bucket than the images' own, in which no image would seem to be protected or on a channel."""
    for image in originals:
        bucket = image.tags.get(tags.BUCKET, record.bucket)
        if bucket != record.bucket:
            cause = f"The record of {image.name} is in {bucket}, not {record.bucket}, so nothing is removed."
            raise BadInput(cause, "Use the `bucket` setting with which it was baked.")
    if not current.channels and pointers.listed(record.cloud, recipe):
        cause = f"{recipe} has channels, but {record.bucket} has no history of them, so nothing is removed."
        raise BakeryError(cause, "Use the `bucket` setting with which it was baked, or restore the ledger.")


def _shared_amis(home: aws.Cloud, facts: Facts, policy: Policy) -> set[str]:
    """The ids of shared AMIs. It takes a call for each, so only those that would otherwise go are asked about."""
    candidates = [ami for image in retention.going(facts, policy) for ami in facts.amis(image)]
    with interrupts.side_by_side(_CHECKS_AT_ONCE) as start:
        answers = {}
        for ami in candidates:
            answers[ami.ami_id] = start(partial(_is_shared, home.in_region(ami.region), ami))
        return {ami_id for ami_id, answer in answers.items() if answer.result()}


def _is_shared(cloud: aws.Cloud, ami: RegionalAmi) -> bool:
    if ami.raw["State"] not in ("pending", "available"):  # one that is listed as pending may be done by now
        return False
    for _ in lag.looks(cloud):
        with aws.tolerating(*lag.UNKNOWN):
            answer = cloud.ec2.describe_image_attribute(ImageId=ami.ami_id, Attribute="launchPermission")
            return bool(answer.get("LaunchPermissions"))
    return False  # it is gone or unfinished


def _retire_all(record: Record, recipe: str, facts: Facts, policy: Policy, going: list[Image]) -> Iterator[Decision]:
    """Retire the images in turn, and yield the last word on each: the ledger may have come to hold it meanwhile."""
    if policy.deprecate:
        going = [image for image in going if not image.deprecated]
    retired: set[str] = set()
    for start in range(0, len(going), _BATCH):
        batch = going[start : start + _BATCH]
        held = _condemn(record, recipe, batch, facts.lasting_versions() - retired)
        for image in batch:
            if image.version in held:
                yield Decision(image, tuple(held[image.version]))
                continue
            for ami in facts.amis(image):
                _retire(record.cloud.in_region(ami.region), ami, policy.deprecate)
            progress.note(f"{'Deprecated' if policy.deprecate else 'Removed'} {image.name}")
            retired.add(image.version)
            yield Decision(image, ())


def _condemn(record: Record, recipe: str, batch: list[Image], existing: Collection[str]) -> dict[str, list[str]]:
    """Mark the images in the ledger, so that nobody can promote or protect them. Gives what it holds by now."""
    moment = times.iso()

    def mark(current: Ledger) -> Ledger:
        held = retention.held_by_ledger(current, existing)
        return current.with_condemned([image.version for image in batch if image.version not in held], moment)

    return retention.held_by_ledger(ledger.update(record, recipe, mark), existing)


def _retire(cloud: aws.Cloud, ami: RegionalAmi, deprecate: bool) -> None:
    if not deprecate:
        amis.remove(cloud, ami.raw)
        return
    try:
        # AWS takes no time in the past, and rounds to the minute.
        cloud.ec2.enable_image_deprecation(ImageId=ami.ami_id, DeprecateAt=times.now() + timedelta(minutes=2))
    except aws.ClientError as error:
        if not amis.is_gone(cloud, ami.ami_id, error):
            raise


def _track(record: Record, recipe: str, policy: Policy, versions: list[str]) -> None:
    if not versions:
        return
    fate = "deprecated" if policy.deprecate else "removed"
    config = {"recipe": recipe, "who": record.cloud.caller, fate: versions}
    tracking.record(record.cloud.settings, tracking.Run("prune", f"prune {recipe}", recipe, config))


def _row(decision: Decision, facts: Facts, policy: Policy, done: bool) -> PruneRow:
    if decision.reasons:
        action = "keep"
    elif policy.deprecate:
        action = "deprecate"
    else:
        action = "delete"
    copies = {copy.region: copy.ami_id for copy in facts.copies.get(decision.image.version, ())}
    return PruneRow(decision.image, action, decision.reasons, done, copies)
