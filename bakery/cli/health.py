"""The command `cluster health`."""

from typing import TYPE_CHECKING

import typer

from bakery.cli import cluster
from bakery.cli.app import command, this

if TYPE_CHECKING:
    from bakery.cluster.health import NodeReport


def _in_words(reports: list["NodeReport"]) -> str:
    """Each node with its findings, and then each warning once, with the nodes that it is about."""
    lines = []
    ranks_by_warning: dict[str, list[str]] = {}
    for report in reports:
        name = f"rank {report.rank} ({report.node_id})" if report.node_id else f"rank {report.rank}"
        lines.append(f"{name}: {'healthy' if report.healthy else 'unhealthy'}")
        lines += [f"  {finding.sentence}" for finding in report.findings]
        for warning in report.warnings:
            ranks_by_warning.setdefault(warning, []).append(str(report.rank))
    for warning, ranks in ranks_by_warning.items():
        whom = "each node" if len(ranks) == len(reports) else f"rank {', '.join(ranks)}"
        lines.append(f"Note on {whom}: {warning}")
    return "\n".join(lines)


@command(cluster.commands)
def health(name: cluster.Name, owner: cluster.Owner = None) -> None:
    """Check each node's GPUs, EFA devices and speed against its peers. Exits 1 if a node has a fault."""
    from bakery.bench.health import examine

    reports = examine(cluster.find(name, owner))
    healthy = all(report.healthy for report in reports)
    this.show({"name": name, "healthy": healthy, "nodes": [report.summary() for report in reports]}, _in_words(reports))
    if not healthy:
        raise typer.Exit(1)
