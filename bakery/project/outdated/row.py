"""One line of `bakery outdated`, and the choice of the newest version that `check` accepts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from bakery.core import process
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe.rule_check import Finding

Kind = Literal["base", "component", "env", "conda", "pip", "galaxy", "role", "collection"]


@dataclass(frozen=True)
class Row:
    """A thing that has a newer version, or of which that is `unknown`."""

    recipe: str
    kind: Kind
    name: str
    current: str | None
    newest: str | None = None
    accepted: str | None = None  # the newest that `check` accepts, if it accepts any that is newer than `current`
    refused_by: Sequence[Finding] = ()  # what `check` has against `newest`
    warnings: Sequence[Finding] = ()  # what it says of `accepted`
    env: str | None = None  # of a package, by its name in the lock
    update: str | None = None  # what `lock --update` would pin, if that is not `current`
    source: str = ""  # where `newest` comes from
    notes: Sequence[str] = ()
    unknown: str | None = None  # why there is no `newest`
    failed: bool = False  # there is a place to ask, and it gave no answer

    def summary(self) -> Json:
        return asdict(self)

    def after(self, error: BakeryError) -> "Row":
        """The row of a thing whose lookup has ended in this error."""
        last_words = process.tail(error.details, 3).splitlines()
        return replace(self, unknown=" ".join([error.message, *map(str.strip, last_words)]), failed=True)

    def judged(self, newer: Iterable[str], new_findings: Callable[[str], list[Finding]]) -> "Row":
        """The row with the first of the newer versions as its newest, and the first that `check` accepts."""
        row = self
        for version in newer:
            found = new_findings(version)
            errors = [finding for finding in found if finding.severity == "error"]
            if row.newest is None:
                row = replace(row, newest=version, refused_by=errors)
            if not errors:
                warnings = [finding for finding in found if finding.severity == "warning"]
                return replace(row, accepted=version, warnings=warnings)
        return row


def beyond(before: Sequence[Finding], after: Iterable[Finding]) -> list[Finding]:
    """The findings that a change brings, each once."""
    return [finding for finding in dict.fromkeys(after) if finding not in before]
