"""Whether a benchmark's traffic took the fast path that its instance type has: EFA, and GPUDirect RDMA."""

from bakery.bench.nccl_log.network import not_efa
from bakery.bench.trial import Suite
from bakery.catalog import tables
from bakery.registry.results import Repeat, Result
from bakery.release import efa_traffic

_SLOW_TRANSPORTS = ("tcp", "socket", "other")


def problems(suite: Suite, result: Result, efa_devices: int) -> list[str]:
    """What is wrong with the path, in sentences. Every repeat counts: one fallback in three is a broken image."""
    if not suite.proves_efa and efa_devices and not result.local:
        for transport in [result.transport, *(repeat.transport for repeat in result.repeats)]:
            if transport in _SLOW_TRANSPORTS:
                return [f"The instance type has EFA, but the run went over {transport}."]
    found = []
    for repeat in result.repeats:
        problem = None
        if suite.proves_efa:
            problem = _efa_problem(repeat, result.nodes, efa_devices)
        if problem is None:
            problem = _gpudirect_problem(suite, result, repeat)
        if problem and problem not in found:
            found.append(problem)
    if not found and efa_devices and (problem := _counter_problem(result)):
        found.append(problem)
    return found


def proves_efa(suite: Suite, result: Result) -> bool:
    """Whether a result without `problems` is proof that traffic between nodes went over EFA."""
    if efa_traffic.proven_bytes(result):
        return True
    return suite.proves_efa and not result.local and result.nodes > 1 and not efa_traffic.shortfall(result)


def statement(suite: Suite, result: Result, efa_devices: int) -> str:
    """The sentence that says what a result without `problems` proves."""
    if result.local:
        return "This is a pass on the local cloud, and no proof of EFA."
    sentences = [_proof(suite, result, efa_devices) if proves_efa(suite, result) else _no_proof(suite, result)]
    if moved := efa_traffic.proven_bytes(result):
        nodes = len(efa_traffic.ranks(result))
        sentences.append(f"By EFA's counters, each of {nodes} nodes moved at least {moved:,} bytes in every repeat.")
    elif efa_devices and efa_traffic.is_expected(result) and (unread := efa_traffic.unread(result)):
        sentences.append(f"EFA's counters could not be read on rank {', '.join(map(str, unread))}.")
    return " ".join(sentences)


def _proof(suite: Suite, result: Result, efa_devices: int) -> str:
    proof = "EFA is proven."
    if suite.proves_efa:
        proof = f"EFA is proven, with {efa_devices} devices on each of {result.nodes} nodes."
    if all(repeat.gpudirect for repeat in result.repeats):
        proof += " So is GPUDirect RDMA."
    return proof


def _no_proof(suite: Suite, result: Result) -> str:
    if suite.proves_efa and result.nodes == 1:
        return "This is a pass on one node, and no proof of EFA."
    return f"This is a pass of the suite {result.suite}, and no proof of EFA."


def _counter_problem(result: Result) -> str | None:
    shortfall = efa_traffic.shortfall(result)
    if not shortfall or not efa_traffic.is_expected(result) or _may_use_nvlink_alone(result.instance_type):
        return None
    problem = f"The instance type has EFA, but the run did not use it. The bytes that its counters show: {shortfall}."
    if result.suite == "command":
        problem += " If the job is not meant to use EFA, give its gate `transport: socket` or `nodes: 1`."
    return problem


def _may_use_nvlink_alone(instance_type: str) -> bool:
    """Whether the type is an UltraServer's node, such as p6e-gb200, which NVLink joins to the others."""
    return "-gb" in instance_type


def _efa_problem(repeat: Repeat, nodes: int, efa_devices: int) -> str | None:
    if repeat.transport == "socket":
        return "NCCL went over TCP sockets."
    if repeat.transport in ("unknown", None):
        return "NCCL left no proof of EFA in its log."
    if repeat.transport != "efa":
        others = not_efa(repeat.networks, repeat.providers)
        return f"NCCL did not use EFA, but {', '.join(others) or 'another network'}."
    if len(repeat.efa_devices) != nodes:
        return f"Only {len(repeat.efa_devices)} of {nodes} nodes show that they chose EFA."
    for host, count in repeat.efa_devices.items():
        if count != efa_devices:
            stated = "an unstated number of" if count is None else count
            return f"{host} found {stated} EFA devices, not {efa_devices}."
    return None


def _gpudirect_problem(suite: Suite, result: Result, repeat: Repeat) -> str | None:
    # Only a run between nodes can show GPUDirect.
    if not repeat.looked_for_gpudirect or result.nodes < 2 or not _has_gpudirect(result.instance_type):
        return None
    name = result.instance_type
    if repeat.gpudirect is False:
        return (
            f"NCCL did not use GPUDirect RDMA, which {name} has, so its data went through host memory. "
            "Bake with the open NVIDIA modules, check that efa_nv_peermem loads, and leave NCCL_NET_GDR_LEVEL unset."
        )
    if repeat.gpudirect is None and suite.proves_efa:
        return (
            f"NCCL's log shows no channel over the network, so it is no proof of GPUDirect RDMA, which {name} has. "
            "Check that the log is whole, and that the ranks ran on several nodes that are not joined by NVLink."
        )
    return None


def _has_gpudirect(instance_types: str) -> bool:
    """Whether each of a result's instance types, which are joined by `+`, is known to have GPUDirect RDMA."""
    kinds = [tables.load().instance_type(name) for name in instance_types.split("+")]
    return all(kind is not None and kind.gpudirect for kind in kinds)
