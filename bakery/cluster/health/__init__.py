"""Probes of the nodes' GPUs and EFA devices. `bakery.bench.health` adds the runs that find a slow node."""

from bakery.cluster.cluster import Cluster
from bakery.cluster.health.checkup import Checkup
from bakery.cluster.health.report import Finding, NodeReport
from bakery.core import progress

__all__ = ["Finding", "NodeReport", "probe"]


def probe(cluster: Cluster) -> list[NodeReport]:
    """A report for each rank, from the probes alone. A node that does not answer has a finding."""
    with progress.step("Probe the nodes"):
        return Checkup.begin(cluster).finish()
