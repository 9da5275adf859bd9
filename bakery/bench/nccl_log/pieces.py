"""A log as pieces, each of them a line that one rank printed, or a part of one."""

import re
from dataclasses import dataclass

from bakery.bench.nccl_log import formats
from bakery.bench.nccl_log.hosts import Hosts
from bakery.bench.nccl_log.prefixes import Prefixes

# These go first, because they also stand inside lines: colours, mpirun's tags, and NCCL's and nccl-tests' own clocks.
_CLOCK = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?"
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_INSERTED = re.compile(rf"\[[^\[\]\s,]*,[^\[\]\s]*\]<std(?:out|err)>:|\[{_CLOCK}\] ?|{_CLOCK}")


@dataclass(slots=True)
class Piece:
    """A line that one rank printed, or a part of one, without the log collector's prefix."""

    text: str
    starts_line: bool  # whether it is known to be the start of what a rank printed
    cut: bool = False  # whether another rank's text follows it on the same line
    host: str | None = None  # of a line of NCCL's
    prefix_length: int = 0  # of the line that it stands in
    # Where the start is not known, neither is the end of the prefix. These are `text` with other ends.
    other_readings: tuple[str, ...] = ()
    left_out: str = ""  # the text that had run into it, once it is mended

    def readings(self) -> tuple[str, ...]:
        """Each text that this piece may have, the likeliest first."""
        return (self.text, *self.other_readings)


def _starts(line: str, hosts: Hosts) -> dict[int, str | None]:
    """Where the ranks' lines start, other than rows, in order. Each of NCCL's has its host."""
    starts: dict[int, str | None] = {}
    for pattern in (formats.COMMENT, formats.VERSION):
        for found in pattern.finditer(line):
            starts[found.start()] = None
    for debug in formats.DEBUG.finditer(line):
        if host := hosts.before(line, debug.start()):
            starts[debug.start() - len(host)] = host
    return dict(sorted(starts.items()))


def _starts_of_each(lines: list[str], hosts: Hosts) -> list[dict[int, str | None]]:
    """Lines with equal starts share one map of them. A map for each would take several times the log's size."""
    shared: dict[tuple[tuple[int, str | None], ...], dict[int, str | None]] = {}
    of_each = []
    for line in lines:
        starts = _starts(line, hosts)
        of_each.append(shared.setdefault(tuple(starts.items()), starts))
    return of_each


def _learn_prefixes(lines: list[str], starts: list[dict[int, str | None]]) -> Prefixes:
    of_rank_0 = []
    of_any_rank = []
    for line, found in zip(lines, starts, strict=True):
        if not found:
            continue
        first = min(found)
        if found[first]:
            of_any_rank.append(line[:first])
        else:
            of_rank_0.append(line[:first])
    return Prefixes(of_rank_0, of_any_rank)


def _split_at_row(piece: Piece) -> list[Piece]:
    """The piece, or two pieces if a row follows other text in it."""
    row = formats.ROW.search(piece.text)
    if not row or not piece.text[: row.start()].strip():
        return [piece]
    start = max(len(piece.text[: row.start()].rstrip()), min(row.start(), row.end("size") - formats.SIZE_WIDTH))
    own = Piece(piece.text[start:], starts_line=True, cut=piece.cut, prefix_length=piece.prefix_length)
    removed = len(own.text)
    piece.other_readings = tuple(reading[:-removed] for reading in piece.other_readings)
    piece.text = piece.text[:start]
    piece.cut = True
    return [piece, own]


def _split(line: str, starts: dict[int, str | None], prefixes: Prefixes) -> list[Piece]:
    edges = [*starts, len(line)]
    front = line[: edges[0]]
    ends = prefixes.ends(front)
    pieces = []
    if starts and len(front) in ends:
        prefix_length = len(front)
    else:
        prefix_length = ends[0]
        others = tuple(front[end:] for end in ends[1:])
        pieces.append(
            Piece(
                front[prefix_length:],
                starts_line=False,
                cut=bool(starts),
                prefix_length=prefix_length,
                other_readings=others,
            )
        )
    for (start, host), end in zip(starts.items(), edges[1:], strict=True):
        pieces.append(
            Piece(line[start:end], starts_line=True, cut=end < len(line), host=host, prefix_length=prefix_length)
        )
    return [part for piece in pieces for part in _split_at_row(piece)]


class Pieces:
    """The pieces of a log, without prefixes, and what was learnt in order to find them."""

    def __init__(self, text: str) -> None:
        plain = _INSERTED.sub("", _COLOUR.sub("", text)).replace("\t", " ").replace("\xa0", " ")
        lines = re.split(r"\r\n|\r|\n", plain)
        self.hosts = Hosts(lines)
        starts = _starts_of_each(lines, self.hosts)
        self.prefixes = _learn_prefixes(lines, starts)
        self.all: list[Piece] = []
        for line, found in zip(lines, starts, strict=True):
            self.all += _split(line, found, self.prefixes)
