"""The gate's decision, from figures alone."""

from dataclasses import dataclass, field

from bakery.files import Json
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


def _efa_problems(result: Json, devices: int) -> list[str]:
    """Every node of every repeat must show it: one fallback in three is a broken image."""
    problems = []
    for repeat in result["repeats"]:
        counts = repeat["efa_devices"]
        if repeat["transport"] != "efa":
            used = {"socket": "went over TCP sockets", "unknown": "left no proof of EFA in its log"}
            other = f"did not use EFA, but {', '.join(repeat['providers']) or 'another network'}"
            problems.append(f"NCCL {used.get(repeat['transport'], other)}.")
        elif len(counts) != result["nodes"]:
            problems.append(f"Only {len(counts)} of {result['nodes']} nodes show that they chose EFA.")
        elif wrong := {host: count for host, count in counts.items() if count != devices}:
            host, count = next(iter(wrong.items()))
            problems.append(
                f"{host} found {'an unstated number of' if count is None else count} EFA devices, not {devices}."
            )
    return list(dict.fromkeys(problems))


def judge(gate: Gate, result: Json, devices: int, stable: Reference | None, best: Reference | None) -> Verdict:
    """`devices` is the instance type's number of EFA devices; `stable` and `best` are comparable results."""
    nccl, value, unit = result["suite"] == "nccl", result["value"], result["unit"]
    if failed := result["problems"] or (_efa_problems(result, devices) if nccl else []):
        return Verdict("failed", failed)

    if devices and not result["local"] and result["transport"] in ("tcp", "socket", "other") and not nccl:
        return Verdict("failed", [f"The instance type has EFA, but the run went over {result['transport']}."])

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
        reasons.append(f"EFA is proven, with {devices} devices on each of {result['nodes']} nodes.")
    else:
        ground = (
            "on the local cloud" if result["local"] else "on one node" if nccl else f"of the suite {result['suite']}"
        )
        reasons.append(f"This is a pass {ground}, and no proof of EFA.")
    return Verdict("passed", reasons, warnings, proves_efa)
