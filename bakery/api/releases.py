"""`bakery.images`, `qualify`, `promote` and `rollback`. The commands of these names take the same steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bakery import api, aws
from bakery.audit.scanning.scanner import Scanner
from bakery.core import interrupts, settings
from bakery.core.files import Json
from bakery.registry import inventory, promotion, resolve
from bakery.registry.channels import MoveResult
from bakery.registry.images import Image
from bakery.registry.inventory import ListedImage
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.verdicts import Comparison

if TYPE_CHECKING:
    from bakery.api.cluster import Cluster
    from bakery.release.gate_report import GateReport


@dataclass(frozen=True)
class GateResult:
    """How the gates ended. It is true only if the image passed, so that `if bakery.qualify(...)` means what it says."""

    image: Image
    verdict: str  # passed, failed or untested
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    value: float | None
    unit: str | None
    proves_efa: bool
    promoted: bool
    yielded: str | None  # why a pass was not promoted, although that was asked for
    bisect: str | None  # the command that finds the cause of a failure
    cause: str | None  # image for a failure; node, noise or capacity for untested
    comparison: Comparison | None  # with stable
    _report: "GateReport" = field(repr=False, compare=False)

    @classmethod
    def _of(cls, report: "GateReport") -> "GateResult":
        verdict = report.verdict
        return cls(
            image=report.image,
            verdict=verdict.verdict,
            reasons=tuple(verdict.explanation),
            warnings=tuple(verdict.warnings),
            value=verdict.value,
            unit=verdict.unit,
            proves_efa=verdict.proves_efa,
            promoted=report.promoted,
            yielded=report.yielded,
            bisect=report.bisect_command,
            cause=verdict.cause,
            comparison=verdict.comparison,
            _report=report,
        )

    @property
    def gates(self) -> Mapping[str, "GateResult"]:
        """Each gate's own result, by its name. One that `if_needed` did not run after a failure has none."""
        return {name: self._of(self._report.of_gate(name)) for name in self._report.gates}

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def summary(self) -> Json:
        """What `bakery qualify --json` prints."""
        return self._report.summary()


def images(recipe: str | None = None, *, all: bool = False, **options: Any) -> list[ListedImage]:
    """The boot-tested images, by recipe and then oldest first. With `all`, deprecated ones too."""
    with aws.explained():
        return inventory.read(api.connect(settings.load(**options)), recipe, with_deprecated=all)


def qualify(
    image: str | Image,
    *,
    promote: bool = False,
    cluster: "str | Cluster | None" = None,
    zone: str | None = None,
    spot: bool = False,
    capacity_reservation: str | None = None,
    set: str | Sequence[str] = (),
    if_needed: bool = False,
    gate: str | Sequence[str] = (),
    skip_scan: bool = False,
    **options: Any,
) -> GateResult:
    """Run the recipe's gates, or those that `gate` names. One that fails, or cannot be run, raises nothing."""
    from bakery.api.cluster import Cluster
    from bakery.bench.run import Place
    from bakery.release.qualify import Request
    from bakery.release.qualify import qualify as qualify_image

    name, chosen = api.locate(image, options)
    with aws.explained(), interrupts.interruptible():
        cloud = api.connect(chosen)
        if isinstance(cluster, str):
            cluster = Cluster.find(chosen, lambda: cloud, cluster)
        names = [gate] if isinstance(gate, str) else gate
        place = Place(zone, spot, capacity_reservation)
        request = Request(names, api.overrides(set), cluster, place, if_needed, skip_scan=skip_scan)
        return GateResult._of(qualify_image(cloud, name, request, promote=promote))


def promote(image: str | Image, channel: str, *, force: bool = False, reason: str = "", **options: Any) -> MoveResult:
    """Point a channel at an image. `stable` takes one that passed its gate and scan, or `force` with a `reason`."""
    name, chosen = api.locate(image, options)
    with aws.explained(), interrupts.interruptible():
        record, original = resolve.at_home(api.connect(chosen), name)
        if channel == STABLE and not force:
            from bakery.release import checkout

            if not checkout.names_a_version(name, original):
                checkout.warn_unless_baked_here(record, original)
        return promotion.promote(record, original, channel, reason, force, Scanner(chosen).scan_and_record)


def rollback(recipe: str, channel: str, *, reason: str = "", **options: Any) -> MoveResult:
    """Return a channel to its previous image, passing over those that are gone or have failed their gate."""
    with aws.explained(), interrupts.interruptible():
        return promotion.rollback(Record(api.connect(settings.load(**options))), recipe, channel, reason)
