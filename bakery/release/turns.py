"""The gate's nodes, on which an image and `stable` take turns."""

import time
from dataclasses import dataclass, field
from datetime import timedelta

from bakery.bench.measure import measure
from bakery.cluster import directory
from bakery.cluster.cluster import Cluster
from bakery.cluster.swap import SwapRefused
from bakery.core import times
from bakery.core.errors import NoCapacity
from bakery.recipe.gate import Gate
from bakery.registry.images import Image
from bakery.registry.results import Result
from bakery.release.pairing import BrokenThere, CannotPair, needs_warm_up
from bakery.remote.fleet import NodeFailure

# Enough for a swap. The limit grows a turn at a time, so that nodes do not outlive a killed gate by much.
_SPARE_TIME = timedelta(hours=1)


@dataclass
class Turns:
    """Puts images on a cluster and measures them. One that is the gate's `own` gets the time that this takes."""

    cluster: Cluster
    gate: Gate
    own: bool
    results: list[Result] = field(default_factory=list)  # of both images, in their order
    _started: float = field(default_factory=time.monotonic)
    _longest_turn: timedelta = timedelta()
    _has_run_since_boot: bool = False

    def put(self, image: Image, await_gpus: bool = True) -> None:
        """Have the nodes run this image, or raise `CannotPair`."""
        self._keep_alive()
        if self.cluster.found.ami_id == image.ami_id:
            return
        self._has_run_since_boot = False
        try:
            self.cluster.swap(image, await_gpus=await_gpus, reversible=True, at_warm_rate=True)
        except SwapRefused as error:
            if error.is_outage:  # the fallback to a stored figure could fail an image that a later try would clear
                raise NoCapacity(
                    f"The swap to {image.name} could not be made. {error.message}", error.remedy
                ) from error
            raise CannotPair(f"The swap to {image.name} was refused: {error.message}") from error
        except NodeFailure as error:
            raise BrokenThere(f"{image.name} did not come up there. {error.message}", error.ranks) from error

    def measure(self, image: Image) -> Result:
        """One turn of this image: the gate's benchmark with all its repeats."""
        self.put(image)
        began = time.monotonic()
        result = measure(self.cluster.cloud.settings, self.cluster, self.gate, self.own)
        self._longest_turn = max(self._longest_turn, timedelta(seconds=time.monotonic() - began))
        self._has_run_since_boot = True
        self.results.append(result)
        return result

    def measure_for_a_pair(self, image: Image) -> Result:
        """As `measure`, but after a run that does not count, if the job needs that on this boot."""
        self.put(image)
        if needs_warm_up(self.gate) and not self._has_run_since_boot:
            warm_up = self.measure(image)
            if warm_up.problems:
                return warm_up
        return self.measure(image)

    def cost(self) -> float | None:
        """The nodes' price in US dollars: since their launch if they are the gate's own, else since it began."""
        if self.own:
            return self.cluster.cost()
        return directory.cost(self.cluster.cloud, self.cluster.found, time.monotonic() - self._started)

    def _keep_alive(self) -> None:
        expires = self.cluster.found.expires
        if not self.own or expires is None:
            return
        turn = self._longest_turn
        if self.gate.command:
            turn = timedelta(seconds=self.gate.repeats * self.gate.timeout_seconds)
        needed = _SPARE_TIME + turn
        if times.parse_instant(expires) - times.now() < needed:
            self.cluster.extend(f"{round(needed.total_seconds())}s")
