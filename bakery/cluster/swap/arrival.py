"""The first steps on the disks that a swap has attached, and whose fault a failure there is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bakery import aws, remote
from bakery.aws import instances, tags
from bakery.cluster import directory, options, wiring
from bakery.cluster.model import ClusterState
from bakery.cluster.swap import replacement
from bakery.core.errors import BakeryError
from bakery.remote.fleet import Fleet


@contextmanager
def blaming(cloud: aws.Cloud, cluster: ClusterState, mending: str, if_the_images: str = "") -> Iterator[None]:
    """Wrap work on the new disks. A failure is the image's, unless AWS failed or took a node.

    `mending` is the remedy, unless the failure is the image's and `if_the_images` gives another.
    """
    try:
        try:
            yield
        except BakeryError as error:
            replacement.require_alive(cloud, cluster)
            ranks = error.ranks if isinstance(error, remote.NodeFailure) else [node.rank for node in cluster.nodes]
            remedies = f"{error.remedy}\n{if_the_images or mending}".strip()
            raise remote.NodeFailure(error.message, remedies, error.details, ranks) from error
    except aws.ERRORS as error:
        raise replacement.broken_off(error, mending) from error


def log_in(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState, image: str, ssh_user: str, gib: int) -> ClusterState:
    """Tag the nodes with what their disks are now, and wait for their boot. Gives the cluster as it is now."""
    marks = {tags.IMAGE: image, tags.SSH_USER: ssh_user} | options.as_tags({"disk_gib": str(gib)})
    cloud.ec2.create_tags(Resources=cluster.ids, Tags=tags.listed(marks))
    described = instances.describe_changed(cloud, cluster.ids, lambda raw: marks.items() <= tags.of(raw).items())
    replacement.require_alive(cloud, cluster)
    after = directory.of_instances(cloud, described)
    # The limit may have been extended meanwhile, and a stale listing must not shorten it.
    after = replace(after, expires=max(cluster.expires or "", after.expires or ""))
    for node in after.nodes:  # a swap that was killed has left the key of an earlier disk
        node.require_host().forget_key()
    fleet.close()
    wiring.await_first_boot(cloud, fleet, after)
    return after
