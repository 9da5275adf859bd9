"""What a recipe's `galaxy` has put on this machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

_PLACEHOLDER = Path(__file__).with_name("unfetched")


@dataclass(frozen=True)
class Fetched:
    """The folders of the pinned roles and collections by their names, a parent's included."""

    is_wanted: bool = False  # the recipe or a parent has `galaxy`
    is_pending: bool = False  # nothing has been fetched yet, so no name can be called missing
    roles: Mapping[str, Path] = field(default_factory=dict)
    collections: Mapping[str, Path] = field(default_factory=dict)

    def folder_of(self, listed: Path) -> Path:
        """The folder of an entry of `before` or `roles`, in which only a name is not absolute."""
        if listed.is_absolute():
            return listed
        return _PLACEHOLDER if self.is_pending else self.roles[listed.name]


NOTHING = Fetched()
PENDING = Fetched(is_wanted=True, is_pending=True)
