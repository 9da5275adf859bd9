"""Making running nodes a cluster: first boot over, SSH between them, and a host file."""

import shlex

from bakery import aws, remote
from bakery.aws import instances, keys
from bakery.cluster import SCRIPTS, formats, jobs, lifetime
from bakery.cluster.model import ClusterState
from bakery.core import files, progress, shell
from bakery.core.errors import BakeryError
from bakery.remote import ssh
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node

_LOGIN_ROUND = 15  # seconds
_LONGEST_USER_DATA = 2 * 3600
# A file in the cluster's folder on this machine.
_SETUP = "setup"


def folder_on_nodes(cluster: ClusterState) -> str:
    """The cluster's own folder on each node, from the home folder."""
    return f".bakery/{cluster.name}"


def _mark(cluster: ClusterState) -> str:
    """The word that marks the cluster's lines in each node's ~/.ssh."""
    return f"bakery-cluster-{cluster.name}"


def await_first_boot(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Wait until each node lets us in, has its time limit, and has run its user data."""
    progress.detail("Waiting for SSH and user data")
    scripts = {node: _first_login(cloud, cluster, node) for node in cluster.nodes}
    # In rounds, so that a node that has died is not waited for.
    for _ in range(cloud.timing.longest_boot // _LOGIN_ROUND):
        outcomes = fleet.run(scripts, timeout=_LONGEST_USER_DATA, patience=_LOGIN_ROUND)
        if not any(outcome.lost for outcome in outcomes):
            break
        if cluster.is_overdue:  # a node whose cloud-init is off has got neither our key nor its limit
            cause = f"{cluster.name} reached its time limit before all its nodes let bakery in."
            raise BakeryError(cause, "Check that the image starts sshd and cloud-init, or raise --ttl.")
        instances.wait_until(cloud, cluster.ids, "running")
    try:
        remote.require(outcomes, "The first boot or the user data")
    except BakeryError as error:
        # If no node answers, it may as well be this machine's network.
        if all(outcome.lost for outcome in outcomes):
            raise
        # The loss of one node stops the others' scripts, which is no fault of theirs.
        ranks = [outcome.node.rank for outcome in outcomes if outcome.lost or outcome.exit_code]
        raise remote.NodeFailure(error.message, error.remedy, error.details, ranks) from None


def _first_login(cloud: aws.Cloud, cluster: ClusterState, node: Node) -> str:
    """The script that makes sure of the node's time limit, and then waits for cloud-init."""
    arming = lifetime.limit_script(cloud, node, cluster.require_limit())
    return f"{arming} || exit\n{ssh.AWAIT_FIRST_BOOT}\n{shell.script(SCRIPTS / 'boot-errors.sh')}"


def wire(fleet: Fleet, cluster: ClusterState) -> None:
    """Let the nodes log in to each other, and prove that they can."""
    progress.detail("Connecting the nodes to each other")
    install_key(fleet, cluster)
    # Each reaches the next, which proves every key and host key with one login a node.
    probes = {}
    for index, node in enumerate(cluster.nodes):
        neighbour = cluster.nodes[(index + 1) % len(cluster.nodes)]
        probes[node] = f"ssh -o BatchMode=yes -o ConnectTimeout=20 {neighbour.private} true"
    remote.require(fleet.run(probes), "SSH between the nodes")


def install_key(fleet: Fleet, cluster: ClusterState) -> None:
    """Give each node a new key that they all accept, the others' host keys, and the host file."""
    greetings = remote.require(fleet.run(dict.fromkeys(cluster.nodes, "hostname")), "Logging in")
    names = {outcome.node: outcome.stdout.split()[-1] for outcome in greetings}
    files.write_atomic(cluster.folder / formats.HEAD_NAME, names[cluster.nodes[0]])

    # A key of the cluster's own: one that also opens other machines must not be copied to these.
    key = keys.generate()
    known_hosts = "".join(f"{node.private} {node.require_host().known_key()}\n" for node in cluster.nodes)
    scripts = {}
    for node in cluster.nodes:
        scripts[node] = shell.script(
            SCRIPTS / "wire.sh",
            folder=folder_on_nodes(cluster),
            mark=_mark(cluster),
            unwire=unwire_script(cluster),
            private_key=key.private,
            public_key=key.public,
            addresses=" ".join(other.private for other in cluster.nodes),
            known_hosts=known_hosts,
            hostfile=formats.hostfile(cluster, {node: names[node]}),
        )
    remote.require(fleet.run(scripts), "Installing the cluster's key")


def unwire_script(cluster: ClusterState) -> str:
    """The script that undoes `wire` on a node."""
    return shell.script(SCRIPTS / "unwire.sh", folder=folder_on_nodes(cluster), mark=_mark(cluster))


def warm(fleet: Fleet, cluster: ClusterState) -> None:
    """Read each node's root volume once."""
    what = "Warming the root volume"
    progress.detail(what)
    remote.require(fleet.run(dict.fromkeys(cluster.nodes, shell.script(SCRIPTS / "warm.sh"))), what)


def was_set_up_with(fleet: Fleet, cluster: ClusterState, text: str) -> bool:
    """Whether this is the last set-up script that each node was given."""
    script = f'[ "$(cat ~/{folder_on_nodes(cluster)}/setup)" = "$(printf %s {shlex.quote(text)})" ]'
    return all(outcome.ok for outcome in fleet.run(dict.fromkeys(cluster.nodes, script)))


def last_setup(fleet: Fleet, cluster: ClusterState) -> str | None:
    """The last set-up script that the nodes were given, if there is one and it can be found."""
    path = cluster.folder / _SETUP
    if not path.exists() and cluster.options.get("setup") != "":  # the first release left it only on the nodes
        [outcome] = fleet.run({cluster.nodes[0]: remote.question(f"cat ~/{folder_on_nodes(cluster)}/setup")})
        if outcome.ok:
            files.write_atomic(path, outcome.answer, 0o600)
    return files.read_text(path) if path.exists() else None


def run_setup(fleet: Fleet, cluster: ClusterState, text: str) -> None:
    """Run the user's set-up script on each node, with a job's variables, and keep it here for a swap."""
    progress.detail("Running the set-up script")
    files.write_atomic(cluster.folder / _SETUP, text, 0o600)
    command = shell.script(SCRIPTS / "setup.sh", folder=folder_on_nodes(cluster), text=text)
    scripts = {node: jobs.script(cluster, node, command) for node in cluster.nodes}
    remote.require(fleet.run(scripts), "The set-up script")
