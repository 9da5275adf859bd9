"""`bakery.images`, `qualify`, `promote` and `rollback`. The commands of these names take the same steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bakery import api, aws
from bakery.core import interrupts, settings
from bakery.core.files import Json
from bakery.registry import inventory, promotion, resolve
from bakery.registry.channels import MoveResult
from bakery.registry.images import Image
from bakery.registry.inventory import ListedImage
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record

if TYPE_CHECKING:
    from bakery.api.cluster import Cluster
    from bakery.release.gate_run import Qualification


@dataclass(frozen=True)
class GateResult:
    """How a gate ended. It is true only if the image passed, so that `if bakery.qualify(...)` means what it says."""

    image: Image
    verdict: str  # passed, failed or untested
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    value: float | None
    unit: str | None
    proves_efa: bool
    promoted: bool
    yielded: str | None  # why a pass was not promoted, although that was asked for
    _qualification: "Qualification" = field(repr=False, compare=False)

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def summary(self) -> Json:
        """What `bakery qualify --json` prints."""
        return self._qualification.summary()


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
    **options: Any,
) -> GateResult:
    """Run the recipe's gate on an image. A gate that fails, or cannot be run, is a result and raises nothing."""
    from bakery.api.cluster import Cluster
    from bakery.bench.run import Place
    from bakery.release.qualify import qualify as qualify_image

    name, chosen = api.locate(image, options)
    with aws.explained(), interrupts.interruptible():
        cloud = api.connect(chosen)
        if isinstance(cluster, str):
            cluster = Cluster.find(chosen, lambda: cloud, cluster)
        place = Place(zone, spot, capacity_reservation)
        found = qualify_image(cloud, name, api.overrides(set), cluster, place, promote=promote, again=not if_needed)
    verdict = found.verdict
    return GateResult(
        image=found.image,
        verdict=verdict.verdict,
        reasons=tuple(verdict.explanation),
        warnings=tuple(verdict.warnings),
        value=verdict.value,
        unit=verdict.unit,
        proves_efa=verdict.proves_efa,
        promoted=found.promoted,
        yielded=found.yielded,
        _qualification=found,
    )


def promote(image: str | Image, channel: str, *, force: bool = False, reason: str = "", **options: Any) -> MoveResult:
    """Point a channel at an image. `stable` takes only one that passed its gate, or `force` with a `reason`."""
    name, chosen = api.locate(image, options)
    with aws.explained(), interrupts.interruptible():
        record, original = resolve.at_home(api.connect(chosen), name)
        if channel == STABLE and not force:
            from bakery.release import checkout

            if not checkout.names_a_version(name, original):
                checkout.warn_unless_baked_here(record, original)
        return promotion.promote(record, original, channel, reason, force)


def rollback(recipe: str, channel: str, *, reason: str = "", **options: Any) -> MoveResult:
    """Return a channel to its previous image, passing over those that are gone or have failed their gate."""
    with aws.explained(), interrupts.interruptible():
        return promotion.rollback(Record(api.connect(settings.load(**options))), recipe, channel, reason)
