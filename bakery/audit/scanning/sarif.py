"""Findings as SARIF 2.1.0, with the properties that GitHub's code scanning reads."""

import hashlib
from collections.abc import Sequence
from urllib.parse import quote

from bakery.core.files import Json
from bakery.registry.scans import Finding, Scan, unscanned_in_words

# GitHub takes a severity only as a score: over 9 is critical, from 7 high and from 4 medium. These are no CVSS scores.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0", "negligible": "0.1"}
_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "unknown": "warning"}


def of(scan: Scan, findings: Sequence[Finding], recipe: str, file: str) -> Json:
    """A log of these findings of the scan. Code scanning shows each at a file, which should be the recipe's."""
    first_of_each: dict[str, Finding] = {}
    for finding in findings:
        first_of_each.setdefault(finding.id, finding)
    name, _, version = scan.scanner.partition(" ")
    limits = list(scan.warnings)
    if scan.unscanned:
        limits.append(f"Not scanned: {unscanned_in_words(scan.unscanned)}.")
    notifications = [{"level": "warning", "message": _message(limit)} for limit in limits]
    run = {
        "tool": {"driver": {"name": name, "version": version, "rules": list(map(_rule, first_of_each.values()))}},
        # Without an id of its own, each recipe's upload would close the alerts of the one before.
        "automationDetails": {"id": f"bakery/{recipe}/"},
        "invocations": [
            {"executionSuccessful": True, "endTimeUtc": scan.when, "toolExecutionNotifications": notifications}
        ],
        "results": [_result(finding, scan, recipe, file) for finding in findings],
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


def _result(finding: Finding, scan: Scan, recipe: str, file: str) -> Json:
    # Without the versions, so that an alert stays the same one from image to image.
    identity = "\0".join([recipe, finding.id, finding.package, finding.where])
    place = {
        "physicalLocation": {"artifactLocation": {"uri": quote(file)}, "region": {"startLine": 1}},
        "logicalLocations": [{"name": finding.package, "fullyQualifiedName": f"{finding.where}: {finding.package}"}],
    }
    return {
        "ruleId": finding.id,
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(f"{scan.image} has {finding.in_words()}."),
        "locations": [place],
        "partialFingerprints": {"primaryLocationLineHash": f"{hashlib.sha256(identity.encode()).hexdigest()}:1"},
        "properties": finding.plain(),
    }


def _message(text: str) -> Json:
    """In a message, SARIF takes brackets for a link and braces for a placeholder."""
    text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}
