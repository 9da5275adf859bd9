"""What W&B is given of a gate. tests/e2e/test_wandb.py reads it back from wandb."""

import pytest

from bakery.registry import resolve
from bakery.registry.results import Result
from bakery.registry.verdicts import Verdict
from bakery.release import wandb_run
from tests.unit import documents
from tests.unit.fake_registry import version

FIGURES = {"floor": 26, "margin": 0.1, "ratio": 0.99, "low": 0.98, "high": 1.03, "stable_value": 60}
GATE = {"suite": "nccl", "floor": 26, "max_regression": 0.1}


@pytest.fixture
def logged(registry, project):
    registry.add(1)

    def run_of(status="passed", measured=True, **changes):
        result = Result(**documents.result(log=str(project.write("output.log", "")))) if measured else None
        image = resolve.resolve(registry.cloud, f"web:{version(1)}")
        wandb_run.record(registry.cloud.settings, image, result, Verdict(**documents.verdict(status, **changes)))
        return registry.runs[-1]

    return run_of


def test_the_limits_and_the_interval_are_flat_numbers_beside_the_existing_ones(logged):
    run = logged(gate=GATE, comparison=documents.comparison())
    expected = FIGURES | {"value": 60, "busbw_1G": 60}
    assert run.summary.items() >= (expected | {"verdict": "passed", "gate": GATE}).items()
    [step] = run.history
    assert step.items() >= expected.items()


def test_a_number_that_the_verdict_lacks_is_left_out(logged):
    run = logged("untested", measured=False)
    assert FIGURES.keys() & run.summary.keys() == {"margin"}
    assert run.history == [{"margin": 0.05}]


def test_the_pairs_are_a_table(logged):
    assert logged(comparison=documents.comparison()).tables["pairs"][1] == {
        "pair": 2,
        "candidate": 57,
        "stable": 60,
        "ratio": 0.95,
    }


def test_the_nodes_health_is_a_table(logged):
    health = [documents.node(0, under_stable=[]), documents.node(1, "It is slow.", "It is hot.")]
    run = logged("untested", measured=False, health=health, cause="node")
    rows = [(row["id"], row["healthy"], row["findings"], row["under_stable"]) for row in run.tables["health"]]
    assert rows == [("i-00000000", True, "", "no fault"), ("i-00000001", False, "It is slow. It is hot.", "not tried")]
    assert (run.summary["unhealthy_nodes"], run.summary["cause"]) == (1, "node")


@pytest.mark.parametrize(("stored", "name", "suffix"), [(None, "default", ""), ("p5", "p5", " p5")])
def test_the_run_and_its_alert_name_the_gate(logged, stored, name, suffix):
    run = logged("failed", gate_name=stored)
    assert run.config["gate_name"] == run.summary["gate_name"] == name
    assert run.name == f"gate web-{version(1)}{suffix}"
    assert run.alert[0] == f"web-{version(1)} failed its gate{suffix}"
