"""Waiting until the nodes' GPUs can be used. cloud-init may finish long before the fabric manager has started."""

import time

from bakery import aws, remote
from bakery.catalog import tables
from bakery.cluster import SCRIPTS
from bakery.cluster.model import ClusterState
from bakery.core import interrupts, process, progress, shell, times
from bakery.remote.fleet import Fleet, Outcome

# The probe exits with this while there is still hope.
_NOT_YET = 75
# From the H100 on, each GPU registers with the fabric, and nvidia-smi shows how far it is.
_FIRST_THAT_REGISTERS = 90
_PROBE_TIMEOUT = 300


def probe_script(instance_type: str, local: bool) -> str:
    """The script that says whether a node of this type can use its GPUs."""
    kind = tables.load().instance_type(instance_type)
    nvswitch = False
    registers = False
    if kind and kind.gpu and kind.nvswitch:
        nvswitch = True
        registers = kind.gpu.capability >= _FIRST_THAT_REGISTERS
    return shell.script(SCRIPTS / "gpus-usable.sh", nvswitch=nvswitch, registers=registers, local=local)


def await_usable(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Wait for the GPUs. Raises NodeFailure, with each node's reason, if one is not usable after `gpu_wait`."""
    waiting = [node for node in cluster.nodes if node.gpus]
    if not waiting or cloud.settings.gpu_wait == "off":
        return
    progress.detail("Waiting for the GPUs")
    deadline = time.monotonic() + times.parse_duration(cloud.settings.gpu_wait).total_seconds()
    while True:
        scripts = {node: probe_script(node.instance_type, cloud.is_local) for node in waiting}
        unusable = [outcome for outcome in fleet.run(scripts, timeout=_PROBE_TIMEOUT) if not outcome.ok]
        if not unusable:
            return
        # A node that does not answer says nothing about its GPUs.
        remote.require([outcome for outcome in unusable if outcome.lost], "Asking for the GPUs' state")
        hopeless = [outcome for outcome in unusable if outcome.exit_code not in (_NOT_YET, None)]
        if hopeless:
            raise _failure(hopeless, "")
        if time.monotonic() >= deadline:
            raise _failure(unusable, f" after {cloud.settings.gpu_wait}")
        waiting = [outcome.node for outcome in unusable]
        interrupts.check_cancelled()
        time.sleep(cloud.timing.gpu_pause)


def _failure(outcomes: list[Outcome], when: str) -> remote.NodeFailure:
    reasons = []
    for outcome in outcomes:
        last_line = process.last_line(outcome.stdout)
        reasons.append(f"on {outcome.node}, {outcome.problem or last_line}")
    return remote.NodeFailure(
        f"The GPUs cannot be used{when}: {'; '.join(reasons)}.",
        "Correct the image's driver or `targets`. With BAKERY_GPU_WAIT=off a cluster comes up anyway, for a look.",
        process.tail(outcomes[0].stderr),
        ranks=[outcome.node.rank for outcome in outcomes],
    )
