"""Removing or deprecating the images that a prune chose: mark them all, and read their use again before each goes."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice

from bakery import aws
from bakery.aws import amis
from bakery.core import progress, times
from bakery.registry import copies, marks, retention
from bakery.registry.images import Image, RegionalAmi
from bakery.registry.ledger import Ledger
from bakery.registry.marks import Marks
from bakery.registry.recency import Recency
from bakery.registry.retention import Decision
from bakery.registry.survey import Survey

# Each image gets a reading of its own. In a prune of more than this many, a few that go in a row share one.
_MOST_READINGS = 100
_MOST_IMAGES_A_READING = 50


class Retirement:
    """The removal of one recipe's images, in the order of `going`."""

    def __init__(self, survey: Survey, going: Sequence[Image]) -> None:
        self.survey = survey
        self.record = survey.record
        self.policy = survey.policy
        self.retired: list[Image] = []
        self._waiting = deque(going)
        self._per_reading = min(_MOST_IMAGES_A_READING, math.ceil(len(going) / _MOST_READINGS))
        self._marks = Marks(survey.record, survey.recipe)
        self._recency = Recency()
        self._existing = survey.facts.lasting_versions()  # those that a rollback could take
        self._reasons: dict[str, tuple[str, ...]] = {}  # from the last reading, by version
        self._retired_amis: set[str] = set()

    def run(self) -> list[Decision]:
        """Retire the images, and give the last word on each."""
        decisions = []
        with self._recency.noticing_stops(), self._lifting_marks():
            self._mark()
            while self._waiting:
                decisions.append(self._retire(self._waiting[0]))
                self._waiting.popleft()
            self._retire_late_copies()
        return decisions

    @contextmanager
    def _lifting_marks(self) -> Iterator[None]:
        """A removed image keeps its mark, since it may still be listed. So does one whose removal was cut short."""
        going = list(self._waiting)
        try:
            yield
        finally:
            staying = [image.version for image in going if self.policy.deprecate or not self._is_touched(image)]
            with suppress(*aws.FAILURES):  # they lapse by themselves
                self._marks.lift(staying)

    def _mark(self) -> None:
        facts = self.survey.facts
        self._marks.set({image.version: facts.amis(image) for image in self._waiting}, self._held)
        self.survey.look_thoroughly(list(self._waiting))

    def _held(self, current: Ledger) -> dict[str, list[str]]:
        return retention.held_by_ledger(current, self._existing, self.survey.facts.judged)

    def _retire(self, image: Image) -> Decision:
        """Retire the image's AMIs one by one, each under a recent reading that gives no reason to keep it."""
        while left := self._amis_left(image):
            if image.version not in self._reasons:
                self._read_again()
            elif reasons := self._reasons[image.version]:
                self._spare(image)
                return Decision(image, reasons)
            elif not marks.will_last(self.survey.facts.ledger, image.version):
                self._mark()
                self._read_again()
            elif not self._recency.is_recent():
                self._read_again()
            else:
                self._retire_ami(left[0])
        self.retired.append(image)
        self._existing.discard(image.version)
        progress.note(f"{'Deprecated' if self.policy.deprecate else 'Removed'} {image.name}")
        return Decision(image, ())

    def _read_again(self) -> None:
        batch = list(islice(self._waiting, self._per_reading))
        with self._recency.reading():
            self.survey.look_last(batch)
            facts = self.survey.facts
            held = self._held(facts.ledger)
        self._reasons = {}
        for image in batch:
            decision = retention.decide(image, held.get(image.version, ()), facts, self.policy)
            self._reasons[image.version] = decision.reasons

    def _spare(self, image: Image) -> None:
        """Let others use the image again. Some of its copies may have gone before its use was seen."""
        self._marks.lift([image.version])
        if self.policy.deprecate:
            return
        for copy in self.survey.facts.amis(image):
            if copy.ami_id in self._retired_amis:
                copies.note_gone(self.record, image.recipe, image.version, copy.ami_id)
                remedy = f"`bakery publish {image.name} --to-region {copy.region}` makes another."
                progress.warn(f"{image.name} came into use after its copy in {copy.region} was removed. {remedy}")

    def _retire_late_copies(self) -> None:
        """Take the copies that were started between the last reading and the removal of their original."""
        while self.retired and not self.policy.deprecate:
            with self._recency.reading():
                self.survey.look()
                self.survey.ties.add_recorded_copies(self.retired)
                late = [image for image in self.retired if self._amis_left(image)]
                self.survey.look_for_shares(late)
            facts = self.survey.facts
            left = [copy for image in late for copy in self._amis_left(image)]
            unused = [copy for copy in left if not retention.uses_of_ami(copy, facts, self.policy)]
            if not unused:
                return
            if self._recency.is_recent():
                self._retire_ami(unused[0])

    def _amis_left(self, image: Image) -> list[RegionalAmi]:
        return [ami for ami in self.survey.facts.amis(image) if ami.ami_id not in self._retired_amis]

    def _is_touched(self, image: Image) -> bool:
        return any(ami.ami_id in self._retired_amis for ami in self.survey.facts.amis(image))

    def _retire_ami(self, ami: RegionalAmi) -> None:
        # Noted first: a call that is cut short may have taken effect.
        self._retired_amis.add(ami.ami_id)
        cloud = self.record.cloud.in_region(ami.region)
        if self.policy.deprecate:
            _deprecate(cloud, ami.ami_id)
        else:
            amis.remove(cloud, ami.raw)


def _deprecate(cloud: aws.Cloud, ami_id: str) -> None:
    try:
        # AWS takes no time in the past, and rounds to the minute.
        cloud.ec2.enable_image_deprecation(ImageId=ami_id, DeprecateAt=times.now() + timedelta(minutes=2))
    except aws.ClientError as error:
        if not amis.is_gone(cloud, ami_id, error):
            raise
