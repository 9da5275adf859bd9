"""One row of a search's answer."""

from dataclasses import dataclass

from bakery.audit.contents import Item
from bakery.audit.search.census import Census, CountedImage
from bakery.core.files import Json
from bakery.registry.scans import Finding


@dataclass(frozen=True)
class Hit:
    """A package in one place of one image."""

    image: CountedImage
    item: Item
    compared: bool = True  # False if its version could not be held against the range
    finding: Finding | None = None  # in a search for an advisory

    def summary(self, census: Census) -> Json:
        item = self.item
        running: bool | None = self.image.count("running") > 0
        if not running and not census.knows_instances:
            running = None
        row = {
            **self.image.summary(),
            "running": running,
            "package": item.name,
            "installed": item.version,
            "where": item.where,
            "folder": item.folder,
            "kind": item.kind,
            "source": item.source,
            "source_version": item.source_version,
            "part_of": item.system_package or item.conda_package,
            "compared": self.compared,
        }
        if self.finding:
            row |= self.finding.model_dump(include={"id", "aliases", "severity", "fixed_in"})
        return row


@dataclass(frozen=True)
class Answer:
    """The hits in the census's order, and sentences that help to read them."""

    hits: list[Hit]
    remarks: list[str]
    warnings: list[str]
