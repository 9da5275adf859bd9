"""What the models of all stored documents share."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from bakery.core import times
from bakery.core.errors import Damaged
from bakery.core.files import Json

Status = Literal["passed", "failed", "untested"]

_MOST_PROBLEMS = 3
_YEARS = range(1970, 9000)  # arithmetic overflows near the calendar's ends


def _require_instant(text: str) -> str:
    if times.parse_instant(text).year not in _YEARS:
        raise ValueError("its year is out of range")
    return text


Instant = Annotated[str, AfterValidator(_require_instant)]


class Document(BaseModel):
    """A stored JSON document, or a part of one.

    Other releases write to the same bucket, so a key that the model does not know is kept, and a key that has been
    added since the first release needs a default.
    """

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: object, origin: str, remedy: str = "Restore it from a backup.") -> Self:
        """The model of data that was read from `origin`, which the error for damaged data names."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Damaged(f"{origin} is damaged: {_in_words(error)}.", remedy) from None

    def plain(self) -> Json:
        """The JSON that this was read from or built with. A default that nobody gave is left out."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _in_words(error: ValidationError) -> str:
    problems = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        key = ".".join(map(str, problem["loc"])) or "it"
        if problem["type"] == "missing":
            problems.append(f"{key} is missing")
        else:
            problems.append(f"{key} is wrong ({problem['msg'].removeprefix('Value error, ')})")
    if error.error_count() > _MOST_PROBLEMS:
        problems.append(f"and {error.error_count() - _MOST_PROBLEMS} more")
    return ", ".join(problems)
