import csv
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bakery.bench.nccl_log import parse
from tests.nccl_logs import HEADER, log, row

CLEAN = parse(log()).summary()


def test_the_real_logs_give_their_recorded_values(project):
    if "NCCL_LOGS" not in os.environ:
        pytest.skip("NCCL_LOGS does not name the folder of real logs")
    folder = Path(os.environ["NCCL_LOGS"])
    sources = list(csv.DictReader((folder / "SOURCES.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(sources) >= 4
    for source in sources:
        parsed = project.json("bench", "parse", folder / source["file"])
        transport = {"EFA": "efa", "Socket": "socket", "not": "unknown"}[source["transport"].split()[0]]
        expected = (float(source["avg_bus_bandwidth"]), int(source["data_rows"]), transport, True, 0)
        assert (
            parsed["avg_busbw"],
            len(parsed["rows"]),
            parsed["transport"],
            parsed["complete"],
            parsed["wrong"],
        ) == expected


def test_a_clean_log():
    assert (CLEAN["transport"], CLEAN["problems"], len(CLEAN["ranks"]), CLEAN["validated"]) == ("efa", [], 16, True)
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


@given(st.text(), st.integers(0, len(log())), st.integers(0, 80))
def test_damage_never_raises(noise, at, length):
    damaged = parse(log()[:at] + noise + log()[at + length :])
    assert len(damaged.rows) <= 2 and json.dumps(damaged.summary(), allow_nan=False)


@pytest.mark.parametrize("cut", [52, 85])
@pytest.mark.parametrize("foreign", ["NCCL version 2.29.3+cuda13.0", "[node:12] 15 more processes have sent help"])
def test_another_programs_line_inside_a_row_costs_no_row(cut, foreign):
    last = row(1 << 30, 60.0)
    assert parse(log().replace(last, f"{last[:cut]}{foreign}\n{last[cut:]}")).summary() == CLEAN


def test_a_row_that_cannot_be_read_is_a_problem_and_one_without_its_second_half_is_not():
    last = row(1 << 30, 60.0)
    assert parse(log().replace(last, last[:52])).problems() == ["1 rows could not be read."]
    halved = parse(log().replace(last, last[:85]))
    assert (halved.rows[-1]["in_place"], halved.rows[-1]["busbw"], halved.problems()) == (None, 60, [])


def only_row(header, line):
    [found] = parse(f"{header}\n{line}").rows
    return found


def test_blank_cells_exponents_and_newer_columns():
    assert only_row(HEADER, row(1024, 2, redop=""))["redop"] is None
    in_place_only = row(1024, 2)[:52] + " " * 32 + row(1024, 2)[85:]
    assert (only_row(HEADER, in_place_only)["out_of_place"], only_row(HEADER, in_place_only)["busbw"]) == (None, 2)
    half = "1.2e+07 3.00 4.00 N/A 1.0 2.0 1.9 0.5"
    newer = HEADER.replace("#wrong", "#wrong i_min i_max i_p99 i_cv%").replace("time", "cputime") + " timestamp"
    found = only_row(newer, f"8 2 float sum -1 {half} {half} 2026-01-02 03:04:05")
    assert (found["time"], found["busbw"], found["in_place"]["wrong"], found["in_place"]["i_p99"]) == (
        1.2e7,
        4,
        None,
        1.9,
    )


@pytest.mark.parametrize(
    ("text", "transport"),
    [
        (log(network="Socket"), "socket"),
        (log() + "ip-10-0-0-1:1:1 [0] NCCL INFO Channel 00 : 0[0] -> 8[0] [send] via NET/Socket/0", "socket"),
        ("NCCL INFO Using network Socket", "socket"),
        (log(provider="tcp"), "other"),
        (log(network="IB"), "other"),
        (log(network="AWS Libfabric"), "efa"),
        (re.sub(".*(Using network|via NET).*", "", log()), "unknown"),
        (re.sub(".*Selected provider.*", "", log()), "unknown"),
    ],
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
)
def test_a_bad_run_exits_1_and_still_prints_what_was_read(project, text, rows, words):
    done = project.run("bench", "parse", project.write("log", text), "--json", code=1)
    assert len(json.loads(done.stdout)["rows"]) == rows and words in done.stderr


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
    output = project.run("bench", "parse", project.write("log.json", json.dumps(document)), "--json").stdout
    assert "planted" not in output
    assert (json.loads(output)["rows"][0]["busbw"], json.loads(output)["avg_busbw"]) == (3, 3)
