"""What `qualify` prints."""

from collections import defaultdict

from bakery.bench import curve
from bakery.core.printable import printable
from bakery.core.units import amount
from bakery.registry.verdicts import Comparison, NodeCheck, Verdict
from bakery.release import node_checks
from bakery.release.gate_report import GateReport
from bakery.release.gate_run import Qualification


def of_report(report: GateReport) -> str:
    """Each gate's findings and verdict, then the outcome of them all and what follows from it."""
    image = report.image
    lines = []
    for name, found in report.gates.items():
        lines += _gate_lines(found, f"{image.name}, gate {name}" if report.has_several else image.name)
    for name, why in report.not_run.items():
        lines += [f"{image.name}, gate {name}: untested", f"  {why}"]
    if report.refusal:
        lines.append(f"{image.name}: {report.refusal.verdict}")
        lines += [f"  {printable(line)}" for reason in report.refusal.reasons for line in reason.splitlines()]
    elif report.has_several:
        passes = sum(found.verdict.passed for found in report.gates.values())
        total = len(report.gates) + len(report.not_run)
        lines.append(f"{image.name}: {report.verdict.verdict} ({passes} of {total} gates passed)")
    if report.diff:
        lines.append(report.diff.text(brief=True))
    lines += [f"To find the change that causes it: {command}" for command in report.bisect.values()]
    if report.promoted:
        lines.append(f"{image.recipe}:stable is {image.version}")
    elif report.yielded:
        lines.append(f"{image.recipe}:stable is not moved")
    return "\n".join(lines)


def _gate_lines(found: Qualification, title: str) -> list[str]:
    verdict = found.verdict
    lines = []
    if found.measured:
        lines.append(curve.of_result(found.measured))
    lines += _health_lines(verdict)
    lines += _check_lines(verdict.checks)
    lines += _pair_lines(verdict.comparison)
    lines.append(f"{title}: {verdict.verdict}")
    return lines + [f"  {reason}" for reason in verdict.explanation]


def _health_lines(verdict: Verdict) -> list[str]:
    """How many nodes are healthy, then each finding that the verdict's own sentences do not give."""
    if not verdict.health:
        return []
    said = " ".join([*verdict.reasons, *verdict.warnings])
    healthy = sum(node.healthy for node in verdict.health)
    ranks_by_sentence = defaultdict(list)
    for node in verdict.health:
        for sentence in (*node.findings, *node.warnings):
            if sentence.rstrip(".") not in said:
                ranks_by_sentence[sentence].append(str(node.rank))
    lines = [f"Healthy nodes: {healthy} of {len(verdict.health)}"]
    for sentence, ranks in ranks_by_sentence.items():
        where = "every node" if len(ranks) == len(verdict.health) else f"rank {', '.join(ranks)}"
        lines.append(f"  {where}: {sentence}")
    return lines


def _check_lines(checks: list[NodeCheck]) -> list[str]:
    """The counts of the image's checks on the gate's nodes, then each one that failed."""
    if not checks:
        return []
    lines = [f"Checks on the nodes: {node_checks.tally(checks)}"]
    for check in checks:
        if check.status == "failed":
            lines.append(f"  rank {check.rank}: {check.role}: {check.name}: {check.detail}")
    return lines


def _pair_lines(comparison: Comparison | None) -> list[str]:
    """The figures behind a paired comparison. Its ratio and interval are among the reasons."""
    if comparison is None or not comparison.pairs:
        return []
    pairs = ", ".join(f"{amount(pair.candidate)}/{amount(pair.stable)}" for pair in comparison.pairs)
    return [f"Pairs on the same nodes, this image/stable: {pairs}"]
