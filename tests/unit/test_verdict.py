import pytest

from bakery.recipe.gate import Gate
from bakery.release.verdict import Reference, judge

PROOF = {"transport": "efa", "providers": ["efa"], "efa_devices": {"a": 4, "b": 4}}
STAGED = PROOF | {"gpudirect": False}


def verdict(value=60, stable=None, best=None, second=PROOF, floor=26, **changes):
    result = {"suite": "nccl", "value": value, "values": [value] * 2, "unit": "GB/s", "problems": [], "nodes": 2}
    result |= {"local": False, "transport": "efa", "settings": {"size": "1G"}, "repeats": [PROOF, second], **changes}
    references = (value and Reference("old", value) for value in (stable, best))
    return judge(Gate(floor=floor), result, 4, *references)


def test_only_a_real_nccl_run_over_several_nodes_proves_efa():
    assert verdict().proves_efa
    for other in (verdict(local=True), verdict(suite="iperf3")):
        assert (other.verdict, other.proves_efa, "no proof of EFA" in other.reasons[-1]) == ("passed", False, True)


@pytest.mark.parametrize(
    ("arguments", "outcome", "words"),
    [
        ({}, "passed", "the floor alone decides"),
        ({"value": 25.9}, "failed", "below the floor of 26"),
        ({"value": 57, "stable": 60}, "passed", "-5.0% against stable old"),
        ({"value": 56.9, "stable": 60}, "failed", "a regression beyond"),
        ({"suite": "fabric", "transport": "tcp"}, "failed", "went over tcp"),
        ({"suite": "fabric", "repeats": [{"transport": "tcp"}, {"transport": "efa"}]}, "failed", "went over tcp"),
        ({"value": 0, "floor": None}, "failed", "is 0 GB/s"),
        ({"second": PROOF | {"transport": "socket"}}, "failed", "over TCP sockets"),
        ({"second": PROOF | {"transport": "other", "networks": ["IB"]}}, "failed", "did not use EFA, but IB."),
        ({"second": PROOF | {"transport": "other", "providers": ["efa", "tcp"]}}, "failed", "EFA, but tcp."),
        ({"second": PROOF | {"transport": "unknown"}}, "failed", "no proof of EFA"),
        ({"second": PROOF | {"efa_devices": {"a": 4, "b": 1}}}, "failed", "b found 1 EFA devices, not 4"),
        ({"second": PROOF | {"efa_devices": {"a": 4}}}, "failed", "Only 1 of 2 nodes"),
    ],
)
def test_the_verdict(arguments, outcome, words):
    found = verdict(**arguments)
    assert found.verdict == outcome and words in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"second": STAGED}, "did not use GPUDirect RDMA, which p4d.24xlarge has"),
        ({"second": STAGED, "suite": "torch"}, "Bake with the open NVIDIA modules"),
        ({"second": PROOF | {"gpudirect": None}}, "no proof of GPUDirect RDMA"),
    ],
)
def test_a_type_with_gpudirect_must_use_it_in_every_repeat(arguments, words):
    found = verdict(instance_type="p4d.24xlarge", **arguments)
    assert found.verdict == "failed" and words in found.reasons[0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"instance_type": "p3dn.24xlarge", "second": STAGED},
        {"instance_type": "p99.48xlarge", "second": STAGED},
        {"instance_type": "p4d.24xlarge+p3dn.24xlarge", "second": STAGED},
        {"instance_type": "p4d.24xlarge", "nodes": 1, "repeats": [STAGED | {"efa_devices": {"a": 4}}]},
        {"instance_type": "p4d.24xlarge", "second": PROOF},
    ],
    ids=["no RDMA", "unknown type", "mixed types", "one node", "a result that does not record it"],
)
def test_gpudirect_is_not_required(arguments):
    assert verdict(**arguments).verdict == "passed"


def test_margins_that_add_up_draw_a_warning():
    found = verdict(value=55, stable=57, best=60)
    assert found.verdict == "passed" and "8.3% below the best past stable" in found.warnings[0]
