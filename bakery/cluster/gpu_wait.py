"""Waiting until the nodes' GPUs can be used. cloud-init may finish long before the fabric manager has started."""

import time
from importlib import resources

from bakery import aws, remote
from bakery.catalog import tables
from bakery.cluster.model import ClusterState
from bakery.core import interrupts, process, progress, times
from bakery.remote.fleet import Fleet, Outcome
from bakery.remote.node import Node

# The probe exits with this while there is still hope.
_NOT_YET = 75
# From the H100 on, each GPU registers with the fabric, and nvidia-smi shows how far it is.
_FIRST_THAT_REGISTERS = 90
_PROBE_TIMEOUT = 300


def probe_script(instance_type: str, local: bool) -> str:
    kind = tables.load().instance_type(instance_type)
    nvswitch = bool(kind and kind.nvswitch)
    registers = bool(nvswitch and kind and kind.gpu and kind.gpu.capability >= _FIRST_THAT_REGISTERS)
    flags = {"nvswitch": nvswitch, "registers": registers, "local": local}
    assignments = "".join(f"{name}={str(value).lower()}\n" for name, value in flags.items())
    return assignments + resources.files("bakery.cluster").joinpath("gpus-usable.sh").read_text()


def await_usable(cloud: aws.Cloud, fleet: Fleet, cluster: ClusterState) -> None:
    """Raises NodeFailure, with each node's reason, if a GPU is still not usable after the setting `gpu_wait`."""
    waiting: list[Node] = [node for node in cluster.nodes if node.gpus]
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
        time.sleep(0.5 if cloud.is_local else 5)


def _failure(outcomes: list[Outcome], when: str) -> remote.NodeFailure:
    reasons = "; ".join(f"on {o.node}, {o.problem or process.tail(o.stdout, 1)}" for o in outcomes)
    return remote.NodeFailure(
        f"The GPUs cannot be used{when}: {reasons}.",
        "Correct the image's driver or `targets`. With BAKERY_GPU_WAIT=off a cluster comes up anyway, for a look.",
        process.tail(outcomes[0].stderr),
    )
