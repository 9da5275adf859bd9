"""Reading the output of nccl-tests, of any era, under any log collector."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

from bakery.bench.nccl_log import formats, tears
from bakery.bench.nccl_log.network import Network
from bakery.bench.nccl_log.pieces import Pieces
from bakery.bench.nccl_log.table import HALVES, Table, make_row, number
from bakery.core import excerpts
from bakery.core.files import Json

# What makes NCCL print the lines that are read here, whatever an image's `env` or /etc/nccl.conf says.
# With a file name that is empty, it writes to standard output.
VARIABLES = ("NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,ENV", "NCCL_DEBUG_FILE=")


@dataclass
class Log:
    """What a log of nccl-tests shows."""

    rows: list[Json] = field(default_factory=list)
    avg_busbw: float | None = None
    transport: str = "unknown"  # efa, socket or other
    complete: bool = False
    wrong: int = 0
    validated: bool = False  # whether values were checked at all
    crash: str | None = None
    unread: int = 0  # rows that began and could not be read to their end
    cut: bool = False  # whether bakery has left out its middle, as in the stored copy of a very long log
    ranks: list[int] = field(default_factory=list)
    networks: list[str] = field(default_factory=list)
    providers: list[str] = field(default_factory=list)
    efa_devices: dict[str, int | None] = field(default_factory=dict)  # by host; old plugins do not count
    gpudirect: bool | None = None  # None if the log shows no channel over the network

    def problems(self) -> list[str]:
        """The reasons why this is not the log of a run that ended well."""
        problems = []
        if not self.rows:
            problems.append("There are no result rows.")
        if self.crash:
            problems.append(f"The run crashed: {self.crash}")
        else:
            if self.rows and not self.complete:
                problems.append("The footer is missing, so the run did not finish.")
            if self.unread:
                problems.append(f"{self.unread} rows could not be read.")
        if self.cut:
            problems.append("The middle of the log is left out, so it proves no transport.")
        if self.wrong:
            problems.append(f"{self.wrong} values were wrong.")
        return problems

    def summary(self) -> Json:
        """All fields and the problems, as JSON."""
        return asdict(self) | {"problems": self.problems()}


class _Runs:
    """Whether each run that began also printed its footer. A log may lack any of a run's opening lines."""

    def __init__(self) -> None:
        self._unfinished: Counter[str] = Counter()  # by the kind of line that showed the run
        self._footers = 0

    def begin(self, kind_of_line: str) -> None:
        self._unfinished[kind_of_line] += 1

    def finish(self) -> None:
        self._footers += 1
        self._unfinished -= Counter(self._unfinished.keys())

    def all_finished(self) -> bool:
        return self._footers > 0 and not self._unfinished


def _parse_text(text: str) -> Log:
    pieces = Pieces(text)
    tears.mend(pieces.all, pieces.hosts)
    log = Log()
    runs = _Runs()
    network = Network()
    table = Table(pieces.prefixes)
    ranks: set[int] = set()
    for piece in pieces.all:
        network.read(piece.text, piece.host or "")
        network.read(piece.left_out, "")
        if piece.host:
            continue
        # The prefix may have been taken too far if the line's start is not known, so the longest reading is searched.
        line = max(piece.readings(), key=len)
        if crash := formats.CRASH.search(line):
            if not log.crash:
                log.crash = line[crash.start() :].strip()
        elif opening := formats.OPENING.search(line):
            runs.begin(opening[0].strip())
        elif rank := formats.RANK.search(line):
            ranks.add(int(rank["rank"]))
            if int(rank["rank"]) == 0:
                runs.begin("Rank 0")
        elif header := formats.HEADER.search(line):
            runs.begin("header")
            table.start(line[header.start() :])
        elif wrong := formats.WRONG.search(line):
            count = int(wrong["count"])
            if count == 0 and "FAILED" in line[wrong.end() :]:
                count = 1
            log.wrong += count
        elif average := formats.AVERAGE.search(line):
            log.avg_busbw = number(average["average"])
            runs.finish()
            table.finish_row()
        else:
            table.read(piece)
    table.finish_row()

    log.rows = table.rows
    log.unread = table.unread
    log.ranks = sorted(ranks)
    log.complete = runs.all_finished()
    log.networks = sorted(network.networks)
    log.providers = sorted(network.providers)
    log.cut = bool(excerpts.GAP.search(text))
    log.transport = network.transport()
    if log.cut and log.transport == "efa":
        log.transport = "unknown"
    log.efa_devices = network.efa_devices()
    log.gpudirect = network.gpudirect()
    return log


def _json_half(source: Json | None) -> Json | None:
    if not source:
        return None
    time = "time" if "time" in source else "cpu_time"
    keys = {"time": time, "algbw": "alg_bw", "busbw": "bus_bw", "wrong": "nwrong"}
    return {ours: number(source.get(theirs)) for ours, theirs in keys.items()}


def _parse_json(document: Json) -> Log:
    """Read the JSON that nccl-tests writes. Only named fields are taken, so the environment in it is dropped."""
    results = [result for result in document.get("results", []) if result.get("in_place") or result.get("out_of_place")]
    average = document.get("average_bus_bandwidth") or {}
    return Log(
        rows=[make_row({"count": 0, **row}, [_json_half(row.get(name)) for name in HALVES]) for row in results],
        avg_busbw=number(average.get("bandwidth", average.get("bandwidith"))),  # some releases misspell it
        complete=bool(average),
        wrong=int((document.get("out_of_bounds") or {}).get("count", 0)),
        ranks=sorted(device["rank"] for device in document.get("config", {}).get("devices", [])),
    )


def parse(text: str) -> Log:
    """Read a log, as text or JSON. This never raises: what cannot be read gives a log with problems."""
    if text.lstrip().startswith("{"):
        try:
            log = _parse_json(json.loads(text))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
            log = _parse_text(text)
    else:
        log = _parse_text(text)
    halves = [half for row in log.rows for name in HALVES if (half := row[name])]
    log.wrong = max(log.wrong, round(sum(half.get("wrong") or 0 for half in halves)))
    log.validated = any(half.get("wrong", half.get("error")) is not None for half in halves)
    log.complete = log.complete and bool(log.rows) and not log.crash
    return log
