"""`bakery prune`: a survey gathers the facts, `retention` chooses from them, and a retirement removes."""

import functools
from dataclasses import dataclass, replace

from bakery import aws, tracking
from bakery.core import progress
from bakery.core.files import Json
from bakery.registry import compiled, listing, retention, survey
from bakery.registry.compiled import User
from bakery.registry.images import Image
from bakery.registry.record import Record
from bakery.registry.retention import Decision, Facts, Policy
from bakery.registry.retirement import Retirement
from bakery.registry.shelves import BucketShelf

_TROUBLE: tuple[type[Exception], ...] = (OSError, *aws.FAILURES)


@dataclass(frozen=True)
class PruneRow:
    """What a prune did, or would do, with one image."""

    image: Image
    action: str  # keep, delete or deprecate
    reasons: tuple[str, ...]  # to keep it
    done: bool
    copies: dict[str, str]  # AMI ids, by region
    compiled: tuple[str, ...] = ()  # the cache's entries that go with it, as NAME/KEY

    def summary(self) -> Json:
        fate = {"action": self.action, "reasons": list(self.reasons), "done": self.done, "copies": self.copies}
        return self.image.summary() | fate | {"compiled": list(self.compiled)}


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
    rows = [_row(decision, surveyed.facts, policy, version in retired) for version, decision in decisions.items()]
    if policy.deprecate:
        return rows
    return _with_cache_trimmed(record, rows, act)


def _with_cache_trimmed(record: Record, rows: list[PruneRow], act: bool) -> list[PruneRow]:
    """Remove the compiled components that no image uses any more. Trouble with that fails no prune."""
    region = record.cloud.region
    going = {(row.image.recipe, row.image.version) for row in rows if row.action == "delete" and (row.done or not act)}

    @functools.cache
    def staying() -> set[tuple[str, str]]:
        images = [*listing.ready(record.cloud), *(row.image for row in rows)]
        return {(image.recipe, image.version) for image in images} - going

    def may_exist(user: User) -> bool:
        return user.region != region or (user.recipe, user.version) in staying()

    shelf = BucketShelf(record)
    try:
        waste = compiled.waste(shelf, may_exist)
        if act:
            shelf.remove([file for each in waste for file in each.files])
    except _TROUBLE as error:
        cause = aws.explain(error) if isinstance(error, aws.ERRORS) else error
        progress.warn(f"The cache of compiled components was not trimmed. {cause}")
        return rows
    _announce(waste, act)
    return [replace(row, compiled=_last_used_by(row.image, waste)) for row in rows]


def _announce(waste: list[compiled.Waste], act: bool) -> None:
    verb = "Removed" if act else "Would remove"
    for each in waste:
        name, key = each.folder.split("/")
        megabytes = f"{each.size / 2**20:,.1f} MiB"
        if each.entry:
            progress.note(f"{verb} {name} {key[:12]} from the cache ({megabytes}): no image that stays uses it.")
        elif each.size >= 2**20:
            progress.note(f"{verb} old or damaged files of {name} {key[:12]} from the cache ({megabytes}).")


def _last_used_by(image: Image, waste: list[compiled.Waste]) -> tuple[str, ...]:
    user = User(recipe=image.recipe, version=image.version, region=image.region)
    return tuple(each.folder for each in waste if each.entry and each.entry.images[-1:] == [user])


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
