"""The facts that a rollback is decided on: which of a channel's earlier images exist, and what gates found."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from bakery import aws
from bakery.aws import lag
from bakery.core.errors import BakeryError
from bakery.recipe.model import Recipe
from bakery.registry import gates, listing, stable_policy
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.stable_policy import Candidate, Rollback


def with_verdicts(record: Record, image: Image) -> Candidate:
    """The image with its verdicts, or with the reason why they cannot be read."""
    try:
        return Candidate(image.recipe, image.version, gates.verdicts_on(record, image))
    except BakeryError as error:
        return gates.unreadable(image, error)


def judged(record: Record, ledger: Ledger, images: Sequence[Image]) -> dict[str, Candidate]:
    """`stable`'s earlier images with their verdicts, by version, as far back as any rollback could go."""
    by_version = {image.version: image for image in images}
    found = {}
    for version in stable_policy.earlier_versions(ledger, STABLE):
        if version not in by_version:
            continue
        found[version] = with_verdicts(record, by_version[version])
        if stable_policy.is_taken_under_every_gate(found[version]) and version not in ledger.still_condemned():
            break
    return found


class WayBack:
    """One channel's earlier images. Verdicts are read anew for each question, and listings for each new ledger."""

    def __init__(self, record: Record, recipe: str, channel: str) -> None:
        self._record = record
        self._recipe = recipe
        self._channel = channel
        self._seen: dict[str, Image] = {}  # by version
        self._listed: set[str] = set()
        self._listed_for: Ledger | None = None

    def decide(self, ledger: Ledger) -> Rollback:
        """Where a rollback goes. One listing may lack an image that exists, so it takes several to pass one over."""
        for _ in lag.looks(self._record.cloud):
            self._list(ledger)
            earlier = {move.version for move in ledger.stack(self._channel)} & self._listed
            existing = {version: self._candidate(version) for version in sorted(earlier)}
            decision = stable_policy.decide_rollback(ledger, self._channel, existing, ledger.still_condemned())
            if decision.passed_over.keys() <= self._listed:
                break
        return decision

    def obstacle(self, ledger: Ledger, version: str) -> str | None:
        """Why a rollback cannot go to this version, or None if it can."""
        candidate = None
        for _ in lag.looks(self._record.cloud):
            self._list(ledger)
            if version in self._listed:
                candidate = self._candidate(version)
                break
        return stable_policy.obstacle(self._channel, candidate, version in ledger.still_condemned())

    def image(self, version: str) -> Image:
        """The image of a version that a rollback can go to."""
        return self._seen[version]

    def _list(self, ledger: Ledger) -> None:
        if ledger != self._listed_for:  # a prune may have come between
            self._listed = set()
            self._listed_for = ledger
        for image in listing.ready(self._record.cloud, self._recipe):
            self._seen[image.version] = image
            self._listed.add(image.version)

    def _candidate(self, version: str) -> Candidate:
        candidate = Candidate(self._recipe, version)
        if self._channel != STABLE:
            return candidate
        image = self._seen[version]
        candidate = with_verdicts(self._record, image)
        if not any(verdict.failed for verdict in candidate.verdicts):
            return candidate  # whatever its gate is
        with suppress(BakeryError):  # without its manifest, the newest verdict decides
            return gates.candidate(self._record, image, self._recipe_at_hand)
        return candidate

    @cached_property
    def _recipe_at_hand(self) -> Recipe | None:
        with suppress(*aws.FAILURES):  # a broken recipe must not block the way out of an outage
            return gates.recipe_at_hand(self._recipe)
        return None
