"""Reading the output of nccl-tests, of any era, by its header."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from bakery.files import Json

# mpirun's --tag-output, which may also stand inside a row.
_TAG = re.compile(r"\[[^\]\s]*,[^\]\s]*\]<std(?:out|err)>:")
# Ranks and hosts as srun, pdsh, torchrun, kubectl and bakery put them, and a log's time.
_PREFIX = re.compile(
    r"\s*(?:\d+:(?=[ #A-Za-z])|[\w.-]+:(?= |$)|\[[\w/.@-]+\]:?(?=[ #A-Za-z]|$)"
    r"|\[?\d{4}-\d\d-\d\d[ T][\d:.,]+(?:Z|[+-][\d:]+)?\]?)"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DEBUG = re.compile(r"(?::\d+:\d+ \[-?\d+\] (?:\S+ ){0,3})?NCCL (?:INFO|WARN|TRACE) ?(.*)")
_CLOCK = re.compile(r"\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[.\d]*\]?")
_CELL = r"N/A|-?(?:\d+\.?\d*(?:[eE][+-]?\d+)?|nan|inf)"
_WORDS = r"sum|prod|max|min|avg|mulsum|none|b?float(?:16)?|double|half|u?int\d+|f8e\dm\d"
# The cells that a line begins with. Any program's output may follow them, since nccl-tests prints a row in parts.
_CELLS = rf"(?:\s+(?:{_WORDS}|{_CELL})(?![\d.]))*"
_ROW_START = re.compile(rf"\s*\d{{1,18}}(?:\s+\d{{1,18}}(?:\s+(?:{_WORDS}|[a-z]\w*){_CELLS}|\s*$)|\s*$)")
_ROW_REST = re.compile(rf"\s*(?:{_WORDS}|{_CELL})(?=\s|$){_CELLS}")
_CRASH = re.compile(
    r"Test (?:NCCL |CUDA )?failure|Test timeout|Segmentation fault|Process received signal|exited on signal"
    r"|exited with non-zero status|core dumped"
)
_SYNONYMS = {"bytes": "size", "N": "count", "op": "redop", "res": "error", "#wrong": "wrong", "cputime": "time"}
_HALVES = ("out_of_place", "in_place")


@dataclass
class Log:
    rows: list[Json] = field(default_factory=list)
    avg_busbw: float | None = None
    transport: str = "unknown"  # efa, socket or other
    complete: bool = False
    wrong: int = 0
    validated: bool = False  # whether values were checked at all
    crash: str | None = None
    unread: int = 0  # rows that began and could not be read to their end
    ranks: list[int] = field(default_factory=list)
    networks: list[str] = field(default_factory=list)
    providers: list[str] = field(default_factory=list)
    efa_devices: dict[str, int | None] = field(default_factory=dict)  # by host; old plugins do not count

    def problems(self) -> list[str]:
        found = {
            "There are no result rows.": not self.rows,
            f"The run crashed: {self.crash}": self.crash,
            "The footer is missing, so the run did not finish.": self.rows and not self.complete and not self.crash,
            f"{self.unread} rows could not be read.": self.unread and not self.crash,
            f"{self.wrong} values were wrong.": self.wrong,
        }
        return [words for words, applies in found.items() if applies]

    def summary(self) -> Json:
        return asdict(self) | {"problems": self.problems()}


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


def _row(lead: Json, halves: list[Json | None]) -> Json:
    """The in-place figures also stand at the top, since those are the ones that people chart."""
    best = halves[-1] or halves[0] or {}
    root = _number(lead.get("root"))
    named = {"type": lead.get("type"), "redop": lead.get("redop") or None, "root": None if root is None else int(root)}
    shown = {key: best.get(key) for key in ("time", "algbw", "busbw")}
    return {
        "size": int(lead["size"]),
        "count": int(lead["count"]),
        **named,
        **shown,
        **dict(zip(_HALVES, halves, strict=True)),
    }


class _Table:
    def __init__(self, header: str) -> None:
        cells = [cell for cell in re.finditer(r"\S+", header) if cell[0] not in ("#", "timestamp")]
        self.names = [_SYNONYMS.get(cell[0], cell[0]) for cell in cells]
        self.edges = [cell.end() for cell in cells]
        self.starts = [index for index, name in enumerate(self.names) if name == "time"]

    def read(self, line: str, whole: bool = True) -> Json | None:
        """None unless the line is a row. One that is not `whole` may lack its second half."""
        cells = list(re.finditer(r"\S+", line))
        values = self._by_position(cells) or self._by_count([cell[0] for cell in cells])
        last = (max if whole else min)(index for index, name in enumerate(self.names) if name == "busbw")
        if values is None or values[last] is None or not all((value or "").isdecimal() for value in values[:2]):
            return None
        if not all(value is None or re.fullmatch(_CELL, value) for value in values[self.starts[0] :]):
            return None
        halves: list[Json | None] = [None] * (2 - len(self.starts))
        for start, end in zip(self.starts, [*self.starts[1:], len(self.names)], strict=True):
            half = dict(zip(self.names[start:end], map(_number, values[start:end]), strict=True))
            halves.append(half if any(values[start:end]) else None)
        return _row(dict(zip(self.names[: self.starts[0]], values, strict=False)), halves[:2])

    def _by_position(self, cells: list[re.Match[str]]) -> list[str | None] | None:
        """Cells are right-aligned, which alone can tell which of them are blank."""
        values: list[str | None] = [None] * len(self.names)
        for cell in cells:
            column = min(range(len(self.edges)), key=lambda index: abs(self.edges[index] - cell.end()))
            if abs(self.edges[column] - cell.end()) > 1 or values[column]:
                return None
            values[column] = cell[0]
        return values

    def _by_count(self, words: list[str]) -> list[str | None] | None:
        """For a row that lost its spacing. Only redop and root can then be blank."""
        lead, figures = self.starts[0], len(self.names) - self.starts[0]
        if not 3 <= len(words) - figures <= lead:
            return None
        middle = {"root" if re.fullmatch(r"-?\d+", word) else "redop": word for word in words[3:-figures]}
        return [*words[:3], *(middle.get(name) for name in self.names[3:lead]), *words[-figures:]]


def _plain(line: str) -> str:
    line = _TAG.sub("", _COLOUR.sub("", line))
    while found := _PREFIX.match(line):
        line = line[found.end() :]
    return line


def _split_debug(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each line as table text, host and NCCL's message. NCCL may print in the middle of a row, with no gap."""
    found = [_DEBUG.search(line) for line in lines]
    fronts = [_CLOCK.sub("", line[: match.start()]) if match else "" for line, match in zip(lines, found, strict=True)]
    hosts = {
        front.strip() for front in fronts if len(front.split()) == 1 and not re.match(r"\s{2,}\d| \d+[a-z]", front)
    }
    hosts |= {match[1] for line in lines if (match := re.search(r"#\s+Rank .* on +(\S+) device", line))}
    for line, match, front in zip(lines, found, fronts, strict=True):
        if not match:
            yield _CLOCK.sub("", line), "", ""
            continue
        word = front.rpartition(" ")[2]
        known = max((host for host in hosts if word.endswith(host)), key=len, default=None)
        glued = re.match(f"{_WORDS}|N/A|-?[\\d.]+(?:e[+-]\\d+)?", word) if front[:1].isspace() or " " in front else None
        host = known or word[glued.end() if glued else 0 :]
        yield front.removesuffix(host), host, match[1]


def _read_message(log: Log, host: str, message: str) -> None:
    if used := re.search(r"Using network (.+?)\s*$|via NET/([^/]+)/", message):
        log.networks = sorted({*log.networks, used[1] or used[2]})
    if chosen := re.search(r"Selected provider is ([^\s,]+)(?:.*found (\d+) nics)?", message, re.IGNORECASE):
        log.providers = sorted({*log.providers, chosen[1].lower()})
        if chosen[1].lower() == "efa":
            counts = [count for count in (log.efa_devices.get(host), chosen[2] and int(chosen[2])) if count is not None]
            log.efa_devices[host] = min(map(int, counts), default=None)


def _transport(log: Log) -> str:
    """What was used. A plugin that loaded, or even chose EFA, proves nothing until NCCL uses it."""
    if "Socket" in log.networks:
        return "socket"
    if not log.networks:
        return "unknown"
    if any(not name.endswith(("Libfabric", "OFI")) for name in log.networks) or set(log.providers) - {"efa"}:
        return "other"
    return "efa" if log.providers else "unknown"


def _parse_text(text: str) -> Log:
    log, pending, tables, footers = Log(), "", 0, 0
    table: _Table | None = None

    def flush() -> None:
        """What is pending will get no more cells."""
        nonlocal pending
        if table and pending:
            row = table.read(pending, whole=False)
            log.rows += [row] if row else []
            log.unread += not row and len(pending.split()) > 1
        pending = ""

    for line, host, message in _split_debug([_plain(line) for line in re.split(r"\r\n|\r|\n", text)]):
        _read_message(log, host, message)
        if crash := _CRASH.search(line):
            log.crash = log.crash or line[crash.start() :].strip()
        elif re.search(r"\b(size|bytes)\s+(count|N)\s+type\b.*\s(cpu)?time\s+algbw\s+busbw", line):
            flush()
            table, tables = _Table(line), tables + 1
        elif rank := re.match(r"\s*#\s+Rank\s+(\d{1,9})\s", line):
            log.ranks = sorted({*log.ranks, int(rank[1])})
        elif bounds := re.search(r"Out of bounds values\s*:\s*(\d{1,18})", line):
            log.wrong += int(bounds[1]) or int("FAILED" in line)
        elif average := re.search(r"Avg bus bandwidth\s*:\s*(\S+)", line):
            log.avg_busbw, footers = _number(average[1]), footers + 1
        elif table and (start := _ROW_START.match(line)) and not (pending and table.read(pending + line)):
            flush()
            pending = start[0]
        elif table and pending and (more := _ROW_REST.match(line)):
            pending += more[0] if more[0][0].isspace() else f" {more[0]}"
        if table and pending and (row := table.read(pending)):
            log.rows.append(row)
            pending = ""
    flush()
    log.complete = footers >= tables > 0
    log.transport = _transport(log)
    return log


def _parse_json(document: Json) -> Log:
    """Only named fields are taken, so the environment that it records is dropped."""

    def half(source: Json | None) -> Json | None:
        keys = {
            "time": "time" if "time" in (source or {}) else "cpu_time",
            "algbw": "alg_bw",
            "busbw": "bus_bw",
            "wrong": "nwrong",
        }
        return {ours: _number(source.get(theirs)) for ours, theirs in keys.items()} if source else None

    results = [result for result in document.get("results", []) if result.get("in_place") or result.get("out_of_place")]
    average = document.get("average_bus_bandwidth") or {}
    return Log(
        rows=[_row({"count": 0, **result}, [half(result.get(name)) for name in _HALVES]) for result in results],
        avg_busbw=_number(average.get("bandwidth", average.get("bandwidith"))),  # some releases misspell it
        complete=bool(average),
        wrong=int((document.get("out_of_bounds") or {}).get("count", 0)),
        ranks=sorted(device["rank"] for device in document.get("config", {}).get("devices", [])),
    )


def parse(text: str) -> Log:
    """Never raises: what cannot be read gives a log with problems."""
    if text.lstrip().startswith("{"):
        try:
            log = _parse_json(json.loads(text))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
            log = _parse_text(text)
    else:
        log = _parse_text(text)
    halves = [half for row in log.rows for name in _HALVES if (half := row[name])]
    log.wrong = max(log.wrong, round(sum(half.get("wrong") or 0 for half in halves)))
    log.validated = any(half.get("wrong", half.get("error")) is not None for half in halves)
    log.complete = log.complete and bool(log.rows) and not log.crash
    return log
