"""What EFA's byte counters prove of a run, for any suite."""

import pytest

from bakery.bench import suites
from bakery.registry.results import Result
from bakery.release import network_proof
from tests.unit import documents

GIB = 1 << 30
NCCL_LOG = {"transport": "efa", "providers": ["efa"], "efa_devices": {"a": 4, "b": 4}}


def proof(suite, *moved, log=None, size=None, asked=None, efa_devices=4, **changes):
    """The problems of a run whose repeats moved these bytes on each rank, whether it proves EFA, and its sentence."""
    log = log or (NCCL_LOG if suite == "nccl" else {})
    document = documents.result() | {
        "suite": suite,
        "nodes": len(moved[0]),
        "transport": log.get("transport"),
        "settings": {"size": size, "bandwidth": None, **(asked or {})},
        "repeats": [log | {"efa_bytes": by_rank} for by_rank in moved],
    }
    arguments = suites.find(suite), Result.model_validate(document | changes)
    problems = " ".join(network_proof.problems(*arguments, efa_devices))
    return problems, network_proof.proves_efa(*arguments), network_proof.statement(*arguments, efa_devices)


@pytest.mark.parametrize("suite", ["nccl", "mpi", "fabric", "torch", "command"])
def test_bytes_on_every_node_prove_efa_and_none_on_one_in_one_repeat_fail(suite):
    problems, proven, sentence = proof(suite, [GIB, 2 * GIB], [3 * GIB, 2 * GIB])
    assert proven and not problems
    assert "EFA is proven" in sentence and "each of 2 nodes moved at least 1,073,741,824 bytes" in sentence
    assert "did not use it. The bytes that its counters show: 0 on rank 1." in proof(suite, [GIB, GIB], [GIB, 0])[0]


def test_a_job_that_only_starts_over_efa_fails_and_is_told_how_to_opt_out():
    problems, proven, _ = proof("command", [40_000, 38_000])
    assert "40000 on rank 0, 38000 on rank 1" in problems and "`transport: socket`" in problems
    assert not proven


def test_a_suite_of_small_messages_needs_only_few_bytes():
    assert proof("fabric", [6400, 6400], size="16")[:2] == ("", True)


@pytest.mark.parametrize(("suite", "proven"), [("mpi", True), ("fabric", True), ("torch", False), ("command", False)])
def test_only_the_ranks_that_a_suite_uses_have_to_move_bytes(suite, proven):
    problems, found, _ = proof(suite, [GIB, GIB, 0])
    assert (not problems, found) == (proven, proven)


@pytest.mark.parametrize("moved", [0, GIB], ids=["idle", "another job's traffic"])
@pytest.mark.parametrize(
    ("suite", "arguments"),
    [
        ("iperf3", {}),
        ("torch", {"log": {"transport": "gloo"}}),
        ("command", {"asked": {"transport": "socket"}}),
        ("mpi", {"local": True}),
    ],
)
def test_a_run_that_is_tcp_by_design_neither_fails_nor_proves(suite, arguments, moved):
    problems, proven, sentence = proof(suite, [moved, moved], **arguments)
    assert not problems and not proven and "no proof of EFA" in sentence


@pytest.mark.parametrize(
    "arguments", [{"efa_devices": 0}, {"instance_type": "p6e-gb200.36xlarge"}], ids=["no EFA", "NVLink between nodes"]
)
@pytest.mark.parametrize("suite", ["torch", "mpi"])
def test_a_type_that_need_not_use_efa_passes_without_proof(suite, arguments):
    assert proof(suite, [0, 0], **arguments)[:2] == ("", False)


@pytest.mark.parametrize(
    ("suite", "log"), [("nccl", NCCL_LOG | {"transport": "socket"}), ("fabric", {"transport": "tcp"})]
)
def test_a_log_that_shows_tcp_fails_whatever_the_counters_say(suite, log):
    assert "went over" in proof(suite, [GIB, GIB], log=log)[0]


@pytest.mark.parametrize(("suite", "proven"), [("mpi", False), ("nccl", True)])
def test_counters_that_cannot_be_read_leave_the_proof_to_the_log_and_say_so(suite, proven):
    problems, found, sentence = proof(suite, [GIB, None])
    assert not problems and found == proven
    assert "counters could not be read on rank 1" in sentence
