"""Findings as SARIF 2.1.0, with the properties that GitHub's code scanning reads."""

import hashlib
from collections.abc import Sequence
from urllib.parse import quote

from bakery.core.files import Json
from bakery.registry import scans
from bakery.registry.scans import Finding, FindingGroup, Scan

# GitHub takes a severity only as a score: over 9 is critical, from 7 high and from 4 medium. These are no CVSS scores.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0", "negligible": "0.1"}
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "unknown": "warning"}
_MOST_RESULTS = 25_000  # GitHub rejects a run that has more


def of(scan: Scan, findings: Sequence[Finding], subject: str, file: str) -> Json:
    """A log of these findings of the scan, with a result for each advisory, source package and place.

    `subject` names the line of images, whose later uploads close the alerts. Each alert is shown at `file`.
    """
    limits = list(scan.warnings)
    if scan.unscanned:
        limits.append(f"Not scanned: {scans.unscanned_in_words(scan.unscanned)}.")
    groups = scans.grouped(findings)
    if len(groups) > _MOST_RESULTS:
        limits.append(f"The {len(groups) - _MOST_RESULTS} least severe results are left out. --json lists them.")
        groups = groups[:_MOST_RESULTS]
    rules = [_rule(finding) for finding in scans.one_per_advisory(group.first for group in groups)]
    name, _, version = scan.scanner.partition(" ")
    notifications = [{"level": "warning", "message": _message(limit)} for limit in limits]
    run = {
        "tool": {"driver": {"name": name, "version": version, "rules": rules}},
        # Without an id of its own, each recipe's upload would close the alerts of the one before.
        "automationDetails": {"id": f"bakery/{subject}/"},
        "invocations": [
            {"executionSuccessful": True, "endTimeUtc": scan.when, "toolExecutionNotifications": notifications}
        ],
        "results": [_result(group, scan, subject, file) for group in groups],
        "properties": {"image": scan.image, "database_built": scan.database_built},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(finding: Finding) -> Json:
    title = f"{finding.id} in {finding.source or finding.package}"
    names = ", ".join([finding.id, *finding.aliases])
    rule: Json = {
        "id": finding.id,
        "shortDescription": _message(title),
        "fullDescription": _message(f"A known vulnerability of {finding.severity} severity: {names}."),
        "help": _message(f"`bakery find {finding.id}` lists the images that have it."),
        "properties": {"tags": ["security"]},
    }
    if finding.severity in _SCORES:
        rule["properties"]["security-severity"] = _SCORES[finding.severity]
    if finding.url:
        rule["helpUri"] = finding.url
    return rule


def _result(group: FindingGroup, scan: Scan, subject: str, file: str) -> Json:
    finding = group.first
    # An alert must stay the same one from image to image. A kernel's packages have its version in their names.
    identity = "\0".join([subject, finding.id, finding.source or finding.package, finding.place])
    text = f"{scan.image} has {finding.in_words()}."
    if others := [f"{each.package} {each.installed}" for each in group.findings[1:]]:
        text += f" It is also in {', '.join(others)}."
    place = {
        "physicalLocation": {"artifactLocation": {"uri": quote(file)}, "region": {"startLine": 1}},
        "logicalLocations": [{"name": finding.package, "fullyQualifiedName": f"{finding.place}: {finding.package}"}],
    }
    return {
        "ruleId": finding.id,
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(text),
        "locations": [place],
        "partialFingerprints": {"primaryLocationLineHash": f"{hashlib.sha256(identity.encode()).hexdigest()}:1"},
        "properties": finding.plain(),
    }


def _message(text: str) -> Json:
    """In a message, SARIF takes brackets for a link and braces for a placeholder."""
    text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}
