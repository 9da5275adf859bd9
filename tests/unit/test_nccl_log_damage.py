"""Logs under a collector's prefixes, and logs whose ranks tore each other's lines, read as the clean ones do."""

import cProfile
import os
import pstats
import random
import re
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bakery.bench.nccl_log import parse
from tests.nccl_logs import HEADER, info, log, row

# With nine ranks, the second host says everything only once.
LOGS = {"p4d": log(ranks=9), "p3dn": log(ranks=9, nics=1, duplicates=4, gpudirect=False)}
REAL = ["p4d-efa-rank-prefix.txt", "socket.txt", "allgather-no-redop.txt", "wrong-na.txt"]
INTRUDER = info(3, "NET/OFI Initializing aws-ofi-nccl 1.17.3")

FIELDS = [
    lambda rank, line, chance: "job",
    lambda rank, line, chance: "#",
    lambda rank, line, chance: str(rank),
    lambda rank, line, chance: f"{rank:3}",
    lambda rank, line, chance: str(line),
    lambda rank, line, chance: str(chance.randrange(10 ** chance.randint(1, 7))),
    lambda rank, line, chance: f"{chance.getrandbits(24):x}",
    lambda rank, line, chance: f"2026-01-02T03:{line // 60:02}:{line % 60:02}.{chance.randrange(1000):03}Z",
    lambda rank, line, chance: f"Thu Jan {1 + line // 30:2} 03:04:{line % 60:02} 2026",
    lambda rank, line, chance: f"ip-10-0-0-{rank // 8}",
    lambda rank, line, chance: f"\x1b[3{rank % 8}mworker\x1b[0m",
    lambda rank, line, chance: f"worker{rank}, ip=10.0.0.{rank}" if rank else "head",
]
collectors = st.lists(
    st.tuples(
        st.sampled_from(["", "[", "(", "pid="]),
        st.sampled_from(FIELDS),
        st.sampled_from([" ", "  ", "\t", ":", ": ", " | ", "] ", ") ", "<stdout>:"]),
    ),
    min_size=1,
    max_size=4,
)


@cache
def source(name):
    if name in LOGS:
        return LOGS[name].splitlines()
    if "NCCL_LOGS" not in os.environ:
        pytest.skip("NCCL_LOGS does not name the folder of real logs")
    return Path(os.environ["NCCL_LOGS"], name).read_text().splitlines()


def read(lines):
    return parse("\n".join(lines) + "\n").summary()


@cache
def clean(name):
    return read(source(name))


def collected(lines, collector, seed):
    chance, result = random.Random(seed), []
    for number, line in enumerate(lines):
        process = re.search(r":(\d+):\d+ \[", line)
        rank = int(process[1]) % 100 if process else 0
        result.append("".join(f"{a}{field(rank, number, chance)}{b}" for a, field, b in collector) + line)
    return result


def torn(lines, index, cut, intruder):
    return [*lines[:index], lines[index][:cut] + intruder, lines[index][cut:], *lines[index + 1 :]]


def index_of_last(lines, words):
    return max(index for index, line in enumerate(lines) if words in line)


@pytest.mark.parametrize(
    "prefix",
    [
        "  | 2026-01-01T00:00:00.000Z | ",
        "2026-01-01T00:00:00.000000000Z stdout F ",
        "Thu Jan  1 00:00:00 2026<stdout>:",
        "(head, rank=0, pid=1000) ",
        "12 34 ",
        "# Rank 3 # ",
        "rank7",
        '{"pod": "a"} ',
    ],
)
def test_a_prefix_changes_nothing(prefix):
    assert read(prefix + line for line in source("p4d")) == clean("p4d")


@pytest.mark.parametrize("name", [*LOGS, *REAL])
def test_any_collectors_prefixes_change_nothing(name):
    lines, expected = source(name), clean(name)

    @settings(max_examples=15)
    @given(collectors, st.integers())
    def check(collector, seed):
        assert read(collected(lines, collector, seed)) == expected

    check()


@pytest.mark.parametrize("name", [*LOGS, *REAL[:2]])
def test_a_tear_anywhere_changes_nothing_with_or_without_a_collector(name):
    lines, expected = source(name), clean(name)
    intruder = lines[index_of_last(lines, "Using network")]

    @settings(max_examples=20)
    @given(st.integers(0, len(lines) - 1), st.integers(0, 130), st.just([]) | collectors, st.integers())
    def check(index, cut, collector, seed):
        assert read(collected(torn(lines, index, cut, intruder), collector, seed)) == expected

    check()


@pytest.mark.parametrize(
    "words", ["Rank", "DUP_CONNS", "Selected provider", "Using network", "busbw", "[send]", " float ", "Avg bus"]
)
def test_no_tear_in_a_line_that_is_read_changes_anything(words):
    # Ranks 1 to 7 add nothing but time here.
    lines = [line for line in source("p3dn") if not re.search(r"410[1-7]\b", line)]
    index, expected = index_of_last(lines, words), read(lines)
    for cut in range(1, len(lines[index]) + 1):
        assert read(torn(lines, index, cut, INTRUDER)) == expected, lines[index][:cut]


@pytest.mark.parametrize(
    ("message", "transport"),
    [
        ("Using network Socket", "socket"),
        ("Channel 01/0 : 8[0] -> 0[0] [send] via NET/Socket/0", "socket"),
        ("Using network IB", "other"),
        ("Using network SPCX", "other"),
        ("NET/OFI Selected provider is tcp;ofi_rxm, fabric is 10.0.0.0/16 (found 1 nics)", "other"),
        ("NET/OFI Selected Provider is psm3 (found 1 nics)", "other"),
    ],
)
def test_no_tear_hides_the_one_line_that_shows_a_fallback(message, transport):
    provider = info(0, "NET/OFI Selected provider is efa, fabric is efa (found 4 nics)")
    healthy, bad = info(0, "Using network Libfabric"), info(8, message)
    before = [*source("p4d")[:14], provider, healthy]
    for cut in range(1, len(bad)):
        head, rest = bad[:cut], bad[cut:]
        tears = {
            "by one line": [head + healthy, rest],
            "by several lines": [head + provider, healthy, INTRUDER, rest],
            "by a line that it tears in turn": [head + healthy[:-6] + rest, healthy[-6:]],
            "by a warning": [head, "ip-10-0-0-0:4100:4200 [0] init.cc:9 NCCL WARN Something", rest],
            "by a comment": [head + "#", rest],
        }
        for how, lines in tears.items():
            assert read(before + lines)["transport"] == transport, (how, head)


@pytest.mark.parametrize("prefix", ["[0] ", " 0: ", "Thu Jan  1 00:00:00 2026<stdout>:"])
def test_a_prefix_before_each_part_of_a_row_changes_nothing(prefix):
    last = row(1 << 30, 60.0)
    lines = [
        prefix + line
        for line in log(ranks=9).replace(last, prefix.join([last[:52], last[52:85], last[85:]])).split("\n")
    ]
    assert read(lines) == clean("p4d")


@pytest.mark.parametrize(
    "lines",
    [
        lambda n: [f"#  Rank {n} Group 0 Pid 1 on h{n} device 0", f"h{n}:1:1 [0] NCCL INFO Using network Libfabric"],
        lambda n: [info(0, "Using netw") + INTRUDER, f"step {n}"],
        lambda n: [""],
    ],
    ids=["hosts", "tears that never mend", "blank lines in a row that never ends"],
)
def test_the_work_grows_no_faster_than_the_log(lines):
    def calls(repeats):
        text = "\n".join([HEADER, row(8, 1)[:52], *(line for n in range(repeats) for line in lines(n))])
        with cProfile.Profile() as profile:
            parse(text)
        return pstats.Stats(profile).total_calls

    assert calls(160) < 5 * calls(40)
