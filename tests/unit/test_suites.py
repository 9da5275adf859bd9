"""Suites and the gate's decision, on nodes that answer with recorded or stand-in output."""

import getopt
import inspect
import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from bakery.bench import caps
from bakery.bench.measure import with_defaults
from bakery.bench.suites import SUITES, fabric, iperf3, nccl, torch
from bakery.bench.trial import Trial
from bakery.cli.bench import run_suite
from bakery.cli.gate_text import _check_lines
from bakery.recipe import gate
from bakery.recipe.gate import Benchmark, Gate
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeCheck
from bakery.release.baselines import Baselines
from bakery.release.judge import judge
from bakery.remote import Outcome
from tests.nccl_logs import info, log, p3dn_log
from tests.unit import documents


@dataclass(frozen=True)
class Node:
    private: str
    slots: int = 8
    gpus: int = 8


def trial(answer, **options):
    """`answer` gives the output of each command."""

    class Answered(Trial):
        def run(self, commands, env=None):
            return [Outcome(node, 0, answer(text)) for node, text in commands.items()]

    cluster = SimpleNamespace(nodes=[Node("10.0.0.1"), Node("10.0.0.2")], hostfile="hostfile")
    return Answered(cluster, with_defaults(Gate(**options)), print)


def run_on_node(folder, script, **programs):
    """Run a node's script in `folder`, with these shell texts in place of the programs that it calls."""
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    env = {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=env, capture_output=True, text=True)


def gate_on(text, instance_type, devices):
    measured = nccl.measure(trial(lambda command: text, suite="nccl"))
    value = measured.points[-1]["bandwidth"]
    result = documents.result(value, problems=measured.problems, instance_type=instance_type)
    result |= {"transport": measured.facts["transport"], "repeats": [measured.facts]}
    return judge(Gate(floor=5), Result.model_validate(result), devices, Baselines())


@pytest.mark.parametrize(
    ("text", "instance_type", "devices", "outcome", "words"),
    [
        (p3dn_log(), "p3dn.24xlarge", 1, "passed", "EFA is proven"),
        (log(), "p4d.24xlarge", 4, "passed", "So is GPUDirect RDMA."),
        (log(nics=32), "p5.48xlarge", 32, "passed", "with 32 devices"),
        (log(gpudirect=False), "p4d.24xlarge", 4, "failed", "did not use GPUDirect RDMA"),
        (log(nics=1, duplicates=4), "p4d.24xlarge", 4, "failed", "found 1 EFA devices, not 4"),
        (log(network="IB"), "p4d.24xlarge", 4, "failed", "did not use EFA, but IB."),
    ],
    ids=["p3dn", "p4d", "p5", "no GPUDirect", "duplicates are no devices", "another network"],
)
def test_the_nccl_gate_on_a_log(text, instance_type, devices, outcome, words):
    verdict = gate_on(text, instance_type, devices)
    assert verdict.status == outcome
    assert words in " ".join(verdict.reasons)


def libfabric(folder, options, efa_direct):
    """A stand-in for a node with an EFA device, after ofiwg/libfabric's util/pingpong.c and man/fi_efa.7.md.

    efa-direct comes first where it exists, has no tagged messages, and sends about 8 KiB. A larger size prints nothing.
    """

    def answer(command):
        if command.startswith("fi_info"):
            return "efa\n"
        arguments = run_on_node(folder, command, fi_pingpong='echo "$@"').stdout.split()
        given = dict(getopt.getopt(arguments, options)[0])
        direct = efa_direct and given.get("-m") != "tagged" and given.get("-f") != "efa"
        if direct and int(given["-S"]) > 8192:
            return ""
        header = "bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec"
        return f"{header}\n1m      20      =20      40m         0.01s   4194.30     250.00       0.00\n"

    return answer


@pytest.mark.parametrize(
    ("options", "efa_direct"),
    [("hvd:p:e:I:S:B:P:cm:", False), ("hvd:p:f:e:I:S:B:P:cm:", True)],
    ids=["libfabric 1", "libfabric 2.1"],
)
def test_the_fabric_suite_reaches_its_largest_size_over_efa(tmp_path, options, efa_direct):
    measured = fabric.measure(trial(libfabric(tmp_path, options, efa_direct), suite="fabric"))
    assert measured.problems == []
    assert measured.points[-1]["size"] == 1 << 20
    assert measured.facts == {"transport": "efa"}


def test_the_iperf3_client_tries_again_until_the_server_listens(tmp_path):
    report = json.dumps({"end": {"sum_received": {"bits_per_second": 2e9}}})
    third_try = f"echo >>tries; [ $(wc -l <tries) -ge 3 ] || {{ echo unable to connect; exit 1; }}; echo '{report}'"

    def answer(command):
        return "A greeting of ~/.bashrc\n" + run_on_node(tmp_path, command, iperf3=third_try, sleep="").stdout

    assert iperf3.measure(trial(answer, suite="iperf3")).points == [{"size": None, "bandwidth": 2}]


@pytest.mark.parametrize(
    ("address", "interface", "device"),
    [("10.0.0.1", None, "ens6"), ("10.0.0.9", None, "ens5"), ("10.0.0.1", "$(id)", "$(id)")],
    ids=["its own address", "the default route", "the one named"],
)
def test_the_device_that_is_capped(tmp_path, address, interface, device):
    ip = """case $* in
        *address) printf '2: ens5    inet 10.0.0.11/20\\n3: ens6    inet 10.0.0.1/20\\n' ;;
        *) echo default via 10.0.0.254 dev ens5 ;;
    esac"""
    script = caps.device_script(Node(address), interface) + 'echo "$device"'
    assert run_on_node(tmp_path, script, ip=ip).stdout == f"{device}\n"


def test_a_node_removes_its_cap_when_the_script_is_ended():
    script = 'sudo() { echo "$@"; }; device=ens5\n' + caps._cap_script(200_000_000)
    with subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE, text=True, start_new_session=True) as node:
        added = node.stdout.readline()
        node.stdout.readline()  # ready
        node.terminate()
        removed = node.stdout.readline()
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
    assert added == "tc qdisc add dev ens5 root handle ba4e: tbf rate 200000000bit latency 400ms burst 375000\n"
    assert removed == "tc qdisc del dev ens5 root handle ba4e:\n"


@pytest.mark.parametrize(
    ("smallest", "sizes"),
    [("1K", [3 << 10, 12 << 10, 48 << 10]), ("1M", [48 << 10])],
    ids=["a range", "an empty range"],
)
def test_the_judged_size_is_always_measured(smallest, sizes):
    assert trial(print, suite="mpi", size="48K", min_size=smallest).sizes(4) == sizes


def test_a_recipe_may_name_exactly_the_suites_that_exist():
    assert sorted(gate.SUITES) == sorted(SUITES)


def test_every_option_of_a_benchmark_is_a_flag_of_bench_run():
    assert set(Benchmark.model_fields) <= set(inspect.signature(run_suite).parameters)


def test_the_torch_suite_keeps_a_figure_that_another_rank_runs_into_and_records_gpudirect():
    channel = info(0, "Channel 00/0 : 0[0] -> 8[0] [send] via NET/Libfabric/0")
    measured = torch.measure(trial(lambda command: f"1024 bytes 50.0 us{channel}\n\n", suite="torch", size="1K"))
    assert measured.points[-1]["latency_us"] == 50
    assert measured.facts["gpudirect"] is False


def test_the_torch_suite_does_not_pass_a_smaller_size_off_as_the_judged_one():
    measured = torch.measure(trial(lambda command: "1024 bytes 50.0 us\n", suite="torch", size="4K"))
    assert measured.problems == ["The largest message was 1024 bytes, not 4K."]


def test_qualify_counts_the_checks_and_names_each_failed_one():
    check = {"role": "gdrcopy", "name": "gdrdrv opens", "status": "passed", "detail": "", "rank": 0, "seconds": 0.1}
    failed = check | {"status": "failed", "detail": "no /dev/gdrdrv", "rank": 1}
    assert _check_lines([NodeCheck(**row) for row in (check, failed, check | {"status": "untested"})]) == [
        "Checks on the nodes: 1 passed, 1 failed, 1 untested",
        "  rank 1: gdrcopy: gdrdrv opens: no /dev/gdrdrv",
    ]
    assert _check_lines([]) == []
