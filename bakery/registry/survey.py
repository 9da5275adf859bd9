"""Gathering the facts on which a prune decides, and keeping them up to date while it works."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core import interrupts, progress, times
from bakery.core.errors import BadInput
from bakery.registry import claims, fresh, ledger, pointers, resolve, retention, way_back
from bakery.registry.images import Image, RegionalAmi, order
from bakery.registry.record import Record
from bakery.registry.retention import Facts, Policy
from bakery.registry.ties import Ties

_CHECKS_AT_ONCE = 4  # more would use up EC2's request rate, which the account shares
_IDS_AT_ONCE = 200  # the most values that EC2 takes in a filter


class Survey:
    """What a prune knows about one recipe. `begin` makes one."""

    def __init__(self, record: Record, recipe: str, policy: Policy, originals: Sequence[Image]) -> None:
        self.record = record
        self.recipe = recipe
        self.policy = policy
        self.ties = Ties(record, recipe, originals)
        self.facts = Facts(originals, ledger.Ledger.empty(), self.ties.children, self.ties.copies, self.ties.uses)

    def look(self, only: Sequence[Image] | None = None) -> None:
        """Read the record, and then what uses all images or a few. A claim ends only once what it made exists."""
        whole = ledger.read_whole(self.record, self.recipe)
        claimed = {claim.version: claim.who for claim in claims.read(self.record, self.recipe) if not claim.ended}
        self.facts = replace(
            self.facts, ledger=whole.ledger, lost_pins=whole.lost_pins, claims={**self.facts.claims, **claimed}
        )
        self.facts = replace(self.facts, judged=way_back.judged(self.record, whole.ledger, self.facts.images))
        self.ties.look(sorted({*pointers.regions(self.record.cloud, self.recipe), *whole.ledger.regions}), only)

    def look_thoroughly(self, going: Sequence[Image]) -> None:
        """Look for as long as listings may lack something that was made before the marks."""
        self._outwait_recent_uses(going)
        for _ in lag.looks(self.record.cloud):
            self.look()
        self.ties.add_recorded_copies(going)

    def look_last(self, images: Sequence[Image]) -> None:
        """Read all that could keep these few images."""
        self.look_for_shares(images)
        self._describe_again(images)
        self.look(images)

    def look_for_shares(self, images: Sequence[Image]) -> None:
        """It takes a call for each AMI, so only the images that would otherwise go are asked about."""
        if self.policy.include_shared:
            return
        home = self.record.cloud
        with interrupts.side_by_side(_CHECKS_AT_ONCE) as start:
            answers = {}
            for image in images:
                for ami in self.facts.amis(image):
                    answers[ami.ami_id] = start(partial(_is_shared, home.in_region(ami.region), ami))
            shared = {ami_id for ami_id, answer in answers.items() if answer.result()}
        self.facts = replace(self.facts, shared={*self.facts.shared, *shared})

    def add_orphans(self) -> None:
        """Add the versions of which only copies are left. Each is stood for by one of its copies."""
        known = {image.version for image in self.facts.images}
        suspects = {source: version for version, source in self.ties.sources.items() if version not in known}
        if not suspects:
            return
        for _ in lag.looks(self.record.cloud):
            for original in self._originals(list(suspects)):
                suspects.pop(original.ami_id, None)
        orphans = [self._stand_in(version) for version in suspects.values()]
        images = sorted([*self.facts.images, *orphans], key=lambda image: order(image.version))
        self.facts = replace(self.facts, images=images, orphans=set(suspects.values()))

    def _stand_in(self, version: str) -> Image:
        copy = self.ties.copies[version][0]
        marks = tags.of(copy.raw)
        return Image(
            recipe=self.recipe,
            version=version,
            name=copy.raw["Name"],
            ami_id=copy.ami_id,
            region=copy.region,
            fingerprint=marks.get(tags.FINGERPRINT, ""),
            ssh_user=marks.get(tags.SSH_USER, ""),
            raw=copy.raw,
        )

    def _describe_again(self, images: Sequence[Image]) -> None:
        versions = {self.ties.sources[image.version]: image.version for image in images}
        described = {versions[ami.ami_id]: ami for ami in self._originals(list(versions)) if ami.ami_id in versions}
        self.facts = replace(self.facts, described=described)

    def _originals(self, ami_ids: list[str]) -> list[RegionalAmi]:
        """Those of the AMIs that the home region lists, in any state."""
        home = self.record.cloud
        found = []
        for start in range(0, len(ami_ids), _IDS_AT_ONCE):
            found += amis.own_amis(home, {"image-id": ami_ids[start : start + _IDS_AT_ONCE]})
        return [RegionalAmi(home.region, raw) for raw in found if raw["State"] != "deregistered"]

    def _outwait_recent_uses(self, going: Sequence[Image]) -> None:
        versions = {image.version for image in going}
        ended = [claim for claim in claims.read(self.record, self.recipe) if claim.ended and claim.version in versions]
        if not ended:
            return
        left = max(times.parse_instant(claim.until) for claim in ended) - times.now()
        seconds = max(0, min(left.total_seconds(), self.record.cloud.timing.longest_lag))
        progress.note(f"Waiting {times.human(seconds)} for EC2 to list what has just been made from these images.")
        time.sleep(seconds)


def begin(record: Record, recipe: str, policy: Policy) -> Survey:
    """A survey after one look at all of the recipe's images."""
    home = record.cloud
    found = fresh.images_of(record, recipe)
    originals = [image for image in found if image.home == home.region]
    if found and not originals:
        raise BadInput(f"The images of {recipe} in {home.region} are copies.", f"Prune in {found[0].home}.")
    _require_right_record(record, originals)
    survey = Survey(record, recipe, policy, originals)
    survey.look()
    survey.add_orphans()
    if not survey.facts.images:
        raise resolve.not_found(home, recipe, "")
    if retention.going(survey.facts, policy):
        survey.ties.look_elsewhere()
    survey.look_for_shares(retention.going(survey.facts, policy))
    return survey


def _require_right_record(record: Record, originals: list[Image]) -> None:
    """Refuse another bucket than the images' own, in which no image would seem to be protected or on a channel."""
    for image in originals:
        bucket = image.tags.get(tags.BUCKET, record.bucket)
        if bucket != record.bucket:
            cause = f"The record of {image.name} is in {bucket}, not {record.bucket}, so nothing is removed."
            raise BadInput(cause, "Use the `bucket` setting with which it was baked.")


def _is_shared(cloud: aws.Cloud, ami: RegionalAmi) -> bool:
    if ami.raw["State"] not in ("pending", "available"):  # one that is listed as pending may be done by now
        return False
    for _ in lag.looks(cloud):
        with aws.tolerating(*lag.UNKNOWN):
            answer = cloud.ec2.describe_image_attribute(ImageId=ami.ami_id, Attribute="launchPermission")
            return bool(answer.get("LaunchPermissions"))
    return False  # it is gone or unfinished
