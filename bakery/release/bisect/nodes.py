"""The bisection's cluster: each image gets a new disk on the same nodes, or else new nodes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bakery import aws
from bakery.aws import amis
from bakery.cluster import launch, launch_plan
from bakery.cluster.cluster import Cluster, NoSuchCluster
from bakery.cluster.model import ClusterSpec
from bakery.cluster.swap import SwapRefused
from bakery.core import progress, times
from bakery.core.errors import BadInput, BakeryError, NoCapacity
from bakery.registry.images import Image
from bakery.remote.fleet import Fleet, NodeFailure


class DidNotComeUp(Exception):
    """An image did not come up where GOOD does. `is_partial` if it did on some of the nodes."""

    def __init__(self, error: BakeryError, size: int) -> None:
        super().__init__(f"It did not come up. {error.message}")
        self.is_partial = isinstance(error, NodeFailure) and 0 < len(error.ranks) < size


def cluster_name(bisection: str) -> str:
    return f"bisect-{bisection.rpartition('-')[2]}"


def spare_seconds(cloud: aws.Cloud) -> float:
    """The time that the nodes get beyond a trial's or a bake's own, for the swap that follows it."""
    return cloud.timing.longest_replacement + cloud.timing.longest_boot


@dataclass
class Nodes:
    """Nodes that are launched when they are first needed.

    Their time limit is only ever one trial or bake ahead, so that they do not outlive a killed bisection by more.
    """

    cloud: aws.Cloud
    spec: ClusterSpec
    good: Image
    trial_seconds: float
    charge: Callable[[float | None], None]  # gets the cost of each cluster that ends
    last_tried: list[str] = field(default_factory=list)  # the nodes of the last `put`, unless its launch failed
    _cluster: Cluster | None = None
    _unused: Image | None = None  # the image that the nodes have booted, until a trial touches it

    @property
    def ids(self) -> list[str]:
        return self._cluster.found.ids if self._cluster else []

    def cost(self) -> float | None:
        """What the present nodes have cost so far, in US dollars."""
        return self._cluster.cost() if self._cluster else 0

    def take_over(self) -> None:
        """Go on with the cluster that a killed run has left, if it is whole, and else end what is left of it."""
        self._cluster = self._find()
        if self._cluster is None:
            return
        if self._cluster.found.ready and self._cluster.found.is_timed and not self._cluster.found.is_overdue:
            progress.note(f"Going on with the cluster {self.spec.name}, which is still running.")
        else:
            self.end()

    def put(self, image: Image) -> Cluster:
        """The cluster on a disk of this image that no trial has touched."""
        self.last_tried = self.ids
        if not self.swap_to(image):
            self.last_tried = []
            self.end()
            self._launch(image)
            self.last_tried = self.ids
        assert self._cluster
        self._unused = None
        self._extend(self._cluster, self.trial_seconds)
        return self._cluster

    def swap_to(self, image: Image) -> bool:
        """Put the image on the present nodes. False if there are none, or they cannot take it."""
        if self._cluster is None:
            return False
        if self._unused == image:
            return True
        self._unused = None
        try:
            self._cluster.swap(image)
        except (SwapRefused, NoCapacity) as error:
            progress.warn(f"The swap to {image.name} did not work, so new nodes are launched. {error.message}")
            return False
        except NodeFailure as error:
            # This also gives back a time limit to nodes on which the image has run nothing of ours.
            if image != self.good and self.swap_to(self.good):
                raise DidNotComeUp(error, self.spec.size) from error
            progress.warn(f"{image.name} did not come up on these nodes, so new ones are launched. {error.message}")
            return False
        self._unused = image
        return True

    def idle_for(self, seconds: float) -> None:
        """Keep the nodes through a bake. Those that cannot be told so are not worth keeping."""
        if self._cluster is None:
            return
        try:
            self._extend(self._cluster, seconds)
        except BakeryError as error:
            progress.warn(f"{self.spec.name} is ended, since its time limit could not be extended. {error.message}")
            self.end()

    def end(self) -> None:
        """End the cluster, also one whose launch was interrupted at its last moment."""
        cluster = self._cluster or self._find()
        self._cluster = None
        self._unused = None
        if cluster:
            cost = cluster.cost()
            try:
                cluster.down()
            finally:
                self.charge(cost)

    def _find(self) -> Cluster | None:
        with suppress(NoSuchCluster):
            return Cluster.find(self.cloud.settings, lambda: self.cloud, self.spec.name)
        return None

    def _launch(self, image: Image) -> None:
        fleet = Fleet()
        spec = replace(self.spec, ttl=f"{round(self.trial_seconds + spare_seconds(self.cloud))}s")
        try:
            # Not `Cluster.up`, since a trial image does not resolve.
            found = launch.launch(launch_plan.make(self.cloud, spec, image), fleet)
        except (BadInput, NoCapacity):
            raise
        except BakeryError as error:
            if image == self.good or amis.describe(self.cloud, image.ami_id) is None:
                raise
            # Nodes that never answer may as well be the fault of this machine's network, and then GOOD fails too.
            progress.warn(f"{image.name} did not come up, so {self.good.name} is launched to see if that does.")
            self._launch(self.good)
            raise DidNotComeUp(error, self.spec.size) from error
        self._cluster = Cluster(self.cloud, found, fleet)
        self._unused = image

    def _extend(self, cluster: Cluster, seconds: float) -> None:
        assert cluster.found.expires
        spare = spare_seconds(self.cloud)
        needed = times.now() + timedelta(seconds=seconds + spare)
        missing = (needed - times.parse_instant(cluster.found.expires)).total_seconds()
        if missing > spare / 4:  # less is not worth the calls
            cluster.extend(f"{round(missing)}s")
