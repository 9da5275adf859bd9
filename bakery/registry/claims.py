"""Claims: saying in the record that an image is being put to use, before EC2 shows anything that uses it.

A user writes its claim and then reads the marks. A prune writes its marks and then reads the claims. However the two
are paused or interleaved, at least one sees the other.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Self

from pydantic import Field

from bakery import aws
from bakery.aws import lag, tags
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import ledger, listing, marks
from bakery.registry.document import Document, Instant
from bakery.registry.images import Image
from bakery.registry.record import Record

# A command that was killed must not keep an image for good, so one that lives renews its claim.
_LASTS = timedelta(minutes=15)
_RENEWED_AFTER_SECONDS = 300
_IF_DAMAGED = "Delete it: it only lists the launches, bakes and copies that are under way."


class Claim(Document):
    """One command's use of a version."""

    version: str = Field(description="The version that it needs.")
    who: str = Field(description="The ARN of who runs the command.")
    until: Instant = Field(description="When the claim lapses, in UTC.")
    ended: bool = Field(description="Whether the command is done. Listings may lack what it made until `until`.")


class ClaimFile(Document):
    """A recipe's claims.json."""

    claims: dict[str, Claim] = Field(description="The launches, bakes and copies under way, each by a random id.")

    def current(self) -> dict[str, Claim]:
        """The claims that have not lapsed."""
        now = times.now()
        return {name: claim for name, claim in self.claims.items() if times.parse_instant(claim.until) > now}

    def with_claim(self, name: str, claim: Claim) -> Self:
        return self.model_copy(update={"claims": self.current() | {name: claim}})


def _key(recipe: str) -> str:
    return f"recipes/{recipe}/claims.json"


def _parse(record: Record, recipe: str, data: Json | None) -> ClaimFile:
    if data is None:
        return ClaimFile(claims={})
    return ClaimFile.parse(data, record.url(_key(recipe)), _IF_DAMAGED)


def read(record: Record, recipe: str) -> list[Claim]:
    """The claims on the recipe's images that have not lapsed."""
    return list(_parse(record, recipe, record.read(_key(recipe), _IF_DAMAGED)).current().values())


@contextmanager
def using(cloud: aws.Cloud, image: Image) -> Iterator[None]:
    """Wrap the making of something that needs the image. If this raises, the caller removes what it made."""
    with holding(cloud, image):
        yield
        # The claim may have been denied, or have lapsed during a pause, and the first release's prune reads none.
        if _is_ours(image):
            _require_staying(_record_of(cloud, image), image)


@contextmanager
def holding(cloud: aws.Cloud, image: Image) -> Iterator[None]:
    """Keep prunes off the image during work whose result stands without it. A marked image is refused at the start."""
    if not _is_ours(image):
        yield
        return
    record = _record_of(cloud, image)
    with _claimed(record, image):
        _require_staying(record, image)
        yield


def _is_ours(image: Image) -> bool:
    """Another account's image shows no tags, and no prune of ours removes it. Nor does one remove a trial image."""
    return tags.RECIPE in image.tags and tags.BISECTION not in image.tags


def _record_of(cloud: aws.Cloud, image: Image) -> Record:
    return Record(cloud.in_region(image.home), image.tags.get(tags.BUCKET))


@contextmanager
def _claimed(record: Record, image: Image) -> Iterator[None]:
    name = secrets.token_hex(8)
    done = threading.Event()

    def write(lasts: timedelta, ended: bool) -> None:
        with suppress(*aws.FAILURES):  # a launch needs no access to S3
            until = times.iso(times.now() + lasts)
            claim = Claim(version=image.version, who=record.cloud.caller, until=until, ended=ended)
            record.update(
                _key(image.recipe), lambda data: _parse(record, image.recipe, data).with_claim(name, claim).plain()
            )

    def keep_renewing() -> None:
        while not done.wait(_RENEWED_AFTER_SECONDS):
            write(_LASTS, ended=False)

    renewal = threading.Thread(target=keep_renewing, daemon=True)
    renewal.start()
    try:
        write(_LASTS, ended=False)
        yield
    finally:
        done.set()
        renewal.join()
        write(timedelta(seconds=record.cloud.timing.longest_lag), ended=True)


def _require_staying(record: Record, image: Image) -> None:
    """Refuse an image that a prune is removing or has removed."""
    is_marked = _is_marked_in_ledger(record, image)
    if is_marked:
        raise ledger.being_removed(image.recipe, image.version)
    if is_marked is False and image.was_listed_within(marks.SHORTEST_REST):
        return  # had it been removed since it was listed, its mark would still be there
    cloud = record.cloud.in_region(image.region)
    listed = lag.until(cloud, lambda: listing.by_id(cloud, image.ami_id))
    if listed is None:
        raise BakeryError(f"{image.name} has just been removed.", "Choose another version, or build again.")
    if is_marked is None and marks.is_tagged(listed):
        raise ledger.being_removed(image.recipe, image.version)


def _is_marked_in_ledger(record: Record, image: Image) -> bool | None:
    """None if the ledger is damaged, or the caller may not read it."""
    try:
        return image.version in ledger.read(record, image.recipe).still_condemned()
    except aws.FAILURES:
        return None
