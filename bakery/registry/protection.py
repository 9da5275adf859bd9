"""Protecting an image from `prune`, which is what `bakery pin` does. In the code, a pin is an entry of the lock."""

from bakery.registry import ledger
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger
from bakery.registry.record import Record


def protect(record: Record, image: Image, reason: str = "") -> None:
    """Make `prune` spare the image, unless a prune is already removing it."""

    def change(current: Ledger) -> Ledger:
        current.refuse_condemned(image.recipe, image.version)
        return current.with_protection(image.version, record.cloud.caller, reason)

    ledger.update(record, image.recipe, change)


def unprotect(record: Record, image: Image) -> None:
    """Let `prune` take the image again."""
    ledger.update(record, image.recipe, lambda current: current.without_protection(image.version))
    ledger.update_witness(record, image.recipe, lambda known: known.without_pin(image.version))
