"""Which script of one image is which of the other. bakery numbers inline scripts, and files of the same name."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakery.bake.spec import FrozenScript
from bakery.recipe.scripts import Script, by_name

INLINE = re.compile(r"run-\d+")


def counterparts(earlier: Sequence[FrozenScript], later: Sequence[FrozenScript], version: str) -> dict[str, str]:
    """For each earlier script, its later name. One that is gone gets its `version` if another has taken its name."""
    taken = {script.name for script in later}
    names = {each.name: f"{each.name} of {version}" if each.name in taken else each.name for each in earlier}
    later_series = _in_series(later)
    for stem, scripts in _in_series(earlier).items():
        names |= _pair(scripts, later_series[stem])
    return names


def made_unique(scripts: Sequence[FrozenScript]) -> tuple[FrozenScript, ...]:
    """The scripts of a mix, numbered anew if two had the same name on different sides."""
    if len({script.name for script in scripts}) == len(scripts):
        return tuple(scripts)
    entries = [Script(run="true") if INLINE.fullmatch(each.name) else Script(file=Path(each.name)) for each in scripts]
    return tuple(replace(script, name=name) for script, name in zip(scripts, by_name(entries), strict=True))


def _in_series(scripts: Sequence[FrozenScript]) -> defaultdict[str, list[FrozenScript]]:
    """The scripts that are numbered together, by the name that they share."""
    series: defaultdict[str, list[FrozenScript]] = defaultdict(list)
    for script in scripts:
        stem, _, number = script.name.rpartition("-")
        is_numbered = INLINE.fullmatch(script.name) or (number.isdigit() and stem in series)
        series[stem if is_numbered else script.name].append(script)
    return series


def _pair(earlier: list[FrozenScript], later: list[FrozenScript]) -> dict[str, str]:
    """Those that are the same, also if they have moved, and then those that were edited in their place."""
    matcher = difflib.SequenceMatcher(a=list(map(_identity, earlier)), b=list(map(_identity, later)))
    blocks = [(earlier[start:end], later[first:last]) for _, start, end, first, last in matcher.get_opcodes()]
    pairs: dict[str, str] = {}

    def pair_among(ones: list[FrozenScript], others: list[FrozenScript], only_equals: bool) -> None:
        for one in ones:
            for other in others:
                are_free = one.name not in pairs and other.name not in pairs.values()
                if are_free and (_identity(one) == _identity(other) or not only_equals):
                    pairs[one.name] = other.name

    for ones, others in [*blocks, (earlier, later)]:
        pair_among(ones, others, only_equals=True)
    for ones, others in blocks:
        pair_among(ones, others, only_equals=False)
    return pairs


def _identity(script: FrozenScript) -> tuple[str, str | None]:
    return script.user, script.file.sha256
