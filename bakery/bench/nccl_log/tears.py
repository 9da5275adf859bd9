"""Mending lines that another rank's output tore apart.

mpirun forwards each rank's output in blocks, so a line can stop anywhere, give way to other ranks' text, and go on
further down. Its first part is called the head here, and the other the rest. They are joined only if that gives a
line that the parser reads. Rows are joined by the table, which knows their columns.
"""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from bakery.bench.nccl_log import formats
from bakery.bench.nccl_log.hosts import Hosts
from bakery.bench.nccl_log.pieces import Piece

# These bound the work for each head, which keeps the time linear.
_MOST_OPEN_HEADS = 8
_MOST_RESTS_TRIED = 16
_LONGEST_PART = 400


def _whole_lines(network: str, provider: str) -> re.Pattern[str]:
    """The lines that the parser reads, with these patterns for the names in them."""
    link = r"(?:Channel|Ring) \d+(?:/\d+)? : \d+(?:\[\w+\])? -> \d+(?:\[\w+\])? \[(?:send|receive)\]"
    messages = [
        rf"Using network (?:{network})",
        rf"{link} via NET/(?:{network})/\d+(?:\(\d+\))?(?:/GDRDMA(?:\(PCI\))?)?(?:/Shared)?",
        rf"NET/OFI Selected [Pp]rovider is (?:{provider})(?:(?:, fabric is [^\s()]+)? \(found \d+ nics\))?",
        r"NET/OFI DUP_CONNS of \d+ changing device count to \d+",
    ]
    half = r" +(?:cpu)?time +algbw +busbw +(?:#wrong|error|res)(?: +i_\w+%?)*"
    comments = [
        r"Rank +\d+ (?:Group +\d+ )?Pid +\d+ on +[\w.-]+ device +\d+ \[[\w:]+\] [\w -]*",
        rf"(?:size|bytes) +(?:count|N) +type(?: +(?:redop|op))?(?: +root)?(?:{half}){{1,2}}(?: +timestamp)?",
        r"Out of bounds values : \d+ (?:OK|FAILED)",
        rf"Avg bus bandwidth +: (?:{formats.FIGURE})(?: OK| FAILED)?",
        r"Using devices|Collective test starting: \w+|nThread \d+ nGpus [\w :()]+",
    ]
    debug = r"(?P<host>[\w.-]+):\d+:\d+ \[\d+\] NCCL INFO"
    return re.compile(rf"(?:{debug} (?:{'|'.join(messages)})|# +(?:{'|'.join(comments)})) *")


# Well-known names come first, since any name at all could also be made of two parts that do not belong together.
_WELL_KNOWN = _whole_lines(r"(?:AWS )?Libfabric|OFI|Socket|IB", r"(?:efa|tcp|sockets)(?:;ofi_rx[dmr])?")
_ANY_NAMES = _whole_lines(r"[a-z]?[A-Z][\w-]*(?: [A-Za-z]\w*)?", r"[\w;-]+")
_MATTERS = re.compile(r"Using net|NET/OFI (?:Sel|DUP)|\[(?:send|receive)\]|^# +(?:Rank|size|bytes|Out of|Avg)")
# A head that has got this far into the plugin's name is not the line of another network.
_PLUGIN_BEGUN = re.compile(r"Using network (?:L|AWS)")


@dataclass(eq=False)
class _Head:
    piece: Piece
    grown: str  # with the middle parts that may belong to it, for a line that was torn more than once
    rests_tried: int = 0


@dataclass(frozen=True)
class _Join:
    line: re.Match[str]
    left_out: str  # the end of the head, if that is another rank's text or prefix


def _is_warning(piece: Piece | None) -> bool:
    """Whether the piece is a warning, before which NCCL prints a line end."""
    return piece is not None and "NCCL WARN" in piece.text


def _doubt(join: _Join, head: _Head) -> tuple[bool, int]:
    """A sort key that is least for a head that was seen to be cut, and that loses nothing or just a prefix."""
    lost = len(join.left_out)
    return not head.piece.cut, min(lost, abs(lost - head.piece.prefix_length))


class _Mender:
    def __init__(self, pieces: list[Piece], hosts: Hosts) -> None:
        self.pieces = pieces
        self.hosts = hosts
        self.initials = {"#", *(name[0] for name in hosts.names)}
        self.mended: set[int] = set()  # the ids of pieces

    def _whole(self, text: str, lines: re.Pattern[str]) -> re.Match[str] | None:
        found = lines.fullmatch(text)
        if found and (found["host"] is None or found["host"] in self.hosts.names):
            return found
        return None

    def _replace(self, piece: Piece, line: re.Match[str]) -> None:
        piece.text = line[0]
        piece.host = line["host"]
        piece.starts_line = True
        piece.other_readings = ()
        self.mended.add(id(piece))

    def _is_open(self, piece: Piece, lines: re.Pattern[str]) -> bool:
        """Whether the piece starts as a line does, and is still to be made one of these lines."""
        if id(piece) in self.mended or not any(reading[:1] in self.initials for reading in piece.readings()):
            return False
        if lines is _WELL_KNOWN:
            return True
        return not (_PLUGIN_BEGUN.search(piece.text) or self._whole(piece.text, _WELL_KNOWN))

    def _may_be_head(self, piece: Piece, before: Piece | None, after: Piece | None, lines: re.Pattern[str]) -> bool:
        if not self._is_open(piece, lines):
            return False
        if piece.cut or _is_warning(after):
            return True
        # A program other than the ranks has no known start, so its tear shows only as a line that is not whole.
        touched = (before and before.cut) or _MATTERS.search(piece.text)
        return bool(touched) and not self._whole(piece.text, lines)

    def _lengths(self, head: Piece, text: str) -> list[int]:
        """How much of a head may be its own, the likeliest first: all of it, or all but the next rank's prefix."""
        if self._whole(text, _WELL_KNOWN):
            return [len(text)]
        without_prefix = len(text) - head.prefix_length
        shorter = range(1, min(len(text), _LONGEST_PART))
        return [len(text), *sorted(shorter, key=lambda length: abs(length - without_prefix))]

    def _joins(self, head: _Head, rest: Piece, lines: re.Pattern[str]) -> Iterator[_Join]:
        endings = [reading for reading in rest.readings() if reading.strip() and len(reading) <= _LONGEST_PART]
        for text in dict.fromkeys([*head.piece.readings(), head.grown]):
            if text[:1] not in self.initials:
                continue
            for length in self._lengths(head.piece, text):
                for ending in endings:
                    if line := self._whole(text[:length] + ending, lines):
                        yield _Join(line, text[length:])

    def _give_to_a_head(self, rest: Piece, heads: deque[_Head], lines: re.Pattern[str]) -> None:
        joins = []
        for head in reversed(heads):
            if likeliest := next(self._joins(head, rest, lines), None):
                joins.append((likeliest, head))
        if joins:
            join, head = min(joins, key=lambda pair: _doubt(*pair))
            self._replace(head.piece, join.line)
            head.piece.left_out = join.left_out
            heads.remove(head)
            rest.text = ""
            rest.other_readings = ()
            return
        for head in list(heads):
            head.rests_tried += 1
            if head.rests_tried > _MOST_RESTS_TRIED:
                heads.remove(head)
            elif rest.cut:
                head.grown += rest.text[:_LONGEST_PART]

    def _end_whole_heads(self, heads: deque[_Head]) -> None:
        """Close the heads that lacked only their line end, whose rest is a blank line."""
        for head in list(heads):
            if line := self._whole(head.piece.text, _WELL_KNOWN):
                self._replace(head.piece, line)
                heads.remove(head)

    def join_rests(self, lines: re.Pattern[str]) -> None:
        """Give each piece without a known start to the head that it makes one of these `lines`."""
        heads: deque[_Head] = deque(maxlen=_MOST_OPEN_HEADS)
        padded = [None, *self.pieces, None]
        for before, piece, after in zip(padded, self.pieces, padded[2:], strict=False):
            if heads and not piece.starts_line and not formats.ROW.search(piece.text):
                if piece.text.strip():
                    self._give_to_a_head(piece, heads, lines)
                elif not (piece.cut or _is_warning(after)):
                    self._end_whole_heads(heads)
            if self._may_be_head(piece, before, after, lines):
                heads.append(_Head(piece, piece.text))

    def uncross(self, head: Piece, other: Piece, text: str, lines: re.Pattern[str]) -> None:
        """Mend a head whose rest tore, in turn, the line that tore it. `text` is `other` as it was printed."""
        if not self._is_open(head, lines) or len(text) > 2 * _LONGEST_PART or self._whole(text, _WELL_KNOWN):
            return
        rests = [text[start:] for start in range(1, len(text))]
        if other.left_out:
            rests.insert(0, other.left_out)
        if self._whole(head.text, lines):
            # Any line may end in digits, so those are no sign that they belong to this one.
            rests = [rest for rest in rests if rest.strip(" .0123456789")]
        for rest in rests:
            if line := self._whole(head.text + rest, lines):
                self._replace(head, line)
                if id(other) not in self.mended:
                    other.text = text.removesuffix(rest)
                return


def mend(pieces: list[Piece], hosts: Hosts) -> None:
    """Put each torn line together in its head, and empty its rest."""
    mender = _Mender(pieces, hosts)
    crossings = [(head, other, other.text) for head, other in pairwise(pieces) if head.cut and not other.cut]
    for lines in (_WELL_KNOWN, _ANY_NAMES):
        mender.join_rests(lines)
        for head, other, text in crossings:
            mender.uncross(head, other, text, lines)
