"""Why a mix gave no image."""

from typing import Literal

from bakery.core.errors import BakeryError

Stage = Literal["bake", "boot test"]


class CannotMix(BakeryError):
    """These images, or these changes of theirs, cannot be mixed. Nothing was launched."""


class MixFailed(BakeryError):
    """A mix failed to bake or failed its boot test on instances that were sound, so the fault is its own."""

    def __init__(self, stage: Stage, message: str, remedy: str = "", details: str = "") -> None:
        super().__init__(message, remedy, details)
        self.stage = stage
