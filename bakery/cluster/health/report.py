"""What the health checks say of a node."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from bakery.core.files import Json


@dataclass(frozen=True)
class Finding:
    """A fault of a node."""

    kind: str  # the same for the same fault under another image or after another boot
    sentence: str
    is_hardware: bool = False  # software can hardly cause it


# What a check has to say: a finding, or the sentence of a warning.
Remark = Finding | str


@dataclass(frozen=True)
class NodeReport:
    """A node's faults. Its warnings say what was not checked, and what needs attention although it is no fault."""

    rank: int
    node_id: str
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def healthy(self) -> bool:
        return not self.findings

    def with_remarks(self, remarks: Iterable[Remark]) -> Self:
        """The report with these too, each once."""
        known: list[Remark] = [*self.findings, *self.warnings, *remarks]
        distinct = dict.fromkeys(known)
        findings = tuple(remark for remark in distinct if isinstance(remark, Finding))
        warnings = tuple(remark for remark in distinct if isinstance(remark, str))
        return replace(self, findings=findings, warnings=warnings)

    def summary(self) -> Json:
        """The node as --json shows it."""
        return {
            "rank": self.rank,
            "id": self.node_id,
            "healthy": self.healthy,
            "findings": [finding.sentence for finding in self.findings],
            "warnings": list(self.warnings),
        }
