"""Suites and the gate's decision, on nodes that answer with recorded or stand-in output."""

import getopt
import re
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from bakery.bench.measure import with_defaults
from bakery.bench.suites import fabric, nccl, torch
from bakery.bench.trial import Trial
from bakery.cli.bench import _check_lines
from bakery.recipe.gate import Gate
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeCheck
from bakery.release.baselines import Baselines
from bakery.release.judge import judge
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
            return [SimpleNamespace(stdout=answer(text), ok=True, exit_code=0) for text in commands.values()]

    cluster = SimpleNamespace(nodes=[Node("10.0.0.1"), Node("10.0.0.2")], hostfile="hostfile")
    return Answered(cluster, with_defaults(Gate(**options)), print)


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
    assert verdict.status == outcome and words in " ".join(verdict.reasons)


def libfabric(options, efa_direct):
    """A stand-in for a node with an EFA device, after ofiwg/libfabric's util/pingpong.c and man/fi_efa.7.md.

    efa-direct comes first where it exists, has no tagged messages, and sends about 8 KiB. A larger size prints nothing.
    """

    def answer(command):
        if command.startswith("fi_info"):
            return "efa\n"
        given = dict(getopt.getopt(re.search(r"fi_pingpong ([^&]*)", command)[1].split(), options)[0])
        direct = efa_direct and given.get("-m") != "tagged" and given.get("-f") != "efa"
        if direct and int(given["-S"]) > 8192:
            return ""
        header = "bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec"
        return f"{header}\n1m      20      =20      40m         0.01s   4194.30     250.00       0.00\n"

    return answer


@pytest.mark.parametrize(
    "node",
    [libfabric("hvd:p:e:I:S:B:P:cm:", efa_direct=False), libfabric("hvd:p:f:e:I:S:B:P:cm:", efa_direct=True)],
    ids=["libfabric 1", "libfabric 2.1"],
)
def test_the_fabric_suite_reaches_its_largest_size_over_efa(node):
    measured = fabric.measure(trial(node, suite="fabric"))
    assert (measured.problems, measured.points[-1]["size"], measured.facts) == ([], 1 << 20, {"transport": "efa"})


def test_the_torch_suite_keeps_a_figure_that_another_rank_runs_into_and_records_gpudirect():
    channel = info(0, "Channel 00/0 : 0[0] -> 8[0] [send] via NET/Libfabric/0")
    measured = torch.measure(trial(lambda command: f"1024 bytes 50.0 us{channel}\n\n", suite="torch", size="1K"))
    assert (measured.points[-1]["latency_us"], measured.facts["gpudirect"]) == (50, False)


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
