"""Where an experiment runs: on a cluster of its own, on one that exists, or on existing hosts."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from bakery import aws
from bakery.cluster import adoption, model
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterSpec, ClusterState
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.experiment.definition import ExistingHosts, Experiment

# Called only if the cloud is needed, since existing hosts need no credentials.
Connect = Callable[[], aws.Cloud]


@contextmanager
def cluster_for(settings: Settings, connect: Connect, experiment: Experiment, name: str) -> Iterator[Cluster]:
    """Give the experiment's cluster. One that is launched or adopted for it has this name, and ends with the block."""
    if experiment.cluster:
        with closing(Cluster.find(settings, connect, experiment.cluster)) as cluster:
            yield cluster
    elif experiment.hosts:
        state, stored = _describe_hosts(settings, name, experiment.hosts)
        with Cluster.of_hosts(state, stored) as cluster:
            yield cluster
    else:
        groups = model.groups(experiment.nodes, experiment.instance_type, ())
        spec = ClusterSpec(name, str(experiment.image), groups, spot=experiment.spot, ttl=experiment.ttl)
        with Cluster.up(connect(), spec) as cluster:
            yield cluster


def preview(settings: Settings, connect: Connect, experiment: Experiment) -> ClusterState:
    """The experiment's cluster, with placeholders for nodes that it would launch."""
    if experiment.cluster:
        return Cluster.find(settings, connect, experiment.cluster).found
    hosts = experiment.hosts
    if hosts is None:
        hosts = ExistingHosts(addresses=tuple(f"node-{rank}" for rank in range(experiment.nodes)))
    state, _ = _describe_hosts(settings, "preview", hosts)
    return state


def _describe_hosts(settings: Settings, name: str, hosts: ExistingHosts) -> tuple[ClusterState, Json]:
    return adoption.describe_hosts(
        settings, name, hosts.addresses, hosts.private, hosts.user, hosts.key, hosts.port, hosts.gpus
    )
