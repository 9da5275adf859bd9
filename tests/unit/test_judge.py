"""The gate's decision, from figures alone."""

from dataclasses import replace

import pytest

from bakery.bench.suites import SUITES
from bakery.recipe.gate import Gate
from bakery.registry.results import Result
from bakery.release.baselines import Baseline, Baselines
from bakery.release.judge import judge
from tests.unit import documents

PROOF = {"transport": "efa", "providers": ["efa"], "efa_devices": {"a": 4, "b": 4}}
STAGED = PROOF | {"gpudirect": False}


def judgement(value=60, stable=None, best=None, second=PROOF, floor=26, **changes):
    """Of two repeats on nodes with 4 EFA devices. The first is always clean."""
    result = documents.result(value, values=[value, value], repeats=[PROOF, second]) | changes
    baselines = Baselines(
        stable=Baseline("old", stable) if stable else None, best=Baseline("older", best) if best else None
    )
    return judge(Gate(floor=floor), Result.model_validate(result), 4, baselines)


def test_an_nccl_run_over_several_nodes_on_aws_proves_efa():
    assert judgement().proves_efa


@pytest.mark.parametrize(
    "arguments",
    [{"local": True}, {"suite": "iperf3"}, {"nodes": 1, "repeats": [PROOF | {"efa_devices": {"a": 4}}]}],
    ids=["the local cloud", "another suite", "one node"],
)
def test_any_other_pass_says_that_it_is_no_proof_of_efa(arguments):
    found = judgement(**arguments)
    assert found.status == "passed"
    assert not found.proves_efa
    assert "no proof of EFA" in found.reasons[-1]


def test_the_proof_of_efa_goes_with_the_suite_and_not_with_its_name(monkeypatch):
    one_device = PROOF | {"efa_devices": {"a": 4, "b": 1}}
    assert judgement(suite="torch", second=one_device).status == "passed"
    monkeypatch.setitem(SUITES, "torch", replace(SUITES["torch"], proves_efa=True))
    assert judgement(suite="torch", second=one_device).status == "failed"
    assert judgement(suite="torch").proves_efa


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ({}, "passed", "the floor alone decides"),
        ({"value": 25.9}, "failed", "below the floor of 26"),
        ({"value": 57, "stable": 60}, "passed", "-5.0% against stable old"),
        ({"value": 90, "stable": 60}, "passed", "+50.0% against stable old (60 GB/s), so there is no regression"),
        ({"value": 56.9, "stable": 60}, "failed", "a regression beyond"),
        ({"suite": "fabric", "transport": "tcp"}, "failed", "went over tcp"),
        ({"suite": "fabric", "repeats": [{"transport": "tcp"}, {"transport": "efa"}]}, "failed", "went over tcp"),
        ({"value": 0, "floor": None}, "failed", "is 0 GB/s at 1G, and a gate needs a figure above zero"),
        ({"value": None, "floor": None}, "failed", "printed no figure"),
        ({"problems": ["It crashed."]}, "failed", "It crashed."),
        ({"second": {}}, "failed", "no proof of EFA"),
        ({"second": PROOF | {"transport": "socket"}}, "failed", "over TCP sockets"),
        ({"second": PROOF | {"transport": "other", "networks": ["IB"]}}, "failed", "did not use EFA, but IB."),
        ({"second": PROOF | {"transport": "other", "providers": ["efa", "tcp"]}}, "failed", "EFA, but tcp."),
        ({"second": PROOF | {"transport": "unknown"}}, "failed", "no proof of EFA"),
        ({"second": PROOF | {"efa_devices": {"a": 4, "b": 1}}}, "failed", "b found 1 EFA devices, not 4"),
        ({"second": PROOF | {"efa_devices": {"a": 4}}}, "failed", "Only 1 of 2 nodes"),
    ],
)
def test_a_judgement_gives_its_reason(arguments, status, words):
    found = judgement(**arguments)
    assert found.status == status
    assert words in " ".join(found.reasons)
    if status == "failed":
        assert words in found.reasons[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"second": STAGED}, "did not use GPUDirect RDMA, which p4d.24xlarge has"),
        ({"second": STAGED, "suite": "torch"}, "Bake with the open NVIDIA modules"),
        ({"second": PROOF | {"gpudirect": None}}, "no proof of GPUDirect RDMA"),
    ],
)
def test_a_type_with_gpudirect_must_use_it_in_every_repeat(arguments, words):
    found = judgement(**arguments)
    assert found.status == "failed"
    assert words in found.reasons[0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"instance_type": "p3dn.24xlarge", "second": STAGED},
        {"instance_type": "p99.48xlarge", "second": STAGED},
        {"instance_type": "p4d.24xlarge+p3dn.24xlarge", "second": STAGED},
        {"nodes": 1, "repeats": [STAGED | {"efa_devices": {"a": 4}}]},
        {"second": PROOF},
    ],
    ids=["no RDMA", "unknown type", "mixed types", "one node", "a result that does not record it"],
)
def test_gpudirect_is_not_required(arguments):
    assert judgement(**arguments).status == "passed"


def test_margins_that_add_up_draw_a_warning():
    found = judgement(value=55, stable=57, best=60)
    assert found.status == "passed"
    assert "8.3% below the best past stable" in found.warnings[0]
