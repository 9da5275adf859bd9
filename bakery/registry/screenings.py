"""Screenings: which of an image's findings its recipe's `scan` objects to. `stable_policy` decides from them."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date

from packaging.utils import canonicalize_name
from pydantic import Field

from bakery.core.files import Json
from bakery.recipe.scan import ScanRule, Waiver
from bakery.registry.document import Document, Instant
from bakery.registry.record import Record, folder
from bakery.registry.scans import Finding


class Objection(Finding):
    """A fixable finding that reaches `fail_on`, and that `stable` lacks or has only under a waiver."""

    blocks: bool = Field(description="Whether no waiver holds for it.")
    waived_until: str | None = Field(description="The last day of its waiver, which may be past. Null without one.")
    waiver_reason: str | None = Field(description="That waiver's reason.")


class Screening(Document):
    """An image's screening.json: its scan against `stable`'s, the last time that it was to be released."""

    when: Instant = Field(description="The time, in UTC.")
    who: str = Field(description="The ARN of who asked.")
    rule: Json = Field(description="The recipe's `scan` at that time.")
    against: str | None = Field(description="The version that was `stable`. Without one, every finding is new.")
    objections: list[Objection] = Field(description="The findings that block it, and those that are waived.")
    warnings: list[str] = Field(description="What limits the comparison, in sentences.")

    @property
    def blocking(self) -> list[Objection]:
        return [objection for objection in self.objections if objection.blocks]

    @property
    def notes(self) -> list[str]:
        """What whoever releases the image should know: each waiver that it relies on, and the warnings."""
        waived = [objection for objection in self.objections if not objection.blocks]
        sentences = [f"{each.id} is waived until {each.waived_until}: {each.waiver_reason}" for each in waived]
        return [*dict.fromkeys(sentences), *self.warnings]


def objections(rule: ScanRule, findings: Iterable[Finding], today: date) -> list[Objection]:
    """Those of the new findings that the rule objects to, each with its longest-lasting waiver."""
    found = []
    for finding in findings:
        if not (rule.fail_on and finding.fixed_in and finding.reaches(rule.fail_on)):
            continue
        waiver = _longest_waiver(rule.waive, finding)
        found.append(
            Objection(
                **finding.plain(),
                blocks=waiver is None or waiver.until < today,
                waived_until=waiver.until.isoformat() if waiver else None,
                waiver_reason=waiver.reason if waiver else None,
            )
        )
    return found


def _longest_waiver(waivers: Sequence[Waiver], finding: Finding) -> Waiver | None:
    """An advisory about several CVEs is waived by its own id. By one of theirs it would let the others pass too."""
    several_cves = sum(alias.upper().startswith("CVE-") for alias in finding.aliases) > 1
    own = []
    for waiver in waivers:
        is_named = waiver.id.lower() == finding.id.lower() if several_cves else finding.goes_by(waiver.id)
        if is_named and (waiver.package is None or canonicalize_name(waiver.package) in finding.package_names):
            own.append(waiver)
    return max(own, key=lambda waiver: waiver.until, default=None)


def key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/screening.json"


def read(record: Record, recipe: str, version: str, keys: Collection[str] | None = None) -> Screening | None:
    """The image's last screening, if it has one. The record's `keys`, if they are at hand, may save the request."""
    if keys is not None and key(recipe, version) not in keys:
        return None
    return record.load(key(recipe, version), Screening)


def store(record: Record, recipe: str, version: str, screening: Screening) -> None:
    record.write(key(recipe, version), screening.plain())
