"""The images that a bake makes on its way to one with a name, and their removal."""

import secrets
from dataclasses import dataclass, field

from bakery.containers import podman, stored
from bakery.core import interrupts, progress
from bakery.core.errors import BakeryError
from bakery.core.files import Json

_LABEL = "bakery.unfinished"


@dataclass
class UnnamedImages:
    """Each is known before it exists, since an interrupt or a failure may cost us the answer that gives its id."""

    mark: str = field(default_factory=lambda: secrets.token_hex(8))
    ids: list[str] = field(default_factory=list)

    @property
    def commit_option(self) -> str:
        """The option of `podman commit` that makes its image one of these."""
        return f"--change=LABEL {_LABEL}={self.mark}"

    def expect(self, image_id: str) -> None:
        """Note an image that is about to be stored."""
        self.ids.append(image_id)

    def remove(self) -> None:
        """Remove those that have not got a name. This only warns, so that it hides no error that led here."""
        with interrupts.shielded():
            try:
                for image_id in dict.fromkeys(image["Id"] for image in stored.listed() if self._includes(image)):
                    # Without --no-prune, a base that was named only by its id would go too.
                    podman.run("rmi", "--no-prune", image_id)
            except BakeryError as error:
                progress.warn(f"An image without a name may be left, for `podman image prune`. {error.message}")

    def _includes(self, listed: Json) -> bool:
        if listed.get("Names"):
            return False
        return listed["Id"] in self.ids or (listed.get("Labels") or {}).get(_LABEL) == self.mark
