"""A visit to an image: one node that lives for as long as a prompt or a command on it."""

import secrets
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bakery import aws
from bakery.cluster import jobs, namesakes
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterSpec
from bakery.core import interrupts, process, progress
from bakery.registry import resolve
from bakery.remote.ssh import Host

# A few cents an hour. The default of a cluster, the recipe's first target, may cost a thousand times that.
_CHEAP_TYPES = {"x86_64": "t3.medium", "arm64": "t4g.medium"}


def new_name() -> str:
    """A name for the cluster of a visit. It is never that of another, which would be reused and then ended."""
    return f"shell-{secrets.token_hex(4)}"


def run(cloud: aws.Cloud, spec: ClusterSpec, words: Sequence[str]) -> int:
    """Launch the node, run the command or else a login shell on it, and end it. Gives the exit status."""
    command = jobs.as_shell(words) if words else None
    cluster = Cluster.up(cloud, _with_cheap_type(cloud, spec))
    try:
        [node] = cluster.nodes
        progress.note(f"{node.id} ({node.instance_type}) ends when you leave, or else at {cluster.found.expires}.")
        return process.attach(ssh_command(node.require_host(), command))
    finally:
        with interrupts.shielded():  # a terminal that is closed sends several hang-ups
            _stop_the_bill(cluster)
        cluster.down()


def _with_cheap_type(cloud: aws.Cloud, spec: ClusterSpec) -> ClusterSpec:
    [group] = spec.groups
    if group.instance_type or spec.capacity_reservation:  # a reservation is for one type
        return spec
    image = resolve.resolve(cloud, spec.image)
    return replace(spec, groups=(replace(group, instance_type=_CHEAP_TYPES[image.raw["Architecture"]]),))


def ssh_command(host: Host, command: str | None) -> list[str]:
    """The `ssh` command for a prompt, or for a command that has our standard input and output."""
    # A terminal would garble a command's piped output. A prompt needs one even then, as in `bakery shell | tee log`.
    has_terminal = sys.stdin.isatty() and (command is None or sys.stdout.isatty())
    program, *arguments = host.command()
    argv = [program, "-o", "LogLevel=ERROR", "-t" if has_terminal else "-T", *arguments]
    if command is not None:
        # ssh exits 255 for a command that a signal has ended, as it does when the connection fails.
        argv.append(f"trap 'exit 130' INT\n{command}")
    return argv


def _stop_the_bill(cluster: Cluster) -> None:
    assert cluster.found.lease
    with suppress(*aws.FAILURES):  # `down` tries again, and reports it
        namesakes.lease_of(cluster.cloud, cluster.found.lease, cluster.name).end_instances()
