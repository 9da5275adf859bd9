"""One machine that commands run on."""

from dataclasses import dataclass

from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.remote.ssh import Host


@dataclass(frozen=True)
class Node:
    """A machine with its place in a cluster."""

    rank: int
    group: str
    id: str  # the instance's, or an adopted host's address
    private: str  # the address at which the other nodes reach it
    host: Host | None  # None while it cannot be reached
    instance_type: str = ""
    gpus: int = 0
    state: str = "running"

    def __str__(self) -> str:
        return f"rank {self.rank} ({self.id})"

    @property
    def slots(self) -> int:
        """How many processes of a job it runs: one for each GPU, or one if it has none."""
        return max(self.gpus, 1)

    def require_host(self) -> Host:
        """How to log in to it. Raises if it cannot be reached."""
        if self.host is None:
            cause = f"{self} is {self.state}, and has no address."
            raise BakeryError(cause, "`bakery cluster start` starts a cluster.")
        return self.host

    def summary(self) -> Json:
        """The node as --json shows it."""
        return {
            "rank": self.rank,
            "group": self.group,
            "id": self.id,
            "instance_type": self.instance_type,
            "gpus": self.gpus,
            "state": self.state,
            "address": self.host.address if self.host else None,
            "private_address": self.private,
        }
