"""A night's work as Markdown, for the summary page of a GitHub job."""

from collections.abc import Sequence

from bakery.core import times, units
from bakery.registry import scans
from bakery.registry.bake_reasons import in_hindsight
from bakery.registry.diff import markdown_row, markdown_text
from bakery.release.recipe_night import NightScans, RecipeNight

_MOST_FINDINGS = 20


def markdown(nights: Sequence[RecipeNight]) -> str:
    """A table with a row for each recipe, followed by each recipe's notes and diffs."""
    lines = ["| Recipe | Image | Why | Verdict | Time | Cost | Stable |", "| --- | --- | --- | --- | --- | --- | --- |"]
    lines += [_row(night) for night in nights]
    for night in nights:
        lines.append("")
        lines += [f"- {markdown_text(night.recipe)}: {markdown_text(note)}" for note in _notes(night)]
        if night.qualification:
            for command in night.qualification.bisect.values():
                lines.append(f"- {markdown_text(night.recipe)}: To find the change that causes it: `{command}`")
        lines += _fixable_findings(night)
        if night.diff:  # brief, also because GitHub drops a summary of more than 1 MiB
            lines += ["", night.diff.markdown(brief=True)]
        if night.qualification and night.qualification.diff:
            lines += ["", night.qualification.diff.markdown(brief=True)]
    return "\n".join(lines).rstrip() + "\n"


def _row(night: RecipeNight) -> str:
    image = night.image
    if image is None:
        return markdown_row(night.recipe, "failed", None, "none", times.human(0), units.dollars(None), _stable(night))
    cost = None
    if image.cost is not None and night.gate_cost is not None:
        cost = image.cost + night.gate_cost
    name = f"{image.name} ({image.ami_id})"
    return markdown_row(
        night.recipe,
        name,
        in_hindsight(image.reason),
        _verdict(night),
        times.human(image.seconds),
        units.dollars(cost),
        _stable(night),
    )


def _stable(night: RecipeNight) -> str:
    if night.stable is None:
        return "unknown" if night.errors else "none"
    return f"{night.recipe}-{night.stable.version} ({night.stable.ami_id})"


def _verdict(night: RecipeNight) -> str:
    if night.verdict is None:
        return "none"
    if night.qualification and night.qualification.refusal:
        return f"{night.verdict.verdict}, at its scan"
    if night.has_given_up:
        return f"{night.verdict.verdict}, and given up"
    if night.image_is_stable:
        return f"{night.verdict.verdict}, and stable"
    return night.verdict.verdict


def _notes(night: RecipeNight) -> list[str]:
    notes = list(night.errors)
    if night.verdict:
        notes += [*night.verdict.explanation, *night.verdict.warnings]
    notes += night.warnings
    notes += _scan_notes(night.scans)
    if night.published:
        notes.append(f"Published in {', '.join(night.published)}.")
    if night.pruned:
        notes.append(f"Pruned {', '.join(night.pruned)}.")
    return list(dict.fromkeys(notes))


def _scan_notes(found: NightScans) -> list[str]:
    notes = []
    if found.not_scanned:
        notes.append(f"Not scanned: {found.not_scanned}")
    if found.image and found.image != found.stable:
        notes += [f"Scan of {found.image.image}: {found.image.in_words()}.", *found.image.warnings]
    if found.stable:
        notes += [f"Scan of stable, {found.stable.image}: {found.stable.in_words()}.", *found.stable.warnings]
    if found.screening:
        notes += found.screening.notes
    return notes


def _fixable_findings(night: RecipeNight) -> list[str]:
    """A table of the worst fixable findings in the night's image and in `stable`."""
    lines = []
    by_image = {scan.image: scan for scan in (night.scans.image, night.scans.stable) if scan}
    for name, scan in by_image.items():
        groups = scans.grouped(scan.fixable)
        if not groups:
            continue
        lines += ["", markdown_row(f"Fixable in {name}", "Severity", "Package", "Installed", "Fixed in", "Where")]
        lines.append("| --- | --- | --- | --- | --- | --- |")
        for group in groups[:_MOST_FINDINGS]:
            first, packages = group.first, group.packages_in_words
            lines.append(markdown_row(first.id, first.severity, packages, first.installed, first.fixed_in, first.place))
        if len(groups) > _MOST_FINDINGS:
            lines += ["", f"`bakery scan {name}` lists the other {len(groups) - _MOST_FINDINGS}."]
    return lines
