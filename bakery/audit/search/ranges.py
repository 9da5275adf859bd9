"""A range of versions, such as `>=1.26,<1.26.19`."""

import re
from dataclasses import dataclass
from itertools import product

from packaging.version import Version

from bakery.audit.search.ordering import PYTHON, Scheme
from bakery.core.errors import BadInput
from bakery.core.printable import printable

EXAMPLES = "Write a name and, in quotes, any range: openssl, 'urllib3<2' or 'urllib3>=1.26,<1.26.19'."

_CONDITION = re.compile(
    r"(?P<operator><<|>>|<=|>=|==|!=|~=|<|>|=|)\s*v?(?P<version>\d(?:[\w.+~^:!-]*[A-Za-z0-9~])?)(?P<star>\.?\*)?"
    r"(?:\s*,\s*(?=\S)|\s+|$)",
    re.ASCII,
)
# The results of a comparison that each operator accepts. `<<` and `>>` are dpkg's spellings.
_ACCEPTED = {"<": (-1,), "<<": (-1,), "<=": (-1, 0), "==": (0,), "!=": (-1, 1), ">=": (0, 1), ">": (1,), ">>": (1,)}


@dataclass(frozen=True)
class _Condition:
    operator: str
    version: str
    is_series: bool = False  # as 1.26.* is

    def holds(self, installed: str, scheme: Scheme) -> bool:
        """Raises ValueError if either version is none of the scheme's."""
        trimmed = scheme.trim(installed, self.version)
        position = scheme.compare(trimmed, self.version)
        series = _parts(self.version)
        if self.is_series and _parts(trimmed)[: len(series)] == series:
            position = 0
        return position in _ACCEPTED[self.operator]


@dataclass(frozen=True)
class Range:
    """Conditions that must all hold. With none, every version is in the range."""

    conditions: tuple[_Condition, ...]

    def holds(self, installed: str | None, scheme: Scheme) -> bool | None:
        """Whether the version is in the range, or None if the two cannot be compared."""
        answer: bool | None = True
        for condition in self.conditions:
            try:
                if not condition.holds(installed or "", scheme):
                    return False
            except ValueError:
                answer = None
        return answer


def parse(text: str) -> Range:
    """Conditions with commas or spaces between them."""
    conditions: list[_Condition] = []
    rest = re.sub(r"\.[xX](?![\w.])", ".*", text.strip())  # as advisories write a series
    while rest:
        found = _CONDITION.match(rest)
        if not found:
            raise BadInput(f"'{printable(rest)}' is no range of versions.", EXAMPLES)
        if conditions and not found["operator"]:
            raise BadInput(f"{found['version']} has no operator before it, such as `<`.", EXAMPLES)
        conditions += _conditions(found["operator"], found["version"], is_series=bool(found["star"]))
        rest = rest[found.end() :]
    _require_some_version(conditions, text.strip())
    return Range(tuple(conditions))


def _require_some_version(conditions: list[_Condition], text: str) -> None:
    """An advisory's ranges are alternatives. Pasted as one they match nothing, which would pass for good news."""
    plain = [each for each in conditions if re.fullmatch(r"\d+(\.\d+)*", each.version)]  # all schemes order these alike
    floors = [each for each in plain if each.operator in (">", ">>", ">=", "==")]
    ceilings = [each for each in plain if each.operator in ("<", "<<", "<=", "==")]
    for floor, ceiling in product(floors, ceilings):
        if Version(floor.version) > Version(ceiling.version) and not ceiling.holds(floor.version, PYTHON):
            raise BadInput(
                f"No version is in '{printable(text)}', since all of its conditions must hold.",
                "Search for each range or version by itself.",
            )


def _conditions(operator: str, version: str, is_series: bool) -> list[_Condition]:
    if operator in ("", "="):  # as in conda
        return [_Condition("==", version, is_series=True)]
    if is_series and operator not in ("==", "!="):
        raise BadInput(f"`{operator}` takes no `*`.", f"Write '{operator}{version}' or '=={version}.*'.")
    if operator != "~=":
        return [_Condition(operator, version, is_series)]
    series = re.match(r"(\d+[:!])?\d+(\.\d+)*(?=\.\d)", version)
    if not series:
        raise BadInput(f"`~=` needs at least two numbers, and {version} has one.", f"Write '~={version}.0'.")
    return [_Condition(">=", version), _Condition("==", series[0], is_series=True)]


def _parts(version: str) -> list[str]:
    """The numbers and words of a version, so that 1.2 starts 1.2.3 and not 1.26."""
    return [part.lstrip("0") for part in re.findall(r"\d+|[a-z]+", version.lower())]
