"""The command `outdated`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from bakery.cli.app import command, table, this
from bakery.cli.baking import All, Names, chosen
from bakery.core.printable import printable

if TYPE_CHECKING:
    from bakery.project.outdated.row import Row

_COULD_NOT_BE_TESTED = 3


@command()
def outdated(recipes: Names = None, everything: All = False) -> None:
    """List newer versions of components, packages and the base, and say which of them `check` accepts.

    Without a name, for every recipe. Changes no pin, and needs credentials only for the base.
    """
    from bakery.project import outdated as survey
    from bakery.recipe.load import load_all

    loaded = load_all(chosen(recipes, everything or not recipes))
    rows = survey.rows(loaded, this.settings(), this.cloud)
    this.show([row.summary() for row in rows], _text(rows))
    if any(row.failed for row in rows):
        raise typer.Exit(_COULD_NOT_BE_TESTED)


def _text(rows: list["Row"]) -> str:
    from bakery.project.outdated.components import TABLES

    newer = [row for row in rows if row.newest]
    unknown = [row for row in rows if row.unknown]
    if newer:
        lines = ([row.recipe, _title(row), row.current, row.newest, _verdict(row), row.update] for row in newer)
        blocks = [table(("recipe", "name", "current", "newest", "check accepts", "lock --update"), lines)]
    else:
        blocks = ["Found nothing newer among what could be looked up." if unknown else "Found nothing newer."]
    blocks.append("\n".join(printable(line) for row in newer for line in _remarks(row)))
    if unknown:
        blocks.append("\n".join(["Not looked up:", *map(printable, _not_looked_up(unknown))]))
    blocks.append(f"Versions of shipped components come from {TABLES}. Their vendors may have released more since.")
    return "\n\n".join(filter(None, blocks))


def _title(row: "Row") -> str:
    if row.env:
        return f"{row.name} ({row.kind} in {row.env})"
    return f"{row.name} ({row.kind})" if row.kind in ("role", "collection") else row.name


def _verdict(row: "Row") -> str:
    if not row.refused_by:
        return "yes, with a warning" if row.warnings else "yes"
    rules = ", ".join(dict.fromkeys(finding.rule for finding in row.refused_by))
    return f"up to {row.accepted} [{rules}]" if row.accepted else f"no [{rules}]"


def _remarks(row: "Row") -> Iterator[str]:
    start = f"{row.recipe}: {row.name}"
    for finding in row.refused_by:
        yield f"{start} {row.newest} is refused: [{finding.rule}] {finding.message}"
    for finding in row.warnings:
        yield f"{start} {row.accepted} gets a warning: [{finding.rule}] {finding.message}"
    for note in row.notes:
        yield f"{start}: {note}"


def _not_looked_up(rows: list["Row"]) -> Iterator[str]:
    """One line for each cause, since an index that is down is the cause for all its packages."""
    by_cause: dict[str, list[str]] = {}
    for row in rows:
        by_cause.setdefault(str(row.unknown), []).append(f"{_title(row)} of {row.recipe}")
    for cause, names in by_cause.items():
        yield f"  {', '.join(names)}: {cause}"
