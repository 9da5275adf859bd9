"""What a component's role folder says about it."""

from dataclasses import dataclass
from pathlib import Path

from bakery.core import assets


@dataclass(frozen=True)
class Definition:
    """A kind of component: its role folder, and the data in that folder's `meta`."""

    name: str
    role: Path

    @property
    def shipped(self) -> bool:
        return self.role.is_relative_to(assets.ROLES)

    @property
    def prefix(self) -> str:
        """The start of its role's variables. Ansible's names cannot hold a hyphen."""
        return self.name.replace("-", "_") + "_"

    @property
    def has_download(self) -> bool:
        """Whether the playbook fetches the archive of this name, and gives the role its path as NAME_archive."""
        return self.name in ("gdrcopy", "nccl_tests", "efa_driver")
