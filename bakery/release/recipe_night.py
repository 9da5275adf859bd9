"""What a night did for one recipe, with the failures and warnings that did not stop it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bakery import aws
from bakery.bake.pipeline import BuildResult
from bakery.core import progress
from bakery.core.errors import CannotScan
from bakery.core.files import Json
from bakery.registry.diff import Diff
from bakery.registry.ledger import Move
from bakery.registry.scans import Finding, Scan
from bakery.registry.screenings import Screening
from bakery.registry.verdicts import Verdict
from bakery.release import gate_report
from bakery.release.gate_report import GateReport


@dataclass
class NightScans:
    """What the night's scans found for one recipe."""

    image: Scan | None = None
    stable: Scan | None = None
    screening: Screening | None = None
    rebaked_for: list[Finding] = field(default_factory=list)
    not_scanned: str | None = None  # why, if a scan is lacking
    is_untested: bool = False  # the recipe asks for scans, and one could not be made

    def note(self, screening: Screening | None, refusal: Verdict | None) -> None:
        """Keep what the recipe's `scan` has said of the night's image."""
        self.screening = screening
        if refusal and refusal.verdict == "untested":
            self.is_untested = True

    def summary(self) -> Json:
        return {
            "image": self.image.plain() if self.image else None,
            "stable": self.stable.plain() if self.stable else None,
            "screening": self.screening.plain() if self.screening else None,
            "rebaked_for": [finding.plain() for finding in self.rebaked_for],
            "not_scanned": self.not_scanned,
        }


@dataclass
class RecipeNight:
    """What the night did for one recipe."""

    recipe: str
    image: BuildResult | None = None
    diff: Diff | None = None  # from the image before, if a new one was baked
    verdict: Verdict | None = None  # tonight's, or else the one that its gates gave before
    qualification: GateReport | None = None
    stable: Move | None = None  # what `stable` is at the end of the night
    scans: NightScans = field(default_factory=NightScans)
    published: list[str] = field(default_factory=list)  # regions
    pruned: list[str] = field(default_factory=list)  # versions
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return bool(self.errors) or (self.verdict is not None and self.verdict.failed)

    @property
    def gate_cost(self) -> float | None:
        """What tonight's gates cost in US dollars, with all their tries, or None if that is unknown."""
        return gate_report.total_cost(self.qualification.paid if self.qualification else ())

    @property
    def has_given_up(self) -> bool:
        """Whether a gate has no tries left, so that the image waits for a person."""
        return bool(self.qualification and self.qualification.given_up)

    @property
    def image_is_stable(self) -> bool:
        return self.image is not None and self.stable is not None and self.stable.version == self.image.version

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        progress.warn(f"{self.recipe}: {message}")

    @contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """Note a failure of the block as an error, and go on."""
        try:
            yield
        except aws.FAILURES as error:
            self.errors.append(f"{what}: {aws.explain(error)}")
            progress.warn(f"{self.recipe}: {self.errors[-1]}")

    @contextmanager
    def scanning(self, is_asked_for: bool) -> Iterator[None]:
        """As `attempting`, for scans. One that the recipe has not asked for never fails the night."""
        with self.attempting("scan"):
            try:
                yield
            except aws.FAILURES as error:
                if is_asked_for and not isinstance(error, CannotScan):
                    raise
                self.scans.not_scanned = str(aws.explain(error))
                self.scans.is_untested = is_asked_for

    def summary(self) -> Json:
        verdict = None
        if self.qualification:
            verdict = self.qualification.summary()
        elif self.verdict:
            verdict = self.verdict.plain()
        return {
            "recipe": self.recipe,
            "image": self.image.summary() if self.image else None,
            "diff": self.diff.summary() if self.diff else None,
            "verdict": verdict,
            "stable": {"version": self.stable.version, "ami_id": self.stable.ami_id} if self.stable else None,
            "gate_cost": self.gate_cost,
            "gave_up": self.has_given_up,
            "scans": self.scans.summary(),
            "published": self.published,
            "pruned": self.pruned,
            "errors": self.errors,
            "warnings": self.warnings,
        }
