"""`bakery prune`: a survey gathers the facts, `retention` chooses from them, and a retirement removes."""

from dataclasses import dataclass

from bakery import tracking
from bakery.core.files import Json
from bakery.registry import retention, survey
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.retention import Decision, Facts, Policy
from bakery.registry.retirement import Retirement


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
    surveyed = survey.begin(record, recipe, policy)
    decisions = {decision.image.version: decision for decision in retention.choose(surveyed.facts, policy)}
    going = [decision.image for decision in decisions.values() if not decision.reasons]
    if policy.deprecate:
        going = [image for image in going if not image.deprecated]
    retired: set[str] = set()
    if act and going:
        retirement = Retirement(surveyed, going)
        try:
            decisions |= {last_word.image.version: last_word for last_word in retirement.run()}
        finally:
            _track(record, recipe, policy, [image.version for image in retirement.retired])
        retired = {image.version for image in retirement.retired}
    return [_row(decision, surveyed.facts, policy, version in retired) for version, decision in decisions.items()]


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
