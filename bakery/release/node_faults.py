"""What the gate finds wrong on its nodes, in the one form that `blame` takes."""

from collections.abc import Sequence
from dataclasses import replace

from bakery.bench import health as pairwise
from bakery.cluster import gpu_wait, health
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import Finding, NodeReport
from bakery.recipe.gate import Gate
from bakery.registry.verdicts import NodeCheck, NodeHealth
from bakery.release import blame, node_checks
from bakery.release.blame import Fault
from bakery.remote.fleet import NodeFailure


def examine_health(cluster: Cluster, gate: Gate) -> list[NodeReport]:
    """Each node's health, once its GPUs have had their time to become usable."""
    try:
        gpu_wait.await_usable(cluster.cloud, cluster.fleet, cluster.found)
    except NodeFailure as error:
        unusable = Finding("gpus-unusable", error.message)
        return [
            replace(report, findings=(unusable, *report.findings)) if report.rank in error.ranks else report
            for report in health.probe(cluster)
        ]
    return pairwise.examine(cluster, gate)


def of_health(reports: Sequence[NodeReport]) -> list[Fault]:
    """The findings before a measurement. One that the node's peers lack under the same image points at the node."""
    ranks = [report.rank for report in reports]
    faults = of_probes(reports)
    if len(ranks) == 1:
        return faults
    return [
        fault if blame.is_everywhere(fault.kind, faults, ranks) else replace(fault, points_at_node=True)
        for fault in faults
    ]


def of_probes(reports: Sequence[NodeReport]) -> list[Fault]:
    """The findings after a run that broke. An image can crash one node alone, so only hardware points at the node."""
    return [
        Fault(report.rank, finding.kind, _on_node(report, finding), finding.is_hardware)
        for report in reports
        for finding in report.findings
    ]


def has_a_silent_node(faults: Sequence[Fault]) -> bool:
    """Whether a node did not answer, as one that AWS has taken away does not."""
    return any(fault.kind == "unreachable" for fault in faults)


def _on_node(report: NodeReport, finding: Finding) -> str:
    return f"The node of rank {report.rank} ({report.node_id}) is not healthy. {finding.sentence}"


def of_checks(checks: Sequence[NodeCheck]) -> list[Fault]:
    """The image's checks that failed."""
    sentences = node_checks.failures(checks)
    return [
        Fault(check.rank, f"check {node_checks.title(check)}", sentences[node_checks.title(check)])
        for check in checks
        if check.status == "failed"
    ]


def for_verdict(reports: Sequence[NodeReport], under_stable: Sequence[Fault] | None) -> list[NodeHealth]:
    """The nodes' health as a verdict stores it."""
    entries = []
    for report in reports:
        stables = None
        if under_stable is not None:
            stables = [fault.sentence for fault in under_stable if fault.rank == report.rank]
        entry = NodeHealth(
            rank=report.rank,
            id=report.node_id,
            healthy=report.healthy,
            findings=[finding.sentence for finding in report.findings],
            warnings=list(report.warnings),
            under_stable=stables,
        )
        entries.append(entry)
    return entries
