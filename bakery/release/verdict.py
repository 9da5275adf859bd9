"""The gate's decision, from figures alone."""

from dataclasses import dataclass, field

from bakery.bench.nccl_log.network import not_efa
from bakery.catalog import tables
from bakery.core.files import Json
from bakery.recipe.gate import Gate


@dataclass(frozen=True)
class Reference:
    version: str
    value: float


@dataclass(frozen=True)
class Verdict:
    verdict: str  # passed, failed or untested
    reasons: list[str]
    warnings: list[str] = field(default_factory=list)
    proves_efa: bool = False


def _transport_problem(repeat: Json) -> str:
    if repeat["transport"] == "socket":
        return "NCCL went over TCP sockets."
    if repeat["transport"] == "unknown":
        return "NCCL left no proof of EFA in its log."
    # Older results do not name their networks.
    others = not_efa(repeat.get("networks", []), repeat["providers"])
    return f"NCCL did not use EFA, but {', '.join(others) or 'another network'}."


def _efa_problem(repeat: Json, nodes: int, devices: int) -> str | None:
    if repeat["transport"] != "efa":
        return _transport_problem(repeat)
    counts = repeat["efa_devices"]
    if len(counts) != nodes:
        return f"Only {len(counts)} of {nodes} nodes show that they chose EFA."
    for host, count in counts.items():
        if count != devices:
            return f"{host} found {'an unstated number of' if count is None else count} EFA devices, not {devices}."
    return None


def _gpudirect_problem(repeat: Json, result: Json) -> str | None:
    """Only a run between nodes can show GPUDirect, and older results and other suites do not record it."""
    name = result.get("instance_type", "")
    kinds = [tables.load().instance_type(part) for part in name.split("+")]
    if "gpudirect" not in repeat or result["nodes"] < 2 or not all(kind and kind.gpudirect for kind in kinds):
        return None
    if repeat["gpudirect"] is False:
        return (
            f"NCCL did not use GPUDirect RDMA, which {name} has, so its data went through host memory. "
            "Bake with the open NVIDIA modules, check that efa_nv_peermem loads, and leave NCCL_NET_GDR_LEVEL unset."
        )
    if repeat["gpudirect"] is None and result["suite"] == "nccl":
        return (
            f"NCCL's log shows no channel over the network, so it is no proof of GPUDirect RDMA, which {name} has. "
            "Check that the log is whole, and that the ranks ran on several nodes that are not joined by NVLink."
        )
    return None


def _network_problems(result: Json, devices: int) -> list[str]:
    """Every node of every repeat must show EFA: one fallback in three is a broken image."""
    nccl = result["suite"] == "nccl"
    if not nccl and devices and not result["local"]:
        for transport in [result["transport"], *(repeat.get("transport") for repeat in result["repeats"])]:
            if transport in ("tcp", "socket", "other"):
                return [f"The instance type has EFA, but the run went over {transport}."]
    problems = []
    for repeat in result["repeats"]:
        problem = _efa_problem(repeat, result["nodes"], devices) if nccl else None
        problem = problem or _gpudirect_problem(repeat, result)
        if problem and problem not in problems:
            problems.append(problem)
    return problems


def judge(gate: Gate, result: Json, devices: int, stable: Reference | None, best: Reference | None) -> Verdict:
    """`devices` is the instance type's number of EFA devices; `stable` and `best` are comparable results."""
    nccl, value, unit = result["suite"] == "nccl", result["value"], result["unit"]
    if failed := result["problems"] or _network_problems(result, devices):
        return Verdict("failed", failed)

    at = f" at {result['settings']['size']}" if result["settings"]["size"] else ""
    figure = f"The median of {len(result['values'])} is {value:.4g} {unit}{at}"
    findings = [(value > 0, f"{figure}.")]
    if gate.floor is not None:
        findings = [
            (
                value >= gate.floor,
                f"{figure}, {'above' if value >= gate.floor else 'below'} the floor of {gate.floor:g}.",
            )
        ]
    margin = f"the margin of {gate.max_regression:.1%}"
    if stable:
        within = value >= stable.value * (1 - gate.max_regression)
        change = f"{value / stable.value - 1:+.1%} against stable {stable.version} ({stable.value:.4g} {unit})"
        findings.append((within, f"That is {change}, {'within' if within else 'a regression beyond'} {margin}."))
    else:
        decides = "the floor alone decides" if gate.floor else "with no floor either, a clean run is enough"
        findings.append((True, f"Stable has no comparable result, so {decides}."))

    warnings = []
    if best and best != stable and value < best.value * (1 - gate.max_regression):
        warnings.append(
            f"This is {1 - value / best.value:.1%} below the best past stable, {best.version}: margins add up."
        )
    reasons = [words for _, words in findings]
    if not all(ok for ok, _ in findings):
        return Verdict("failed", reasons, warnings)
    proves_efa = nccl and not result["local"] and result["nodes"] > 1
    if proves_efa:
        proof = f"EFA is proven, with {devices} devices on each of {result['nodes']} nodes."
        if all(repeat.get("gpudirect") for repeat in result["repeats"]):
            proof += " So is GPUDirect RDMA."
        reasons.append(proof)
    else:
        ground = (
            "on the local cloud" if result["local"] else "on one node" if nccl else f"of the suite {result['suite']}"
        )
        reasons.append(f"This is a pass {ground}, and no proof of EFA.")
    return Verdict("passed", reasons, warnings, proves_efa)
