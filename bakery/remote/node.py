"""One machine that commands run on."""

from dataclasses import dataclass

from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.remote.ssh import Host


@dataclass(frozen=True)
class Node:
    rank: int
    group: str
    id: str  # the instance's, or an adopted host's address
    private: str
    host: Host | None  # None while it cannot be reached
    instance_type: str = ""
    gpus: int = 0
    state: str = "running"

    def __str__(self) -> str:
        return f"rank {self.rank} ({self.id})"

    @property
    def slots(self) -> int:
        return self.gpus or 1

    def require_host(self) -> Host:
        """How to log in to it. Raises if it is not running."""
        if self.host is None:
            cause = f"{self} is {self.state}, and has no address."
            raise BakeryError(cause, "`bakery cluster start` starts a cluster.")
        return self.host

    def summary(self) -> Json:
        shown = {key: getattr(self, key) for key in ("rank", "group", "id", "instance_type", "gpus", "state")}
        return shown | {"address": self.host and self.host.address, "private_address": self.private}
