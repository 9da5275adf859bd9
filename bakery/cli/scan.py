"""`bakery scan`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bakery.cli.app import command, table, this
from bakery.cli.registry import AnyImage
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.core.printable import printable

if TYPE_CHECKING:
    from bakery.audit.scanning.command import ScanResult


@command()
def scan(
    image: AnyImage,
    against: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Show only what that image, or `stable`, does not have.")
    ] = None,
    form: Annotated[Literal["text", "json", "sarif"], typer.Option("--format", help="The output's format.")] = "text",
    fail_on: Annotated[
        Literal["critical", "high", "medium", "low", "negligible"] | None,
        typer.Option(case_sensitive=False, help="Exit 1 if it shows a fixable finding of this severity or worse."),
    ] = None,
) -> None:
    """List an image's known vulnerabilities, and what no scanner covers. Exits 3 without a fresh database."""
    from bakery.audit.scanning import command as scanning
    from bakery.registry import scans

    result = scanning.run(image, against, this.cloud, this.settings())
    for warning in result.warnings:
        progress.warn(warning)
    if form != "text":
        this.json = True
    this.show(result.sarif() if form == "sarif" else result.summary(), _text(result))
    if fail_on:
        failing = [finding for finding in result.findings if finding.fixed_in and finding.reaches(fail_on)]
        if failing:
            raise BakeryError(printable(f"These reach --fail-on {fail_on}: {scans.listed(failing)}."))
        result.scan.require_the_system()


def _text(result: "ScanResult") -> str:
    from bakery.registry import scans

    scan = result.scan
    parts = []
    if result.findings:
        rows = [
            [each.severity, each.id, each.package, each.installed, each.fixed_in, each.place, " ".join(each.aliases)]
            for each in result.findings
        ]
        parts.append(table(("severity", "id", "package", "installed", "fixed in", "where", "also"), rows))

    counts = scans.tally(result.findings, "new finding" if result.baseline else "finding")
    if not result.findings:
        counts += " in what was scanned"
    if result.baseline:
        counts += f", against {result.baseline.image}"
    lines = [f"{scan.image}: {counts}.", f"Scanned by {scan.scanner}, with the database of {scan.database_built}."]
    if scan.unscanned:
        lines.append(f"Unscanned: {scans.unscanned_in_words(scan.unscanned)}. --json lists each.")
    parts.append("\n".join(map(printable, lines)))
    return "\n\n".join(parts)
