"""A bisection's trial by a real gate, on the nodes of test_qualify.py."""

from pathlib import Path

import pytest

from bakery.cluster.health import Finding
from bakery.cluster.swap import SwapRefused
from bakery.recipe.gate import Gate
from bakery.registry import resolve
from bakery.release.bisect.judges import ByGate, Subject
from tests.nccl_logs import log
from tests.unit.fake_registry import version
from tests.unit.test_qualify import FIRST, SECOND, nodes

__all__ = ["nodes"]

MISSING = Finding("gpu-count", "It has 7 GPUs, not 8.")


@pytest.mark.parametrize(
    "trouble",
    [
        {},
        {"swap_error": SwapRefused("No permission.")},
        {"faults": lambda image, swaps: {} if swaps == 1 else {1: MISSING}},
    ],
    ids=["a regression", "a refused swap", "a fault"],
)
def test_good_is_not_called_stable(registry, nodes, caplog, trouble):
    caplog.set_level("INFO", "bakery")
    vars(nodes).update(trouble, logs=[log(40)])
    good, bad = (resolve.resolve(registry.cloud, spelling) for spelling in (FIRST, SECOND))
    cluster = nodes.cluster_of(registry.cloud, bad.name, bad.ami_id)
    ruling = ByGate("default", Gate(suite="nccl")).judge(cluster, Subject(bad, None, good, 60, Path()))
    assert ruling.outcome == "bad"
    assert f"the good version {version(1)}" in ruling.detail.lower()
    assert "stable" not in (ruling.detail + caplog.text).lower()
