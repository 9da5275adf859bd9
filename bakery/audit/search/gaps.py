"""What a search could not read. An answer with a gap must not pass for a whole one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bakery import aws
from bakery.core.errors import BakeryError
from bakery.core.printable import printable

_MOST_NAMED = 5


def some_of(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    named = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{named} and {len(names) - _MOST_NAMED} more"
    return named


@dataclass(frozen=True)
class _Gap:
    subjects: list[str]
    first_failure: BakeryError


class Gaps:
    """The failures of one search. Those of a kind share a message, since one missing permission fails every image."""

    def __init__(self) -> None:
        self._gaps: dict[tuple[str, str], _Gap] = {}

    def __bool__(self) -> bool:
        return bool(self._gaps)

    def add(self, consequence: str, subject: str, error: Exception) -> None:
        """Note a failure. `consequence` is a sentence with `{}` where its subjects go."""
        kind = aws.code(error) if isinstance(error, aws.ClientError) else type(error).__name__
        gap = self._gaps.setdefault((consequence, kind), _Gap([], aws.explain(error)))
        gap.subjects.append(subject)

    @contextmanager
    def noting(self, consequence: str, subject: str) -> Iterator[None]:
        """Note a failure of the block, and go on."""
        try:
            yield
        except aws.FAILURES as error:
            self.add(consequence, subject, error)

    def messages(self) -> list[str]:
        """For each kind of failure: what the answer lacks, the first cause and its remedy."""
        messages = []
        for (consequence, _), gap in self._gaps.items():
            lack = consequence.format(some_of(list(dict.fromkeys(gap.subjects))))
            cause = gap.first_failure.message.rstrip(".")
            messages.append(printable(f"{lack} {cause}. {gap.first_failure.remedy}".rstrip()))
        return messages
