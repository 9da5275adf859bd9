import csv
import json
import os
import re
import string
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bakery.bench.nccl_log import parse
from tests.in_process import run, run_json
from tests.nccl_logs import HEADER, info, log, p3dn_log, row

NOISE = string.printable + "\0\x1b\x85\xa0\u2028é²٣😀"
CLEAN = parse(log()).summary()


def test_the_real_logs_give_their_recorded_values(project):
    if "NCCL_LOGS" not in os.environ:
        pytest.skip("NCCL_LOGS does not name the folder of real logs")
    folder = Path(os.environ["NCCL_LOGS"])
    sources = list(csv.DictReader((folder / "SOURCES.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(sources) >= 4
    for source in sources:
        parsed = run_json("bench", "parse", folder / source["file"])
        transport = {"EFA": "efa", "Socket": "socket", "not": "unknown"}[source["transport"].split()[0]]
        assert parsed["avg_busbw"] == float(source["avg_bus_bandwidth"])
        assert len(parsed["rows"]) == int(source["data_rows"])
        assert parsed["transport"] == transport
        assert parsed["problems"] == []


@pytest.mark.parametrize(
    ("text", "devices"),
    [
        (p3dn_log(), 1),
        (log(nics=2, duplicates=4), 2),
        (log(nics=32), 32),
        # Where the platform names no protocol, the plugin tries both, and only the second duplicates devices.
        (info(0, "NET/OFI Selected Provider is efa (found 1 nics)\n") + p3dn_log(), 1),
    ],
    ids=["p3dn", "two duplicated", "p5", "both protocols"],
)
def test_devices_are_counted_without_the_plugins_duplicates(text, devices):
    assert parse(text).efa_devices == {"ip-10-0-0-0": devices, "ip-10-0-0-1": devices}


def test_one_hosts_duplicates_do_not_divide_anothers_devices():
    text = log() + info(0, "NET/OFI DUP_CONNS of 4 changing device count to 4")
    assert parse(text).efa_devices == {"ip-10-0-0-0": 1, "ip-10-0-0-1": 4}


@pytest.mark.parametrize(
    ("channels", "gpudirect"),
    [
        (["Ring 00 : 7 -> 8 [send] via NET/AWS Libfabric/0/GDRDMA"], True),
        (["Channel 06 : 5[901d0] -> 12[901c0] [receive] via NET/AWS Libfabric/0/GDRDMA"], True),
        (["Channel 00/1 : 1[1] -> 8[0] [send] via NET/Libfabric/0(0)/GDRDMA/Shared"], True),
        (["Channel 00/0 : 1[1] -> 8[0] [send] via NET/Libfabric/12/GDRDMA(PCI)"], True),
        (
            [
                "Channel 00/0 : 0[0] -> 8[0] [send] via NET/Libfabric/0",
                "Channel 00/0 : 8[0] -> 0[0] [receive] via NET/Libfabric/0/GDRDMA",
            ],
            True,
        ),
        (["Channel 00/1 : 1[1] -> 8[0] [send] via NET/Libfabric/0(0)/Shared"], False),
        (["Channel 00/0 : 0[0] -> 8[0] [send] via NET/Socket/0"], False),
        (["Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read"], None),
        (["NET/Libfabric : GPU Direct RDMA Enabled for HCA 0 'rdmap16s27'"], None),
    ],
)
def test_gpudirect_is_read_from_the_channels(channels, gpudirect):
    assert parse("\n".join(info(0, channel) for channel in channels)).gpudirect is gpudirect


def test_one_host_without_gpudirect_is_a_run_without_it():
    assert parse(re.sub(r"(?m)^(ip-10-0-0-1:.*)/GDRDMA", r"\1", log())).gpudirect is False


@pytest.mark.parametrize(
    ("text", "value", "words"),
    [(log(), True, "yes"), (p3dn_log(), False, "no"), (log(ranks=8), None, "unknown")],
    ids=["p4d", "p3dn", "one node"],
)
def test_parse_reports_gpudirect(project, text, value, words):
    path = project.write("log", text)
    assert run_json("bench", "parse", path)["gpudirect"] is value
    assert f"transport efa, GPUDirect {words}" in run("bench", "parse", path).stdout


@pytest.mark.parametrize(
    "opening",
    [
        "# nccl-tests version 2.19.6 nccl-headers=22907 nccl-library=22907",
        "# Collective test starting: all_gather_perf",
        "# nThread 1 nGpus 8 minBytes 8 maxBytes 128 step: 2(factor) warmup iters: 5 iters: 20 validation: 1 ",
        "nThread 1 nGpus 8 minBytes 8 maxBytes 128 step: 2(factor) warmup iters: 5 iters: 20 validation: 1 ",
        "# Using devices",
        "#   Rank  0 Pid   9192 on node-a device  0 [0x00] Tesla K80",
        "#   Rank  0 uses device  0 [0x04] Tesla K80",
        HEADER,
    ],
)
def test_a_run_that_began_and_did_not_finish_is_a_problem_wherever_it_stands(opening):
    unfinished = ["The footer is missing, so the run did not finish."]
    assert parse(f"{log()}{opening}\n").problems() == unfinished
    assert parse(f"{opening}\n{log()}").problems() == unfinished


def test_runs_that_all_finish_are_complete_even_when_their_lines_alternate():
    alternating = "".join(line * 2 for line in log().splitlines(keepends=True))
    for text in (log() * 2, alternating):
        assert parse(text).problems() == []
        assert len(parse(text).rows) == 4


def test_a_row_that_lacks_a_cell_is_not_read_with_its_columns_shifted():
    last = row(1 << 30, 60.0)
    short = " ".join(last.split()[:-1])
    assert parse(log().replace(last, short)).problems() == ["1 rows could not be read."]


def test_another_programs_words_after_the_header_are_no_columns():
    assert parse(log().replace(HEADER, f"{HEADER}Warning: out of time\n")).summary() == CLEAN


def test_a_damaged_header_that_names_a_column_twice_does_not_raise():
    assert only_row(HEADER.replace("redop", "count"), row(1024, 2, redop=""))["count"] == 256


def test_a_clean_log():
    assert CLEAN["transport"] == "efa"
    assert CLEAN["problems"] == []
    assert len(CLEAN["ranks"]) == 16
    assert CLEAN["validated"] is True
    assert CLEAN["efa_devices"] == {"ip-10-0-0-0": 4, "ip-10-0-0-1": 4}
    assert CLEAN["rows"][1]["in_place"] == {"time": 35791.4, "algbw": 30.0, "busbw": 60.0, "wrong": 0}


@given(
    prefix=st.sampled_from(
        [
            "",
            "    ",
            "[1,0]<stdout>:",
            "[prterun-a-12@1,0]<stdout>: ",
            " 0: ",
            "[0] ",
            "node-1: ",
            "10.0.0.1: ",
            "[rank0]:",
            "[1,mpirank:0,algo-1]<stdout>:",
            "[2026-01-01 10:00:00] ",
            "2026-01-02T03:04:05.6Z ",
        ]
    ),
    ending=st.sampled_from(["\n", "\r\n"]),
    squeeze=st.booleans(),
    cut=st.sampled_from([None, 12, 26, 36, 52, 85]),
    host=st.sampled_from(["ip-10-0-0-1", "worker7"]),
)
def test_prefixes_line_ends_spacing_and_info_inside_rows_change_nothing(prefix, ending, squeeze, cut, host):
    lines = []
    for line in log().splitlines():
        broken = cut and " float " in line
        lines += [f"{line[:cut]}{host}:3:4 [1] NCCL INFO Connected all rings", line[cut:]] if broken else [line]
    text = ending.join(prefix + (re.sub(" +", " ", line) if squeeze else line) for line in lines)
    assert parse(text).summary() == CLEAN


@given(st.text(st.sampled_from(NOISE)), st.integers(0, len(log())), st.integers(0, 80))
def test_damage_never_raises(noise, at, length):
    damaged = parse(log()[:at] + noise + log()[at + length :])
    assert len(damaged.rows) <= 2
    assert json.dumps(damaged.summary(), allow_nan=False)


@pytest.mark.parametrize("cut", [52, 85])
@pytest.mark.parametrize("foreign", ["NCCL version 2.29.3+cuda13.0", "[node:12] 15 more processes have sent help"])
def test_another_programs_line_inside_a_row_costs_no_row(cut, foreign):
    last = row(1 << 30, 60.0)
    assert parse(log().replace(last, f"{last[:cut]}{foreign}\n{last[cut:]}")).summary() == CLEAN


def test_a_row_that_cannot_be_read_is_a_problem_and_one_without_its_second_half_is_not():
    last = row(1 << 30, 60.0)
    assert parse(log().replace(last, last[:52])).problems() == ["1 rows could not be read."]
    halved = parse(log().replace(last, last[:85]))
    assert halved.rows[-1]["in_place"] is None
    assert halved.rows[-1]["busbw"] == 60
    assert halved.problems() == []


def only_row(header, line):
    [found] = parse(f"{header}\n{line}").rows
    return found


def test_blank_cells_exponents_and_newer_columns():
    assert only_row(HEADER, row(1024, 2, redop=""))["redop"] is None
    in_place_only = row(1024, 2)[:52] + " " * 32 + row(1024, 2)[85:]
    assert only_row(HEADER, in_place_only)["out_of_place"] is None
    assert only_row(HEADER, in_place_only)["busbw"] == 2
    half = "1.2e+07 3.00 4.00 N/A 1.0 2.0 1.9 0.5"
    newer = HEADER.replace("#wrong", "#wrong i_min i_max i_p99 i_cv%").replace("time", "cputime") + " timestamp"
    found = only_row(newer, f"8 2 float sum -1 {half} {half} 2026-01-02 03:04:05")
    assert found["time"] == 1.2e7
    assert found["busbw"] == 4
    assert found["in_place"]["wrong"] is None
    assert found["in_place"]["i_p99"] == 1.9


@pytest.mark.parametrize(
    ("text", "transport"),
    [
        (log(network="Socket"), "socket"),
        (log() + "ip-10-0-0-1:1:1 [0] NCCL INFO Channel 00 : 0[0] -> 8[0] [send] via NET/Socket/0", "socket"),
        ("NCCL INFO Using network Socket", "socket"),
        (log(provider="tcp"), "other"),
        (log(provider="efa;ofi_rxr"), "efa"),
        (log(provider="tcp;ofi_rxm"), "other"),
        (log(provider="tcp;efa"), "other"),
        (log() + '+ grep "Using network Socket" run.log', "efa"),
        (log(network="IB"), "other"),
        (log(network="AWS Libfabric"), "efa"),
        (re.sub(".*(Using network|via NET).*", "", log()), "unknown"),
        (re.sub(".*Selected provider.*", "", log()), "unknown"),
    ],
    ids=lambda value: value[-30:],
)
def test_the_transport_is_the_one_that_was_used(text, transport):
    assert parse(text).transport == transport


@pytest.mark.parametrize(
    ("text", "rows", "words"),
    [
        ("mpirun: command not found", 0, "no result rows"),
        (log().partition("# Out of")[0], 2, "footer is missing"),
        (log() + log().partition("# Out of")[0], 4, "footer is missing"),
        (log(crash=True), 2, "unhandled system error"),
        (log(wrong=3), 2, "values were wrong"),
    ],
    ids=["no rows", "no footer", "no second footer", "crash", "wrong values"],
)
def test_a_bad_run_exits_1_and_still_prints_what_was_read(project, text, rows, words):
    done = run("bench", "parse", project.write("log", text), "--json", code=1)
    assert len(json.loads(done.stdout)["rows"]) == rows
    assert words in done.stderr


def test_the_json_form_is_read_without_its_environment(project):
    half = {"time": 5.0, "alg_bw": 1.5, "bus_bw": 3.0, "nwrong": 0}
    document = {
        "env": ["AWS_SECRET_ACCESS_KEY=planted"],
        "results": [
            {
                "size": 8,
                "count": 2,
                "type": "float",
                "redop": "sum",
                "root": "    -1",
                "out_of_place": None,
                "in_place": half,
            }
        ],
        "out_of_bounds": {"count": 0},
        "average_bus_bandwidth": {"bandwidth": 3.0},
    }
    output = run("bench", "parse", project.write("log.json", json.dumps(document)), "--json").stdout
    assert "planted" not in output
    assert json.loads(output)["rows"][0]["busbw"] == 3
    assert json.loads(output)["avg_busbw"] == 3
