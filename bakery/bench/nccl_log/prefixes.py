"""What a log collector puts before each line, learnt from the lines whose own start is known."""

import re
from collections import Counter
from collections.abc import Iterable

_LONGEST = 1000
_MOST_SHAPES = 16
_TOKEN = re.compile(r"(?P<word>\w+)|(?P<gap> +)|.")


def _shape(prefix: str) -> str:
    """A pattern for the prefixes like this one: the same punctuation, around any words and any padding."""
    tokens = list(_TOKEN.finditer(prefix.lstrip(" ") or prefix))
    if not tokens:
        return ""
    *leading, last = tokens
    parts = [" *+"] if prefix.strip(" ") else []
    for token in leading:
        if token["word"]:
            parts.append(r"\w++")
        elif token["gap"]:
            parts.append(" ++")
        else:
            parts.append(re.escape(token[0]))
    # The last token is taken as it stands, or it would take the start of the line's own text.
    parts.append(re.sub(r"\d", r"\\d", re.escape(last[0])))
    return "".join(parts)


def _goes_beyond(text: str, patterns: list[re.Pattern[str]]) -> bool:
    """Whether the text is one of these prefixes and then more, as the start of a torn line is."""
    for pattern in patterns:
        prefix = pattern.match(text)
        if prefix and text[prefix.end() :].strip():
            return True
    return False


def _learn(samples: Iterable[str], trusted: list[re.Pattern[str]]) -> list[re.Pattern[str]]:
    """Patterns for the prefixes among the samples.

    A shape is no prefix if it goes beyond a more common one, or is seen once and goes beyond a trusted one.
    """
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for sample, count in Counter(samples).items():
        if len(sample) <= _LONGEST:
            shape = _shape(sample)
            counts[shape] += count
            examples[shape] = sample

    learnt: list[re.Pattern[str]] = []
    for shape in sorted(counts, key=lambda shape: (-counts[shape], len(shape)))[:_MOST_SHAPES]:
        rivals = learnt + trusted if counts[shape] == 1 else learnt
        if not _goes_beyond(examples[shape], rivals):
            learnt.append(re.compile(shape))
    return learnt


class Prefixes:
    """The prefixes of one log, learnt from samples of the text before the known start of a line.

    Rank 0's samples are kept apart, since it prints the table.
    """

    def __init__(self, of_rank_0: Iterable[str], of_any_rank: Iterable[str]) -> None:
        self._of_rank_0 = _learn(of_rank_0, trusted=[])
        self._of_any_rank = _learn(of_any_rank, trusted=self._of_rank_0)

    def ends(self, text: str) -> list[int]:
        """Where the prefix of this text may end, the likeliest first. It may also have none."""
        ends: list[int] = []
        for patterns in (self._of_rank_0, self._of_any_rank):
            matches = [pattern.match(text) for pattern in patterns]
            ends += sorted((found.end() for found in matches if found), reverse=True)
        return list(dict.fromkeys([*ends, 0]))

    def around(self, text: str, position: int, length: int) -> tuple[int, int] | None:
        """The span of a prefix inside the text that covers `position`, and is nearest to `length` long."""
        spans = []
        for start in range(max(0, position - length), position + 1):
            for pattern in self._of_rank_0 + self._of_any_rank:
                found = pattern.match(text, start)
                if found and found.end() > position:
                    spans.append(found.span())
        return min(spans, key=lambda span: abs(span[1] - span[0] - length), default=None)
