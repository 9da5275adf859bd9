"""What a record remembers of AMIs, which is all that ties an instance to an image that has been removed."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from bakery.audit.search.gaps import Gaps
from bakery.registry import copies, ledger
from bakery.registry.images import VERSION
from bakery.registry.manifest import ManifestStub
from bakery.registry.record import Record, manifest_key

_UNSEEN = "Removed images of {} that instances still run may be missing."


@dataclass(frozen=True)
class History:
    """The past of the recipes in one record."""

    record: Record
    versions: set[tuple[str, str]] = field(default_factory=set)  # each recipe and version that has a manifest
    amis: dict[str, tuple[str, str]] = field(default_factory=dict)  # the recipe and version, by AMI id
    regions: set[str] = field(default_factory=set)  # those that may hold copies


def read(record: Record, only: str | None, gaps: Gaps) -> History:
    """One listing, and two documents for each recipe."""
    history = History(record)
    with gaps.noting(_UNSEEN, record.cloud.region):
        for key in record.keys(f"images/{only}/" if only else "images/"):
            if named := re.fullmatch(rf"images/([^/]+)/({VERSION})/manifest\.json", key):
                history.versions.add((named[1], named[2]))
    for recipe in sorted({recipe for recipe, _ in history.versions}):
        with gaps.noting(_UNSEEN, recipe):
            current = ledger.read(record, recipe)
            history.regions.update(current.regions)
            history.amis.update({row.move.ami_id: (recipe, row.move.version) for row in current.history()})
        with gaps.noting(_UNSEEN, recipe):
            for version, by_region in copies.read(record, recipe).copies.items():
                history.regions.update(by_region)
                history.amis.update(dict.fromkeys(by_region.values(), (recipe, version)))
    return history


def complete(history: History, listed: Collection[tuple[str, str]], gaps: Gaps) -> None:
    """Add the AMIs of removed versions that the ledger lacks, as it does after a loss. Each takes a read."""
    for recipe, version in sorted(history.versions - {*listed, *history.amis.values()}):
        with gaps.noting(_UNSEEN, recipe):
            if stub := history.record.load(manifest_key(recipe, version), ManifestStub):
                history.amis[stub.ami_id] = (recipe, version)
