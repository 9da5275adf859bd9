"""The table of results, read by its header."""

import math
import re
from typing import Any

from bakery.bench.nccl_log import formats
from bakery.bench.nccl_log.pieces import Piece
from bakery.bench.nccl_log.prefixes import Prefixes
from bakery.core.files import Json

HALVES = ("out_of_place", "in_place")

_SYNONYMS = {"bytes": "size", "N": "count", "op": "redop", "res": "error", "#wrong": "wrong", "cputime": "time"}
_LONGEST_ROW = 1000
_FIGURE = re.compile(formats.FIGURE)
_CELL = rf"(?:{formats.WORD}|{formats.FIGURE})(?![\d.])"
# The type is any word here, since new releases add types.
_ROW_START = re.compile(rf" *\d{{1,18}} +\d{{1,18}} +(?:(?:{formats.TYPE})|[a-z]\w*(?= +{_CELL}))(?: +{_CELL})* *")
_CELLS = re.compile(rf" *(?:{_CELL}(?: +{_CELL})* *)?")
# A tear can leave a part of a cell at either end.
_TORN_START = re.compile(r" *\d{1,18}(?: +\d{1,18}(?: +\w{1,8})?)? *")
_TORN_CELLS = re.compile(rf"[\w./+-]{{0,12}}(?: +{_CELL}(?= |$))*(?: +[\w./+-]{{1,12}})? *")
# Two bare numbers could be anything, unless the first fills the width of a size.
_SURELY_A_ROW = re.compile(rf"{_ROW_START.pattern}|[ \d]{{{formats.SIZE_WIDTH - 1}}}\d +\d")
_NEVER_IN_A_ROW = re.compile(r"[^\w ./+-]")

_Values = list[str | None]


def number(value: Any) -> float | None:
    """The value as a finite number, or None."""
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


def make_row(lead: Json, halves: list[Json | None]) -> Json:
    """A row, from its leading cells and its out-of-place and in-place halves.

    The in-place figures also stand at the top, since those are the ones that people chart.
    """
    best = halves[-1] or halves[0] or {}
    root = number(lead.get("root"))
    return {
        "size": int(lead["size"]),
        "count": int(lead["count"]),
        "type": lead.get("type"),
        "redop": lead.get("redop") or None,
        "root": None if root is None else int(root),
        **{key: best.get(key) for key in ("time", "algbw", "busbw")},
        **dict(zip(HALVES, halves, strict=True)),
    }


class _Columns:
    """The columns of a table, from a header that begins at the name of the first one."""

    def __init__(self, header: str) -> None:
        cells = [cell for cell in re.finditer(r"#?\w+%?", header[:_LONGEST_ROW]) if cell[0] != "timestamp"]
        names = [_SYNONYMS.get(cell[0], cell[0]) for cell in cells]
        self.half_starts = [index for index, name in enumerate(names) if name == "time"][:2]
        if len(self.half_starts) == 2:
            # The halves have the same columns, so any further word is another program's.
            first, second = self.half_starts
            names = names[: second + (second - first)]
        self.names = names
        # From the end of the first column, so that indentation does not matter.
        self.edges = [cell.end() - cells[0].end() for cell in cells[: len(names)]]

    def by_position(self, line: str) -> _Values | None:
        """A line's cells by column, or None. Cells are right-aligned, which alone can tell which are blank."""
        cells = list(re.finditer(r"\S+", line))
        values: _Values = [None] * len(self.names)
        for cell in cells:
            edge = cell.end() - cells[0].end()
            column = min(range(len(self.edges)), key=lambda index: abs(self.edges[index] - edge))
            if abs(self.edges[column] - edge) > 1 or values[column]:
                return None
            values[column] = cell[0]
        return values

    def by_count(self, line: str) -> _Values | None:
        """The cells of a line that lost its spacing, or None. Only redop can then be blank."""
        values: _Values = list(line.split())
        if "redop" in self.names[3:4] and len(values) > 3 and not str(values[3]).isalpha():
            values.insert(3, None)
        return values if len(values) == len(self.names) else None

    def row(self, values: _Values | None, needed: int) -> Json | None:
        """The row that these cells make, or None unless they reach the column `needed`."""
        if values is None or values[needed] is None or not all((value or "").isdecimal() for value in values[:2]):
            return None
        lead = self.half_starts[0]
        if not all(value is None or _FIGURE.fullmatch(value) for value in values[lead:]):
            return None
        halves: list[Json | None] = [None] * (2 - len(self.half_starts))
        for start, end in zip(self.half_starts, [*self.half_starts[1:], len(self.names)], strict=True):
            half = dict(zip(self.names[start:end], map(number, values[start:end]), strict=True))
            halves.append(half if any(values[start:end]) else None)
        described = dict(zip(self.names[2:lead], values[2:lead], strict=True))
        return make_row(described | {"size": values[0], "count": values[1]}, halves)

    def read(self, parts: list[str], whole: bool) -> Json | None:
        """The row that these parts make, or None. Unless `whole`, it may lack all after its first bus bandwidth."""
        needed = len(self.names) - 1 if whole else self.names.index("busbw")
        # The parts fit together exactly, unless a collector took the spaces from their starts.
        exact = "".join(parts)
        if row := self.row(self.by_position(exact), needed):
            return row
        if row := self.row(self.by_count(" ".join(parts)), needed):
            return row
        return self.row(self.by_count(exact), needed)


class Table:
    """Collects rows. nccl-tests prints each in parts, and other ranks' text can come between or inside those."""

    def __init__(self, prefixes: Prefixes) -> None:
        self.rows: list[Json] = []
        self.unread = 0  # rows that began and could not be read to their end
        self._prefixes = prefixes
        self._columns: _Columns | None = None
        self._parts: list[str] = []  # of the row that is not finished

    def start(self, header: str) -> None:
        """Begin a new table under this header."""
        self.finish_row()
        columns = _Columns(header)
        self._columns = columns if columns.half_starts and "busbw" in columns.names else None

    def finish_row(self) -> None:
        """Keep or count the row that has begun, since it will get no more parts."""
        if self._columns and self._parts:
            if row := self._columns.read(self._parts, whole=False):
                self.rows.append(row)
            elif _SURELY_A_ROW.match("".join(self._parts)):
                self.unread += 1
        self._parts = []

    def read(self, piece: Piece) -> None:
        """Take in a piece that is no comment and no line of NCCL's."""
        if not self._columns or not (self._parts or piece.text or piece.other_readings):
            return
        readings = [self._without_inner_prefixes(text[:_LONGEST_ROW], piece) for text in piece.readings()]
        taken = self._continue_row(self._columns, readings, piece)
        if not taken:
            taken = self._begin_row(readings, piece)
        # A piece that is cut may have lost the end of its last cell.
        if not taken or piece.cut:
            return
        if row := self._columns.read(self._parts, whole=True):
            self.rows.append(row)
            self._parts = []

    def _without_inner_prefixes(self, text: str, piece: Piece) -> str:
        """The text less the prefixes inside it. A launcher that labels blocks of output labels each part of a row."""
        if not (self._parts or text.lstrip()[:1].isdecimal()):
            return text
        while stranger := _NEVER_IN_A_ROW.search(text):
            span = self._prefixes.around(text, stranger.start(), piece.prefix_length)
            if not span:
                break
            text = text[: span[0]] + text[span[1] :]
        return text

    def _continue_row(self, columns: _Columns, readings: list[str], piece: Piece) -> bool:
        """Add the piece to the row that has begun if it belongs there, and say whether it did."""
        if not self._parts or piece.starts_line:
            return False
        so_far = "".join(self._parts)
        for text in readings:
            if columns.row(columns.by_position(so_far + text), len(columns.names) - 1):
                self._parts = [so_far + text]
                return True

        text = readings[0]
        inside_size = len(so_far.split()) == 1 and so_far[-1] != " " and text[:1].isdecimal()
        if _ROW_START.match(text) and not inside_size:
            return False
        cells = _TORN_CELLS.fullmatch(text) or _CELLS.match(text)
        if not cells or not _is_row_so_far(so_far + cells[0]) or len(so_far) > _LONGEST_ROW:
            return False
        if cells[0]:
            self._parts.append(cells[0])
        return True

    def _begin_row(self, readings: list[str], piece: Piece) -> bool:
        """Begin a row with the piece if it starts one, and say whether it did."""
        # A prefix that is not known leaves text before the row.
        from_row = [text[row.start() :] for text in readings if (row := formats.ROW.search(text))]
        for text in [*readings, *from_row]:
            if start := _ROW_START.match(text):
                self.finish_row()
                self._parts = [text if piece.cut and _is_row_so_far(text) else start[0]]
                return True
        if (piece.cut or not self._parts) and _TORN_START.fullmatch(readings[0]):
            self.finish_row()
            self._parts = [readings[0]]
            return True
        return False


def _is_row_so_far(text: str) -> bool:
    """Whether every word but the last, which may be torn, can be a cell."""
    cells = text.split()[:-1]
    return all(re.fullmatch(_CELL, cell) for cell in cells) and not _NEVER_IN_A_ROW.search(text)
