"""Living with EC2's eventual consistency.

Any listing may show the account as it was a while ago, even right after one that was up to date, and a call on a
resource that was just made may not find it. So one answer never proves that something is absent or unfinished.
"""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from bakery import aws
from bakery.core import interrupts

T = TypeVar("T")

# The ends of the codes with which EC2 says that it does not know a resource.
UNKNOWN = ("NotFound", "InvalidAMIID.Unavailable", "InvalidPlacementGroup.Unknown")
# A policy that asks for our tag denies a call on a resource that is gone or not visible yet, since it has no tags.
UNTAGGED = "UnauthorizedOperation"

_LOOKS = 4
_FEWEST_TRIES = 6


class Patience:
    """A time limit that on a slow machine still allows several tries."""

    def __init__(self, seconds: float) -> None:
        self._ends = time.monotonic() + seconds
        self._tries = 0

    def is_spent(self) -> bool:
        """Whether it is time to give up. Ask once after each try, since this counts them."""
        self._tries += 1
        return self._tries >= _FEWEST_TRIES and time.monotonic() > self._ends


def rounds(cloud: aws.Cloud, seconds: float) -> Iterator[None]:
    """Yields at once, and then after pauses that grow, since the whole account shares EC2's request rate."""
    started = time.monotonic()
    patience = Patience(seconds)
    yield
    while not patience.is_spent():
        interrupts.check_cancelled()
        waited = time.monotonic() - started
        time.sleep(min(cloud.timing.longest_pause, cloud.timing.shortest_pause + waited / 5))
        yield


def looks(cloud: aws.Cloud) -> Iterator[None]:
    """Yields a few times over a few seconds, for when nothing but a listing can say what exists."""
    yield
    for _ in range(_LOOKS - 1):
        interrupts.check_cancelled()
        time.sleep(cloud.timing.pause_between_looks)
        yield


def until(cloud: aws.Cloud, probe: Callable[[], T | None], *, expected: bool = True) -> T | None:
    """The probe's first true answer. Waits long only for what is `expected`, so that a typing error fails soon."""
    tries = rounds(cloud, cloud.timing.longest_lag) if expected else looks(cloud)
    for _ in tries:
        if answer := probe():
            return answer
    return None


def retrying(cloud: aws.Cloud, call: Callable[[], T]) -> T:
    """Make a call on a resource that may be too new for EC2 to know."""
    denials = Patience(cloud.timing.longest_denial)
    for _ in rounds(cloud, cloud.timing.longest_lag):
        try:
            return call()
        except aws.ClientError as error:
            if aws.code(error) == UNTAGGED and not denials.is_spent():
                continue
            if not aws.code(error).endswith(UNKNOWN):
                raise
    return call()
