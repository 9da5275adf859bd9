"""Making running nodes a cluster: first boot over, SSH between them, and a host file."""

import shlex

from bakery import aws, remote
from bakery.aws import instances, keys
from bakery.cluster import formats, gpu_wait, jobs
from bakery.cluster.model import ClusterState
from bakery.core import files, progress
from bakery.core.errors import BakeryError
from bakery.remote import ssh
from bakery.remote.fleet import Fleet
from bakery.remote.node import Node

_FIRST_BOOT = f"""{ssh.AWAIT_FIRST_BOOT}
tr -d ' \\n' </run/cloud-init/result.json | grep -q '"errors":\\[\\]' ||
    {{ sudo tail -n 15 /var/log/cloud-init-output.log; cat /run/cloud-init/result.json; exit 1; }}
"""
# A volume made from a snapshot fetches each block from S3 on its first read.
WARM = """set -e
device=$(findmnt -no SOURCE /)
[ -b "$device" ] || { echo "The root is not on a block device, so there is nothing to warm." >&2 && exit; }
read_part='dd if="$0" of=/dev/null bs=1M count=256 skip=$(($1 * 256)) iflag=direct status=none'
seq 0 $((($(sudo blockdev --getsize64 "$device") - 1) >> 28)) | sudo xargs -P 32 -n 1 sh -c "$read_part" "$device"
"""


def folder_on_nodes(cluster: ClusterState) -> str:
    return f"$HOME/.bakery/{cluster.name}"


def await_first_boot(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    progress.detail("Waiting for SSH and user data")
    # In rounds, so that a node that has died is not waited for. Large instances take many minutes to boot.
    for _ in range(6 if cloud.is_local else 80):
        outcomes = fleet.run(dict.fromkeys(cluster.nodes, _FIRST_BOOT), timeout=7200, patience=15)
        if not any(outcome.lost for outcome in outcomes):
            break
        instances.wait_until(cloud, [node.id for node in cluster.nodes], "running")
    try:
        remote.require(outcomes, "The first boot or the user data")
    except BakeryError as error:
        # If no node answers, it may as well be this machine's network.
        if all(outcome.lost for outcome in outcomes):
            raise
        raise remote.NodeFailure(error.message, error.remedy, error.details) from None
    gpu_wait.await_usable(cloud, fleet, cluster)


def unwire_script(cluster: ClusterState) -> str:
    mark = f"bakery-cluster-{cluster.name}".replace(".", r"\.")
    return f"""mkdir -p -m 700 ~/.ssh
touch ~/.ssh/config ~/.ssh/authorized_keys
sed -i --follow-symlinks '/^# begin {mark}$/,/^# end {mark}$/d' ~/.ssh/config
sed -i --follow-symlinks '/ {mark}$/d' ~/.ssh/authorized_keys
rm -rf "{folder_on_nodes(cluster)}"
"""


def wire(fleet: Fleet, cluster: ClusterState, patience: float = 0) -> None:
    progress.detail("Connecting the nodes to each other")
    greetings = remote.require(fleet.run(dict.fromkeys(cluster.nodes, "hostname"), patience=patience), "Logging in")
    names = {outcome.node: outcome.stdout.split()[-1] for outcome in greetings}
    files.write_atomic(cluster.folder / formats.HEAD_NAME, names[cluster.nodes[0]])
    # A key of the cluster's own: one that also opens other machines must not be copied to these.
    key = keys.generate()
    known = "".join(f"{node.private} {node.host.known_key()}\n" for node in cluster.nodes if node.host)
    place, mark = folder_on_nodes(cluster), f"bakery-cluster-{cluster.name}"
    addresses = " ".join(node.private for node in cluster.nodes)
    on_node = f"~/.bakery/{cluster.name}"
    block = (
        f"# begin {mark}\nHost {addresses}\n  IdentityFile {on_node}/key\n  UserKnownHostsFile {on_node}/known_hosts\n"
    )

    def script(node: Node) -> str:
        contents = {
            "key": key.private,
            "known_hosts": known,
            "hostfile": formats.hostfile(cluster, {node: names[node]}),
        }
        writes = "".join(f'printf %s {shlex.quote(text)} >"{place}/{name}"\n' for name, text in contents.items())
        return f"""set -e
umask 077
{unwire_script(cluster)}mkdir -p "{place}"
{writes}[ -z "$(tail -c 1 ~/.ssh/authorized_keys)" ] || echo >>~/.ssh/authorized_keys
echo '{key.public} {mark}' >>~/.ssh/authorized_keys
theirs=$(cat ~/.ssh/config)
printf '%sHost *\\n# end {mark}\\n%s\\n' {shlex.quote(block)} "$theirs" >~/.ssh/config
[ -e ~/hostfile ] || ln -sf "{place}/hostfile" ~/hostfile
"""

    remote.require(fleet.run({node: script(node) for node in cluster.nodes}), "Installing the cluster's key")
    # Each reaches the next, which proves every key and host key with one login a node.
    ring = zip(cluster.nodes, (*cluster.nodes[1:], cluster.nodes[0]), strict=True)
    probes = {node: f"ssh -o BatchMode=yes -o ConnectTimeout=20 {after.private} true" for node, after in ring}
    remote.require(fleet.run(probes), "SSH between the nodes")


def setup_scripts(cluster: ClusterState, text: str) -> dict[Node, str]:
    """The user's script, by its own #! line if it has one."""
    path = f'"{folder_on_nodes(cluster)}/setup"'
    interpreter = "" if text.startswith("#!") else "bash -e"
    command = f"printf %s {shlex.quote(text)} >{path} && chmod +x {path} && {interpreter} {path}"
    return {node: jobs.script(cluster, node, command) for node in cluster.nodes}
